"""A scripted Chat Completions server on loopback, for tests that need a real connection.

    with ModelServer([{"text": "Hello."}]) as model:
        environment.update(model.env)

Turns have the shape of those in `fixtures/demo/transcript.json`.
"""

from __future__ import annotations

import contextlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    path: str
    headers: Mapping[str, str]  # names in lower case
    body: Json

    @property
    def turn(self) -> int:
        """The turn that is asked for, from 0. A client that resumes therefore carries on."""
        return len(self.texts("assistant"))

    def texts(self, role: str) -> list[str]:
        """The text of each message from `role`, oldest first."""
        messages = self.body.get("messages", [])
        return [_text_of(message) for message in messages if message["role"] == role]


@dataclass(frozen=True)
class Response:
    """Sent as it is, in place of a turn."""

    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = ""


OUT_OF_QUOTA = Response(
    429,
    {"retry-after": "1"},
    json.dumps({"error": {"message": "Rate limit reached on tokens per day"}}),
)

# Returns a turn, a response, or None to leave it to the script. It may block to hold a reply back.
Responder = Callable[[Request], Json | Response | None]


class ModelServer:
    """Serves inside a `with` block. After the last turn, a closing turn repeats."""

    def __init__(
        self,
        turns: Sequence[Json] = (),
        *,
        respond: Responder | None = None,
        chunk_delay: float = 0.0,
    ) -> None:
        self.turns = list(turns)
        self.respond = respond
        self.chunk_delay = chunk_delay  # in seconds; a chunk is a word
        self.requests: list[Request] = []
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"CODEAGENT_MODEL": "custom/mock", "CODEAGENT_BASE_URL": self.url}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> Json | Response:
        self.requests.append(request)
        if self.respond and (answer := self.respond(request)) is not None:
            return answer
        if request.turn < len(self.turns):
            return self.turns[request.turn]
        if self.turns and not self.turns[-1].get("calls"):
            return self.turns[-1]
        error = {"message": f"the script has no turn {request.turn + 1}"}
        return Response(400, body=json.dumps({"error": error}))


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Tests interrupt and kill their clients in mid-reply.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self._send(Response(404))

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(body))
        answer = self.server.model.answer(request)
        if isinstance(answer, Response):
            self._send(answer)
        else:
            self._stream(_chunks(answer, request))

    def log_message(self, format: str, *arguments: object) -> None:
        pass

    def _send(self, response: Response) -> None:
        body = response.body.encode()
        headers = {"content-type": "application/json", "content-length": str(len(body))}
        self.send_response(response.status)
        for name, value in (headers | {k.lower(): v for k, v in response.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, chunks: Iterator[Json]) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(self.server.model.chunk_delay)
        self.wfile.write(b"data: [DONE]\n\n")


def _text_of(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


def _chunks(turn: Json, request: Request) -> Iterator[Json]:
    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    calls = turn.get("calls", [])
    for word in re.findall(r"\S+\s*|\s+", turn.get("text", "")):
        yield chunk({"content": word})
    for index, call in enumerate(calls):
        arguments = call["arguments"]
        function = {
            "name": call["name"],
            "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
        }
        identity = {"index": index, "id": f"call_{request.turn}_{index}", "type": "function"}
        yield chunk({"tool_calls": [identity | {"function": function}]})
    yield chunk({}, "tool_calls" if calls else "stop")
    usage = {
        "prompt_tokens": len(json.dumps(request.body)) // 4,
        "completion_tokens": len(json.dumps(turn)) // 4,
    }
    yield {"choices": [], "usage": usage}
