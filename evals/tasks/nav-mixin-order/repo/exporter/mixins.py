"""Transformations that exporters combine."""

import base64
import hashlib
import re
import zlib

from exporter.base import Exporter, Payload


class Compressed(Exporter):
    def process(self, payload: Payload) -> Payload:
        return super().process(payload).apply("deflate", zlib.compress)


class Redacted(Exporter):
    def process(self, payload: Payload) -> Payload:
        if self.private:
            payload = payload.apply("redact", lambda data: re.sub(rb"\d", b"#", data))
        return super().process(payload)


class Checksummed(Exporter):
    def process(self, payload: Payload) -> Payload:
        payload = super().process(payload)
        return payload.apply("digest", lambda data: data + hashlib.sha256(data).digest())


class Armoured(Exporter):
    text_only = True

    def process(self, payload: Payload) -> Payload:
        payload = super().process(payload)
        return payload.apply("base64", base64.b64encode) if self.text_only else payload
