import unittest
from datetime import date

from billing.refunds import unused_cents
from billing.schedule import Subscription


class ScheduleTest(unittest.TestCase):
    def test_quarterly_renewals_cross_the_year(self) -> None:
        dates = Subscription(date(2022, 9, 15), 3).renewals(2)
        self.assertEqual(dates, [date(2022, 12, 15), date(2023, 3, 15)])

    def test_returns_to_the_31st(self) -> None:
        dates = Subscription(date(2023, 1, 31)).renewals(2)
        self.assertEqual(dates, [date(2023, 2, 28), date(2023, 3, 31)])

    def test_refund_of_half_a_period(self) -> None:
        self.assertEqual(unused_cents(Subscription(date(2023, 3, 1)), 900, date(2023, 4, 16)), 450)
