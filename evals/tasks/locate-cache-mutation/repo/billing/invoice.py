"""Turns an order into an invoice line."""

from typing import NamedTuple

from billing.segments import adjust
from billing.tariffs import Tariff, tariff_for


class Order(NamedTuple):
    country: str
    segment: str
    lines: list[tuple[str, int]]


def gross(tariff: Tariff, group: str, net: int) -> int:
    return net + net * tariff["rates"][group] // 100


def render(order: Order) -> str:
    tariff = adjust(tariff_for(order.country), order.segment)
    total = 0
    for group, net in order.lines:
        total += gross(tariff, group, net)
    return f"{order.country} {total / 100:.2f} {tariff['currency']} {tariff['note']}".strip()
