"""MCP servers for test_mcp.py. Each is a command: `python mcp_servers.py KIND FOLDER [...]`.

A server leaves its traces in FOLDER: `requests` has what it was sent, one message a line, and
`alive` is locked for as long as the server or any child of it lives.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]

HTTP_KEY = "open-sesame"
HANDSHAKE_REVISION = "2025-06-18"
PAGE_SIZE = 50
LONG_NAME = "overlong_" + "x" * 200
CROWD: list[Json] = [
    {"name": LONG_NAME, "inputSchema": {"type": "object"}},
    {
        "name": "bad_schema",
        "inputSchema": {"type": "strnig", "properties": [], "required": 3, "$ref": "#/nowhere"},
    },
    *(
        {
            "name": f"widget_{number:03}",
            "description": f"Turns widget {number}.",
            "inputSchema": {"type": "object", "properties": {f"knob_{number}": {"type": "string"}}},
        }
        for number in range(400)
    ),
]
# Not even an object, which the protocol demands.
MALFORMED: list[Json] = [
    {"name": "sound", "inputSchema": {"type": "object"}},
    {"name": "null_schema", "inputSchema": None},
]


def hold_lock(folder: Path) -> None:
    descriptor = os.open(folder / "alive", os.O_CREAT | os.O_RDWR)
    os.set_inheritable(descriptor, True)
    fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_alive(folder: Path) -> bool:
    with (folder / "alive").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False


def record(folder: Path, message: Json) -> None:
    with (folder / "requests").open("a") as file:
        file.write(json.dumps(message) + "\n")


def hang() -> NoReturn:
    """Outlasts the end of its input and a SIGTERM, and so does its child."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    subprocess.run(["sleep", "300"], close_fds=False, check=False)
    sys.exit(1)


def tap(folder: Path, command: list[str]) -> NoReturn:
    """Becomes another server, and records its input."""
    os.execvp("sh", ["sh", "-c", 'tee -a "$0" | "$@"', str(folder / "requests"), *command])


def serve_stdio(folder: Path, tools: list[Json], run: Callable[[str], str]) -> None:
    """Written by hand, as the SDK would neither send bad tools nor stick to the handshake."""
    for line in sys.stdin:
        message = json.loads(line)
        record(folder, message)
        if "id" not in message:
            continue
        parameters = message.get("params") or {}
        reply: Json = {"jsonrpc": "2.0", "id": message["id"]}
        match message["method"]:
            case "initialize":
                reply["result"] = {
                    "protocolVersion": HANDSHAKE_REVISION,
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "by-hand", "version": "1"},
                }
            case "tools/list":
                start = int(parameters.get("cursor") or 0)
                reply["result"] = {"tools": tools[start : start + PAGE_SIZE]}
                if start + PAGE_SIZE < len(tools):
                    reply["result"]["nextCursor"] = str(start + PAGE_SIZE)
            case "tools/call":
                reply["result"] = {"content": [{"type": "text", "text": run(parameters["name"])}]}
            case _:
                reply["error"] = {"code": -32601, "message": "no such method"}
        print(json.dumps(reply), flush=True)


def serve_http(folder: Path) -> None:
    """Prints its address, and refuses any request without its key."""
    # These take a second to load, which the other servers are spared.
    import uvicorn
    from mcp.server.mcpserver import MCPServer
    from starlette.requests import Request
    from starlette.responses import PlainTextResponse
    from starlette.types import Receive, Scope, Send

    server = MCPServer("loud", log_level="ERROR")

    @server.tool()
    def shout(text: str) -> str:
        """Says the text in capitals."""
        return text.upper()

    app = server.streamable_http_app()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = Request(scope).headers
            if headers.get("x-key") != HTTP_KEY:
                await PlainTextResponse("send the key", 401)(scope, receive, send)
                return
            record(folder, dict(headers))
        await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


def main(kind: str, folder: Path, command: list[str]) -> None:
    hold_lock(folder)
    match kind:
        case "tap":
            tap(folder, command)
        case "http":
            serve_http(folder)
        case "crowded":
            serve_stdio(folder, CROWD, lambda name: f"ran {name}")
        case "malformed":
            serve_stdio(folder, MALFORMED, lambda name: f"ran {name}")
        case "stuck":
            serve_stdio(folder, [{"name": "pay", "inputSchema": {}}], lambda _: hang())
        case "hanging":
            hang()
        case "dead":
            sys.exit("the database is not configured")
        case _:
            sys.exit(f"there is no server of the kind {kind}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
