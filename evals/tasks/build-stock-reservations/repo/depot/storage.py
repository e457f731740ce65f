"""Saving an inventory as JSON."""

import json
from dataclasses import asdict

from .inventory import Inventory
from .model import Item, Movement


def dumps(inventory: Inventory) -> str:
    data = {
        "items": [asdict(item) for item in inventory.items.values()],
        "movements": [[move.sku, move.change] for move in inventory.movements],
    }
    return json.dumps(data)


def loads(text: str) -> Inventory:
    data = json.loads(text)
    inventory = Inventory()
    for row in data["items"]:
        inventory.items[row["sku"]] = Item(row["sku"], row["minimum"], row["on_hand"])
    inventory.movements = [Movement(sku, change) for sku, change in data["movements"]]
    return inventory
