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
    content = choice.message.content or choice.message.refusal or ""
    if not isinstance(content, str):  # some servers give reasoning and text as a list of parts
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Reply(content, truncated=choice.finish_reason == "length")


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
    return Reply(text, truncated=response.stop_reason in ("max_tokens", "model_context_window_exceeded"))


# By the name of the SDK's module, which is also the prefix of a model's name.
PROVIDERS = {
    "openai": Provider(
        "OpenAI",
        "https://api.openai.com/v1",
        "OPENAI_BASE_URL",
        {"OPENAI_API_KEY": "api_key"},
        _send_openai,
        _read_openai,
    ),
    "anthropic": Provider(
        "Anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_BASE_URL",
        {"ANTHROPIC_API_KEY": "api_key", "ANTHROPIC_AUTH_TOKEN": "auth_token"},
        _send_anthropic,
        _read_anthropic,
    ),
}
