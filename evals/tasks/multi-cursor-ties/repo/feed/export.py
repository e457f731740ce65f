"""Exports the whole feed, oldest first."""

import csv
from typing import TextIO

from feed.store import Store


def write_csv(store: Store, out: TextIO, batch: int = 500) -> None:
    writer = csv.writer(out)
    after = None
    while events := store.scan(after, batch):
        writer.writerows((event.id, event.at.isoformat()) for event in events)
        after = events[-1].at
