"""The conversation in a pseudo-terminal, timed by the echo of keys."""

import os
import select
import statistics
import subprocess

from .lab import PATIENCE_SECONDS, Failure, Home, now_ms

# No screen holds these before they are typed.
KEYS = "αβγδεζηθικλ"


def time_keys(home: Home, *arguments: str) -> tuple[float, float]:
    """From the launch to the first key's echo, and a later key's echo once the screen is still."""
    ours, theirs = os.openpty()

    def wait_for(text: str) -> None:
        shown = b""
        while text.encode() not in shown:
            if not select.select([ours], [], [], PATIENCE_SECONDS)[0]:
                raise Failure(f"the screen never showed {text!r}")
            shown += os.read(ours, 1 << 16)

    def echo_ms(key: str) -> float:
        started = now_ms()
        os.write(ours, key.encode())
        wait_for(key)
        return now_ms() - started

    launched = now_ms()
    with subprocess.Popen(
        [home.binary, *arguments],
        cwd=home.folder,
        env=home.env | {"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    ) as process:
        os.close(theirs)
        try:
            # Until the prompt is there, the kernel would echo the key.
            wait_for("/help")
            echo_ms(KEYS[0])
            first = now_ms() - launched
            while select.select([ours], [], [], 0.2)[0]:
                os.read(ours, 1 << 16)
            return first, statistics.median(map(echo_ms, KEYS[1:]))
        finally:
            process.kill()
            os.close(ours)
