import unittest

from follow.lines import LineSplitter

CASES = [
    ("é€🙂\r\nb".encode(), ["é€🙂", "b"]),
    (b"a\r\r\n\nb\r", ["a", "", "", "b"]),
    (b"\r\n\n\r", ["", "", ""]),
    ("a\x0cb\u2028c\x85d\n".encode(), ["a\x0cb\u2028c\x85d"]),
    (b"a\xffb\nc\xe2\x82", ["a\ufffdb", "c\ufffd"]),
    (b"a\r\xc3\xa9\n", ["a", "é"]),
    (b"", []),
]


class HiddenTest(unittest.TestCase):
    def test_any_cut_gives_the_same_lines(self) -> None:
        for data, expected in CASES:
            for first in range(len(data) + 1):
                for second in range(first, len(data) + 1):
                    splitter = LineSplitter()
                    chunks = [data[:first], data[first:second], data[second:]]
                    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
                    self.assertEqual(lines + splitter.close(), expected, chunks)

    def test_a_final_carriage_return_is_not_held_back(self) -> None:
        splitter = LineSplitter()
        self.assertEqual(splitter.feed(b"50%\r"), ["50%"])
        self.assertEqual(splitter.feed(b"\n"), [])
        self.assertEqual(splitter.feed(b"\n"), [""])
