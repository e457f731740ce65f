import unittest

from packer.choose import choose


class ChooseTest(unittest.TestCase):
    def test_patterns_apply_at_any_depth(self) -> None:
        self.assertEqual(choose(["a.log", "src/b.log", "src/c.py"], "*.log"), ["src/c.py"])

    def test_a_trailing_slash_means_folders(self) -> None:
        self.assertEqual(choose(["build/a.o", "bin/build"], "build/"), ["bin/build"])

    def test_comments_are_not_patterns(self) -> None:
        self.assertEqual(choose(["#draft"], "#draft\n\n"), ["#draft"])
