"""An evaluation's samples, shared among the processes of a job."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeVar, cast

if TYPE_CHECKING:
    from vcog_train.distributed import Ranks

Value = TypeVar("Value")


@dataclass(frozen=True)
class Shard:
    """This process's share. One process alone needs no torch."""

    ranks: "Ranks | None" = None

    @classmethod
    def join(cls) -> Self:
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        from vcog_train.distributed import start_ranks

        return cls(start_ranks())

    def leave(self) -> None:
        if self.ranks:
            from vcog_train.distributed import end_ranks

            end_ranks()

    @property
    def rank(self) -> int:
        return self.ranks.rank if self.ranks else 0

    def gather(self, value: Value) -> list[Value]:
        return self.ranks.gather(value) if self.ranks else [value]

    def first(self, read: Callable[[], Value]) -> Value:
        """What the first process reads, since the others may have disks of their own."""
        return cast(Value, self.gather(read() if self.rank == 0 else None)[0])

    def share(self, values: Sequence[Value]) -> Sequence[Value]:
        return values[self.rank :: self.ranks.size] if self.ranks else values

    def merge(self, share: Sequence[Value]) -> list[Value]:
        """Every process's share, in the order that the values had before `share`."""
        shares = self.gather(share)
        return [shares[index % len(shares)][index // len(shares)] for index in range(sum(map(len, shares)))]
