"""`codeagent acp`, with the official Python SDK in the editor's place."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, cast

import pytest
from acp.client.connection import ClientSideConnection
from acp.exceptions import RequestError
from acp.interfaces import Client
from acp.meta import PROTOCOL_VERSION
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    TextContentBlock,
    ToolCallUpdate,
)
from acp.stdio import spawn_agent_process
from model_server import ModelServer
from rig import ASK, BROKEN, FIX, FIXED, PATIENCE_SECONDS, READ, Json, Rig, call, turn


class Editor:
    """Keeps what it is sent, and picks the option of the kind `choice`, or with None, hesitates."""

    def __init__(self, choice: str | None = "allow_once") -> None:
        self.choice = choice
        self.updates: list[Json] = []
        self.questions: list[ToolCallUpdate] = []
        self.dismissed = asyncio.Event()

    async def session_update(self, session_id: str, update: Any, **_: object) -> None:
        self.updates.append(update.model_dump(mode="json", by_alias=True, exclude_none=True))

    async def request_permission(
        self,
        session_id: str,
        tool_call: ToolCallUpdate,
        options: list[PermissionOption],
        **_: object,
    ) -> RequestPermissionResponse:
        self.questions.append(tool_call)
        if self.choice is None:
            await self.dismissed.wait()
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        (chosen,) = (option.option_id for option in options if option.kind == self.choice)
        outcome = AllowedOutcome(outcome="selected", option_id=chosen)
        return RequestPermissionResponse(outcome=outcome)

    def of_kind(self, kind: str) -> list[Json]:
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def chunks(self, kind: str = "agent_message_chunk") -> list[str]:
        return [update["content"]["text"] for update in self.of_kind(kind)]

    def calls(self) -> list[Json]:
        """Each tool call as it stands after its updates."""
        calls: dict[str, Json] = {}
        for update in self.updates:
            if "toolCallId" in update:
                calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())


@asynccontextmanager
async def connect(rig: Rig, editor: Editor) -> AsyncIterator[ClientSideConnection]:
    # The editor has only the methods that an agent may call without a declared capability.
    client = cast(Client, editor)
    # The SDK passes on some of our variables, which `env -i` drops again.
    command = ["-i", *(f"{name}={value}" for name, value in rig.env.items()), str(rig.binary)]
    async with (
        asyncio.timeout(PATIENCE_SECONDS),
        spawn_agent_process(client, "env", *command, "acp", cwd=rig.home) as (agent, _),
    ):
        greeting = await agent.initialize(protocol_version=PROTOCOL_VERSION)
        assert greeting.agent_capabilities and greeting.agent_capabilities.load_session
        yield agent


async def begin(agent: ClientSideConnection, rig: Rig) -> str:
    return (await agent.new_session(cwd=str(rig.repo), mcp_servers=[])).session_id


async def say(agent: ClientSideConnection, session: str, text: str) -> str:
    block = TextContentBlock(type="text", text=text)
    return (await agent.prompt(session_id=session, prompt=[block])).stop_reason


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.02)


@pytest.fixture
def anyio_backend() -> str:
    return "asyncio"


pytestmark = pytest.mark.anyio


async def test_a_task_with_a_plan_a_diff_and_a_permission_request(rig: Rig) -> None:
    def plan(status: str) -> Json:
        return call("plan", items=[{"step": "Mend add", "status": status}])

    script = [
        turn("I will read it first.", plan("doing"), READ),
        turn("", ASK),
        turn("", FIX, plan("done")),
        turn("It adds now."),
    ]
    editor = Editor()
    with ModelServer(script) as model:
        rig.env |= model.env
        async with connect(rig, editor) as agent:
            session = await begin(agent, rig)
            assert await say(agent, session, "Fix add") == "end_turn"

    assert (rig.repo / "calc.py").read_text() == FIXED
    assert editor.chunks()[:3] == ["I ", "will ", "read "]
    assert "It adds now." in "".join(editor.chunks())
    assert "verified" in editor.chunks()[-1] and "unverified" not in editor.chunks()[-1]
    plans = [update["entries"][0]["status"] for update in editor.of_kind("plan")]
    assert plans == ["in_progress", "completed"]
    assert [question.title for question in editor.questions] == ["shell echo hi"]
    (edit,) = (each for each in editor.calls() if each["kind"] == "edit")
    path = str(rig.repo / "calc.py")
    assert edit["content"] == [
        {"type": "diff", "path": path, "oldText": "a - b", "newText": "a + b"}
    ]
    assert {each["status"] for each in editor.calls()} == {"completed"}
    assert json.loads(rig.run("status", session, "--json").stdout)["status"] == "finished"


async def test_a_denied_edit_is_not_made(rig: Rig) -> None:
    rig.script(turn("", READ), turn("", FIX | {"fails": True}), turn("I may not."))
    editor = Editor("reject_once")
    async with connect(rig, editor) as agent:
        session = await begin(agent, rig)
        await agent.set_session_mode(session_id=session, mode_id="ask")
        assert await say(agent, session, "Fix add") == "end_turn"

    assert (rig.repo / "calc.py").read_text() == BROKEN
    assert [each["status"] for each in editor.calls()] == ["completed", "failed"]


async def test_cancel_stops_a_command_and_keeps_the_conversation(rig: Rig) -> None:
    endless = call("shell", command="touch started; sleep 600", fails=True)
    rig.script(turn("", endless), turn("Still here."))
    editor = Editor()
    async with connect(rig, editor) as agent:
        session = await begin(agent, rig)
        first = asyncio.create_task(say(agent, session, "Wait"))
        await until((rig.repo / "started").exists)
        await agent.cancel(session_id=session)
        assert await first == "cancelled"
        (rig.repo / "started").unlink()
        assert await say(agent, session, "Are you there?") == "end_turn"

    assert "Still here." in editor.chunks()
    assert not (rig.repo / "started").exists()
    assert editor.calls()[0]["status"] == "failed"


async def test_cancel_withdraws_a_permission_request(rig: Rig) -> None:
    editor = Editor(choice=None)
    risky = call("shell", command="touch ran", network=True)
    with ModelServer([turn("", risky), turn("As you wish.")]) as model:
        rig.env |= model.env
        async with connect(rig, editor) as agent:
            session = await begin(agent, rig)
            first = asyncio.create_task(say(agent, session, "Go online"))
            await until(lambda: editor.questions)
            await agent.cancel(session_id=session)
            editor.dismissed.set()
            assert await first == "cancelled"
            assert await say(agent, session, "Leave that") == "end_turn"

    assert len(editor.questions) == 1
    assert not (rig.repo / "ran").exists()


async def test_a_new_process_loads_the_conversation_and_carries_on(rig: Rig) -> None:
    script = [turn("", READ), turn("", FIX), turn("It adds now."), turn("A sign was wrong.")]
    with ModelServer(script) as model:
        rig.env |= model.env
        async with connect(rig, Editor()) as agent:
            session = await begin(agent, rig)
            await say(agent, session, "Fix add")

        editor = Editor()
        async with connect(rig, editor) as agent:
            with pytest.raises(RequestError):
                await agent.load_session(cwd=str(rig.repo), session_id="absent", mcp_servers=[])
            await agent.load_session(cwd=str(rig.repo), session_id=session, mcp_servers=[])
            assert editor.chunks("user_message_chunk") == ["Fix add"]
            assert "It adds now." in editor.chunks()
            assert [each["kind"] for each in editor.calls()][:2] == ["read", "edit"]
            assert await say(agent, session, "What was it?") == "end_turn"

    assert "A sign was wrong." in "".join(editor.chunks())
    assert [request.turn for request in model.requests] == [0, 1, 2, 3]
    assert "Fix add" in model.requests[-1].texts("user")[0]
