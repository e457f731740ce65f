"""The customer's receipt."""

from shop.money import show
from shop.order import Order


def render(order: Order) -> list[str]:
    rows = [
        f"{line.quantity} x {line.name} {show(paid)}"
        for line, paid in zip(order.lines, order.paid_by_line(), strict=True)
    ]
    return [*rows, f"total {show(order.charged)}"]
