"""What differs between the OpenAI and Anthropic protocols: credentials, requests and replies."""

import base64
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from vcog_train.chat import Chat, Message, Reply, text_part


@dataclass(frozen=True)
class Provider:
    client: str  # the SDK's class
    url: str
    url_variable: str
    key_variables: dict[str, str]  # environment variable: the client's argument
    send: Callable[[Any, Chat, dict[str, Any]], Any]
    read: Callable[[Any], Reply]
    max_new_tokens: int  # by default. Any model may think, whatever its name, and unused tokens cost nothing
    takes_seed: bool = False


def _turns(chat: Chat, image_part: Callable[[str], dict[str, Any]]) -> Iterator[Message]:
    pictures = iter(chat.pictures)
    for message in chat.messages:
        parts = []
        for part in message["content"]:
            if part["type"] == "image":
                parts.append(image_part(base64.b64encode(next(pictures).png).decode()))
            elif part["text"].strip():
                parts.append(part)
        # Servers refuse blank text, and an earlier round's reply can be blank.
        parts = parts or [text_part("(no reply)")]
        # Some compatible servers take a list of parts only from the user.
        content = parts if message["role"] == "user" else "".join(part["text"] for part in parts)
        yield {"role": message["role"], "content": content}


def _send_openai(client: Any, chat: Chat, parameters: dict[str, Any]) -> Any:
    turns = _turns(chat, lambda data: {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}})
    return client.chat.completions.create(messages=list(turns), **parameters)


def _read_openai(response: Any) -> Reply:
    choice = response.choices[0]
    if choice.finish_reason in ("error", "abort"):
        return Reply("", error=f"the server ended the reply with '{choice.finish_reason}'")
    message = choice.message
    content = message.content or message.refusal or ""
    thought = _words(getattr(message, "reasoning_content", None)) or _words(getattr(message, "reasoning", None))
    if not isinstance(content, str):  # some servers give reasoning and text as a list of parts
        thought = thought or _words([part for part in content if part["type"] in ("thinking", "reasoning")])
        content = "".join(part["text"] for part in content if part["type"] == "text")
    details = getattr(response.usage, "completion_tokens_details", None)
    return Reply(
        content,
        truncated=choice.finish_reason == "length",
        reasoning=thought or None,
        input_tokens=_count(response.usage, "prompt_tokens"),
        output_tokens=_count(response.usage, "completion_tokens"),
        reasoning_tokens=_count(details or response.usage, "reasoning_tokens"),
    )


def _words(thought: Any) -> str:
    """Servers give a thought as a text, a part, or a list of parts."""
    if isinstance(thought, list):
        return "\n".join(filter(None, map(_words, thought)))
    if isinstance(thought, dict):
        return _words([thought.get(field) for field in ("thinking", "reasoning", "text", "content")])
    return thought if isinstance(thought, str) else ""


def _count(usage: Any, field: str) -> int | None:
    """A reply is worth having even if its server counts nothing."""
    count = getattr(usage, field, None)
    return count if isinstance(count, int) else None


def _send_anthropic(client: Any, chat: Chat, parameters: dict[str, Any]) -> Any:
    source = {"type": "base64", "media_type": "image/png"}
    turns = list(_turns(chat, lambda data: {"type": "image", "source": source | {"data": data}}))
    arguments = dict(parameters, messages=[turn for turn in turns if turn["role"] != "system"])
    if system := "\n".join(turn["content"] for turn in turns if turn["role"] == "system"):
        arguments["system"] = system
    if "temperature" in arguments:  # the SDK has no such argument, though older models and other servers heed it
        arguments["extra_body"] = {"temperature": arguments.pop("temperature")}
    return client.messages.create(**arguments)


def _read_anthropic(response: Any) -> Reply:
    text = "".join(block.text for block in response.content or () if block.type == "text")
    if response.stop_reason is None and not text:
        return Reply("", error="the server's response holds no message")
    usage = response.usage
    read = _count(usage, "input_tokens")  # without those that went to or came from the server's cache
    cached = sum(_count(usage, f"cache_{kind}_input_tokens") or 0 for kind in ("creation", "read"))
    return Reply(
        text,
        truncated=response.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        reasoning=_words([block.thinking for block in response.content or () if block.type == "thinking"]) or None,
        input_tokens=None if read is None else read + cached,
        output_tokens=_count(usage, "output_tokens"),
        reasoning_tokens=_count(getattr(usage, "output_tokens_details", None), "thinking_tokens"),
    )


# By the name of the SDK's module, which is also the prefix of a model's name.
PROVIDERS = {
    "openai": Provider(
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        {"OPENAI_API_KEY": "api_key"},
        _send_openai,
        _read_openai,
        32_768,
        takes_seed=True,
    ),
    "anthropic": Provider(
        "Anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        {"ANTHROPIC_API_KEY": "api_key", "ANTHROPIC_AUTH_TOKEN": "auth_token"},
        _send_anthropic,
        _read_anthropic,
        21_000,  # above 21,333, the SDK expects a reply that is not streamed to outlast its connection
    ),
}


def is_api_model(name: str) -> bool:
    return name.startswith(tuple(f"{provider}:" for provider in PROVIDERS))
