"""Opaque positions in the feed."""

import base64
from datetime import datetime

from feed.store import Event


def encode(event: Event) -> str:
    text = event.at.isoformat(timespec="milliseconds")
    return base64.urlsafe_b64encode(text.encode()).decode()


def decode(token: str) -> datetime:
    return datetime.fromisoformat(base64.urlsafe_b64decode(token).decode())
