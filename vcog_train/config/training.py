"""What is trained, and how."""

import math
from collections.abc import Mapping
from typing import Literal

from pydantic import field_validator, model_validator

from vcog_train.config.section import Precision, Section, setting
from vcog_train.errors import UserError

REWARD_WEIGHTS = ("answer_weight", "format_weight", "claims_weight")  # what `grpo.rewards` takes the place of

Part = Literal["language", "vision", "merger"]
Schedule = Literal["cosine", "linear", "constant", "late_decay"]
PARTS: tuple[Part, ...] = ("language", "vision", "merger")


class Lora(Section):
    """The adapter. A run that continues an adapter keeps its rank, alpha and targets."""

    rank: int = setting(32, "The rank of each update", ge=1, le=1024)
    alpha: float = setting(32, "Updates are scaled by alpha over rank", gt=0)
    dropout: float = setting(0, "Dropout on the adapter's input", ge=0, lt=1)
    targets: tuple[Part, ...] = setting(
        ("language",), "The parts of the model whose linear layers are tuned", min_length=1
    )
    frozen: tuple[Part, ...] = setting(
        (), "Parts of the adapter that puzzles leave as they are; by default, those that only perception tuned"
    )

    @property
    def parts(self) -> tuple[Part, ...]:
        """All that the adapter holds."""
        return (*self.targets, *self.frozen)

    @property
    def tunes_vision(self) -> bool:
        """Whether the adapter changes the vision side, whichever stage or run trained that."""
        return set(self.parts) != {"language"}


class Perception(Section):
    """A first stage, in which the model says what single cells show. It shares the rest of `train` with the second."""

    enabled: bool = setting(False, "Start with this stage. It takes no ZeRO")
    count: int = setting(8000, "Cells to train on", ge=1, le=10**8)
    validation_count: int = setting(128, "Generated cells to score, and as many of validation puzzles", ge=0, le=10**5)
    source_share: float = setting(
        0, "The share of cells that are cut from training puzzles; the rest are generated", ge=0, le=1
    )
    layouts: tuple[str, ...] | None = setting(
        None, "Each entry is drawn equally often; by default, as among the puzzles", min_length=1
    )
    rows_share: float = setting(
        0, "The share of cells that come eight at a time and are read out by attribute, as a matrix is", ge=0, le=1
    )
    augment: float = setting(0.5, "The share of cells that are a little moved, scaled, blurred or framed", ge=0, le=1)
    rehearsals: int = setting(
        0, "Samples of twelve unrelated cells that join each update of the second stage, so that it keeps looking", ge=0
    )
    rehearsed_cells: int = setting(1600, "Generated cells that all rehearsals share, and encode once", ge=1, le=10**5)
    targets: tuple[Part, ...] = setting(PARTS, "The parts that LoRA tunes in this stage", min_length=1)
    batch_size: int = setting(16, "Cells in an update, over all ranks", ge=1)
    learning_rate: float = setting(5e-4, "The peak rate", gt=0)
    vision_learning_rate: float | None = setting(None, "The vision side's peak rate; by default, the same", gt=0)
    schedule: Schedule = setting("late_decay", "How the rate falls")
    warmup: float = setting(0.02, "The share of updates over which the rate rises", ge=0, lt=1)
    optimizer: Literal["adamw", "muon"] = setting("muon", "This stage's optimiser")


class Nano(Section):
    """The shape of model=nano."""

    width: int = setting(448, "The language model's hidden size", ge=32, le=2048, multiple_of=32)
    layers: int = setting(7, "The language model's layers", ge=1, le=48)
    vision_width: int = setting(192, "The vision tower's hidden size", ge=32, le=1024, multiple_of=32)
    vision_layers: int = setting(2, "The vision tower's layers", ge=1, le=48)
    patch: int = setting(42, "The side of a patch, in pixels", ge=4, le=128)
    merge: int = setting(3, "Patches along the side of an image token", ge=1, le=8)
    tokens: int | None = setting(
        None, "Image tokens along the side of every image, which is scaled to fit; for prompt.matrix=cells", ge=1, le=16
    )


class Grpo(Section):
    """Read with train.method=grpo."""

    group_size: int = setting(8, "Replies sampled for each puzzle", ge=2, le=256)
    temperature: float = setting(1, "The temperature of sampling", gt=0)
    max_new_tokens: int = setting(768, "Tokens for a reply; one that is cut off earns nothing", ge=1, le=32_768)
    beta: float = setting(0, "The weight of the KL divergence from the starting model", ge=0)
    rewards: tuple[str, ...] | None = setting(
        None, "Each NAME or MODULE:FUNCTION, with =WEIGHT unless that is 1; by default, the three below", min_length=1
    )
    answer_weight: float | None = setting(1, "Without grpo.rewards: the weight of the right answer", ge=0)
    format_weight: float | None = setting(0.1, "Without grpo.rewards: the weight of keeping to the format", ge=0)
    claims_weight: float | None = setting(1, "Without grpo.rewards: the weight of true claims in the reasoning", ge=0)

    @property
    def weights(self) -> dict[str, float]:
        """Each reward's name or import path with its weight, in the order in which they are summed."""
        if self.rewards:
            return dict(map(_weighted, self.rewards))
        return {key.removesuffix("_weight"): float(getattr(self, key)) for key in REWARD_WEIGHTS}

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, values: object) -> object:
        if not isinstance(values, Mapping):
            return values
        given = {key: value for key, value in values.items() if not (key in REWARD_WEIGHTS and value is None)}
        if given.get("rewards") is None:
            return given
        if both := [key for key in REWARD_WEIGHTS if key in given]:
            raise UserError(
                f"grpo.{both[0]} cannot be given with grpo.rewards, which holds every weight: "
                f"put {both[0].removesuffix('_weight')}={given[both[0]]} into grpo.rewards instead"
            )
        return given | dict.fromkeys(REWARD_WEIGHTS) | {"rewards": listed_rewards(given["rewards"])}

    @field_validator("rewards")
    @classmethod
    def _in_one_spelling(cls, rewards: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """So that a run resumes however its weights are written."""
        if rewards is None:
            return None
        weights: dict[str, float] = {}
        for name, weight in map(_weighted, rewards):
            if name in weights:
                raise UserError(f"grpo.rewards has {name} twice: give it once, with its weight")
            weights[name] = weight
        return tuple(name if weight == 1 else f"{name}={weight}" for name, weight in weights.items())


def listed_rewards(rewards: object) -> object:
    """A mapping from name to weight, or a list that holds some, as a list of `NAME=WEIGHT`."""
    if not isinstance(rewards, Mapping | list | tuple):
        return rewards
    words = []
    for item in [rewards] if isinstance(rewards, Mapping) else rewards:
        if isinstance(item, Mapping):
            words += [name if weight is None else f"{name}={weight}" for name, weight in item.items()]
        else:
            words.append(item)
    return words


def _weighted(word: str) -> tuple[str, float]:
    name, has_weight, number = word.partition("=")
    try:
        weight = float(number) if has_weight else 1.0
    except ValueError:
        weight = math.nan
    if not name.strip() or not math.isfinite(weight):
        raise UserError(f"grpo.rewards has '{word}': write NAME or NAME=WEIGHT, where the weight is a number")
    return name.strip(), weight


class Train(Section):
    """The optimisation."""

    method: Literal["sft", "grpo"] = setting("sft", "Supervised fine-tuning, or GRPO from a supervised run")
    whole: bool = setting(False, "Full fine-tuning in place of LoRA, at 16 bytes of memory for each weight")
    epochs: int = setting(3, "Passes over the training split", ge=1)
    max_steps: int | None = setting(None, "The number of updates, in place of epochs", ge=1)
    batch_size: int = setting(16, "Puzzles in an update, over all ranks", ge=1)
    rearranged_share: float = setting(
        0, "The share of training samples whose rows and columns are rearranged into a new puzzle", ge=0, le=1
    )
    element_order: Literal["place", "slot"] = setting(
        "place", "The solver's reasoning lists a sub-grid's elements as they lie, or by their kind as perception does"
    )
    shorten: tuple[Literal["constants", "options"], ...] = setting(
        (), "The solver's reasoning says a constant once, or describes an option only up to its first wrong element"
    )
    first_cell: bool = setting(False, "The solver's reasoning starts by describing the first cell, element by element")
    values: Literal["names", "labels"] = setting(
        "names", "The solver's reasoning names each value, or labels values a, b, c in order of appearance"
    )
    learning_rate: float = setting(3e-4, "The peak rate", gt=0)
    vision_learning_rate: float | None = setting(None, "The vision side's peak rate; by default, the same", gt=0)
    schedule: Schedule = setting("cosine", "How the rate falls; late_decay is constant until the last quarter")
    warmup: float = setting(0.05, "The share of updates over which the rate rises", ge=0, lt=1)
    optimizer: Literal["adamw", "muon"] = setting("adamw", "Muon takes the hidden matrices only, and no ZeRO")
    beta2: float = setting(0.999, "AdamW's second beta", gt=0, lt=1)
    weight_decay: float = setting(0, "Decoupled weight decay", ge=0)
    max_grad_norm: float = setting(1, "Gradients are clipped to this norm; 0 turns that off", ge=0)
    save_every: int | None = setting(None, "Updates between checkpoints; by default an epoch, up to 200", ge=1)
    precision: Precision = setting("auto", "auto is bf16 where the hardware has it. Trained weights stay in fp32")
    quantize: Literal["none", "4bit"] = setting("none", "4bit is QLoRA, and needs bitsandbytes")
    max_length: int = setting(4096, "A sample with more tokens is refused, never truncated", ge=1, le=32_768)
    pack_tokens: int | None = setting(None, "Tokens in a forward pass; by default, from the memory at hand", ge=1)
    activation_checkpointing: bool | Literal["auto"] = setting("auto", "auto turns it on if one sample would not fit")
    feature_cache: bool = setting(True, "Encode each image once, while the vision tower is frozen")
    wandb: bool = setting(False, "Log to Weights & Biases")
    wandb_project: str = setting("vcog-train", "The project to log to")
