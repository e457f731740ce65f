import unittest
from pathlib import Path


class HelloTest(unittest.TestCase):
    def test_hello(self) -> None:
        self.assertEqual(Path("hello.txt").read_text().strip(), "hello")
