"""Tax tables by country."""

import json
from functools import cache
from pathlib import Path
from typing import Any

Tariff = dict[str, Any]


@cache
def tariff_for(country: str) -> Tariff:
    """The country's tariff. Every caller gets the same object and must leave it unchanged."""
    return json.loads(Path(__file__).with_name("tariffs.json").read_text())[country]
