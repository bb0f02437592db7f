"""Replies written down as they come, so that an evaluation that was cut off carries on where it stopped."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

REPLY_CACHE = "unfinished"


class ReplyCache:
    """A key must name all that decides its value: the weights, the words, the pixels and the decoding."""

    def __init__(self, output: Path | None, rank: int = 0) -> None:
        self._folder, self._rank = output and output / REPLY_CACHE, rank
        self._known: dict[str, Any] = {}
        for path in self._folder.glob("*.jsonl") if self._folder else ():
            for line in path.read_bytes().splitlines():
                try:
                    key, value = json.loads(line)
                except ValueError:  # the line that a kill cut short
                    continue
                self._known[key] = value

    def complete(
        self,
        keys: Sequence[str],
        work: Callable[[list[int]], Iterator[tuple[int, Any]]],
        title: str,
        lasting: Callable[[Any], bool] = lambda value: True,
    ) -> list[Any]:
        """The value of each key. `work` gets the indices that have none yet, and yields by place among those."""
        values = [self._known.get(key) for key in keys]
        todo = [index for index, key in enumerate(keys) if key not in self._known]
        if not todo:
            return values
        quiet = self._rank > 0 or self._folder is None
        with tqdm(total=len(keys), initial=len(keys) - len(todo), desc=title, disable=quiet, delay=1) as bar:
            for place, value in work(todo):
                values[todo[place]] = value
                if lasting(value):
                    self._note(keys[todo[place]], value)
                bar.update()
        return values

    def known(self, keys: Sequence[str]) -> list[Any]:
        """The values that are there already."""
        return [self._known[key] for key in keys if key in self._known]

    def discard(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _note(self, key: str, value: Any) -> None:
        self._known[key] = value
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / f"{self._rank}.jsonl").open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([key, value]))
