"""Models behind an OpenAI-compatible or Anthropic endpoint, asked through the official SDKs."""

import importlib
import json
import logging
import os
import re
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any
from urllib.parse import SplitResult, urlsplit

from vcog_train.chat import Chat, Reply
from vcog_train.config import Api, Eval, Teacher
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.remote.budget import FIRST_REPLIES, Budget, lowered, unless_cut_off
from vcog_train.remote.providers import PROVIDERS, is_api_model
from vcog_train.remote.public import Secrets, public_url, served_name
from vcog_train.remote.thinking import Thinking

log = logging.getLogger(__name__)

MAX_FAILURES_IN_A_ROW = 32
_LEAST_TIMEOUT = 300
_SLOW_TOKENS_PER_SECOND = 20
_AFTER_THINKING = 4096  # tokens that the default limit leaves above a thinking budget

_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_UNSUPPORTED = re.compile(r"unsupported|not support|deprecated|not allowed|not permitted|may only", re.IGNORECASE)
_ABOUT_THINKING = re.compile(r"reasoning|effort|thinking|output_config|budget_tokens", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_|specified API usage limits", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_found|(?:invalid|unknown|not a valid) model", re.IGNORECASE)


def was_rejected(reply: Reply) -> bool:
    """The server read the request and refused it, so sending it again is unlikely to help."""
    return (reply.error or "").startswith(("HTTP 400", "HTTP 413", "HTTP 422"))


@dataclass(frozen=True)
class _Request:
    chat: Chat
    tokens: int
    may_lower: bool  # whether `tokens` gives way to a server's own limit
    temperature: float
    seed: int | None


class ApiModel:
    """`identity` is what decides a reply, apart from the arguments of `replies`. Making one sends nothing."""

    def __init__(self, name: str, settings: Api) -> None:
        prefix, _, self._model = name.partition(":")
        if not is_api_model(name) or not self._model.strip():
            raise UserError(f"'{name}' is not an API model: write openai:NAME or anthropic:NAME")
        self._name = served_name(name)
        try:
            self._sdk = importlib.import_module(prefix)
        except ImportError:
            raise UserError(f"{self._name} needs the {prefix} package: pip install {prefix}") from None
        self._settings, self._provider = settings, PROVIDERS[prefix]
        self._url = (settings.base_url or os.environ.get(self._provider.url_variable) or self._provider.url).strip()
        parts = _split_url(self._url)
        self._shown_url = public_url(parts)
        is_official = self._shown_url == self._provider.url
        self._key_variable, self._key = self._find_key(required=is_official)
        self._secrets = Secrets(name, parts, self._key)
        # Compatible servers all know the older name, and some ignore the newer one without a word.
        is_newer = prefix == "openai" and (is_official or _REASONING_MODEL.match(self._model))
        self._limit_name = "max_completion_tokens" if is_newer else "max_tokens"
        self.thinking = Thinking.of(prefix, settings)
        self._takes_temperature, self._takes_seed = not self.thinking.fixes_temperature, self._provider.takes_seed
        self._lock = threading.Lock()
        self.lowered_budget: int | None = None  # what the server took, if it refused the default
        # The public names can be the same for two models or servers.
        endpoint = digest_of([name, parts.netloc.rpartition("@")[2], parts.path.rstrip("/"), parts.query])
        self.identity = {"model": self._name, "base_url": self._shown_url, "endpoint": endpoint}
        if self.thinking.given:  # only then, or replies that were paid for would no longer be found
            self.identity["thinking"] = ", ".join(f"{name}={value}" for name, value in self.thinking.given.items())

    def budget(self, settings: Eval | Teacher, setting: str) -> Budget:
        thought = self.thinking.budget or 0
        tokens = settings.max_new_tokens or max(self._provider.max_new_tokens, thought + _AFTER_THINKING)
        if tokens <= thought:
            raise UserError(f"{setting}={tokens} includes the thinking, so it must be above {self.thinking}")
        return Budget(tokens, setting, not settings.max_new_tokens)

    def replies_within(
        self,
        chats: Sequence[Chat],
        budget: Budget,
        known_to_fit: bool,
        temperature: float = 0,
        seeds: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Reply]]:
        """As `replies`, but unless an earlier reply is known to fit the budget, a few chats are tried first."""
        if known_to_fit:
            return self.replies(chats, budget.tokens, temperature, budget.is_default, seeds)

        def in_turn() -> Iterator[tuple[int, Reply]]:
            for start, end in ((0, FIRST_REPLIES), (FIRST_REPLIES, len(chats))):
                own = seeds[start:end] if seeds else None
                for index, reply in self.replies(chats[start:end], budget.tokens, temperature, budget.is_default, own):
                    yield start + index, reply

        return unless_cut_off(in_turn(), lambda count: budget.too_small(count, self._name, self.lowered_budget))

    def replies(
        self,
        chats: Sequence[Chat],
        max_new_tokens: int,
        temperature: float = 0,
        may_lower: bool = False,
        seeds: Sequence[int] | None = None,
    ) -> Iterator[tuple[int, Reply]]:
        """Each chat's index and reply, as they finish. The SDKs wait out rate limits and retry passing faults."""
        timeout = self._timeout(max_new_tokens)
        client = getattr(self._sdk, self._provider.client)(
            base_url=self._url,
            timeout=self._sdk.Timeout(timeout, connect=min(timeout, 10)),
            max_retries=self._settings.retries,
            **{self._provider.key_variables[self._key_variable]: self._key or "none"},
        )

        def ask(index: int) -> Reply:
            tokens = (self.lowered_budget or max_new_tokens) if may_lower else max_new_tokens
            request = _Request(chats[index], tokens, may_lower, temperature, seeds[index] if seeds else None)
            reply = self._ask(client, request)
            hidden = self._secrets.hidden
            return replace(
                reply, text=hidden(reply.text), reasoning=hidden(reply.reasoning) if reply.reasoning else None
            )

        failures = 0
        asked = _as_finished(ask, len(chats), self._settings.concurrency)
        with self._secrets.kept_out_of_logs(), client, closing(asked) as finished:
            for index, reply in finished:
                failures = failures + 1 if reply.error else 0
                if failures >= MAX_FAILURES_IN_A_ROW:
                    raise UserError(f"{failures} requests in a row to {self._name} failed. The last: {reply.error}")
                yield index, reply

    def _timeout(self, tokens: int) -> float:
        """A reply that is given up on is paid for all the same, and again with each retry."""
        return self._settings.timeout or max(_LEAST_TIMEOUT, tokens / _SLOW_TOKENS_PER_SECOND)

    def _find_key(self, required: bool) -> tuple[str, str]:
        variables = list(self._provider.key_variables)
        for variable in variables:
            if key := os.environ.get(variable, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise UserError(f"{variable} holds characters that no key has: copy it again")
                return variable, key
        if required:
            raise UserError(f"{self._name} needs a key in {variables[0]}, or the base_url of a server that needs none")
        return variables[0], ""

    def _ask(self, client: Any, request: _Request) -> Reply:
        parameters = {"model": self._model, self._limit_name: request.tokens, **self.thinking.parameters}
        if self._takes_temperature:
            parameters["temperature"] = request.temperature
        if self._takes_seed and request.seed is not None:
            parameters["seed"] = request.seed
        malformed = Reply("", error=f"{self._shown_url} did not answer with a chat reply: check the base_url")
        try:
            response = self._provider.send(client, request.chat, parameters)
        except self._sdk.APIStatusError as error:
            if error.status_code in (400, 422) and self._adapt(str(error.body), parameters):
                return self._ask(client, request)
            fewer = lowered(request.tokens, str(error.body)) if request.may_lower and _is_too_large(error) else None
            if fewer and fewer > (self.thinking.budget or 0):
                reply = self._ask(client, replace(request, tokens=fewer))
                if not reply.error:  # a prompt that fits with no limit at all says nothing of the others
                    self._keep_to(fewer)
                return reply
            return self._refused(error)
        except self._sdk.APIConnectionError as error:
            cause = self._secrets.brief(f"{type(error.__cause__).__name__}: {error.__cause__}")
            if cause.startswith(("Connect", "Proxy")):
                raise UserError(f"cannot reach {self._shown_url} ({cause}): check the base_url and network") from None
            return Reply("", error=cause)
        except (self._sdk.APIError, json.JSONDecodeError):
            return malformed
        try:
            return self._provider.read(response)
        except (AttributeError, LookupError, TypeError):  # the SDKs do not validate responses
            return malformed

    def _keep_to(self, tokens: int) -> None:
        with self._lock:
            if self.lowered_budget is None or tokens < self.lowered_budget:
                log.info("The server of %s allows about %d tokens for a reply.", self._name, tokens)
                self.lowered_budget = tokens

    def _adapt(self, complaint: str, sent: dict[str, object]) -> bool:
        """Reasoning models refuse some parameters, and a model's name does not always say which."""
        if "seed" in sent and re.search(r"\bseed\b", complaint):
            with self._lock:
                if self._takes_seed:
                    log.warning("%s takes no seed, so its samples will differ from run to run.", self._name)
                self._takes_seed = False
            return True
        if not _UNSUPPORTED.search(complaint):
            return False
        if "max_tokens" in sent and "max_completion_tokens" in complaint and self._name.startswith("openai:"):
            self._limit_name = "max_completion_tokens"
            return True
        if "temperature" in sent and "temperature" in complaint.lower():
            if sent["temperature"] not in (0, 1):  # without one it samples at 1, and the result would be misnamed
                raise UserError(f"{self._name} refuses eval.temperature={sent['temperature']}: leave it out") from None
            with self._lock:
                if self._takes_temperature:
                    log.warning("%s takes no temperature, so its replies may differ from run to run.", self._name)
                self._takes_temperature = False
            return True
        return False

    def _refused(self, error: Any) -> Reply:
        """A fault of this one request is its reply. One that every request would meet stops the run."""
        status = error.status_code
        detail = f"HTTP {status}: {self._secrets.brief(_server_message(error))}"
        if status == 401:  # the server's words are left out, since they often quote a part of the key
            problem = "refused the key in" if self._key else "needs a key in"
            raise UserError(f"{self._shown_url} {problem} {self._key_variable} (HTTP 401)") from None
        if status == 402 or _NO_CREDIT.search(str(error.body)):
            raise UserError(f"the account for {self._name} has no credit left ({detail})") from None
        if status == 403:
            raise UserError(f"the key in {self._key_variable} may not use {self._name} ({detail})") from None
        if status in (404, 405) or _NO_MODEL.search(str(error.body)):
            name = self._name.partition(":")[2]
            raise UserError(
                f"{self._shown_url} does not serve '{name}' ({detail}): check the name and the base_url"
            ) from None
        if status in (400, 422) and self.thinking.given and _ABOUT_THINKING.search(str(error.body)):
            raise UserError(f"{self._name} refuses {self.thinking} ({detail}): change it or leave it out") from None
        return Reply("", error=detail)


def _split_url(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    # The URL is not quoted, since it may hold a password.
    raise UserError("the base_url is not valid: it should look like http://localhost:8000/v1")


def _is_too_large(error: Any) -> bool:
    """Some servers count the limit against the credit or the tokens per minute, which no wait would mend."""
    if error.status_code == 429:
        return "too large" in str(error.body).lower()
    return error.status_code in (400, 402, 413, 422)


def _server_message(error: Any) -> str:
    body = error.body
    for field in ("error", "message"):
        body = body.get(field, body) if isinstance(body, dict) else body
    return str(body or error.message)


def _as_finished(work: Callable[[int], Reply], count: int, concurrency: int) -> Generator[tuple[int, Reply]]:
    """At most `concurrency` replies exist that the caller has not yet taken.

    The threads are daemons, because an executor would make Ctrl-C wait for the slowest request.
    """
    results: SimpleQueue[tuple[int, Reply | BaseException]] = SimpleQueue()

    def run(index: int) -> None:
        try:
            results.put((index, work(index)))
        except BaseException as error:
            results.put((index, error))

    started = 0
    for taken in range(count):
        while started < min(count, taken + concurrency):
            threading.Thread(target=run, args=(started,), daemon=True).start()
            started += 1
        index, result = results.get()
        if isinstance(result, BaseException):
            raise result
        yield index, result
