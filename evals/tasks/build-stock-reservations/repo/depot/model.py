"""The records that a depot keeps."""

from dataclasses import dataclass


class DepotError(Exception):
    """A request that is refused. The message is shown to the user."""


@dataclass
class Item:
    sku: str
    minimum: int
    on_hand: int = 0


@dataclass(frozen=True)
class Movement:
    """Stock that came in (positive) or went out (negative)."""

    sku: str
    change: int
