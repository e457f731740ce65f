"""The stages that transform readings."""

from collections.abc import Iterator

Reading = tuple[str, float]
FAULT = -999.0


def parse(lines: Iterator[str]) -> Iterator[Reading]:
    for line in lines:
        if not line.startswith("#"):
            site, value = line.split(",")
            yield site, float(value)


def drop_faults(readings: Iterator[Reading]) -> Iterator[Reading]:
    return (reading for reading in readings if reading[1] != FAULT)
