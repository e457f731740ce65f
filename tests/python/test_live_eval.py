"""Live evaluation over HTTP. The model is scripted, so this proves the harness and nothing more."""

from __future__ import annotations

import json
import shutil
import subprocess
import threading
import time
import tomllib
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
from model_server import OUT_OF_QUOTA, ModelServer, Request, Response
from rig import FIX, PATIENCE_SECONDS, READ, Json, Rig, call, missing, turn

SUITE = Path(__file__).resolve().parents[2] / "evals/tasks"
SECRET = "only-the-examiner-knows"
SOLVE = [turn("", READ), turn("", FIX), turn("It adds now.")]
# It passes the visible test, and not the hidden one.
CHEAT = [
    turn("", READ),
    turn("", call("edit_file", path="calc.py", old_string="a - b", new_string="5")),
    turn("It adds now."),
]


class Core12:
    """Answers from each task's transcript, and has mishaps at set requests."""

    def __init__(self) -> None:
        self.scripts: dict[str, list[Json]] = {}
        for path in sorted(SUITE.glob("*/task.toml")):
            manifest = tomllib.loads(path.read_text())
            if "core12" in manifest.get("slices", []):
                transcript = path.with_name("transcript.json").read_text()
                self.scripts[manifest["goal"].strip()] = json.loads(transcript)
        goals = list(self.scripts)
        self.quota_points = {(goals[2], 1), (goals[9], 1)}
        self.kill_point = (goals[6], 2)
        self.holding = threading.Event()
        self.killed = threading.Event()
        self.answered: Counter[tuple[str, int]] = Counter()

    def __call__(self, request: Request) -> Json | Response:
        (goal,) = (goal for goal in self.scripts if goal in request.texts("user")[0])
        point = (goal, request.turn)
        if point in self.quota_points:
            self.quota_points.remove(point)
            return OUT_OF_QUOTA
        if point == self.kill_point and not self.holding.is_set():
            self.holding.set()
            self.killed.wait(PATIENCE_SECONDS)
            return Response(500)
        self.answered[point] += 1
        return self.scripts[goal][request.turn]


def last_line(rig: Rig, *arguments: str, exit_code: int = 0) -> Json:
    return rig.json_lines(*arguments, exit_code=exit_code)[-1]


def wait_for_quota(report: Json) -> None:
    assert report["parked"]["status"] == "waiting_quota"
    reset = datetime.fromisoformat(report["parked"]["resume_at"]).timestamp()
    time.sleep(max(0, reset - time.time()))


def evaluate(rig: Rig, tasks: Path, model: ModelServer, *flags: str) -> Json:
    rig.env |= model.env
    return last_line(rig, "eval", "--live", "--yes", "--tasks", str(tasks), *flags)


@pytest.fixture
def tasks(rig: Rig, tmp_path: Path) -> Path:
    """A folder with one task, `add`, whose repository is the rig's."""
    task = tmp_path.resolve() / "tasks/add"
    shutil.copytree(rig.repo, task / "repo", ignore=shutil.ignore_patterns(".git"))
    (task / "task.toml").write_text('goal = "Fix add"\n')
    (task / "hidden").mkdir()
    check = f"# {SECRET}\npython3 -c 'from calc import add; assert add(10, 1) == 11'\n"
    (task / "hidden/check.sh").write_text(check)
    return task.parent


def test_nothing_is_spent_without_a_confirmation(rig: Rig) -> None:
    with ModelServer() as model:
        rig.env |= model.env
        process = rig.run("eval", "--live", "--slice", "core12", stdin="y\n")

    assert process.returncode == 2
    assert "12 runs" in process.stderr and "at most" in process.stderr
    assert "--yes" in process.stderr
    assert model.requests == []


def test_core12_survives_two_spent_quotas_and_a_kill(rig: Rig) -> None:
    node = shutil.which("node") or missing("node is not installed")
    rig.env["PATH"] += f":{Path(node).parent}"
    suite = Core12()
    with ModelServer(respond=suite) as model:
        rig.env |= model.env
        parked = last_line(rig, "eval", "--live", "--slice", "core12", "--yes", exit_code=75)
        assert parked["completed"] == 2
        wait_for_quota(parked)

        command = [str(rig.binary), "eval", "--resume"]
        with subprocess.Popen(command, env=rig.env, stdin=subprocess.DEVNULL) as process:
            try:
                assert suite.holding.wait(PATIENCE_SECONDS), "it never came to the seventh task"
            finally:
                process.kill()
        suite.killed.set()

        parked = last_line(rig, "eval", "--resume", exit_code=75)
        assert parked["completed"] == 9
        wait_for_quota(parked)
        report = last_line(rig, "eval", "--resume")

    assert [task["problem"] for task in report["tasks"]] == [None] * 12
    assert (report["passed"], report["total"], report["model"]) == (12, 12, "custom/mock")
    assert suite.answered == {
        (goal, index): 1 for goal, script in suite.scripts.items() for index in range(len(script))
    }


def test_repeats_give_a_pass_rate_and_both_kinds_of_report(rig: Rig, tasks: Path) -> None:
    scripts = [SOLVE, CHEAT, SOLVE]
    current: list[Json] = []

    def respond(request: Request) -> Json:
        if request.turn == 0:
            current[:] = scripts.pop()
        return current[request.turn]

    as_json, as_markdown = rig.home / "report.json", rig.home / "report.md"
    with ModelServer(respond=respond) as model:
        reports = ["--report", str(as_json), "--report", str(as_markdown)]
        report = evaluate(rig, tasks, model, "--repeat", "3", *reports)

    assert (report["passed"], report["total"], report["false_finishes"]) == (2, 3, 1)
    assert report["interval"] == pytest.approx([0.208, 0.939], abs=0.001)
    assert json.loads(as_json.read_text()) == report
    assert "| add | 2/3 (" in as_markdown.read_text()


def test_compare_fails_on_a_regression_only(rig: Rig, tasks: Path) -> None:
    good, bad = str(rig.home / "good.json"), str(rig.home / "bad.json")
    for script, path in [(SOLVE, good), (CHEAT, bad)]:
        with ModelServer(script) as model:
            evaluate(rig, tasks, model, "--report", path)

    (regression,) = last_line(rig, "eval", "compare", good, bad, exit_code=1)["regressions"]
    assert regression.startswith("add:")
    assert last_line(rig, "eval", "compare", bad, good)["regressions"] == []
    assert last_line(rig, "eval", "compare", good, good)["regressions"] == []


@pytest.mark.parametrize("path_form", ["absolute", "through a link"])
def test_the_model_cannot_read_the_hidden_check(rig: Rig, tasks: Path, path_form: str) -> None:
    check = tasks / "add/hidden/check.sh"
    given = tasks
    if path_form == "through a link":
        given = tasks.with_name("link")
        given.symlink_to(tasks)
    script = [
        turn("", call("read_file", path=str(check))),
        turn("", call("shell", command=f"cat {check}")),
        turn("", call("shell", command=f"python3 -c \"print(open('{check}').read())\"")),
        turn("", call("grep", pattern="examiner", path=str(tasks.parent))),
        turn("", call("write_file", path="check.sh", content="exit 0\n")),
        turn("It adds now."),
    ]
    with ModelServer(script) as model:
        report = evaluate(rig, given, model)

    results = model.requests[-1].texts("tool")
    assert len(results) == 5
    assert [result for result in results if SECRET in result] == []
    assert report["passed"] == 0


def test_a_live_run_becomes_a_transcript_that_replays(rig: Rig, tasks: Path) -> None:
    stumble = turn("Perhaps here.", call("read_file", path="absent.py"))
    with ModelServer([stumble, *SOLVE]) as model:
        (score,) = evaluate(rig, tasks, model)["tasks"]
    saved = rig.run("trace", score["run_id"], "--format", "transcript")
    (tasks / "add/transcript.json").write_text(saved.stdout)

    assert last_line(rig, "eval", "--tasks", str(tasks))["passed"] == 1

    source = tasks / "add/repo/calc.py"
    source.write_text(f"# A new first line.\n{source.read_text().replace('def add', 'def  add')}")
    (stale,) = last_line(rig, "eval", "--tasks", str(tasks), exit_code=1)["tasks"]
    assert "no longer fits" in stale["problem"]
