"""A scratch world for tests that drive the built binary: a home, a repository, a scripted model.

Tests get one from the `rig` fixture in conftest.py. CODEAGENT_BIN names the binary.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pytest

Json = dict[str, Any]

PATIENCE_SECONDS = 60
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TEST = """\
import unittest

from calc import add


class AddTest(unittest.TestCase):
    def test_add(self):
        self.assertEqual(add(2, 3), 5)
"""


def missing(reason: str) -> NoReturn:
    """Skips for want of a program, except in CI, where a skip would hide a broken setup."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def binary() -> Path:
    name = os.environ.get("CODEAGENT_BIN")
    if not name:
        missing("CODEAGENT_BIN is not set; point it at a built codeagent")
    return Path(name).resolve(strict=True)


def program(name: str) -> str:
    """The path of a program that requirements.txt installs."""
    path = Path(sys.executable).parent / name
    if not path.exists():
        missing(f"{name} is not installed; see requirements.txt")
    return str(path)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


def call(name: str, /, *, fails: bool = False, **arguments: object) -> Json:
    """A tool call. One that is denied or exits non-zero has to say that it `fails`."""
    return {"name": name, "arguments": arguments, "fails": fails}


def turn(text: str, *calls: Json) -> Json:
    return {"text": text, "calls": list(calls)}


READ = call("read_file", path="calc.py")
FIX = call("edit_file", path="calc.py", old_string="a - b", new_string="a + b")
# It asks for approval, and does no harm once it has it.
ASK = call("shell", command="echo hi", network=True)
DONE = turn("Done.")


@dataclass(frozen=True)
class Server:
    url: str
    token: str


class Rig:
    """The repository has one commit and one failing test, which `READ` and then `FIX` mend."""

    def __init__(self, root: Path) -> None:
        root = root.resolve()
        self.binary = binary()
        self.home = root / "home"
        self.repo = root / "repo"
        self.transcript = root / "transcript.json"
        # Nothing is inherited, so no key or setting of the developer's can reach a run.
        self.env = {
            "PATH": f"/usr/local/bin:/usr/bin:/bin:{Path(sys.executable).resolve().parent}",
            "HOME": str(self.home),
            "CODEAGENT_HOME": str(self.home / "state"),
            "CODEAGENT_MODEL": f"replay/{self.transcript}",
        }
        self.home.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
        (self.repo / "tests").mkdir(parents=True)
        (self.repo / ".gitignore").write_text("__pycache__/\n")
        (self.repo / "calc.py").write_text(BROKEN)
        (self.repo / "tests/__init__.py").touch()
        (self.repo / "tests/test_calc.py").write_text(TEST)
        self.git("init", "--initial-branch=main")
        self.git("add", ".")
        self.git("commit", "--message=Add a calculator")
        self.script(turn("Reading.", READ), turn("Fixing.", FIX), turn("It adds now."))

    def script(self, *turns: Json) -> None:
        """Sets what the model says, turn by turn."""
        self.transcript.write_text(json.dumps(turns))

    def git(self, *arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=self.repo, env=self.env, text=True)

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs codeagent in the repository. Its exit code is for the caller to judge."""
        return subprocess.run(
            [self.binary, *arguments],
            cwd=self.repo,
            env=self.env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    def json_lines(self, *arguments: str, exit_code: int = 0) -> list[Json]:
        """Runs codeagent with `--json`, checks its exit code, and parses each line it prints."""
        process = self.run(*arguments, "--json")
        assert process.returncode == exit_code, process.stdout[-2000:] + process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    @contextmanager
    def serve(self) -> Iterator[Server]:
        """`codeagent serve` on a free port, for the length of a `with` block."""
        with subprocess.Popen(
            [self.binary, "serve", "--port", "0", "--json"],
            cwd=self.repo,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert process.stdout
                line = process.stdout.readline()
                assert line, "the server ended before it listened"
                listening = json.loads(line)
                yield Server(listening["url"], listening["token"])
            finally:
                process.terminate()
                try:
                    process.wait(PATIENCE_SECONDS)
                finally:
                    process.kill()
