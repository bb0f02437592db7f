"""Strict OpenAI- and Anthropic-compatible servers on loopback.

    with serve(lambda request: "<answer>A</answer>") as server:
        ApiModel("openai:test", Api(base_url=server.url("openai")))

A request that the real service would refuse gets a 400, 401 or 404 and never reaches the callback.
"""

import base64
import io
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, get_args

from PIL import Image
from pydantic import TypeAdapter

from vcog_train.chat import Reply

Part = str | Image.Image

_OPENAI_ONLY = {"max_completion_tokens", "reasoning_effort", "seed"}
_ANTHROPIC_ONLY = {"system", "thinking", "output_config"}


@dataclass(frozen=True)
class Request:
    provider: str
    body: dict[str, Any]
    system: str
    turns: list[tuple[str, list[Part]]]  # role and parts, without the system turn

    @property
    def images(self) -> list[Image.Image]:
        return [part for _, parts in self.turns for part in parts if not isinstance(part, str)]

    @property
    def limit(self) -> int:
        return self.body.get("max_tokens") or self.body["max_completion_tokens"]

    @property
    def text(self) -> str:
        return "".join(part for _, parts in self.turns for part in parts if isinstance(part, str))


@dataclass
class Refusal(Exception):
    """Return or raise one for an HTTP error. Status 0 drops the connection, and `raw` is sent as the whole body."""

    status: int
    message: str = "refused"
    code: str = "error"
    headers: dict[str, str] = field(default_factory=lambda: {"retry-after-ms": "1"})
    raw: str | None = None


Respond = Callable[[Request], str | Reply | Refusal]  # an empty reply is sent as null content


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, respond: Respond, key: str | None, models: tuple[str, ...] | None, reasoning: bool) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.key, self.models, self.reasoning = respond, key, models, reasoning
        self.requests: list[Request] = []  # those that reached the callback
        self.prefix = ""  # of every route, as a gateway has
        self.faults: list[Exception] = []

    def url(self, provider: str) -> str:
        return f"http://127.0.0.1:{self.server_port}{self.prefix}" + ("/v1" if provider == "openai" else "")


@contextmanager
def serve(
    respond: Respond, *, key: str | None = None, models: tuple[str, ...] | None = None, reasoning: bool = False
) -> Iterator[Server]:
    """Both protocols on one port. A `reasoning` model refuses a temperature, and OpenAI's `max_tokens`."""
    with Server(respond, key, models, reasoning) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
    if server.faults:
        raise server.faults[0]


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            request = self._decode(body)
            self.server.requests.append(request)
            reply = self.server.respond(request)
            if isinstance(reply, Refusal):
                raise reply
            self._send(200, json.dumps(_response(request, Reply(reply) if isinstance(reply, str) else reply)), {})
        except Refusal as refusal:
            error = {"type": "error", "error": {"type": refusal.code, "code": refusal.code, "message": refusal.message}}
            if refusal.status:
                self._send(refusal.status, refusal.raw or json.dumps(error), refusal.headers)
        except Exception as fault:
            self.server.faults.append(fault)
            self._send(400, json.dumps({"error": {"message": repr(fault)}}), {})

    def _decode(self, body: dict[str, Any]) -> Request:
        routes = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}
        provider = routes.get(self.path.removeprefix(self.server.prefix))
        if provider is None:
            raise Refusal(404, f"no route {self.path}")
        key = self.headers["x-api-key"] or self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.server.key not in (None, key):
            raise Refusal(401, f"Incorrect API key provided: {key}")
        if self.server.models and body["model"] not in self.server.models:
            raise Refusal(404, f"model: {body['model']}", "model_not_found")
        own = _OPENAI_ONLY if provider == "openai" else _ANTHROPIC_ONLY
        _require(set(body) <= {"model", "messages", "max_tokens", "temperature", *own}, "unknown parameter")
        _require(("max_tokens" in body) != ("max_completion_tokens" in body), "give one limit on tokens")
        (_check_openai if provider == "openai" else _check_anthropic)(body)
        if self.server.reasoning:
            if provider == "openai" and "max_tokens" in body:
                raise Refusal(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
            _require("temperature" not in body, "Unsupported parameter: 'temperature'")
        messages, system = body["messages"], body.get("system", "")
        if provider == "openai" and messages[0]["role"] == "system":
            system, messages = messages[0]["content"], messages[1:]
        roles = [message["role"] for message in messages]
        _require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate")
        return Request(provider, body, system, [(turn["role"], _parts(provider, turn["content"])) for turn in messages])

    def _send(self, status: int, text: str, headers: dict[str, str]) -> None:
        data = text.encode()
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(400, message)


def _check_openai(body: dict[str, Any]) -> None:
    from openai.types.shared import ReasoningEffort

    efforts = get_args(get_args(ReasoningEffort)[0])
    _require(body.get("reasoning_effort", "low") in efforts, "Invalid value for 'reasoning_effort'")
    _require(isinstance(body.get("seed", 0), int), "Invalid type for 'seed'")
    _require(0 <= body.get("temperature", 1) <= 2, "Invalid 'temperature'")


def _check_anthropic(body: dict[str, Any]) -> None:
    from anthropic.types import OutputConfigParam, ThinkingConfigParam

    for name, shape in {"thinking": ThinkingConfigParam, "output_config": OutputConfigParam}.items():
        if name in body:
            # Validation drops the keys that the SDK does not know.
            _require(TypeAdapter(shape).validate_python(body[name]) == body[name], f"{name}: extra inputs")
    _require(0 <= body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    if thinking := body.get("thinking"):
        _require(body.get("temperature", 1) == 1, "`temperature` may only be set to 1 when thinking is enabled")
        if thinking["type"] == "enabled":
            _require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "thinking.budget_tokens: out of range")


def _parts(provider: str, content: str | list[dict[str, Any]]) -> list[Part]:
    parts: list[Part] = []
    for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
        if part["type"] == "text":
            _require(part["text"].strip(), "text content blocks must be non-empty")
            parts.append(part["text"])
            continue
        _require(part["type"] == ("image_url" if provider == "openai" else "image"), "unknown content type")
        if provider == "openai":
            media_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
        else:
            media_type, data = part["source"]["media_type"], part["source"]["data"]
        image = Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
        _require(image.get_format_mimetype() == media_type, "the image does not match its media type")
        parts.append(image.copy())
    _require(parts, "content must be non-empty")
    return parts


def _response(request: Request, reply: Reply) -> dict[str, Any]:
    common = {"id": "test", "model": request.body["model"]}
    if request.provider == "openai":
        message = {"role": "assistant", "content": reply.text or None, "reasoning_content": reply.reasoning}
        choice = {"index": 0, "message": message, "finish_reason": "length" if reply.truncated else "stop"}
        usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
        usage["completion_tokens_details"] = {"reasoning_tokens": reply.reasoning_tokens}
        return common | {"object": "chat.completion", "created": 0, "choices": [choice], "usage": usage}
    thinking = {"type": "thinking", "thinking": reply.reasoning or "", "signature": ""}
    return common | {
        "type": "message",
        "role": "assistant",
        "content": [thinking, {"type": "text", "text": reply.text}] if reply.text else [thinking],
        "stop_reason": "max_tokens" if reply.truncated else "end_turn",
        "usage": {
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"thinking_tokens": reply.reasoning_tokens},
        },
    }
