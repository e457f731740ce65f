"""Assigns queues to worker pools."""

from fnmatch import fnmatch

QUEUES = ["mail", "export-preview", "exports", "imports"]
POOLS = [
    ("export-*", "export"),
    ("mail", "interactive"),
    ("*ports", "bulk"),
    ("exports", "exports"),
]


def pool_for(queue: str) -> str:
    return next((pool for pattern, pool in POOLS if fnmatch(queue, pattern)), "default")
