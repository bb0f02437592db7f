"""What may be stored or shown of a served model and its server: no folder of the user's, and no credential."""

import base64
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from vcog_train.config import Recipe
from vcog_train.remote.providers import is_api_model

_HIDDEN = "***"
_MIN_SECRET_LENGTH = 8  # shorter keys are stand-ins such as EMPTY, and hiding them would damage replies

_PATH = re.compile(r"^[/~]|^\.\.?/|^[a-z]:/|^file:|^\$|//|\\", re.IGNORECASE)
_SNAPSHOT = re.compile(r"models--([^/\\]+)[/\\]+snapshots[/\\]+\w+[/\\]*$")
_HOME = re.compile(r"(?:\b[a-z]:)?[/\\]+(?:home|users)[/\\]+[^/\\\s'\"]+|^~[^/\\]*", re.IGNORECASE)
_PART_OF_A_RUN = re.compile(r"checkpoint-.*|adapter.*")
# A token can look like any word, so only the parts of an address that are known to be none are shown.
_ROUTE = re.compile(r"|v\d{1,2}(?:alpha|beta)?\d?|api|openai|anthropic|compatible-mode|deployments|inference|models")
_WORD = re.compile(r"[a-z]{1,15}")


def served_name(model: str) -> str:
    """`openai:/home/me/tuned` is `openai:tuned`. Any name but a served model's path comes back as it is."""
    prefix, _, name = model.partition(":")
    name = name.strip()
    if not is_api_model(model) or not _PATH.search(name):
        return model
    if snapshot := _SNAPSHOT.search(name):
        return f"{prefix}:{snapshot[1].replace('--', '/')}"
    path = PureWindowsPath(_HOME.split(name)[-1])  # it takes either kind of slash
    if _PART_OF_A_RUN.fullmatch(path.name) and path.parent.name.strip("."):
        return f"{prefix}:{path.parent.name}/{path.name}"
    return f"{prefix}:{path.name or 'model'}"


def public_url(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{_public_path(url.path.rstrip('/'))}"


def _public_path(path: str) -> str:
    return "/".join(part if _ROUTE.fullmatch(part) else _HIDDEN for part in path.split("/"))


def stored_recipe(recipe: Recipe) -> dict[str, Any]:
    """The recipe without the addresses of servers, and with the teacher under its public name."""
    values = recipe.model_dump(mode="json", context="all", exclude={"api": True, "data": {"teacher": {"base_url"}}})
    if recipe.data.teacher.model:
        values["data"]["teacher"]["model"] = served_name(recipe.data.teacher.model)
    return values


class Secrets:
    """Takes out of a server's words whatever it was sent, or knows, that is private."""

    def __init__(self, model: str, url: SplitResult, key: str) -> None:
        user, password = unquote(url.username or ""), unquote(url.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        path = url.path.rstrip("/")
        parts = [part for part in path.split("/") if not _ROUTE.fullmatch(part)]
        tokens = {*parts, *map(unquote, parts), *(piece for part in parts for piece in re.split("[=:;]", part))}
        secrets = [key, url.password or "", password or user, basic, *(value for _, value in parse_qsl(url.query))]
        secrets += [token for token in tokens if not _WORD.fullmatch(token)]  # a reply may well use a plain word
        stand_ins = dict.fromkeys(secrets, _HIDDEN) | {path: _public_path(path)}
        if served_name(model) != model:
            name, public = (each.partition(":")[2].strip() for each in (model, served_name(model)))
            folder = re.sub(r"[^/\\]+[/\\]*$", "", name)
            for private, shown in ((folder, ""), (name, public)):
                spellings = (private, private.replace("\\", "\\\\"), private.replace("\\", "/"))
                stand_ins |= dict.fromkeys(spellings, shown)
        longest_first = sorted(stand_ins, key=len, reverse=True)
        self._url = url
        self._stand_ins = {text: stand_ins[text] for text in longest_first if len(text) >= _MIN_SECRET_LENGTH}
        self._tokens = [re.compile(rf"(?<!\w){re.escape(token)}(?!\w)") for token in sorted(tokens) if len(token) > 3]

    def hidden(self, text: str) -> str:
        for secret, stand_in in self._stand_ins.items():
            text = text.replace(secret, stand_in)
        return text

    @contextmanager
    def kept_out_of_logs(self) -> Iterator[None]:
        """The SDKs' HTTP client logs each request's whole URL, if the program shows INFO lines."""

        def without_url(line: logging.LogRecord) -> bool:
            if isinstance(line.args, tuple):
                line.args = tuple(public_url(self._url) if self._is_own_url(part) else part for part in line.args)
            return True

        logger = logging.getLogger("httpx2")
        logger.addFilter(without_url)
        try:
            yield
        finally:
            logger.removeFilter(without_url)

    def _is_own_url(self, value: object) -> bool:
        return str(value).startswith(f"{self._url.scheme}://") and urlsplit(str(value)).hostname == self._url.hostname

    def brief(self, error: str) -> str:
        """An error is not scored, so short tokens and any home folder can go as well."""
        error = _HOME.sub("~", self.hidden(error))
        for token in self._tokens:
            error = token.sub(_HIDDEN, error)
        return " ".join(error.split())[:300]
