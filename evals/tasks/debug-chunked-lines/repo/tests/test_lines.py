import io
import unittest

from follow.lines import LineSplitter
from follow.reader import read_lines, search


class LinesTest(unittest.TestCase):
    def test_line_across_chunks(self) -> None:
        splitter = LineSplitter()
        self.assertEqual(splitter.feed(b"one\ntw"), ["one"])
        self.assertEqual(splitter.feed(b"o\nthree"), ["two"])
        self.assertEqual(splitter.close(), ["three"])

    def test_no_extra_line_after_the_last_ending(self) -> None:
        splitter = LineSplitter()
        self.assertEqual(splitter.feed(b"done\n"), ["done"])
        self.assertEqual(splitter.close(), [])

    def test_blank_lines_are_counted(self) -> None:
        self.assertEqual(search(io.BytesIO(b"a\r\n\r\nerror\r\n"), "err"), [(3, "error")])

    def test_character_across_chunks(self) -> None:
        self.assertEqual(list(read_lines(io.BytesIO("café\n".encode()), 4)), ["café"])
