import unittest

from feed.parse import parse_price


class PriceTest(unittest.TestCase):
    def test_valid(self) -> None:
        prices = {"1,234,567.8": 123456780, "1299.00": 129900, "1,000": 100000, "0.05": 5}
        for text, cents in prices.items():
            self.assertEqual(parse_price(text), cents)

    def test_invalid(self) -> None:
        for text in ("12,50", "1,2345.00", "1234,567", ",100", "1.2,5", "1.234", "-1.00", ""):
            with self.subTest(text), self.assertRaises(ValueError):
                parse_price(text)
