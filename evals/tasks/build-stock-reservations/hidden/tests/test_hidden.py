import unittest

from depot import storage
from depot.commands import execute

SAVED = """{"items": [{"sku": "bolt", "minimum": 5, "on_hand": 10},
{"sku": "nut", "minimum": 2, "on_hand": 3}], "movements": [["bolt", 10], ["nut", 3]]}"""


class ReservationTest(unittest.TestCase):
    def setUp(self) -> None:
        self.inventory = storage.loads(SAVED)

    def says(self, line: str, reply: str = "ok") -> None:
        self.assertEqual(execute(self.inventory, line), reply)

    def test_holds_add_up_and_limit_others(self) -> None:
        self.says("reserve a BOLT 3")
        self.says("reserve a bolt 1")
        self.says("reserve b bolt 3")
        self.says("stock", "bolt: 10 (7 reserved)\nnut: 3")
        self.says("ship bolt 4", "error: only 3 available")
        self.says("reserve a bolt 4", "error: only 3 available")
        self.says("reorder", "bolt: order 7")
        self.says("discontinue bolt", "error: bolt is reserved")
        self.says("release a")
        self.says("stock", "bolt: 10 (3 reserved)\nnut: 3")
        self.says("history bolt", "+10")

    def test_fulfil_after_loading(self) -> None:
        self.says("reserve a bolt 10")
        self.says("reserve a nut 1")
        self.says("reserve b nut 2")
        self.inventory = storage.loads(storage.dumps(self.inventory))
        self.says("fulfil a")
        self.says("stock", "bolt: 0\nnut: 2 (2 reserved)")
        self.says("history bolt", "+10 -10")
        self.says("fulfil a", "error: unknown order a")
        self.says("discontinue bolt")

    def test_a_refusal_creates_no_order(self) -> None:
        self.says("reserve a bolt 11", "error: only 10 available")
        self.says("reserve a gear 1", "error: unknown item gear")
        self.says("reserve a bolt 0", "error: bad quantity 0")
        self.says("release a", "error: unknown order a")
