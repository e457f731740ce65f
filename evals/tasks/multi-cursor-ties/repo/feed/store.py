"""Holds the events."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Event:
    id: str
    at: datetime


class Store:
    def __init__(self) -> None:
        self._events: dict[str, Event] = {}

    def add(self, event: Event) -> None:
        self._events[event.id] = event

    def delete(self, event_id: str) -> None:
        del self._events[event_id]

    def scan(self, after: datetime | None, limit: int, reverse: bool = False) -> list[Event]:
        events = sorted(self._events.values(), key=lambda e: e.at, reverse=reverse)
        if after is not None:
            events = [e for e in events if (e.at < after if reverse else e.at > after)]
        return events[:limit]
