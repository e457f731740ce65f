"""Encodes values."""

from journal.numbers import pack, zigzag

Value = int | str | list["Value"]


def sized(tag: int, size: int, body: bytes) -> bytes:
    return bytes([tag]) + pack(size) + body


def encode_text(text: str) -> bytes:
    body = text.encode()
    return sized(2, len(body), body)


def encode(value: Value) -> bytes:
    if isinstance(value, int):
        return b"\x01" + pack(zigzag(value))
    if isinstance(value, str):
        return encode_text(value)
    return sized(3, len(value), b"".join(encode(item) for item in value))
