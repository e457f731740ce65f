import unittest
from datetime import datetime

from feed.api import list_events
from feed.store import Event, Store


def two_pages(**minutes: int) -> list[str]:
    store = Store()
    for name, minute in minutes.items():
        store.add(Event(name, datetime.fromisoformat(f"2024-05-01T09:{minute:02d}+00:00")))
    first = list_events(store, 2)
    return [event.id for event in first.events + list_events(store, 2, first.next).events]


class FeedTest(unittest.TestCase):
    def test_pages_follow_time(self) -> None:
        self.assertEqual(two_pages(a=3, b=1, c=2), ["b", "c", "a"])

    def test_tie_across_pages(self) -> None:
        self.assertEqual(two_pages(a=1, b=2, c=2), ["a", "b", "c"])
