"""The rewards that `grpo.rewards` names, ours and the user's: finding them, calling them and their weighted sum."""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from vcog_train.chat import Prompt, Reply, Sample
from vcog_train.columns import row, schema
from vcog_train.errors import UserError
from vcog_train.rewards import REWARDS, RewardFunction
from vcog_train.user_code import describe_failure, import_function

_ARGUMENTS = ("prompts", "completions", "completion_ids", "trainer_state", *set(schema().names) - {"prompt"})


@dataclass(frozen=True)
class Completion:
    sample: Sample
    ids: tuple[int, ...]  # as they were sampled: their text could be tokenised in another way
    reply: Reply


@dataclass(frozen=True)
class Earned:
    total: float
    parts: dict[str, float]  # unweighted and under their names in the log, for the rewards that apply
    is_right: bool  # these two are measured whatever is rewarded
    is_in_format: bool


@dataclass(frozen=True)
class Reward:
    path: str  # as `grpo.rewards` has it
    weight: float
    function: RewardFunction

    @classmethod
    def find(cls, path: str, weight: float) -> "Reward":
        if path in REWARDS:
            return cls(path, weight, REWARDS[path])
        if ":" not in path:
            raise UserError(
                f"grpo.rewards has '{path}', which is neither package.module:function nor one of: {', '.join(REWARDS)}"
            )
        function = import_function(path, "grpo.rewards")
        if inspect.iscoroutinefunction(function):
            raise UserError(f"the reward {path} is async: give a plain function, which may call asyncio.run")
        try:
            inspect.signature(function).bind(**dict.fromkeys(_ARGUMENTS))
        except (TypeError, ValueError) as error:
            raise UserError(
                f"the reward {path} must take (prompts, completions, **columns), with the columns of "
                f"`vcog_train.to_dataset`: {error}"
            ) from None
        return cls(path, weight, function)

    def __call__(self, arguments: Mapping[str, object], count: int) -> list[float | None]:
        try:
            values = _plain(self.function(**arguments))
        except Exception as error:  # as a UserError, it stops the other ranks too
            raise UserError(f"the reward {self.path} failed: {describe_failure(error)}") from error
        if not isinstance(values, list | tuple) or len(values) != count:
            found = f"{len(values)} values" if isinstance(values, list | tuple) else f"a {type(values).__name__}"
            raise UserError(f"the reward {self.path} returned {found} for {count} replies: return a list of one each")
        return [self._number(_plain(value)) for value in values]

    def _number(self, value: object) -> float | None:
        if value is None:
            return None
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(
                f"the reward {self.path} returned {value!r:.60} for a reply: "
                "return a finite number, or None where it does not apply"
            )
        return float(value)


class WeightedRewards:
    def __init__(self, weights: Mapping[str, float]) -> None:
        """It imports what `weights` name, so they must come from the user's own recipe, never from a stored record."""
        if not any(weights.values()):
            raise UserError(f"the weights of the rewards ({', '.join(weights)}) are all 0: nothing is rewarded")
        self._rewards: dict[str, Reward] = {}
        for path, weight in weights.items():
            name = logged_name(path)
            if name in self._rewards or name == "validation_reward":
                raise UserError(f"the reward {path} would be logged as {name}, which is taken: rename its function")
            self._rewards[name] = Reward.find(path, weight)

    def __call__(self, completions: Sequence[Completion], prompt: Prompt, trainer_state: object) -> list[Earned]:
        """Calls each function once. A reply that was cut off earns nothing, so that never finishing does not pay."""
        if not completions:
            return []
        arguments = _arguments(completions, prompt) | {"trainer_state": trainer_state}
        right, in_format = REWARDS["answer"](**arguments), REWARDS["format"](**arguments)
        values = {name: reward(arguments, len(completions)) for name, reward in self._rewards.items()}
        earned = []
        for index, completion in enumerate(completions):
            ended = not completion.reply.truncated
            parts, total = {}, 0.0
            for name, reward in self._rewards.items():
                if (value := values[name][index]) is not None:
                    parts[name] = value if ended else 0.0
                    total += reward.weight * parts[name]  # `sum` rounds in another way from Python 3.12 on
            earned.append(Earned(total, parts, ended and bool(right[index]), ended and bool(in_format[index])))
        return earned


def logged_name(path: str) -> str:
    return f"{path.rpartition(':')[2].removesuffix('_reward')}_reward"


def _arguments(completions: Sequence[Completion], prompt: Prompt) -> dict[str, object]:
    """As TRL passes them for a conversational data set."""
    samples = {id(each.sample): each.sample for each in completions}
    rows = {key: row(sample, prompt, decoded=True) for key, sample in samples.items()}
    columns: dict[str, object] = {
        name: [rows[id(each.sample)][name] for each in completions] for name in schema().names
    }
    columns["prompts"] = columns.pop("prompt")
    columns["completions"] = [[{"role": "assistant", "content": each.reply.text}] for each in completions]
    return columns | {"completion_ids": [list(each.ids) for each in completions]}


def _plain(value: object) -> object:
    """NumPy's and torch's values as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
