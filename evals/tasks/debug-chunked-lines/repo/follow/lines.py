"""Turns a stream of UTF-8 bytes into lines."""


class LineSplitter:
    def __init__(self) -> None:
        self._partial = ""

    def feed(self, chunk: bytes) -> list[str]:
        """The lines that this chunk completes, without their endings."""
        text = self._partial + chunk.decode("utf-8")
        lines = text.splitlines()
        self._partial = "" if not lines or text.endswith(("\n", "\r")) else lines.pop()
        return lines

    def close(self) -> list[str]:
        """The last line, if the stream stopped without ending it."""
        rest, self._partial = self._partial, ""
        return [rest] if rest else []
