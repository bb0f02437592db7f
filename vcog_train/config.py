"""The recipe schema and its loader."""

import difflib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from vcog_train.errors import UserError
from vcog_train.files import read_text

Precision = Literal["auto", "bf16", "fp32"]
Kind = Literal["cycles", "counts", "progressions", "arithmetic", "sets"]
NANO = "nano"  # as `model`: a small random Qwen2-VL, made here and trained whole
MAX_RECIPE_CHARACTERS = 100_000


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Lists may be typed as `[1,2]`, `1,2` or `1`, and paths may start with `~`."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if tuple in map(get_origin, (annotation, *get_args(annotation))) and isinstance(value, str | int):
            return [word.strip(" '\"") for word in str(value).strip("[] ").split(",") if word.strip()]
        return str(Path(value).expanduser()) if isinstance(value, str) and value.startswith("~/") else value


class Generator(Section):
    """What the generator draws. `None` means everything that it knows."""

    count: int = Field(default=1000, ge=1, le=10_000_000)  # training puzzles
    validation_count: int = Field(default=0, ge=0, le=1_000_000)
    test_count: int = Field(default=0, ge=0, le=1_000_000)  # for `test`, and again for `ood` if there is one
    seed: int = Field(default=0, ge=0)
    levels: tuple[int, ...] = (1, 2, 3, 4, 5)
    kinds: tuple[Kind, ...] = Field(default=("cycles",), min_length=1)  # each entry is drawn equally often
    greyscale: float = Field(default=0, ge=0, le=1)  # the share of puzzles that are drawn in greys
    options: Annotated[Literal[4, 8], BeforeValidator(int)] | Literal["mixed"] = 4
    distractors: Literal["balanced", "md", "pd", "mixed"] = "balanced"
    shape_sets: Literal["own", "mars", "mixed"] = "own"
    layouts: tuple[str, ...] | None = None
    attributes: tuple[str, ...] | None = None  # those that may vary, in the matrix or among the options
    glyphs: tuple[str, ...] | None = None
    palettes: tuple[str, ...] | None = None
    jitter: float = Field(default=0, ge=0, le=1)  # the share of puzzles whose glyphs are a little moved and scaled
    grid_lines: bool | Literal["mixed"] = "mixed"
    cell_size: int = Field(default=128, ge=32, le=512)
    hold_out_templates: bool = True  # train, validation and test share no template
    held_out_layouts: tuple[str, ...] = ()  # these and the next appear only in the `ood` split
    held_out_glyphs: tuple[str, ...] = ()

    @property
    def resembles_raven(self) -> bool:
        """Whether puzzles can have RAVEN's kinds of rule, its greys or its eight options."""
        return set(self.kinds) != {"cycles"} or self.greyscale > 0 or self.options != 4


class Curriculum(Section):
    """Streams `generator.count` generated puzzles, each seen once, from easy to hard."""

    enabled: bool = False
    ramp: float = Field(default=0.3, ge=0, le=1)  # the share of the run over which the harder levels come in
    source_share: float = Field(default=0.05, ge=0, le=0.9)  # of the run, from the source's own training split
    avoid: Literal["tested", "mars"] = "tested"  # `mars` also leaves out all 80 MaRs templates


class Api(Section):
    """How `openai:NAME` and `anthropic:NAME` are reached. Keys come from the environment only."""

    base_url: str | None = None
    concurrency: int = Field(default=8, ge=1, le=256)
    retries: int = Field(default=6, ge=0, le=20)
    timeout: float = Field(default=300, gt=0)


class Teacher(Api):
    model: str | None = None
    attempts: int = Field(default=3, ge=1, le=20)
    max_new_tokens: int = Field(default=4096, ge=1)


class Data(Section):
    source: str = Field(default="hf:IrohXu/VCog-Bench@0e0a5586c4b3361831f0272b69646eadd8f477a8", min_length=1)
    split: Literal["templates", "paper", "none", "recoloured_test", "recoloured_train"] = "templates"
    split_seed: int = Field(default=0, ge=0)
    reasoning: Literal["solver", "descriptions", "teacher", "file", "none"] = "solver"
    think: bool = True  # false keeps the puzzles that have reasoning, and trains on their answers alone
    contrast: bool = False  # the solver's reasoning sets each wrong value of an option against the one needed
    annotations: str | None = None
    limit: int | None = Field(default=None, ge=1)
    generator: Generator = Generator()
    curriculum: Curriculum = Curriculum()
    teacher: Teacher = Teacher()

    @property
    def thinks(self) -> bool:
        return self.think and self.reasoning != "none"


class Lora(Section):
    rank: int = Field(default=32, ge=1, le=1024)
    alpha: float = Field(default=32, gt=0)
    dropout: float = Field(default=0, ge=0, lt=1)
    targets: tuple[Literal["language", "vision", "merger"], ...] = Field(default=("language",), min_length=1)

    @property
    def tunes_vision(self) -> bool:
        return set(self.targets) != {"language"}


class Nano(Section):
    """The shape of `model=nano`."""

    width: int = Field(default=448, ge=32, le=2048, multiple_of=32)
    layers: int = Field(default=7, ge=1, le=48)
    vision_width: int = Field(default=192, ge=32, le=1024, multiple_of=32)
    vision_layers: int = Field(default=2, ge=1, le=48)
    patch: int = Field(default=42, ge=4, le=128)  # pixels
    merge: int = Field(default=3, ge=1, le=8)  # patches along the side of an image token


class Grpo(Section):
    """Read with `train.method=grpo`."""

    group_size: int = Field(default=8, ge=2, le=256)  # replies to each puzzle
    temperature: float = Field(default=1, gt=0)
    max_new_tokens: int = Field(default=768, ge=1, le=32_768)
    beta: float = Field(default=0, ge=0)  # the weight of the KL divergence from the starting model
    answer_weight: float = Field(default=1, ge=0)
    format_weight: float = Field(default=0.1, ge=0)
    claims_weight: float = Field(default=1, ge=0)


class Train(Section):
    method: Literal["sft", "grpo"] = "sft"
    whole: bool = False  # every weight, with no LoRA
    epochs: int = Field(default=3, ge=1)
    max_steps: int | None = Field(default=None, ge=1)  # takes the place of epochs
    batch_size: int = Field(default=16, ge=1)  # puzzles per update, over all ranks
    learning_rate: float = Field(default=3e-4, gt=0)
    vision_learning_rate: float | None = Field(default=None, gt=0)
    schedule: Literal["cosine", "linear", "constant", "late_decay"] = "cosine"
    warmup: float = Field(default=0.05, ge=0, lt=1)
    optimizer: Literal["adamw", "muon"] = "adamw"
    beta2: float = Field(default=0.999, gt=0, lt=1)
    weight_decay: float = Field(default=0, ge=0)
    max_grad_norm: float = Field(default=1, ge=0)
    save_every: int | None = Field(default=None, ge=1)  # updates; by default once an epoch, and at least every 200
    precision: Precision = "auto"
    quantize: Literal["none", "4bit"] = "none"
    max_length: int = Field(default=4096, ge=1, le=32_768)
    pack_tokens: int | None = Field(default=None, ge=1)  # by default, from the memory at hand
    activation_checkpointing: bool | Literal["auto"] = "auto"
    feature_cache: bool = True
    wandb: bool = False
    wandb_project: str = "vcog-train"


class Eval(Section):
    split: Literal["auto", "test", "validation", "train", "all"] = "auto"
    max_new_tokens: int = Field(default=1024, ge=1, le=131_072)
    batch_size: int | None = Field(default=None, ge=1)  # by default, from the memory at hand
    precision: Precision = "auto"
    likelihood: bool | Literal["auto"] = "auto"
    checkpoints: Literal["final", "all"] = "final"
    prompt: Literal["auto", "direct", "cot"] = "auto"  # `auto` is a tuned model's own, and otherwise `cot`
    examples: int = Field(default=0, ge=0, le=16)  # solved puzzles shown first, from training templates only
    rounds: int = Field(default=1, ge=1, le=8)  # more than one: elimination and reflection
    inputs: Literal["images", "matrix_only", "images_descriptions", "descriptions"] = "images"
    matcher: str = "google/siglip-base-patch16-224"  # for `matrix_only`
    blank_matrix: bool = False
    rotations: bool = False


class Recipe(Section):
    model: str = Field(default="Qwen/Qwen2-VL-7B-Instruct", min_length=1)
    base: str | None = None  # where an adapter's base model is, if not where the adapter says
    image_size: int | None = Field(default=None, ge=28, le=4096)
    seed: int = Field(default=0, ge=0, lt=2**32)
    output: str | None = Field(default=None, min_length=1)
    data: Data = Data()
    lora: Lora = Lora()
    nano: Nano = Nano()
    train: Train = Train()
    grpo: Grpo = Grpo()
    eval: Eval = Eval()
    api: Api = Api()

    @property
    def full_finetuning(self) -> bool:
        return self.train.whole or self.model == NANO

    @property
    def tunes_vision(self) -> bool:
        return self.full_finetuning or self.lora.tunes_vision

    @property
    def caches_features(self) -> bool:
        return self.train.feature_cache and not self.tunes_vision and not self.data.curriculum.enabled


class Export(Section):
    output: str | None = Field(default=None, min_length=1)
    merge: bool = False
    repo: str | None = Field(default=None, min_length=1)
    public: bool = False
    base: str | None = None  # where the base model is, if it has moved
    base_id: str | None = None  # the Hub id to publish for a base model that is a local folder
    scores: tuple[str, ...] = ()  # evaluation folders, beyond those that the run has recorded
    precision: Precision = "auto"  # of a merged model; `auto` is that of the base model's weights


Settings = TypeVar("Settings", bound=Section)


def load_recipe(name: str, overrides: Mapping[str, Any]) -> Recipe:
    return validate(Recipe, read_yaml(name, "recipe"), overrides)


def validate(schema: type[Settings], values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Settings:
    """Settings from nested values and dotted overrides. The schema, not YAML's guesses, types what a user typed."""
    flat = dict(flatten(values)) | {key: None if value == "null" else value for key, value in overrides.items()}
    known = list(_keys(schema))
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        if key not in known:
            if value is None and key not in overrides and any(other.startswith(f"{key}.") for other in known):
                continue  # a section whose lines are all commented out
            raise UserError(f"unknown setting '{key}'. {_suggestion(key, known)}")
        *sections, last = key.split(".")
        target = nested
        for section in sections:
            target = target.setdefault(section, {})
        target[last] = value
    try:
        return schema.model_validate(nested)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        for key, value in flat.items():
            if f"{place}.".startswith(f"{key}."):
                raise UserError(f"{key}={value} is not valid: {problem['msg']}") from None
        raise UserError(f"{place}= is required") from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def bundled(kind: str) -> dict[str, Path]:
    """The recipes or studies that ship with the package, by name."""
    folder = Path(str(files("vcog_train.recipes"))) / ("studies" if kind == "study" else "")
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_yaml(name: str, kind: str, beside: Path = Path(), chain: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A bundled or user's YAML file, merged over the file that it `extends`."""
    known = bundled(kind)
    path = known.get(name) or (beside / Path(name).expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"{kind} '{name}' is neither a file nor one of: {', '.join(known)}")
    if path in chain:
        raise UserError(f"{path} extends itself")
    text = read_text(path)
    if len(text) > MAX_RECIPE_CHARACTERS:
        raise UserError(f"{path} is longer than {MAX_RECIPE_CHARACTERS:,} characters, the limit for a {kind}")
    try:
        if not isinstance(yaml.safe_load(text), dict):
            raise UserError(f"{path} must hold `key: value` lines")
        own = OmegaConf.create(text)
        parent = own.pop("extends", None)  # type: ignore[call-arg,arg-type]
        base = read_yaml(str(parent), kind, path.parent, (*chain, path)) if parent else {}
        return OmegaConf.to_container(OmegaConf.merge(base, own), resolve=not chain)  # type: ignore[return-value]
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not a valid {kind}: {' '.join(str(error).split())}") from None


def _keys(schema: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in schema.model_fields.items():
        if isinstance(field.default, Section):
            yield from _keys(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name


def _suggestion(key: str, known: list[str]) -> str:
    related = [other for other in known if other.endswith(f".{key}") or other.startswith(f"{key}.")]
    close = related or difflib.get_close_matches(key, known, n=1, cutoff=0.7)
    return f"Did you mean {' or '.join(close[:3])}?" if close else f"The settings are: {', '.join(known)}"
