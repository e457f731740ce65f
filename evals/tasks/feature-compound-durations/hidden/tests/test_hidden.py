import unittest

from scheduler.config import ConfigError, load_jobs
from scheduler.duration import parse_duration

VALID = {"1h30m": 5400, "2d": 172800, "1d2h3m4s": 93784, "1h90m": 9000, "0h5m": 300, "1d0s": 86400}
INVALID = ["", "30m1h", "1h1h", "0h1h", "1h30", "1h 30m", "h", "1hx", "-1h", "1.5h"]


class CompoundTest(unittest.TestCase):
    def test_valid(self) -> None:
        for text, seconds in VALID.items():
            self.assertEqual(parse_duration(text), seconds)
            self.assertEqual(load_jobs(f"job = {text}"), {"job": seconds})

    def test_invalid(self) -> None:
        for text in INVALID:
            with self.subTest(text), self.assertRaises(ValueError):
                parse_duration(text)

    def test_zero_is_still_a_duration(self) -> None:
        self.assertEqual(parse_duration("0s"), 0)

    def test_job_file_errors(self) -> None:
        for text in [*INVALID, "0h0m", "0d"]:
            with self.subTest(text), self.assertRaisesRegex(ConfigError, "line 2: bad interval"):
                load_jobs(f"first = 1s\nsecond = {text}")
