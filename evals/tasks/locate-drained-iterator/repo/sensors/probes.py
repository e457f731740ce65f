"""Debug logging for streams."""

import logging
from collections.abc import Iterator
from itertools import chain, islice
from typing import TypeVar

from sensors.streams import has_items, peek

T = TypeVar("T")
log = logging.getLogger(__name__)


def announce(label: str, items: Iterator[T]) -> Iterator[T]:
    if log.isEnabledFor(logging.DEBUG):
        found, items = has_items(items)
        log.debug("%s: %s", label, "ready" if found else "empty")
    return items


def counted(label: str, items: Iterator[T]) -> Iterator[T]:
    total = 0
    for item in items:
        total += 1
        yield item
    log.debug("%s: %d items", label, total)


def preview(label: str, items: Iterator[T]) -> Iterator[T]:
    if log.isEnabledFor(logging.DEBUG):
        head = list(islice(items, 3))
        log.debug("%s: starts with %s", label, head)
        items = chain(head, items)
    return items


def watch(label: str, items: Iterator[T]) -> Iterator[T]:
    if log.isEnabledFor(logging.DEBUG):
        head, items = peek(items, 2)
        log.debug("%s: starts with %s", label, head)
    return items
