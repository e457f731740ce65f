"""Refunds for cancelling part-way through a period."""

from datetime import date

from billing.schedule import Subscription


def unused_cents(subscription: Subscription, price: int, today: date) -> int:
    opened, renews = subscription.period(today)
    return price * (renews - today).days // (renews - opened).days
