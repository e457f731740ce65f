import tempfile
import unittest
from datetime import date
from pathlib import Path

from meters.export import export, file_name, weeks


class ExportTest(unittest.TestCase):
    def test_name(self) -> None:
        self.assertEqual(file_name(date(2024, 2, 14)), "2024-W07.csv")

    def test_weeks_start_on_monday(self) -> None:
        readings = [(date(2024, 2, day), 1) for day in (17, 18, 19)]
        self.assertEqual([len(week) for week in weeks(readings)], [2, 1])

    def test_rows_are_sorted(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            export([(date(2024, 2, 15), 7), (date(2024, 2, 14), 5)], Path(folder))
            text = Path(folder, "2024-W07.csv").read_text()
        self.assertEqual(text, "2024-02-14,5\n2024-02-15,7\n")
