"""What is measured. A case yields its figures, and its docstring is its line in the help."""

import json
import os
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from model_server import Json

from .lab import Failure, Home, Lab, call, fill_repository, now_ms, source_path
from .terminal import time_keys

LARGE_FILES = 50_000
USUAL_FILES = 500
USUAL_EDITS = 20
MODEL_SECONDS = 0.5
SUITE_SECONDS = 3
IMAGE = "codeagent-test"


class Unavailable(Exception):
    """This machine lacks something that the case needs."""


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    baseline: tuple[str, float] | None = None
    target: str = ""
    unit: str = "ms"


def median_of(tries: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(tries))


def tenfold(
    usual: dict[str, int], measure: Callable[..., dict[str, float]], target: str = ""
) -> Iterator[Figure]:
    """Sets the times at ten times the usual sizes against those at the usual ones."""

    def describe(sizes: dict[str, int]) -> str:
        return " and ".join(f"{size:,} {name}" for name, size in sizes.items())

    large = {name: size * 10 for name, size in usual.items()}
    before = measure(**usual)
    for what, value in measure(**large).items():
        yield Figure(f"{what}, {describe(large)}", value, (describe(usual), before[what]), target)


def rewrites(count: int) -> list[Json]:
    """Turns that each change one tracked file, after reading it."""

    def rewrite(path: str) -> Json:
        edit = call("edit_file", path=path, old_string="line 7 ", new_string="row 7 ")
        return {"calls": call("read_file", path=path)["calls"] + edit["calls"]}

    return [rewrite(source_path(number)) for number in range(count)]


def echoes(count: int) -> list[Json]:
    return [call("shell", command=f"echo {n} > note.txt; echo noted") for n in range(count)]


def first_request(lab: Lab) -> Iterator[Figure]:
    """from launch to the first request, in a large repository"""

    def launch_ms(files: int, flags: list[str]) -> float:
        return lab.home(files).converse([], "run", "--no-verify", *flags).first_request_ms()

    usual, large = lab.size(USUAL_FILES), lab.size(LARGE_FILES)
    for place, flags in (("worktree", []), ("in place", ["--in-place"])):
        baseline = f"{usual:,} files", median_of(3, partial(launch_ms, usual, flags))
        value = median_of(3, partial(launch_ms, large, flags))
        yield Figure(f"First request, {place}, {large:,} files", value, baseline, "under 100 ms")


def checkpoints(lab: Lab) -> Iterator[Figure]:
    """a step that changes a file there, with a model that takes half a second"""

    def steps_ms(files: int, turns: list[Json], result: str) -> list[float]:
        think = partial(time.sleep, MODEL_SECONDS)
        timeline = lab.home(files).converse(turns, "run", "--no-verify", think=think)
        timeline.expect_results(result)
        return timeline.steps_ms()

    large, count = lab.size(LARGE_FILES), 8
    writes = [call("write_file", path=f"note{n}.txt", content="text\n") for n in range(count)]
    for kind, turns, result in (("write", writes, "note"), ("shell", echoes(count), "noted")):
        first, *rest = steps_ms(large, turns, result)
        baseline = "1 file", statistics.median(steps_ms(1, turns, result)[1:])
        what = f"{kind} step, {large:,} files"
        yield Figure(f"Later {what}", statistics.median(rest), baseline, "under 10 ms more")
        yield Figure(f"First {what}, with the wait for the worktree", first)


def ignored(lab: Lab) -> Iterator[Figure]:
    """a shell step in place, beside ignored files that have to be copied first"""

    def steps_ms(files: int) -> list[float]:
        home = lab.home_in(Path(tempfile.mkdtemp(dir=lab.scratch)))
        fill_repository(home, 1)
        (home.folder / ".gitignore").write_text("built/\n")
        for number in range(files):
            path = home.folder / "built" / source_path(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"output {number}\n" * 50)
        think = partial(time.sleep, MODEL_SECONDS)
        timeline = home.converse(echoes(8), "run", "--no-verify", "--in-place", think=think)
        timeline.expect_results("noted")
        return timeline.steps_ms()

    large, small = lab.size(15_000), lab.size(150)
    (first, *rest), (few_first, *few_rest) = steps_ms(large), steps_ms(small)
    what, few = f"shell step in place, {large:,} ignored files", f"{small:,} files"
    yield Figure(f"Later {what}", statistics.median(rest), (few, statistics.median(few_rest)))
    yield Figure(f"First {what}", first, (few, few_first))


def reads(steps: int) -> list[Json]:
    # Calls that repeat would stop the run as a loop.
    return [
        call("read_file", path=source_path(0), offset=1 + n % 29, limit=1) for n in range(steps)
    ]


def terminal(lab: Lab) -> Iterator[Figure]:
    """a key's echo in a new conversation, and in a long one that is continued"""

    def measure(*arguments: str) -> list[float]:
        tries = [time_keys(home, *arguments) for _ in range(5)]
        return [statistics.median(times) for times in zip(*tries, strict=True)]

    home, steps = lab.home(), lab.size(2000)
    new = measure()
    home.script(reads(steps))
    home.configure(f"budget.steps = {steps + 100}")
    home.execute(home.binary, stdin=b"Do it.\n")
    for what, long, short in zip(
        ("Launch to a key", "A later key"), measure("--continue"), new, strict=True
    ):
        yield Figure(f"{what}, {steps:,} steps", long, ("a new conversation", short), "under 50 ms")


def resume(lab: Lab) -> Iterator[Figure]:
    """a follow-up to a long run, from launch to exit"""

    def measure(steps: int) -> dict[str, float]:
        home = lab.home()
        run = home.replay(reads(steps), "--no-verify")
        home.script([])
        return {"`resume`": median_of(5, lambda: home.time_ms("resume", run, "Go on."))}

    return tenfold({"steps": lab.size(500)}, measure, "under 100 ms")


def clone_run(home: Home, run: str, copies: int) -> None:
    """Copies its rows under new ids, since really making each run would take minutes."""
    with closing(sqlite3.connect(home.state / "codeagent.db")) as database, database:
        for number in range(copies):
            names = {"old": run, "new": f"{number:0{len(run)}d}", "age": number + 1}
            key = database.execute(
                """INSERT INTO runs (id, kind, dir, status, updated_at, tokens, summary)
                   SELECT :new, kind, dir, status, updated_at - :age, tokens,
                          replace(summary, :old, :new)
                   FROM runs WHERE id = :old""",
                names,
            ).lastrowid
            database.execute(
                """INSERT INTO events SELECT :key, seq, replace(body, :old, :new) FROM events
                   WHERE run = (SELECT key FROM runs WHERE id = :old)""",
                names | {"key": key},
            )


def status(lab: Lab) -> Iterator[Figure]:
    """`status` and the API's list, with many stored runs"""

    def measure(runs: int) -> dict[str, float]:
        home = lab.home()
        clone_run(home, home.replay(rewrites(1), "--check=true"), runs - 1)
        listed = home.execute(home.binary, "status", "--all", "--json").splitlines()
        if len({json.loads(line)["run_id"] for line in listed}) != runs:
            raise Failure(f"`status --all` does not list {runs} runs")
        with home.serve() as time_get_ms:
            api_ms = median_of(9, lambda: time_get_ms("/api/runs"))
        return {"`status`": median_of(9, lambda: home.time_ms("status")), "`GET /api/runs`": api_ms}

    return tenfold({"runs": lab.size(1000)}, measure, "under 30 ms")


def changes(lab: Lab) -> Iterator[Figure]:
    """`diff`, `trace`, `rollback` and `apply`"""

    def measure(files: int, edits: int) -> dict[str, float]:
        times: dict[str, list[float]] = {}
        for _ in range(3):
            home = lab.home(files)
            run = home.replay(rewrites(edits), "--check=true")
            for command in ("diff", "trace", "rollback", "rollback --undo", "apply"):
                times.setdefault(f"`{command}`", []).append(home.time_ms(*command.split(), run))
        return {what: statistics.median(values) for what, values in times.items()}

    return tenfold({"files": lab.size(USUAL_FILES), "edits": lab.size(USUAL_EDITS)}, measure)


def gc(lab: Lab) -> Iterator[Figure]:
    """`gc` over runs that are neither applied nor discarded"""

    def measure(runs: int) -> dict[str, float]:
        home = lab.home(lab.size(USUAL_FILES))
        for _ in range(runs):
            home.replay(rewrites(1), "--no-verify")
        return {"`gc`": median_of(3, lambda: home.time_ms("gc"))}

    return tenfold({"runs": lab.size(4)}, measure)


def gate(lab: Lab) -> Iterator[Figure]:
    """from the model's last word to the exit, with a check that takes no time"""

    def measure(files: int, edits: int) -> dict[str, float]:
        turns = [{"calls": [each for turn in rewrites(edits) for each in turn["calls"]]}]

        def closing_ms() -> float:
            return lab.home(files).converse(turns, "run", "--check=true").closing_ms()

        return {"The gate": median_of(3, closing_ms)}

    return tenfold({"files": lab.size(USUAL_FILES), "edits": lab.size(USUAL_EDITS)}, measure)


SUITE = """import time, unittest, stock
class Stock(unittest.TestCase):
    def test_left(self):
        self.assertEqual(stock.left(5, 2), 3)
    def test_slow(self):
        time.sleep({seconds})
    def test_old(self):
        self.assertTrue({is_green})
"""


def verdict(lab: Lab) -> Iterator[Figure]:
    """from the model's last word to the verdict, against one run of a slow suite"""
    fix = call("shell", command="sed -i s/+/-/ stock.py")
    more = "    def test_none(self): self.assertEqual(stock.left(1, 1), 0)"
    add_test = call("shell", command=f"echo '{more}' >> test_stock.py")
    for what, is_green, turns, target in (
        ("green repository", True, [fix], "1.2"),
        ("red repository", False, [fix], "1.2"),
        ("red repository and a new test", False, [fix, add_test], "2.2"),
    ):
        home = lab.home_in(Path(tempfile.mkdtemp(dir=lab.scratch)))
        fill_repository(home, lab.size(USUAL_FILES))
        (home.folder / "stock.py").write_text("def left(had, sold):\n    return had + sold\n")
        suite = SUITE.format(seconds=SUITE_SECONDS, is_green=is_green)
        (home.folder / "test_stock.py").write_text(suite)
        started = now_ms()
        home.execute("sh", "-c", "python3 -B -m unittest; test $? = 1")
        once = "one run of the suite", now_ms() - started
        closing_ms = home.converse(turns, "run", "--allow-old-failures").closing_ms()
        yield Figure(f"The verdict, {what}", closing_ms, once, target)


def docker(lab: Lab) -> Iterator[Figure]:
    """a shell step in a container"""

    def measure(files: int) -> dict[str, float]:
        home = lab.home(files)
        if engine := os.environ.get("DOCKER_HOST"):
            home.env["DOCKER_HOST"] = engine
        try:
            home.execute("docker", "image", "inspect", IMAGE)
        except (Failure, FileNotFoundError):
            raise Unavailable("it needs Docker and the image from scripts/test-image") from None
        home.configure(f'sandbox.image = "{IMAGE}"\n')
        timeline = home.converse(echoes(10), "run", "--no-verify", "--sandbox=docker")
        timeline.expect_results("noted")
        first, *rest = timeline.steps_ms()
        return {"First Docker step": first, "Later Docker step": statistics.median(rest)}

    return tenfold({"files": lab.size(USUAL_FILES)}, measure)


def peak_memory_kb_below(ancestor: int) -> int:
    """The sum of the resident peaks of a process's living descendants."""
    children: dict[int, list[tuple[int, int]]] = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        # A process can end meanwhile, and one of the kernel's has no memory.
        with suppress(OSError, KeyError):
            lines = path.read_text(errors="replace").splitlines()
            fields = dict(line.partition(":")[::2] for line in lines)
            child = int(fields["Pid"]), int(fields["VmHWM"].split()[0])
            children.setdefault(int(fields["PPid"]), []).append(child)

    def below(parent: int) -> int:
        return sum(peak + below(child) for child, peak in children.get(parent, []))

    return below(ancestor)


def memory(lab: Lab) -> Iterator[Figure]:
    """peak memory with a command that prints a great deal"""

    def peak_mb(output_mb: int) -> float:
        peaks: list[int] = []
        flood = call("shell", command=f"yes {'word' * 20} | head -c {output_mb}MB; echo ended")
        timeline = lab.home().converse(
            [flood],
            "run",
            "--no-verify",
            think=lambda: peaks.append(peak_memory_kb_below(os.getpid())),
        )
        timeline.expect_results("ended")
        return max(peaks) / 1024

    large = lab.size(1000)
    what = f"Peak memory, {large:,} MB of output"
    yield Figure(what, peak_mb(large), ("1 MB of output", peak_mb(1)), unit="MB")


def grep(lab: Lab) -> Iterator[Figure]:
    """a step of the grep tool, against a run of ripgrep"""
    home = lab.home_in(lab.tree) if lab.tree else lab.home(lab.size(LARGE_FILES))
    ripgrep = shutil.which("rg")

    def ripgrep_ms(program: str, pattern: str) -> float:
        started = now_ms()
        # Finding nothing is a failure to ripgrep.
        with suppress(Failure):
            home.execute(program, "--line-number", pattern, ".")
        return now_ms() - started

    for kind, stem in (("a literal", "file 4242"), ("an expression", r"\w+ 7 of \w+ 42\d")):
        # They differ, or the run would stop as a loop.
        patterns = [f"{stem}{digit}" for digit in range(5)]
        timeline = home.converse([call("grep", pattern=pattern) for pattern in patterns], "ask")
        baseline = None
        if ripgrep:
            baseline = "ripgrep", statistics.median(ripgrep_ms(ripgrep, p) for p in patterns)
        what = f"`grep` for {kind} in {home.folder.resolve().name}"
        yield Figure(what, statistics.median(timeline.steps_ms()), baseline)


CASES: dict[str, Callable[[Lab], Iterator[Figure]]] = {
    "first-request": first_request,
    "checkpoints": checkpoints,
    "ignored": ignored,
    "resume": resume,
    "terminal": terminal,
    "status": status,
    "changes": changes,
    "gc": gc,
    "gate": gate,
    "verdict": verdict,
    "docker": docker,
    "memory": memory,
    "grep": grep,
}
