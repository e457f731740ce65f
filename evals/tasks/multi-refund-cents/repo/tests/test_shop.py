import unittest

from shop.order import Line, Order
from shop.receipt import render
from shop.returns import Returns


class ShopTest(unittest.TestCase):
    def test_receipt(self) -> None:
        order = Order([Line("mug", 500, 2), Line("pot", 3000)], 400)
        self.assertEqual(render(order), ["2 x mug 9.00", "1 x pot 27.00", "total 36.00"])

    def test_lines_add_up(self) -> None:
        order = Order([Line("a", 1000), Line("b", 1000), Line("c", 1000)], 100)
        self.assertEqual(sum(order.paid_by_line()), order.charged)

    def test_cannot_return_twice(self) -> None:
        returns = Returns(Order([Line("mug", 500)], 100))
        self.assertEqual(returns.refund(0, 1), 400)
        with self.assertRaises(ValueError):
            returns.refund(0, 1)
