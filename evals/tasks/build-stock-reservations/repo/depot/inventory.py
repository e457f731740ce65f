"""The rules for changing stock."""

from .model import DepotError, Item, Movement


class Inventory:
    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.movements: list[Movement] = []

    def item(self, sku: str) -> Item:
        if sku not in self.items:
            raise DepotError(f"unknown item {sku}")
        return self.items[sku]

    def define(self, sku: str, minimum: int) -> None:
        if sku in self.items:
            raise DepotError(f"{sku} already exists")
        self.items[sku] = Item(sku, minimum)

    def receive(self, sku: str, quantity: int) -> None:
        self._move(self.item(sku), quantity)

    def ship(self, sku: str, quantity: int) -> None:
        item = self.item(sku)
        if quantity > item.on_hand:
            raise DepotError(f"only {item.on_hand} available")
        self._move(item, -quantity)

    def discontinue(self, sku: str) -> None:
        """Write off what is left of an item and forget it."""
        item = self.item(sku)
        if item.on_hand:
            self._move(item, -item.on_hand)
        del self.items[sku]

    def _move(self, item: Item, change: int) -> None:
        item.on_hand += change
        self.movements.append(Movement(item.sku, change))
