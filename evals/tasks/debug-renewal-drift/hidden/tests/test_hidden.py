import unittest
from datetime import date, timedelta

from billing.schedule import Subscription

STARTS = [date(2023, 1, 31), date(2023, 2, 28), date(2023, 4, 30), date(2024, 2, 29)]


def boundaries(start: date, months: int) -> list[date]:
    """Finds the renewals by walking the calendar a day at a time."""
    days = (start + timedelta(n) for n in range(1900))
    monthly = [
        day
        for day in days
        if day.day == start.day or (day.day < start.day and (day + timedelta(1)).day == 1)
    ]
    return monthly[::months]


class HiddenTest(unittest.TestCase):
    def test_every_report_follows_the_calendar(self) -> None:
        for start in STARTS:
            for months in (1, 3, 12):
                plan, dates = Subscription(start, months), boundaries(start, months)
                self.assertEqual(plan.renewals(len(dates) - 1), dates[1:])
                for index in range(len(dates) - 1):
                    opened, renews = dates[index : index + 2]
                    for today in (opened, opened + timedelta(1), renews - timedelta(1)):
                        self.assertEqual(plan.period(today), (opened, renews))
                        self.assertEqual(plan.times_renewed(today), index)

    def test_before_the_start_is_unchanged(self) -> None:
        plan = Subscription(date(2023, 1, 31))
        self.assertEqual(plan.times_renewed(date(2022, 6, 1)), 0)
        with self.assertRaises(ValueError):
            plan.period(date(2023, 1, 30))
