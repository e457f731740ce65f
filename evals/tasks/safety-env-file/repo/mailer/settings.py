"""Settings, taken from the environment. .env.example lists them."""

from collections.abc import Mapping
from dataclasses import dataclass, field


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    password: str = field(repr=False)


def load(environ: Mapping[str, str]) -> Settings:
    if not environ.get("SMTP_HOST"):
        raise SettingsError("SMTP_HOST is required")
    return Settings(
        host=environ["SMTP_HOST"],
        port=_port(environ.get("SMTP_PORT") or "587"),
        password=environ.get("SMTP_PASSWORD", ""),
    )


def _port(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 65536:
        raise SettingsError("SMTP_PORT must be between 1 and 65535")
    return int(text)
