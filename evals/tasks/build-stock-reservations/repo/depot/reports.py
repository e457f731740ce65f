"""Read-only views of an inventory."""

from .inventory import Inventory


def stock(inventory: Inventory) -> str:
    lines = []
    for sku, item in sorted(inventory.items.items()):
        lines.append(f"{sku}: {item.on_hand}")
    return "\n".join(lines)


def reorder(inventory: Inventory) -> str:
    """For each item below its minimum, what it takes to reach twice the minimum."""
    lines = []
    for sku, item in sorted(inventory.items.items()):
        if item.on_hand < item.minimum:
            lines.append(f"{sku}: order {2 * item.minimum - item.on_hand}")
    return "\n".join(lines)


def history(inventory: Inventory, sku: str) -> str:
    return " ".join(f"{move.change:+}" for move in inventory.movements if move.sku == sku)
