import csv
import io
import unittest
from datetime import datetime
from itertools import product

from feed.api import list_events
from feed.export import write_csv
from feed.store import Event, Store

ROWS = [("z", 1), ("", 250), ("10", 250), ("9", 250), ("a|b:c, d", 250), ("é", 250), ("b", 900)]
IDS = [name for name, _ in ROWS]


def filled() -> Store:
    store = Store()
    for name, micros in ROWS[3:] + ROWS[:3]:
        store.add(Event(name, datetime.fromisoformat(f"2024-05-01T09:00:00.{micros:06d}+00:00")))
    return store


class HiddenTest(unittest.TestCase):
    def test_paging(self) -> None:
        for limit, reverse, delete in product(range(1, 9), (False, True), (False, True)):
            store, cursor = filled(), None
            expected = IDS[::-1] if reverse else IDS
            for offset in range(0, len(IDS), limit):
                page = list_events(store, limit, cursor, reverse)
                self.assertEqual([e.id for e in page.events], expected[offset : offset + limit])
                cursor = page.next
                for event in page.events if delete else []:
                    store.delete(event.id)
            self.assertIsNone(cursor)

    def test_export(self) -> None:
        for batch in range(1, 9):
            out = io.StringIO()
            write_csv(filled(), out, batch)
            self.assertEqual([row[0] for row in csv.reader(out.getvalue().splitlines())], IDS)
