import unittest

from planner.order import plan
from planner.pipeline import parse


class OrderTest(unittest.TestCase):
    def test_declaration_order_breaks_ties(self) -> None:
        pipeline = parse("z:\nm:\nq:\na:\nk:\nall: a k m q z")
        self.assertEqual(plan(pipeline, "all"), ["z", "m", "q", "a", "k", "all"])

    def test_a_step_goes_first_as_soon_as_it_is_ready(self) -> None:
        pipeline = parse("pack: build\nbuild:\ndocs:\nall: docs pack")
        self.assertEqual(plan(pipeline, "all"), ["build", "pack", "docs", "all"])
