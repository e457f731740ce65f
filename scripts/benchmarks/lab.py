"""Scratch repositories and homes, and the binary run in them under a clock."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from model_server import Json, ModelServer, Request

PATIENCE_SECONDS = 600
FILES_PER_FOLDER = 100
DONE: Json = {"text": "Done."}
GIT_CONFIG = "[user]\nname = benchmark\nemail = benchmark@example.invalid\n"
SETTINGS = """\
# Whatever language servers this machine has stay out of the figures.
lsp.enabled = false
# A transcript cannot summarize, so its history has to fit whole.
models."replay/*".context_window = 100_000_000
"""


class Failure(Exception):
    """The binary did not do what was to be measured."""


def now_ms() -> float:
    return time.perf_counter() * 1000


def call(name: str, **arguments: object) -> Json:
    return {"calls": [{"name": name, "arguments": arguments}]}


def source_path(number: int) -> str:
    return f"src/part{number // FILES_PER_FOLDER}/file{number}.txt"


@dataclass(frozen=True)
class Exchange:
    request: Request
    asked_ms: float
    answered_ms: float


@dataclass(frozen=True)
class Timeline:
    """One process as the model saw it."""

    launched_ms: float
    exchanges: list[Exchange]
    exited_ms: float

    def first_request_ms(self) -> float:
        return self.exchanges[0].asked_ms - self.launched_ms

    def steps_ms(self) -> list[float]:
        """From each reply to the next request: all of a step that is not the model."""
        pairs = zip(self.exchanges, self.exchanges[1:], strict=False)
        return [later.asked_ms - earlier.answered_ms for earlier, later in pairs]

    def closing_ms(self) -> float:
        return self.exited_ms - self.exchanges[-1].answered_ms

    def expect_results(self, text: str) -> None:
        """A call that was refused would be quick, and prove nothing."""
        for result in self.exchanges[-1].request.texts("tool"):
            if text not in result:
                raise Failure(f"a tool's result lacks {text!r}: {result[-500:]}")


class Home:
    """A user with no runs yet, who works in `folder`. No key or setting is inherited."""

    def __init__(self, binary: Path, root: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.state, self.transcript = root / "state", root / "transcript.json"
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(root),
            "CODEAGENT_HOME": str(self.state),
            "CODEAGENT_MODEL": f"replay/{self.transcript}",
        }
        self.state.mkdir()
        (root / ".gitconfig").write_text(GIT_CONFIG)
        self.configure("")
        self.script([])

    def configure(self, settings: str) -> None:
        (self.state / "config.toml").write_text(SETTINGS + settings)

    def script(self, turns: Sequence[Json]) -> None:
        self.transcript.write_text(json.dumps([*turns, DONE]))

    def execute(self, *command: str | Path, stdin: bytes = b"") -> bytes:
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            input=stdin,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
        )
        if result.returncode != 0:
            said = (result.stdout[-1000:] + result.stderr[-1000:]).decode(errors="replace")
            raise Failure(f"{' '.join(map(str, command))} exited with {result.returncode}: {said}")
        return result.stdout

    def time_ms(self, *arguments: str) -> float:
        started = now_ms()
        self.execute(self.binary, *arguments)
        return now_ms() - started

    def replay(self, turns: Sequence[Json], *flags: str) -> str:
        """Runs a task from a transcript, and returns the run's id."""
        self.script(turns)
        budget = f"--max-steps={len(turns) + 100}"
        output = self.execute(self.binary, "run", "Do it.", "--json", budget, *flags)
        return str(json.loads(output.splitlines()[-1])["run_id"])

    def converse(
        self, turns: Sequence[Json], *arguments: str, think: Callable[[], object] = lambda: None
    ) -> Timeline:
        """Runs a command against a model on loopback, which calls `think` before each reply."""
        exchanges: list[Exchange] = []

        def respond(request: Request) -> None:
            asked_ms = now_ms()
            think()
            exchanges.append(Exchange(request, asked_ms, now_ms()))

        with ModelServer([*turns, DONE], respond=respond) as model:
            self.env["CODEAGENT_BASE_URL"] = model.url
            launched_ms = now_ms()
            self.execute(self.binary, *arguments, "--model=custom/mock", "Do it.")
            return Timeline(launched_ms, exchanges, now_ms())

    @contextmanager
    def serve(self) -> Iterator[Callable[[str], float]]:
        """Gives a function that times a GET of the API."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def time_get_ms(path: str) -> float:
            headers = {"Authorization": f"Bearer {listening['token']}"}
            request = urllib.request.Request(listening["url"] + path, headers=headers)
            started = now_ms()
            with direct.open(request, timeout=PATIENCE_SECONDS) as response:
                response.read()
            return now_ms() - started

        command = [str(self.binary), "serve", "--port=0", "--json"]
        with subprocess.Popen(
            command, cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as server:
            try:
                if not (server.stdout and (line := server.stdout.readline())):
                    raise Failure("the server ended before it listened")
                listening = json.loads(line)
                yield time_get_ms
            finally:
                server.terminate()


@dataclass(frozen=True)
class Lab:
    binary: Path
    scratch: Path
    scale: float
    tree: Path | None

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def home_in(self, folder: Path) -> Home:
        return Home(self.binary, Path(tempfile.mkdtemp(dir=self.scratch)), folder)

    def home(self, files: int = 1) -> Home:
        """A new home, in a clean repository of that many files. The repository is made once."""
        home = self.home_in(self.scratch / f"repository-{files}")
        if home.folder.exists():
            home.execute("git", "reset", "--hard")
            home.execute("git", "clean", "-fd")
        else:
            fill_repository(home, files)
        return home


def fill_repository(home: Home, files: int) -> None:
    # Git reads a file again and again while it is as new as the index.
    long_ago = time.time() - 3600
    stream = ["commit refs/heads/main\ncommitter b <b@example.invalid> 0 +0000\ndata 5\nStart\n"]
    for number in range(files):
        text = "".join(f"line {line} of file {number}, and some words\n" for line in range(30))
        path = home.folder / source_path(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        os.utime(path, (long_ago, long_ago))
        stream.append(f"M 644 inline {source_path(number)}\ndata {len(text)}\n{text}")
    home.execute("git", "init", "--initial-branch=main")
    home.execute("git", "fast-import", stdin="".join(stream).encode())
    home.execute("git", "reset", "--refresh")
    # Or the first commit that is measured would wait for all of this.
    os.sync()
