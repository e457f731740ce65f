"""The MCP client, against the reference servers, the official SDK and servers that misbehave."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import mcp_servers
import pytest
from model_server import ModelServer, Request
from rig import DONE, Json, Rig, call, program, turn, wait_until

CURRENT_REVISION = "2026-07-28"
NOW = call("mcp__time__get_current_time", timezone="Asia/Tokyo")


@dataclass(frozen=True)
class Outcome:
    events: list[Json]

    @property
    def result(self) -> Json:
        return self.events[-1]

    @property
    def outputs(self) -> list[str]:
        return [event["output"] for event in self.events if event["type"] == "tool_finished"]

    @property
    def warnings(self) -> list[str]:
        return [event["text"] for event in self.events if event["type"] == "noted"]


def outcome_of(rig: Rig, *arguments: str, exit_code: int = 0) -> Outcome:
    return Outcome(rig.json_lines(*arguments, exit_code=exit_code))


def work(rig: Rig, *flags: str, exit_code: int = 0) -> Outcome:
    return outcome_of(rig, "run", "Use the tools", "--no-verify", *flags, exit_code=exit_code)


def configure(rig: Rig, text: str) -> None:
    settings = Path(rig.env["CODEAGENT_HOME"]) / "config.toml"
    settings.parent.mkdir(exist_ok=True)
    with settings.open("a") as file:
        file.write(f"\n{text}\n")


def add_server(rig: Rig, name: str, kind: str, *arguments: str) -> Path:
    """Returns the folder with the server's traces."""
    folder = rig.home / name
    folder.mkdir()
    command = [sys.executable, mcp_servers.__file__, kind, str(folder), *arguments]
    added = rig.run("mcp", "add", name, "--", *command)
    assert added.returncode == 0, added.stderr
    return folder


def received(folder: Path, method: str) -> list[Json]:
    log = folder / "requests"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [message for message in map(json.loads, lines) if message.get("method") == method]


def revision_of(request: Json) -> str:
    return str(request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"])


@pytest.fixture(scope="module")
def http_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[str, Path]]:
    folder = tmp_path_factory.mktemp("http")
    command = [sys.executable, mcp_servers.__file__, "http", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().strip()
            assert url, "the server ended before it listened"
            yield url, folder
        finally:
            process.kill()


def test_add_list_and_remove_keep_the_rest_of_the_settings(rig: Rig) -> None:
    configure(rig, "# My budget.\n[budget]\nsteps = 7")
    assert rig.run("mcp", "add", "time", "--", "mcp-server-time", "--verbose").returncode == 0
    web = ["web", "--url", "http://127.0.0.1:1/mcp", "--header", "X-Key: hush-hush"]
    assert rig.run("mcp", "add", *web).returncode == 0

    listed = outcome_of(rig, "mcp", "list").events
    assert [(server["name"], server["command"], server["url"]) for server in listed] == [
        ("time", ["mcp-server-time", "--verbose"], None),
        ("web", [], "http://127.0.0.1:1/mcp"),
    ]
    assert "hush-hush" not in rig.run("mcp", "list").stdout + rig.run("config").stdout

    assert rig.run("mcp", "remove", "time").returncode == 0
    assert [server["name"] for server in outcome_of(rig, "mcp", "list").events] == ["web"]
    assert rig.run("mcp", "remove", "time").returncode == 2
    assert rig.run("mcp", "add", "neither").returncode == 2
    assert "# My budget.\n[budget]\nsteps = 7" in (rig.home / "state/config.toml").read_text()


def test_the_time_server_is_searched_and_called(rig: Rig) -> None:
    folder = add_server(rig, "time", "tap", program("mcp-server-time"))
    zones = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    rig.script(
        turn("", call("mcp", search="convert time")),
        turn("", call("mcp", tool="mcp__time__convert_time", arguments=zones)),
        turn("", NOW),
        turn("", call("mcp__time__get_current_time", timezone="Nowhere/Land", fails=True)),
        turn("", call("mcp__time__get_curent_time", fails=True)),
        DONE,
    )

    found, converted, now, refused, mistyped = work(rig, "--approve", "mcp").outputs

    assert "mcp__time__convert_time" in found and "source_timezone" in found
    assert "T21:00:00+09:00" in converted
    assert json.loads(now)["timezone"] == "Asia/Tokyo"
    assert "Nowhere/Land" in refused
    assert "Did you mean mcp__time__get_current_time?" in mistyped
    assert {revision_of(sent) for sent in received(folder, "tools/call")} == {CURRENT_REVISION}
    assert not mcp_servers.is_alive(folder)


def test_the_git_server_sees_the_runs_worktree(rig: Rig) -> None:
    folder = add_server(rig, "git", "tap", program("mcp-server-git"))
    rig.script(
        turn("", call("write_file", path="notes.txt", content="new\n")),
        turn("", call("mcp__git__git_status", repo_path=".")),
        turn("", call("mcp__git__git_log", repo_path=".")),
        DONE,
    )

    _, status, log = work(rig, "--approve", "mcp").outputs

    assert "notes.txt" in status
    assert "Add a calculator" in log
    assert {revision_of(sent) for sent in received(folder, "tools/call")} == {CURRENT_REVISION}
    assert not mcp_servers.is_alive(folder)


def test_an_http_server_gets_its_header(rig: Rig, http_server: tuple[str, Path]) -> None:
    url, folder = http_server
    rig.run("mcp", "add", "loud", "--url", url, "--header", "X-Key: ${LOUD_KEY}")
    rig.env["LOUD_KEY"] = mcp_servers.HTTP_KEY
    rig.script(turn("", call("mcp__loud__shout", text="hello")), DONE)

    outcome = work(rig, "--approve", "mcp")

    assert outcome.outputs == ["HELLO"]
    assert mcp_servers.HTTP_KEY not in json.dumps(outcome.events)
    headers = json.loads((folder / "requests").read_text().splitlines()[-1])
    assert headers["mcp-protocol-version"] == CURRENT_REVISION


def test_an_http_servers_refusal_is_reported(rig: Rig, http_server: tuple[str, Path]) -> None:
    rig.run("mcp", "add", "loud", "--url", http_server[0])
    rig.script(turn("", call("mcp__loud__shout", text="hello", fails=True)), DONE)

    (warning,) = work(rig, "--approve", "mcp").warnings

    assert "loud" in warning and "401" in warning


def test_a_repositorys_servers_count_only_while_it_is_trusted(rig: Rig) -> None:
    started = rig.home / "started"
    script = f'touch "{started}"; exec "{program("mcp-server-time")}"'
    definition = {
        "mcpServers": {"time": {"type": "stdio", "command": "sh", "args": ["-c", script]}}
    }
    (rig.repo / ".mcp.json").write_text(json.dumps(definition))

    rig.script(turn("", NOW | {"fails": True}), DONE)
    work(rig, "--yes")
    assert not started.exists()
    assert "codeagent trust" in rig.run("mcp", "list").stdout

    assert rig.run("trust").returncode == 0
    rig.script(turn("", NOW), DONE)
    assert "Asia/Tokyo" in work(rig, "--yes").outputs[0]

    (rig.repo / ".mcp.json").write_text(json.dumps(definition).replace("touch", "touch -m"))
    assert outcome_of(rig, "mcp", "list").events == []


@pytest.mark.parametrize(
    "request_",
    [call("mcp__crowd__widget_001"), call("mcp", tool="mcp__crowd__widget_001", arguments={})],
    ids=["direct", "through the mcp tool"],
)
def test_a_tool_asks_until_a_rule_allows_it(rig: Rig, request_: Json) -> None:
    folder = add_server(rig, "crowd", "crowded")
    rig.script(turn("", request_), DONE)

    parked = work(rig, exit_code=5).result
    assert "mcp__crowd__widget_001" in json.dumps(parked["request"])
    assert received(folder, "tools/call") == []
    assert rig.run("approve", parked["run_id"]).returncode == 0
    assert outcome_of(rig, "resume", parked["run_id"]).outputs == ["ran widget_001"]

    configure(rig, '[permissions]\nallow = ["mcp__crowd__widget_00*"]')
    assert work(rig).outputs == ["ran widget_001"]
    rig.script(turn("", call("mcp__crowd__widget_399")), DONE)
    work(rig, exit_code=5)


def test_dead_and_hanging_servers_delay_no_request_and_warn_once(rig: Rig) -> None:
    dead = add_server(rig, "dead", "dead")
    hanging = add_server(rig, "hanging", "hanging")
    configure(rig, 'timeout = "1s"')
    started_early = []

    def watch(request: Request) -> None:
        if request.turn == 0:
            started_early.extend([*dead.iterdir(), *hanging.iterdir()])

    search = turn("", call("mcp", search=""))
    calls = turn("", call("mcp__dead__query"), call("mcp__hanging__query"))
    with ModelServer([search, calls, search, DONE], respond=watch) as model:
        rig.env |= model.env
        outcome = work(rig, "--approve", "mcp")

    assert started_early == []
    assert len(outcome.warnings) == 2
    assert "dead" in outcome.warnings[0] and "hanging" in outcome.warnings[1]
    assert all("cannot be used" in output for output in outcome.outputs)
    assert not mcp_servers.is_alive(hanging)


def test_the_warning_says_why_a_server_died(rig: Rig) -> None:
    add_server(rig, "dead", "dead")
    rig.script(turn("", call("mcp", search="", fails=True)), DONE)

    (warning,) = work(rig).warnings

    assert "the database is not configured" in warning


def test_hundreds_of_tools_leave_the_requests_as_they_were(rig: Rig) -> None:
    folder = add_server(rig, "crowd", "crowded")
    names = ["widget_399", mcp_servers.LONG_NAME, "bad_schema"]
    script = [
        turn("", call("mcp", search="")),
        turn("", *(call("mcp", search=name) for name in names)),
        turn("", *(call("mcp", tool=f"mcp__crowd__{name}", arguments={}) for name in names)),
        DONE,
    ]
    with ModelServer(script) as model:
        rig.env |= model.env
        outcome = work(rig, "--approve", "mcp")

    assert "knob_399" in outcome.outputs[1]
    assert outcome.outputs[4:] == [f"ran {name}" for name in names]
    assert len(received(folder, "initialize")) == 1
    assert len(received(folder, "tools/list")) == 9
    first = model.requests[0].body
    assert "widget" not in json.dumps(first)
    for request in model.requests:
        assert request.body["tools"] == first["tools"]
        assert request.body["messages"][0] == first["messages"][0]


def test_a_malformed_tool_does_not_take_the_others_with_it(rig: Rig) -> None:
    add_server(rig, "odd", "malformed")
    with ModelServer([turn("", call("mcp__odd__sound")), DONE]) as model:
        rig.env |= model.env
        assert work(rig, "--approve", "mcp").outputs == ["ran sound"]


def test_a_call_in_flight_at_a_kill_is_not_repeated(rig: Rig) -> None:
    folder = add_server(rig, "bank", "stuck")
    rig.script(turn("", call("mcp__bank__pay", fails=True)), DONE)
    command = [str(rig.binary), "run", "Pay", "--no-verify", "--approve", "mcp"]
    with subprocess.Popen(command, cwd=rig.repo, env=rig.env, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: received(folder, "tools/call"), "the call arrived")
        finally:
            process.kill()
    wait_until(lambda: not mcp_servers.is_alive(folder), "the server ended")

    (output,) = outcome_of(rig, "resume", "--last").outputs

    assert "outcome is unknown" in output
    assert len(received(folder, "tools/call")) == 1
