import unittest
from pathlib import Path

from feed.parse import Product, parse_list, parse_price


class FeedTest(unittest.TestCase):
    def test_plain_price(self) -> None:
        self.assertEqual(parse_price("4.35"), 435)

    def test_negative_price(self) -> None:
        with self.assertRaises(ValueError):
            parse_price("-1.00")

    def test_comments_are_skipped(self) -> None:
        self.assertEqual(parse_list("# note\n\nA; Pen; 1.20"), [Product("A", "Pen", 120)])

    def test_supplier_list(self) -> None:
        products = parse_list(Path(__file__).with_name("supplier.txt").read_text())
        self.assertEqual([product.cents for product in products], [1999, 129900, 50, 8500])
