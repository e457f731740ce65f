import unittest

from packer.choose import choose


class ExceptionTest(unittest.TestCase):
    def test_the_last_match_decides(self) -> None:
        paths = ["a.log", "src/keep.log"]
        self.assertEqual(choose(paths, "*.log\n!keep.log"), ["src/keep.log"])
        self.assertEqual(choose(paths, "!keep.log\n*.log"), [])
        self.assertEqual(choose(paths, "*.log\n!keep.log\n*.log"), [])

    def test_nothing_returns_from_an_excluded_folder(self) -> None:
        self.assertEqual(choose(["tmp/keep.log"], "tmp/\n!keep.log"), [])

    def test_a_folder_returns_without_its_excluded_files(self) -> None:
        paths = ["tmp1/a.py", "tmp1/a.log", "tmp2/a.py", "src/tmp1"]
        self.assertEqual(choose(paths, "*.log\ntmp*\n!tmp1/"), ["tmp1/a.py"])

    def test_a_literal_exclamation_mark(self) -> None:
        self.assertEqual(choose(["!todo", "todo"], "\\!todo"), ["todo"])
        self.assertEqual(choose(["!todo", "todo"], "*todo\n!!todo"), ["!todo"])
