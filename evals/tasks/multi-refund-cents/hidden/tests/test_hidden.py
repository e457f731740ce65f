import unittest

from shop.order import Line, Order
from shop.receipt import render
from shop.returns import Returns


class HiddenTest(unittest.TestCase):
    def test_the_discount_is_what_gets_split(self) -> None:
        for prices, discount, paid in [
            ([1000, 1000, 1000], 100, [966, 967, 967]),
            ([100, 200, 400], 10, [99, 197, 394]),
            ([0, 100, 400, 100], 2, [0, 99, 399, 100]),
            ([300, 700], 1000, [0, 0]),
            ([0, 0], 0, [0, 0]),
        ]:
            order = Order([Line("x", price) for price in prices], discount)
            rows = [f"1 x x {cents / 100:.2f}" for cents in paid]
            self.assertEqual(render(order)[:-1], rows)
            returns = Returns(order)
            self.assertEqual([returns.refund(i, 1) for i in range(len(paid))], paid)

    def test_batching_does_not_matter(self) -> None:
        order = Order([Line("mug", 100, 5), Line("pot", 500)], 5)
        for batches, refunds in [
            ([1, 1, 1, 1, 1], [100, 100, 99, 99, 99]),
            ([1, 3, 1], [100, 298, 99]),
            ([2, 3], [200, 297]),
            ([5], [497]),
        ]:
            returns = Returns(order)
            self.assertEqual([returns.refund(0, units) for units in batches], refunds)
            self.assertEqual(returns.refund(1, 1), 498)
