import unittest

from scheduler.config import ConfigError, load_jobs
from scheduler.duration import parse_duration


class SchedulerTest(unittest.TestCase):
    def test_single_units(self) -> None:
        self.assertEqual([parse_duration(t) for t in ("45s", "15m", "2h")], [45, 900, 7200])

    def test_unknown_unit(self) -> None:
        with self.assertRaises(ValueError):
            parse_duration("3y")

    def test_job_file(self) -> None:
        self.assertEqual(load_jobs("# nightly\nbackup = 6h  # slow\n"), {"backup": 21600})

    def test_zero_interval(self) -> None:
        with self.assertRaisesRegex(ConfigError, "line 1: bad interval"):
            load_jobs("spin = 0s")
