"""Arithmetic on whole cents."""


def allocate(cents: int, weights: list[int]) -> list[int]:
    """Splits an amount in proportion to the weights."""
    total = sum(weights)
    return [round(cents * weight / total) for weight in weights]


def show(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02d}"
