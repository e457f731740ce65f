"""Formats agreed with other companies."""

from exporter.base import Payload
from exporter.formats import Archive, Feed
from exporter.mixins import Armoured, Compressed


class Partner(Armoured, Compressed, key="partner"):
    pass


class Framed(Compressed):
    def process(self, payload: Payload) -> Payload:
        payload = super().process(payload)
        return payload.apply("frame", lambda data: len(data).to_bytes(4, "big") + data)


class Wholesale(Archive, Framed, Feed, key="b2b"):
    pass


class WholesaleV2(Feed, Framed, key="b2b"):
    private = False
