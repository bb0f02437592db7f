"""Rewards from 0 to 1, in the form that TRL's `GRPOTrainer` and our own GRPO call them.

Each takes the replies as `completions`, and each column of `to_dataset` as a list with one entry for each reply.
None means that a reward does not apply to a reply. To add one, write it here and name it in `REWARDS`.

>>> from vcog_train.rewards import answer_reward
>>> answer_reward(None, ["<answer>B</answer>", "It is B."], answer=["B", "B"], order=[[1, 0], [1, 0]])
[1.0, 0.0]
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from vcog_train.chat import TAG, Message, read_answer, read_thought, write_answer
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.symbolic.check import check
from vcog_train.symbolic.scenes import Symbols

Completion = str | Sequence[Message]
RewardFunction = Callable[..., Sequence[float | None]]

_THOUGHT = re.compile(r"\A<think>(.*?)</think>\s*", re.DOTALL)


def answer_reward(prompts: object, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """1 for the right letter in the reply's one answer tag."""
    replies = _replies(completions, columns, "answer", "order")
    return [float(read_answer(text, LETTERS[: len(order)]) == answer) for text, answer, order in replies]


def format_reward(prompts: object, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """1 for one thought with words in it, if one is asked for, then one letter in an answer tag, and no more."""
    replies = _replies(completions, columns, "think", "order")
    return [float(_is_in_format(text, think, LETTERS[: len(order)])) for text, think, order in replies]


def claims_reward(prompts: object, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
    """The checker's score of the reasoning. None where no reasoning is asked for or the scenes are unknown."""

    @cache  # many replies of a group are equal
    def score(text: str, scenes: str, order: tuple[int, ...]) -> float:
        return check(read_thought(text), Symbols.from_json(json.loads(scenes)), order).score

    replies = _replies(completions, columns, "think", "scenes", "order")
    return [score(text, scenes, tuple(order)) if think and scenes else None for text, think, scenes, order in replies]


REWARDS: dict[str, RewardFunction] = {"answer": answer_reward, "format": format_reward, "claims": claims_reward}


def completion_text(completion: Completion) -> str:
    """The words of a plain or conversational completion."""
    if isinstance(completion, str):
        return completion.strip()
    message = completion[-1]
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part.get("text") or "" for part in content)
    if thought := message.get("reasoning_content"):  # TRL sets it apart for models whose template knows of thinking
        content = f"<think>{thought}</think>{content}"
    return content.strip()


def _replies(completions: Sequence[Completion], columns: Mapping[str, Any], *names: str) -> list[tuple[Any, ...]]:
    """Each reply's text, with its entry in each of the columns."""
    if missing := [name for name in names if name not in columns]:
        raise UserError(
            f"the data set has no column '{missing[0]}', which this reward reads: "
            "keep the columns that `vcog_train.to_dataset` or `vcog prepare` gives"
        )
    return list(zip(map(completion_text, completions), *(columns[name] for name in names), strict=True))


def _is_in_format(text: str, think: bool, letters: str) -> bool:
    if think:
        thought = _THOUGHT.match(text)
        if not thought or not thought[1].strip() or TAG.search(thought[1]):
            return False
        text = text[thought.end() :]
    return text in map(write_answer, letters)
