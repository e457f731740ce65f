"""Writes a sample conversation and reads it back."""

from journal.reader import read_all
from journal.writer import Value, encode

MESSAGES: list[Value] = [
    [1, "café at noon?", -60],
    [2, "ok " * 50, 0],
    [3, "naïve plan 🙂", 64],
    [4, "see you", 300, 1],
    [5, "bye", 0],
]

if __name__ == "__main__":
    journal = b"".join(encode(message) for message in MESSAGES)
    for message in read_all(journal):
        print(str(message)[:40])
