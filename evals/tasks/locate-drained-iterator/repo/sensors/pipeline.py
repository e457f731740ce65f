"""Cleans readings lazily, since real inputs do not fit in memory."""

from collections.abc import Iterable, Iterator

from sensors import probes
from sensors.stages import Reading, drop_faults, parse


def clean(lines: Iterable[str]) -> Iterator[Reading]:
    source = probes.announce("input", iter(lines))
    parsed = probes.counted("parsed", parse(source))
    valid = probes.preview("valid", drop_faults(parsed))
    return probes.watch("output", valid)
