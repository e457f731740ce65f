"""Summaries of readings."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sensors.stages import Reading


def site_means(readings: Iterable[Reading], sites: list[str]) -> dict[str, float]:
    """The mean for each site. Every site reports at least one valid reading."""
    totals: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for site, value in readings:
        totals[site] += value
        counts[site] += 1
    return {site: totals[site] / counts[site] for site in sites}
