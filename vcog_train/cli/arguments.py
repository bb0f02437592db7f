"""A command line as `key=value` settings and plain words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vcog_train.errors import UserError


@dataclass(frozen=True)
class Arguments:
    settings: dict[str, str]
    words: list[str]
    usage: str

    @classmethod
    def parse(cls, given: Sequence[str], usage: str) -> "Arguments":
        settings, words = {}, []
        for word in given:
            if word.startswith("-"):
                raise UserError(f"settings are written key=value, not {word.partition('=')[0]}. Usage: {usage}")
            if match := re.fullmatch(r"([A-Za-z_][\w.-]*)=(.*)", word, re.DOTALL):
                settings[match[1]] = match[2]
            else:
                words.append(word)
        return cls(settings, words, usage)

    def expect(self, least: int = 0, most: int = 0, required: Sequence[str] = ()) -> None:
        if len(self.words) > most:
            raise UserError(f"did not expect '{self.words[most]}': settings are key=value. Usage: {self.usage}")
        if len(self.words) < least:
            raise UserError(f"an argument is missing. Usage: {self.usage}")
        for key in required:
            if self.settings.get(key, "") in ("", "null"):
                raise UserError(f"{key}= is required. Usage: {self.usage}")

    def allow_only(self, *keys: str) -> None:
        if others := list(self.without(*keys)):
            raise UserError(f"unknown setting '{others[0]}'. Usage: {self.usage}")

    def without(self, *keys: str) -> dict[str, str]:
        return {key: value for key, value in self.settings.items() if key not in keys}

    @property
    def recipe_name(self) -> str:
        return self.settings.get("recipe", "vcog")

    @property
    def output(self) -> Path:
        return Path(self.settings["output"]).expanduser()
