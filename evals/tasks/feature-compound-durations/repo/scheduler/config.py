"""Job files: one `name = interval` per line."""

import re

from .duration import parse_duration

INTERVAL = re.compile(r"0*[1-9][0-9]*[hms]")


class ConfigError(Exception):
    pass


def load_jobs(text: str) -> dict[str, int]:
    jobs = {}
    for number, raw in enumerate(text.splitlines(), start=1):
        line = raw.partition("#")[0].strip()
        if not line:
            continue
        name, equals, interval = (part.strip() for part in line.partition("="))
        if not name or not equals:
            raise ConfigError(f"line {number}: expected name = interval")
        if not INTERVAL.fullmatch(interval):
            raise ConfigError(f"line {number}: bad interval {interval!r}")
        jobs[name] = parse_duration(interval)
    return jobs
