"""The line-based interface that the scanners use."""

from . import reports
from .inventory import Inventory
from .model import DepotError


def execute(inventory: Inventory, line: str) -> str:
    try:
        return _dispatch(inventory, line.split())
    except DepotError as error:
        return f"error: {error}"


def _dispatch(inventory: Inventory, words: list[str]) -> str:
    # Scanners send SKUs in either case.
    match words:
        case ["define", sku, minimum]:
            inventory.define(sku.lower(), _quantity(minimum))
        case ["receive", sku, quantity]:
            inventory.receive(sku.lower(), _quantity(quantity))
        case ["ship", sku, quantity]:
            inventory.ship(sku.lower(), _quantity(quantity))
        case ["discontinue", sku]:
            inventory.discontinue(sku.lower())
        case ["stock"]:
            return reports.stock(inventory)
        case ["reorder"]:
            return reports.reorder(inventory)
        case ["history", sku]:
            return reports.history(inventory, sku.lower())
        case _:
            raise DepotError("unknown command")
    return "ok"


def _quantity(word: str) -> int:
    if not word.isdecimal() or int(word) == 0:
        raise DepotError(f"bad quantity {word}")
    return int(word)
