"""Merges the sources into the settings of one worker pool."""

from collections import ChainMap

from jobs import sources

DEFAULTS = {"timeout": "60", "grace": "0", "lease": "5m", "retries": "0"}


def number(text: str) -> int:
    return int(text[:-1]) * 60 if text.endswith("m") else int(text)


def load(pool: str) -> dict[str, int]:
    profile = sources.profile()
    merged = ChainMap(
        sources.from_file(f"{profile}.{pool}"),
        sources.from_environment(),
        sources.from_file(profile),
        sources.from_file("base"),
        DEFAULTS,
    )
    return {key: number(merged[key]) for key in DEFAULTS}
