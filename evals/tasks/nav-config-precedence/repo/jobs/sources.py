"""The places that a setting can come from."""

import configparser
import os

PREFIX = "JOBS_"
PROFILE_ALIASES = {"prod": "live", "stage": "staging", "dev": "base"}


def profile() -> str:
    name = os.environ.get(PREFIX + "PROFILE", "production")
    return PROFILE_ALIASES.get(name, name)


def from_file(section: str) -> dict[str, str]:
    parser = configparser.ConfigParser()
    parser.read("conf/jobs.ini")
    return dict(parser[section]) if parser.has_section(section) else {}


def from_environment() -> dict[str, str]:
    return {
        key.removeprefix(PREFIX).lower(): value
        for key, value in os.environ.items()
        if key.startswith(PREFIX)
    }
