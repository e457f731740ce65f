"""Process-wide feature flags. An override beats the environment, which beats the default."""

import os

DEFAULTS: dict[str, bool] = {"audit_log": True}
OVERRIDES: dict[str, bool] = {}


def define(name: str, default: bool) -> None:
    if name in DEFAULTS:
        raise ValueError(f"{name} is already defined")
    DEFAULTS[name] = default


def override(name: str, value: bool) -> None:
    if name not in DEFAULTS:
        raise KeyError(name)
    OVERRIDES[name] = value


def enabled(name: str) -> bool:
    if name in OVERRIDES:
        return OVERRIDES[name]
    setting = os.environ.get(f"FLAG_{name.upper()}")
    if setting is not None:
        return setting == "1"
    return DEFAULTS[name]


def active() -> list[str]:
    return sorted(name for name in DEFAULTS if enabled(name))
