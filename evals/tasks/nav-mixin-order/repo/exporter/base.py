"""The payload and the root of all exporters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Payload:
    data: bytes
    steps: tuple[str, ...] = ()

    def apply(self, label: str, change: Callable[[bytes], bytes]) -> "Payload":
        return Payload(change(self.data), (*self.steps, label))


class Exporter:
    registry: ClassVar[dict[str, type["Exporter"]]] = {}
    text_only = False
    private = False

    def __init_subclass__(cls, key: str | None = None) -> None:
        if key is not None:
            Exporter.registry.setdefault(key, cls)

    def process(self, payload: Payload) -> Payload:
        return payload.apply("trim", bytes.strip)
