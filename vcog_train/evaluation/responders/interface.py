"""What an evaluation needs of a responder, and what the chat responder needs of a language model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from vcog_train.chat import Chat, Reply, Sample
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.runs.resolving import ResolvedModel

Identity = Mapping[str, object]  # as JSON: all that decides the replies, and nothing private, since it gets published


class Reuse(Enum):
    """How much of an earlier evaluation with the same identity still holds."""

    UNTIL_CODE_CHANGES = auto()  # our code has a part in the replies
    REPLIES = auto()  # they were paid for, so other code of ours only marks them again
    NOTHING = auto()  # the responder may have changed while its identity has not


@dataclass(frozen=True)
class Details:
    """What an evaluation says of a responder besides its identity. Some of it is known only after asking."""

    parameters: int | None = None
    batch_size: int | None = None
    lowered_max_new_tokens: int | None = None
    note: str | None = None
    resolved: ResolvedModel | None = None  # of a local model


class Responder(Protocol):
    """A subclass needs only `identity` and `answer`."""

    def identity(self, samples: Sequence[Sample]) -> Identity: ...

    def answer(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> Sequence[Reply]: ...

    def likeliest(self, samples: Sequence[Sample], reply_cache: ReplyCache) -> Sequence[str | None]:
        """The letter of the highest probability, from a responder that has probabilities."""
        return [None] * len(samples)

    def details(self) -> Details:
        return Details()

    @property
    def reuse(self) -> Reuse:
        return Reuse.UNTIL_CODE_CHANGES


class ChatModel(Protocol):
    """`ChatResponder` makes a responder of one, with every protocol and the reply cache."""

    @property
    def identity(self) -> Identity: ...

    @property
    def max_new_tokens(self) -> int | None: ...

    @property
    def reuse(self) -> Reuse: ...

    def complete(
        self, chats: Sequence[Chat], known_to_fit: bool, seeds: Sequence[int] | None
    ) -> Iterator[tuple[int, Reply]]:
        """Each chat's index and reply, in any order. `known_to_fit`: an earlier reply fitted `max_new_tokens`.

        There are `seeds`, one for each chat, where replies are sampled.
        """

    def details(self) -> Details: ...
