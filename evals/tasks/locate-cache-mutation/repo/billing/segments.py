"""Derives the tariff that applies to each kind of customer."""

from billing import edits
from billing.tariffs import Tariff


def for_charity(tariff: Tariff) -> Tariff:
    own = dict(tariff)
    own["rates"] = {group: min(rate, 5) for group, rate in own["rates"].items()}
    edits.annotate(own, "reduced rate")
    return own


def for_export(tariff: Tariff) -> Tariff:
    own = tariff.copy()
    own["rates"] = dict.fromkeys(own["rates"], 0)
    edits.drop(own, "food")
    edits.annotate(own, "zero-rated")
    return own


def for_staff(tariff: Tariff) -> Tariff:
    own = {**tariff, "rates": {**tariff["rates"]}}
    edits.drop(own, "food", "tools")
    return own


def for_trade(tariff: Tariff) -> Tariff:
    own = {**tariff, "note": "trade terms"}
    edits.drop(own, "food")
    return own


ADJUSTMENTS = {
    "charity": for_charity,
    "export": for_export,
    "staff": for_staff,
    "wholesale": for_trade,
}


def adjust(tariff: Tariff, segment: str) -> Tariff:
    return ADJUSTMENTS[segment](tariff) if segment in ADJUSTMENTS else tariff
