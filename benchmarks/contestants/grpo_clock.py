"""Wall and processor seconds of a GRPO contestant's updates, and of its vision tower within them."""

import time
from itertools import pairwise
from typing import Any

from timing import now


class Clock:
    def __init__(self) -> None:
        self._marks: list[tuple[float, float]] = []
        self._vision = {"wall": 0.0, "cpu": 0.0}

    def mark(self, *args: Any, **kwargs: Any) -> None:
        """Before the first update, and after each."""
        self._marks.append((now(), time.process_time()))

    def watch(self, model: Any, vision: list[str]) -> Any:
        def add(sign: int) -> None:
            self._vision["wall"] += sign * now()
            self._vision["cpu"] += sign * time.process_time()

        for module in map(model.get_submodule, vision):
            module.register_forward_pre_hook(lambda *_: add(-1))
            module.register_forward_hook(lambda *_: add(1))
        return model

    def read(self) -> dict[str, Any]:
        wall, cpu = ([end - start for start, end in pairwise(times)] for times in zip(*self._marks, strict=True))
        return {"wall": wall, "cpu": cpu, "vision": self._vision}
