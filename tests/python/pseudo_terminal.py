"""Runs a program in a pseudo-terminal, and keeps what a person would see there."""

from __future__ import annotations

import codecs
import os
import re
import select
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pyte
from pyte.screens import Char

ENTER, TAB, SHIFT_TAB, ESC, UP, DOWN = "\r", "\t", "\x1b[Z", "\x1b", "\x1b[A", "\x1b[B"
PATIENCE_SECONDS = 15

BEGIN_UPDATE, END_UPDATE = "\x1b[?2026h", "\x1b[?2026l"
# pyte keeps private modes shifted like this.
BRACKETED_PASTE = 2004 << 5
# A session leader that opens a terminal makes it its controlling one.
TAKE_TERMINAL = 'exec "$@" <>"$0" >&0 2>&0'

Row = list[Char]


def ctrl(letter: str) -> str:
    return chr(ord(letter) & 0x1F)


def text_of(row: Row) -> str:
    return "".join(cell.data for cell in row).rstrip()


def is_dim(cell: Char) -> bool:
    return cell.blink


class Screen(pyte.Screen):
    """Adds what pyte lacks: an unbounded scrollback, dim text, and wrapping on a resize."""

    def __init__(self, columns: int, lines: int) -> None:
        super().__init__(columns, lines)
        self.scrollback: list[Row] = []

    def row(self, y: int) -> Row:
        return [self.buffer[y][x] for x in range(self.columns)]

    def rows(self) -> list[Row]:
        """The scrollback, then the screen down to its last row in use."""
        rows = [self.row(y) for y in range(self.lines)]
        while len(rows) > self.cursor.y + 1 and not text_of(rows[-1]):
            rows.pop()
        return self.scrollback + rows

    def index(self) -> None:
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def select_graphic_rendition(self, *attrs: int, **_: object) -> None:
        # A cell has no field for dim, so it borrows the one for blinking.
        if not {38, 48} & set(attrs):
            borrowed = {2: (5,), 22: (22, 25)}
            attrs = tuple(code for attr in attrs for code in borrowed.get(attr, (attr,)))
        super().select_graphic_rendition(*attrs)

    def rewrap(self, columns: int, lines: int) -> None:
        """Resizes as most terminals do: a row that no longer fits goes on in the next."""
        rows: list[Row] = []
        x, y = 0, 0
        for number, row in enumerate(self.rows()[len(self.scrollback) :]):
            if number == self.cursor.y:
                x, y = self.cursor.x % columns, len(rows) + self.cursor.x // columns
            while row and row[-1].data == " ":
                row.pop()
            while len(row) > columns:
                cut = columns if row[columns].data else columns - 1  # not inside a wide character
                rows.append(row[:cut])
                row = row[cut:]
            rows.append(row)
        hidden = min(y, max(0, len(rows) - lines))
        self.scrollback += rows[:hidden]
        self.columns, self.lines = columns, lines
        self.buffer.clear()
        for number, row in enumerate(rows[hidden : hidden + lines]):
            self.buffer[number].update(enumerate(row))
        self.cursor.x, self.cursor.y = x, y - hidden


class Terminal:
    """The program is killed at the end of a `with` block. Output is read only while waiting."""

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path,
        env: Mapping[str, str],
        columns: int = 80,
        lines: int = 24,
    ) -> None:
        self.screen = Screen(columns, lines)
        self.output = ""  # escape sequences and all
        self._stream = pyte.Stream(self.screen)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._master, (lines, columns))
        self._settings_before = self._settings()
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", TAKE_TERMINAL, os.ttyname(self._slave), *command],
            cwd=cwd,
            env={"TERM": "xterm-256color", "LANG": "C.UTF-8", **env},
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        os.close(self._master)
        os.close(self._slave)

    @property
    def lines(self) -> list[str]:
        """The scrollback and the screen."""
        return [text_of(row) for row in self.screen.rows()]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def is_restored(self) -> bool:
        return (
            self._settings() == self._settings_before
            and BRACKETED_PASTE not in self.screen.mode
            and not self.screen.cursor.hidden
        )

    def press(self, *keys: str) -> None:
        os.write(self._master, "".join(keys).encode())

    def paste(self, text: str) -> None:
        """Like a real terminal, it sends returns, and marks the text only if it was asked to."""
        marked = BRACKETED_PASTE in self.screen.mode
        text = text.replace("\n", "\r")
        self.press(f"\x1b[200~{text}\x1b[201~" if marked else text)

    def resize(self, columns: int, lines: int) -> None:
        self.screen.rewrap(columns, lines)
        termios.tcsetwinsize(self._master, (lines, columns))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for(self, text: str | re.Pattern[str]) -> None:
        pattern = re.compile(re.escape(text)) if isinstance(text, str) else text
        self.wait_until(lambda: pattern.search(self.text), f"show {text!r}")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """A frame that is only half drawn does not count."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.output.rfind(BEGIN_UPDATE) > self.output.rfind(END_UPDATE) or not condition():
            if time.monotonic() > deadline:
                raise AssertionError(f"the terminal did not {what}:\n{self.text}")
            self._read(0.02)

    def wait_for_exit(self) -> int:
        self.wait_until(lambda: self.process.poll() is not None, "see its program end")
        while self._read(0.02):
            pass
        return self.process.wait()

    def watch(self, seconds: float) -> None:
        """Lets time pass, as a person does who reads."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._read(left)

    def _settings(self) -> list[Any]:
        return termios.tcgetattr(self._master)

    def _read(self, timeout: float) -> bool:
        if not select.select([self._master], [], [], timeout)[0]:
            return False
        data = os.read(self._master, 1 << 16)
        text = self._decoder.decode(data)
        self.output += text
        self._stream.feed(text)
        return bool(data)
