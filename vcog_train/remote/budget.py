"""How many tokens a served model may write, and what follows when a server refuses that many or they are too few."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vcog_train.chat import Reply, has_ended
from vcog_train.errors import UserError

FIRST_REPLIES = 8  # if this many are all cut off, the rest are not paid for
_FEWEST_TOKENS = 256

_ABOUT_THE_LIMIT = re.compile(
    r"max\w*[ _]?tokens|(?:completion|output) tokens|context[ _](?:length|window|limit|size)|max_model_len"
    r"|tokens per min",
    re.IGNORECASE,
)
_CEILING = re.compile(
    r"(?:at most|equal to|less than|maximum(?: value| allowed)?(?: of| is)?|(?:length|window|size) (?:is|of)"
    r"|afford|limit|between 1 and|\[1,|<=|>)[ :`]*(\d+(?:,\d{3})*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Budget:
    tokens: int  # for each reply, thinking included
    setting: str  # the key that sets it
    is_default: bool  # a default gives way to a server's own maximum, and the user's number never does

    def too_small(self, count: int, model: str, allowed: int | None) -> UserError:
        """`allowed` is the server's own limit, if that is lower."""
        which = f"the reply of {model} was" if count == 1 else f"the first {count} replies of {model} were all"
        if allowed:
            return UserError(
                f"{which} cut off at {allowed} tokens, thinking included, and its server refuses a much larger "
                f"{self.setting}: serve the model with a longer context, or choose another"
            )
        return UserError(f"{which} cut off at {self.setting}={self.tokens}, thinking included: raise that setting")


def lowered(tokens: int, complaint: str) -> int | None:
    """The limit to try after a server refused `tokens`, or None if a lower one would not help.

    A context is shared with the prompt, whose length only the server knows. Refusals are free, so it is found in steps.
    """
    if not (_ABOUT_THE_LIMIT.search(complaint) or re.search(rf"\b{tokens}\b", complaint)):
        return None
    named = [int(number.replace(",", "")) for number in _CEILING.findall(complaint)]
    fewer = max((number for number in named if _FEWEST_TOKENS <= number < tokens), default=tokens * 3 // 4)
    return fewer if fewer >= _FEWEST_TOKENS else None


def unless_cut_off(
    replies: Iterator[tuple[int, Reply]], complaint: Callable[[int], UserError]
) -> Iterator[tuple[int, Reply]]:
    """Stops if the first replies are all cut off.

    They are held back until one is complete, so that none is stored to be met again once the server has more room.
    """
    held: list[tuple[int, Reply]] = []
    for index, reply in replies:
        if reply.error:
            yield index, reply
            continue
        held.append((index, reply))
        if not reply.truncated:
            yield from held
            yield from replies
            return
        if len(held) == FIRST_REPLIES:
            raise complaint(len(held))
    if held and not any(has_ended(reply.text) for _, reply in held):
        raise complaint(len(held))
    yield from held
