"""Renewal dates of subscriptions."""

import calendar
from dataclasses import dataclass
from datetime import date


def add_months(day: date, months: int) -> date:
    years, month_index = divmod(day.month - 1 + months, 12)
    year, month = day.year + years, month_index + 1
    return date(year, month, min(day.day, calendar.monthrange(year, month)[1]))


@dataclass(frozen=True)
class Subscription:
    start: date
    months: int = 1

    def renewals(self, count: int) -> list[date]:
        """The first `count` renewal dates."""
        dates = []
        current = self.start
        for _ in range(count):
            current = add_months(current, self.months)
            dates.append(current)
        return dates

    def period(self, today: date) -> tuple[date, date]:
        """The day that opened the current period, and the next renewal."""
        if today < self.start:
            raise ValueError("the subscription has not started")
        opened = add_months(self.start, self.times_renewed(today) * self.months)
        return opened, add_months(opened, self.months)

    def times_renewed(self, today: date) -> int:
        """How many renewals there have been, up to and including today."""
        elapsed = (today.year - self.start.year) * 12 + today.month - self.start.month
        if today.day < self.start.day:
            elapsed -= 1
        return max(elapsed, 0) // self.months
