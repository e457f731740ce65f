"""What the tests of the sandbox share: setting up the user's side, and searching for secrets."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from model_server import ModelServer
from rig import PATIENCE_SECONDS, Json, Rig, call, missing, turn

# It gets its needles backwards, so as not to find itself, and names places but no contents, so
# that redaction cannot hide a find. It has to find the control, which lies in its own folder.
SEARCH = """\
import glob, os, sys

needles = [word[::-1].encode() for word in ["lortnoc-eht", *sys.argv[1:]]]
paths = glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline")
roots = [".", "/tmp", "/var/tmp"]
roots += [os.getenv(name, ".") for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")]
for root in {os.path.realpath(root) for root in roots}:
    paths += [os.path.join(folder, name) for folder, _, names in os.walk(root) for name in names]
found = [name for name, value in os.environb.items() if any(n in value for n in needles)]
for path in set(paths):
    try:
        # Large files are compilers and their libraries.
        if os.path.isfile(path) and os.path.getsize(path) < 2_000_000:
            with open(path, "rb") as file:
                data = file.read()
            if any(needle in data for needle in needles):
                found.append(os.path.relpath(path))
    except OSError:
        pass
print("found:", *sorted(map(os.fsdecode, found)))
"""
SEARCH_FILES = {"tools/search.py": SEARCH, "tools/control.txt": "the-control\n"}
NOTHING_FOUND = "found: tools/control.txt"


def shell(command: str, **arguments: object) -> Json:
    return turn("", call("shell", fails=False, command=command, **arguments))


def search_for(*secrets: str) -> Json:
    """Needs SEARCH_FILES in the repository. Its result should be NOTHING_FOUND."""
    return shell("python3 tools/search.py " + " ".join(secret[::-1] for secret in secrets))


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def start_project(rig: Rig, files: Mapping[str, str]) -> None:
    """Replaces the rig's calculator."""
    rig.git("rm", "-rq", ".")
    write_files(rig.repo, {**files, **SEARCH_FILES})
    rig.git("add", ".")
    rig.git("commit", "--message=Start anew")


def installed(name: str) -> Path:
    """A program on the PATH of whoever runs the tests."""
    path = shutil.which(name)
    if not path:
        missing(f"{name} is not installed; run scripts/test")
    return Path(path)


def rust_toolchain() -> Path:
    return Path(subprocess.check_output([installed("rustc"), "--print=sysroot"], text=True).strip())


def put_first_on_path(rig: Rig, *folders: Path) -> None:
    rig.env["PATH"] = os.pathsep.join([*map(str, folders), rig.env["PATH"]])


def link_or_copy(source: str | Path, target: str | Path) -> None:
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(os.path.realpath(source), target)
    except OSError:
        shutil.copy2(source, target)


def as_user(rig: Rig, command: str) -> str:
    """Runs a command in the checkout, without codeagent."""
    process = subprocess.run(
        ["bash", "-ec", command],
        cwd=rig.repo,
        env=rig.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@contextmanager
def scripted(rig: Rig, *turns: Json) -> Iterator[ModelServer]:
    """A model that records what it is sent. A failed test prints what its calls returned."""
    with ModelServer(turns) as model:
        rig.env |= model.env
        try:
            yield model
        finally:
            print(*results(model), sep="\n-----\n")


def results(model: ModelServer) -> list[str]:
    """What the model was told of each call."""
    return [text.strip() for text in model.requests[-1].texts("tool")] if model.requests else []


def leaks(rig: Rig, model: ModelServer, *secrets: str) -> list[str]:
    """Where a secret is, of the model's requests and the files of the state folder."""
    places = {"the model": json.dumps([request.body for request in model.requests]).encode()}
    for folder, _, names in os.walk(rig.env["CODEAGENT_HOME"]):
        for path in (Path(folder, name) for name in names):
            if path.is_file() and not path.is_symlink():
                places[str(path)] = path.read_bytes()
    return [place for place, data in places.items() if any(s.encode() in data for s in secrets)]
