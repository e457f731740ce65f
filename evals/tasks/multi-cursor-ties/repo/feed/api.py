"""The paged listing."""

from typing import NamedTuple

from feed.cursor import decode, encode
from feed.store import Event, Store


class Page(NamedTuple):
    events: list[Event]
    next: str | None


def list_events(
    store: Store, limit: int, cursor: str | None = None, newest_first: bool = False
) -> Page:
    events = store.scan(decode(cursor) if cursor else None, limit, newest_first)
    return Page(events, encode(events[-1]) if len(events) == limit else None)
