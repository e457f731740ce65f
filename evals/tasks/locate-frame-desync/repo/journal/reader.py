"""Decodes values."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from journal.numbers import unpack, unzigzag
from journal.writer import Value


def read_text(stream: BinaryIO) -> str:
    return stream.read(unpack(stream)).decode()


def read_value(stream: BinaryIO) -> Value:
    (tag,) = stream.read(1)
    if tag == 1:
        return unzigzag(unpack(stream))
    if tag == 2:
        return read_text(stream)
    if tag == 3:
        return [read_value(stream) for _ in range(unpack(stream))]
    raise ValueError(f"unknown tag {tag}")


def read_all(journal: bytes) -> Iterator[Value]:
    stream = io.BytesIO(journal)
    while stream.tell() < len(journal):
        yield read_value(stream)
