"""The public entry point."""

from exporter import formats, partners
from exporter.base import Exporter, Payload

BUILT_IN = (formats.Archive, formats.Feed, partners.Partner)
CHANNELS = {"backup": "archive", "public": "feed", "partner": "b2b", "reseller": "partner"}


def publish(channel: str, data: bytes) -> Payload:
    return Exporter.registry[CHANNELS[channel]]().process(Payload(data))
