"""Reads numbered lines from a binary file."""

from collections.abc import Iterator
from typing import BinaryIO

from follow.lines import LineSplitter


def read_lines(stream: BinaryIO, size: int = 4096) -> Iterator[str]:
    splitter = LineSplitter()
    while chunk := stream.read(size):
        yield from splitter.feed(chunk)
    yield from splitter.close()


def search(stream: BinaryIO, needle: str) -> list[tuple[int, str]]:
    numbered = enumerate(read_lines(stream), start=1)
    return [(number, line) for number, line in numbered if needle in line]
