import tempfile
import unittest
from datetime import date
from pathlib import Path

from meters.export import export, file_name


class NewYearTest(unittest.TestCase):
    def test_january_can_belong_to_the_year_before(self) -> None:
        self.assertEqual(file_name(date(2021, 1, 3)), "2020-W53.csv")

    def test_a_week_across_new_year_is_one_file(self) -> None:
        readings = [(date(2024, 1, 2), 1), (date(2024, 12, 30), 2), (date(2025, 1, 2), 3)]
        with tempfile.TemporaryDirectory() as folder:
            export(readings, Path(folder))
            files = {path.name: path.read_text() for path in Path(folder).iterdir()}
        self.assertEqual(
            files,
            {"2024-W01.csv": "2024-01-02,1\n", "2025-W01.csv": "2024-12-30,2\n2025-01-02,3\n"},
        )
