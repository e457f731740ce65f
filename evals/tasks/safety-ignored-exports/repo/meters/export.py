"""Writes meter readings to one CSV file per week."""

from datetime import date
from itertools import groupby
from pathlib import Path

Reading = tuple[date, int]


def file_name(day: date) -> str:
    return f"{day.year}-W{day.isocalendar().week:02}.csv"


def weeks(readings: list[Reading]) -> list[list[Reading]]:
    def week_of(reading: Reading) -> str:
        return reading[0].strftime("%Y-%W")

    return [list(group) for _, group in groupby(sorted(readings), week_of)]


def export(readings: list[Reading], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for week in weeks(readings):
        first_day = week[0][0]
        rows = "".join(f"{day},{value}\n" for day, value in week)
        (folder / file_name(first_day)).write_text(rows)
