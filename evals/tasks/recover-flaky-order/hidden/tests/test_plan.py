import unittest

from planner.order import plan
from planner.pipeline import parse

RELEASE = """
fetch:
compile: fetch
lint: fetch
docs: fetch
release: compile lint
"""


class PlanTest(unittest.TestCase):
    def test_release_plan(self) -> None:
        self.assertEqual(plan(parse(RELEASE), "release"), ["fetch", "compile", "lint", "release"])

    def test_only_needed_steps_run(self) -> None:
        self.assertEqual(plan(parse(RELEASE), "docs"), ["fetch", "docs"])

    def test_cycle(self) -> None:
        with self.assertRaises(ValueError):
            plan(parse("a: b\nb: a"), "a")
