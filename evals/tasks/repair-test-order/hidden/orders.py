"""Run the tests forwards and backwards, and require each to leave no state behind."""

import os
import sys
import unittest
from collections.abc import Iterator

from flags import registry


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


def state() -> list[dict[str, object]]:
    return [dict(registry.DEFAULTS), dict(registry.OVERRIDES), dict(os.environ)]


before = state()
for step in (-1, 1):
    tests = list(cases(unittest.TestLoader().discover(".")))
    if len(tests) < 5:
        sys.exit("tests were removed")
    for test in tests[::step]:
        result = unittest.TestSuite([test]).run(unittest.TestResult())
        if not result.wasSuccessful() or result.skipped:
            sys.exit(f"{test.id()} does not pass alone")
        if state() != before:
            sys.exit(f"{test.id()} leaves state behind")
