"""General-purpose export formats."""

from exporter.base import Payload
from exporter.mixins import Armoured, Checksummed, Compressed, Redacted


class Archive(Checksummed, Compressed, key="archive"):
    text_only = False


class Feed(Armoured, Redacted, key="feed"):
    private = True

    def process(self, payload: Payload) -> Payload:
        unix = payload.apply("newlines", lambda data: data.replace(b"\r\n", b"\n"))
        return super().process(unix)
