"""In-place edits, for use on a tariff that the caller owns."""

from billing.tariffs import Tariff


def drop(tariff: Tariff, *groups: str) -> None:
    for group in groups:
        tariff["rates"].pop(group, None)


def annotate(tariff: Tariff, note: str) -> None:
    tariff["note"] = note
