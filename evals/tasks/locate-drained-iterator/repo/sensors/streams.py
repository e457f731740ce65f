"""Ways to look into a stream. Each also returns a stream that still yields every item."""

from collections.abc import Iterator
from itertools import islice, tee
from typing import TypeVar

T = TypeVar("T")


def has_items(items: Iterator[T]) -> tuple[bool, Iterator[T]]:
    ahead, rest = tee(items)
    return any(True for _ in ahead), rest


def peek(items: Iterator[T], count: int) -> tuple[list[T], Iterator[T]]:
    ahead, rest = tee(items)
    head = list(islice(ahead, count))
    return head, rest if len(head) < count else items
