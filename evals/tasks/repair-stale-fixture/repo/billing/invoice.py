"""Invoice totals, in cents. FORMAT.md describes the input."""

from dataclasses import dataclass
from typing import Any

TAX_BP = {"standard": 2000, "exempt": 0}


@dataclass(frozen=True)
class Invoice:
    subtotal: int
    discount: int
    tax: int

    @property
    def total(self) -> int:
        return self.subtotal - self.discount + self.tax


def portion(cents: int, basis_points: int) -> int:
    return (cents * basis_points + 5000) // 10000


def invoice(order: dict[str, Any]) -> Invoice:
    if order["version"] != 2:
        raise ValueError(f"unsupported version {order['version']}")
    subtotal = discount = tax = 0
    for line in order["lines"]:
        amount = line["unit_cents"] * line["quantity"]
        reduction = portion(amount, order.get("discount_bp", 0))
        subtotal += amount
        discount += reduction
        tax += portion(amount - reduction, TAX_BP[line.get("tax_class", "standard")])
    return Invoice(subtotal, discount, tax)
