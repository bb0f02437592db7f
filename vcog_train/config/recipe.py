"""A recipe, which holds every setting of preparing, training and scoring, and the settings of an export."""

from pathlib import Path

import yaml
from pydantic import SerializationInfo, SerializerFunctionWrapHandler, model_serializer

from vcog_train.config.data import Data
from vcog_train.config.evaluation import Api, Eval
from vcog_train.config.prompt import Wording
from vcog_train.config.section import Precision, Section, flatten, nested, setting
from vcog_train.config.training import Grpo, Lora, Nano, Perception, Train
from vcog_train.files import StrPath, write_text

NANO = "nano"  # as `model`: a small random Qwen2-VL, made here and trained from scratch
REPLY_TOKENS = 1024  # for a local model, unless a recipe says otherwise
REASONING_FORM = ("train.element_order", "train.shorten", "train.first_cell", "train.values")
# Where a recipe leaves these open, a parent run or a prepared folder may settle them.
_INHERITED = ("model", "data.", "prompt.", "lora.", "train.quantize", *REASONING_FORM)


class Recipe(Section):
    """The model and the output."""

    model: str = setting(
        "Qwen/Qwen2-VL-7B-Instruct",
        "A Hub id, folder or run. To train, also nano; to score, also a control, API model or py:MODULE:FUNCTION",
        min_length=1,
    )
    base: str | None = setting(None, "Where an adapter's base model is, if not where the adapter says")
    image_size: int | None = setting(None, "The side of an image in pixels; by default the model's own", ge=28, le=4096)
    seed: int = setting(0, "Decides initial weights and the order of puzzles and options", ge=0, lt=2**32)
    output: str | None = setting(None, "The folder to write", min_length=1)
    data: Data = Data()
    prompt: Wording = Wording()
    lora: Lora = Lora()
    nano: Nano = Nano()
    perception: Perception = Perception()
    train: Train = Train()
    grpo: Grpo = Grpo()
    eval: Eval = Eval()
    api: Api = Api()

    @property
    def full_finetuning(self) -> bool:
        return self.train.whole or self.model == NANO

    @property
    def tunes_vision(self) -> bool:
        return self.full_finetuning or set(self.lora.targets) != {"language"}

    @property
    def rehearsals(self) -> int:
        """In each update of puzzles."""
        return self.perception.rehearsals if self.perception.enabled and self.train.method == "sft" else 0

    @property
    def streams(self) -> bool:
        """Whether samples are made as the run goes, so that their images are not known beforehand."""
        return self.data.curriculum.enabled or self.train.rearranged_share > 0 or self.rehearsals > 0

    @property
    def caches_features(self) -> bool:
        return self.train.feature_cache and not self.tunes_vision and not self.streams

    def settings(self) -> dict[str, object]:
        """Every setting under its dotted key, defaults included."""
        return dict(flatten(self.model_dump(mode="json", context="all")))

    def given(self) -> dict[str, object]:
        """The settings that a recipe's file or its user gave, which win over any that could be inherited."""
        return dict(flatten(self.model_dump(mode="json", exclude_unset=True)))

    def settled(self) -> "Recipe":
        """With nothing left open, once all that it inherits is in it."""
        return Recipe.model_validate(nested(self.settings()))

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False).replace("${", r"\${")

    def save(self, path: StrPath) -> None:
        """Write a YAML file that `load_recipe` and `recipe=` read as this recipe."""
        write_text(Path(path).expanduser(), self.to_yaml())

    @model_serializer(mode="wrap")
    def _without_open_settings(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> object:
        """Written out, a default would become the user's word, and a saved recipe would no longer inherit."""
        values = dump(self)
        if info.context == "all" or info.exclude_unset:
            return values
        given = self.given()
        return nested({key: value for key, value in flatten(values) if key in given or not key.startswith(_INHERITED)})


class Export(Section):
    """The export."""

    output: str | None = setting(None, "The folder to write", min_length=1)
    merge: bool | None = setting(None, "Merge the adapter into the model; by default, if it tunes the vision side")
    repo: str | None = setting(None, "USER/NAME on the Hugging Face Hub to upload to", min_length=1)
    public: bool = setting(False, "Make the repository public")
    base: str | None = setting(None, "Where the base model is, if it has moved")
    base_id: str | None = setting(None, "The Hub id to publish for a base model that is a local folder")
    scores: tuple[str, ...] = setting((), "Evaluation folders for the card, beyond those that the run has recorded")
    precision: Precision = setting("auto", "Of a merged model and of the check; auto is that of the base's weights")
