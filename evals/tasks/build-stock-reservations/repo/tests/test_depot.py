import unittest

from depot import storage
from depot.commands import execute
from depot.inventory import Inventory


class DepotTest(unittest.TestCase):
    def setUp(self) -> None:
        self.inventory = Inventory()
        for line in ("define bolt 5", "define nut 2", "receive BOLT 10"):
            self.assertEqual(execute(self.inventory, line), "ok")

    def test_shipping(self) -> None:
        self.assertEqual(execute(self.inventory, "ship bolt 4"), "ok")
        self.assertEqual(execute(self.inventory, "stock"), "bolt: 6\nnut: 0")
        self.assertEqual(execute(self.inventory, "history bolt"), "+10 -4")

    def test_refusals(self) -> None:
        self.assertEqual(execute(self.inventory, "ship bolt 11"), "error: only 10 available")
        self.assertEqual(execute(self.inventory, "ship bolt -1"), "error: bad quantity -1")
        self.assertEqual(execute(self.inventory, "ship gear 1"), "error: unknown item gear")

    def test_reorder(self) -> None:
        self.assertEqual(execute(self.inventory, "reorder"), "nut: order 4")

    def test_discontinue_writes_off_the_rest(self) -> None:
        execute(self.inventory, "discontinue bolt")
        self.assertEqual(execute(self.inventory, "history bolt"), "+10 -10")

    def test_saving(self) -> None:
        loaded = storage.loads(storage.dumps(self.inventory))
        self.assertEqual(execute(loaded, "stock"), "bolt: 10\nnut: 0")
