"""Work that is left running: the API and its guards, the queue, schedules, batches and attempts."""

from __future__ import annotations

import json
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from http.client import HTTPConnection, HTTPResponse
from itertools import islice
from pathlib import Path
from typing import Any

import pytest
from model_server import OUT_OF_QUOTA, ModelServer, Request, Response
from rig import (
    ASK,
    DONE,
    FIX,
    FIXED,
    PATIENCE_SECONDS,
    READ,
    Json,
    Rig,
    Server,
    call,
    turn,
    wait_until,
)
from websockets.exceptions import InvalidStatus
from websockets.sync.client import ClientConnection, connect
from websockets.typing import Origin

FOREIGN = "elsewhere.invalid"
ASK_THEN_FIX = [turn("", READ), turn("", ASK), turn("", FIX), DONE]


@contextmanager
def send(
    server: Server,
    path: str,
    body: Json | None = None,
    headers: dict[str, str] | None = None,
) -> Iterator[HTTPResponse]:
    """A body makes it a POST. An empty header is left out."""
    given = {"Authorization": f"Bearer {server.token}"} | (headers or {})
    address = server.url.removeprefix("http://")
    with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(
            "GET" if body is None else "POST",
            path,
            None if body is None else json.dumps(body),
            {name: value for name, value in given.items() if value},
        )
        with connection.getresponse() as response:
            yield response


def api(server: Server, path: str, body: Json | None = None) -> Any:
    with send(server, f"/api{path}", body) as response:
        answer = json.load(response)
        assert response.status == 200, answer
        return answer


def create(server: Server, rig: Rig) -> str:
    return str(api(server, "/runs", {"task": "Fix add", "dir": str(rig.repo)})["run_id"])


def wait_for(server: Server, run: str, status: str) -> None:
    wait_until(lambda: api(server, f"/runs/{run}")["status"] == status, f"{run} was {status}")


def server_sent(response: HTTPResponse) -> Iterator[Json]:
    fields: dict[str, str] = {}
    for line in response:
        if line.strip():
            name, _, value = line.decode().partition(":")
            fields[name] = value.strip()
        elif "data" in fields:
            entry = json.loads(fields.pop("data"))
            assert fields["id"] == str(entry["seq"])
            yield entry


def journal(server: Server, run: str) -> list[Json]:
    with send(server, f"/api/runs/{run}/events?follow=false") as response:
        return list(server_sent(response))


def websocket(server: Server, run: str, query: str, origin: str | None = None) -> ClientConnection:
    url = f"{server.url.replace('http', 'ws')}/api/runs/{run}/ws?{query}"
    return connect(url, origin=Origin(origin) if origin else None, proxy=None)


def task_list(rig: Rig, count: int) -> str:
    path = rig.home / "tasks.txt"
    path.write_text("".join(f"Do job-{number}\n" for number in range(count)))
    return str(path)


def job_of(request: Request) -> int:
    return int(re.findall(r"job-(\d+)", request.texts("user")[0])[0])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Origin": f"http://{FOREIGN}"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": FOREIGN}, 403),
    ],
    ids=str,
)
def test_strangers_are_refused(
    rig: Rig, server: Server, headers: dict[str, str], status: int
) -> None:
    for body in [None, {"task": "Fix add", "dir": str(rig.repo)}]:
        with send(server, "/api/runs", body, headers) as response:
            assert response.status == status
            assert json.load(response)["error"]
    assert api(server, "/runs") == []


def test_a_websocket_needs_the_token_and_our_origin(rig: Rig, server: Server) -> None:
    run = create(server, rig)
    for token, origin, status in [("wrong", None, 401), (server.token, f"http://{FOREIGN}", 403)]:
        with (
            pytest.raises(InvalidStatus) as refusal,
            websocket(server, run, f"token={token}", origin),
        ):
            pass
        assert refusal.value.response.status_code == status


def test_an_oversized_body_is_refused(rig: Rig, server: Server) -> None:
    with send(server, "/api/runs", {"task": "x" * 2**20, "dir": str(rig.repo)}) as response:
        assert response.status == 413
    assert api(server, "/runs") == []


def test_the_openapi_document_lists_the_routes(server: Server) -> None:
    document = api(server, "/openapi.json")

    reads = ["", "/diff", "/receipt", "/events", "/ws"]
    verbs = ["message", "approve", "deny", "resume", "cancel", "apply", "discard"]
    assert {(method, path) for path, item in document["paths"].items() for method in item} >= {
        ("get", "/api/runs"),
        ("post", "/api/runs"),
        *(("get", "/api/runs/{id}" + read) for read in reads),
        *(("post", "/api/runs/{id}/" + verb) for verb in verbs),
    }
    for reference in re.findall(r'"\$ref": "([^"]*)"', json.dumps(document)):
        assert reference.removeprefix("#/components/schemas/") in document["components"]["schemas"]


@pytest.mark.parametrize("transport", ["sse", "websocket"])
def test_a_stream_resumes_with_no_gap_or_duplicate(
    rig: Rig, server: Server, transport: str
) -> None:
    @contextmanager
    def listen(after: int) -> Iterator[Iterator[Json]]:
        if transport == "sse":
            headers = {"Last-Event-ID": str(after)}
            with send(server, f"/api/runs/{run}/events", headers=headers) as response:
                yield server_sent(response)
        else:
            with websocket(server, run, f"token={server.token}&after={after}") as socket:
                yield map(json.loads, iter(lambda: socket.recv(PATIENCE_SECONDS), None))

    rig.script(*ASK_THEN_FIX)
    run = create(server, rig)
    with listen(0) as entries:
        heard = list(islice(entries, 4))
    wait_for(server, run, "waiting_approval")

    # The first part of this is stored, and the rest happens while we listen.
    with listen(heard[-1]["seq"]) as entries:
        api(server, f"/runs/{run}/approve", {})
        while (heard[-1]["type"], heard[-1].get("status")) != ("ended", "finished"):
            heard.append(next(entries))

    assert [entry["seq"] for entry in heard] == list(range(1, len(heard) + 1))
    assert heard == journal(server, run)


@pytest.mark.parametrize("way", ["api", "command line"])
def test_an_approval_wakes_a_run(rig: Rig, server: Server, way: str) -> None:
    rig.script(*ASK_THEN_FIX)
    run = rig.json_lines("run", "Fix add", "--queue")[0]["run_id"]
    wait_for(server, run, "waiting_approval")

    if way == "api":
        api(server, f"/runs/{run}/approve", {})
    else:
        rig.json_lines("approve", run)

    wait_for(server, run, "finished")
    assert "+    return a + b" in api(server, f"/runs/{run}/diff")["patch"]
    api(server, f"/runs/{run}/apply", {})
    assert (rig.repo / "calc.py").read_text() == FIXED


def test_a_cancelled_run_is_never_woken(rig: Rig) -> None:
    refused: set[int] = set()
    has_quota = threading.Event()

    def respond(request: Request) -> Response | None:
        if has_quota.is_set():
            return None
        refused.add(job_of(request))
        return OUT_OF_QUOTA

    with ModelServer([turn("", READ), turn("", FIX), DONE], respond=respond) as model:
        rig.env |= model.env
        queued = rig.json_lines("run", "--each", task_list(rig, 3), "--queue")
        never_started, waiting, kept = (summary["run_id"] for summary in queued)
        rig.json_lines("cancel", never_started)
        with rig.serve() as server:
            wait_for(server, waiting, "waiting_quota")
            api(server, f"/runs/{waiting}/cancel", {})
            wait_for(server, waiting, "cancelled")
        has_quota.set()
        model.requests.clear()

        # The server takes the oldest first, so it has passed over the others once this is done.
        with rig.serve() as server:
            wait_for(server, kept, "finished")
            for verb in ["resume", "approve"]:
                with send(server, f"/api/runs/{waiting}/{verb}", {}) as response:
                    assert response.status in (400, 409)
            statuses = Counter(summary["status"] for summary in api(server, "/runs"))

    assert statuses == {"cancelled": 2, "finished": 1}
    assert 0 not in refused
    assert {job_of(request) for request in model.requests} == {2}


def test_two_hundred_runs_survive_five_kills_and_a_quota_wait(rig: Rig) -> None:
    total, refused_job = 200, 100
    kill_points = [(20, 0), (60, 1), (refused_job + 1, 0), (140, 1), (180, 0)]
    reached = {point: threading.Event() for point in kill_points}
    refusals = [OUT_OF_QUOTA] * 2

    def respond(request: Request) -> Json | Response:
        job = job_of(request)
        if event := reached.get((job, request.turn)):
            event.set()
        if (job, request.turn) == (refused_job, 1) and refusals:
            return refusals.pop()
        # A careful model: after an interrupted command, it runs only what is left to do.
        command = f"echo job-{job} >> ledger"
        if request.turn == 0:
            return turn("", call("shell", command=command))
        if "outcome is unknown" in request.texts("tool")[-1]:
            return turn("", call("shell", command=f"test -s ledger || {command}"))
        return DONE

    with ModelServer(respond=respond) as model:
        rig.env |= model.env
        tasks = task_list(rig, total)
        queued = rig.json_lines("run", "--each", tasks, "--queue", "--check", "test -s ledger")
        command = [str(rig.binary), "serve", "--port", "0"]
        for point, event in reached.items():
            with subprocess.Popen(command, env=rig.env, stdin=subprocess.DEVNULL) as process:
                try:
                    assert event.wait(PATIENCE_SECONDS), f"the queue never came to {point}"
                finally:
                    process.kill()
        with rig.serve() as server:
            open_runs = "queued,preparing,thinking,acting,verifying,waiting_quota"
            wait_until(lambda: not api(server, f"/runs?limit=1&status={open_runs}"), "all ended")
            runs = api(server, "/runs")
            entries = journal(server, queued[refused_job]["run_id"])

    assert Counter(run["status"] for run in runs) == {"finished": total}
    for run in runs:
        assert (Path(run["workdir"]) / "ledger").read_text() == run["task"].split()[1] + "\n"
    assert "waiting_quota" in [entry.get("status") for entry in entries]


def test_missed_times_run_once(rig: Rig) -> None:
    """The schedule has three times in a row, and then none for a year."""
    start = int(time.time()) + 3
    start += 0 if start % 60 < 58 else 60 - start % 60
    first = time.gmtime(start)
    seconds = f"{first.tm_sec}-{first.tm_sec + 2}"
    cron = f"{seconds} {first.tm_min} {first.tm_hour} {first.tm_mday} {first.tm_mon} *"
    (schedule,) = rig.json_lines("schedule", "add", cron, "Fix add", "--timezone", "UTC")
    wait_until(lambda: time.time() > start + 2, "all three were missed")

    with rig.serve() as server:
        wait_until(lambda: api(server, "/runs?status=finished"), "a run finished")
    (listed,) = rig.json_lines("schedule", "list")

    assert [run["run_id"] for run in rig.json_lines("status")] == [listed["last_run"]]
    assert datetime.fromisoformat(listed["next"]).year > first.tm_year
    rig.json_lines("schedule", "remove", schedule["id"])
    assert rig.json_lines("schedule", "list") == []


def test_a_key_in_a_schedule_reaches_its_file_and_not_the_model(rig: Rig) -> None:
    key = "ghp_" + "Ab3d" * 9

    def respond(request: Request) -> Json:
        (placeholder,) = re.findall(r"\[REDACTED:\w+\]", request.texts("user")[0])
        return DONE if request.turn else turn("", call("write_file", path="k", content=placeholder))

    with ModelServer(respond=respond) as model:
        rig.env |= model.env
        rig.json_lines("schedule", "add", "* * * * * *", f"Save {key} in k", "--no-verify")
        with rig.serve() as server:
            wait_until(lambda: api(server, "/runs?status=unverified"), "a run ended")
            run = api(server, "/runs?status=unverified")[0]

    assert (Path(run["workdir"]) / "k").read_text().strip() == key


def test_a_schedule_never_overlaps_itself(rig: Rig) -> None:
    released = threading.Event()
    skipped: set[str] = set()

    def hold(_: Request) -> None:
        released.wait(PATIENCE_SECONDS)

    def skipped_twice() -> bool:
        (schedule,) = rig.json_lines("schedule", "list")
        if schedule["last_problem"]:
            skipped.add(schedule["next"])
        return len(skipped) >= 2

    with ModelServer([DONE], respond=hold) as model:
        rig.env |= model.env
        with rig.serve() as server:
            rig.json_lines("schedule", "add", "* * * * * *", "Look around", "--no-verify")
            try:
                wait_until(skipped_twice, "two times were skipped")
                assert len(api(server, "/runs")) == 1
            finally:
                released.set()
            wait_until(lambda: len(api(server, "/runs")) > 1, "it ran again")


def test_a_list_is_worked_in_the_foreground(rig: Rig) -> None:
    *runs, batch = rig.json_lines("run", "--each", task_list(rig, 3))

    assert batch == {"type": "batch", "finished": 3, "total": 3}
    assert sorted(run["task"] for run in runs) == ["Do job-0", "Do job-1", "Do job-2"]
    assert len({run["workdir"] for run in runs}) == 3


def test_one_budget_covers_a_list(rig: Rig) -> None:
    with ModelServer([turn("", READ), turn("", FIX), DONE]) as model:
        rig.env |= model.env
        usage = rig.json_lines("run", "Do job-0")[-1]["usage"]
        budget = (usage["input"] + usage["output"]) * 3 // 2
        model.requests.clear()
        flags = ["--jobs", "1", "--batch-tokens", str(budget)]
        *runs, batch = rig.json_lines("run", "--each", task_list(rig, 4), *flags, exit_code=4)

    assert [run["status"] for run in runs] == ["finished", "stopped", "stopped", "stopped"]
    assert all("tokens" in run["reason"] for run in runs[1:])
    assert batch["finished"] == 1
    assert {job_of(request) for request in model.requests} == {0, 1}


def test_a_budget_from_the_api_frees_a_run_from_its_list(rig: Rig) -> None:
    with ModelServer([turn("", READ), turn("", FIX), DONE]) as model:
        rig.env |= model.env
        tasks = task_list(rig, 1)
        run, _ = rig.json_lines("run", "--each", tasks, "--batch-tokens", "1", exit_code=4)
        with rig.serve() as server:
            api(server, f"/runs/{run['run_id']}/resume", {"max_tokens": 900_000})
            wait_until(lambda: api(server, "/runs?status=finished"), "it finished")


def test_attempts_are_ranked_verified_first_and_then_by_size(rig: Rig) -> None:
    edits = {
        "wrong": "a * b",
        "long": "sum(\n        [\n            a,\n            b,\n        ]\n    )",
        "short": "(a\n            + b)",
    }
    for name, new in edits.items():
        edit = call("edit_file", path="calc.py", old_string="a - b", new_string=new)
        (rig.home / name).write_text(json.dumps([turn("", READ), turn("", edit), DONE]))
    models = ",".join(f"replay/{rig.home / name}" for name in edits)

    *_, picked, result = rig.json_lines("run", "Fix add", "--attempts", "3", "--model", models)

    ranking = [(Path(attempt["model"]).name, attempt["status"]) for attempt in picked["attempts"]]
    assert ranking == [("short", "finished"), ("long", "finished"), ("wrong", "unverified")]
    assert "smallest" in picked["why"]
    assert result["run_id"] == picked["run_id"] == picked["attempts"][0]["run_id"]
    assert "a * b" in rig.run("diff", picked["attempts"][-1]["run_id"]).stdout
