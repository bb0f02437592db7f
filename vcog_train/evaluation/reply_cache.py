"""Replies written down as they come, so that an evaluation that was cut off carries on where it stopped."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter
from tqdm import tqdm

REPLY_CACHE = "unfinished"

Value = TypeVar("Value")


class ReplyCache:
    """A key must name all that decides its value: the weights, the words, the pixels and the decoding."""

    def __init__(self, output: Path | None, rank: int = 0, quiet: bool = False) -> None:
        """Without an `output`, it is kept in memory."""
        self._folder = output / REPLY_CACHE if output else None
        self._rank, self._quiet = rank, quiet or rank > 0
        self._known: dict[str, object] = {}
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
        adapter: TypeAdapter[Value],
        work: Callable[[list[int]], Iterator[tuple[int, Value]]],
        title: str,
        lasting: Callable[[Value], bool] = lambda value: True,
    ) -> list[Value]:
        """The value of each key. `work` gets the indices that have none yet, and yields by place among those."""
        values = {n: adapter.validate_python(self._known[key]) for n, key in enumerate(keys) if key in self._known}
        if todo := [index for index in range(len(keys)) if index not in values]:
            with tqdm(total=len(keys), initial=len(values), desc=title, disable=self._quiet, delay=1) as bar:
                for place, value in work(todo):
                    values[todo[place]] = value
                    if lasting(value):
                        self._store(keys[todo[place]], adapter.dump_python(value))
                    bar.update()
        return [values[index] for index in range(len(keys))]

    def known(self, keys: Sequence[str], adapter: TypeAdapter[Value]) -> list[Value]:
        """The values that are there already."""
        return [adapter.validate_python(self._known[key]) for key in keys if key in self._known]

    def _store(self, key: str, value: object) -> None:
        self._known[key] = value
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / f"{self._rank}.jsonl").open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([key, value]))
