"""Refunds for returned goods."""

from shop.order import Order


class Returns:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._returned = [0] * len(order.lines)

    def refund(self, index: int, units: int) -> int:
        """Takes back units of one line and gives the cents to pay out."""
        line = self._order.lines[index]
        if not 0 < units <= line.quantity - self._returned[index]:
            raise ValueError("cannot return that many units")
        self._returned[index] += units
        return line.price * units * self._order.charged // self._order.subtotal
