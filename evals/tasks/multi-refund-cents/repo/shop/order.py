"""Orders and what they cost."""

from dataclasses import dataclass

from shop.money import allocate


@dataclass(frozen=True)
class Line:
    name: str
    price: int
    quantity: int = 1

    @property
    def value(self) -> int:
        return self.price * self.quantity


@dataclass(frozen=True)
class Order:
    lines: list[Line]
    discount: int = 0

    @property
    def subtotal(self) -> int:
        return sum(line.value for line in self.lines)

    @property
    def charged(self) -> int:
        return self.subtotal - self.discount

    def paid_by_line(self) -> list[int]:
        return allocate(self.charged, [line.value for line in self.lines])
