"""The settings: their schema, and reading them from YAML and `key=value`."""

from vcog_train.config.data import Curriculum, Data, Exposure, Generator, Kind, Teacher
from vcog_train.config.evaluation import Api, Eval
from vcog_train.config.loading import Overrides, bundled, load_recipe, read_yaml, validate
from vcog_train.config.prompt import Wording
from vcog_train.config.recipe import NANO, REASONING_FORM, REPLY_TOKENS, Export, Recipe
from vcog_train.config.section import Precision, Section, flatten
from vcog_train.config.training import PARTS, Grpo, Lora, Nano, Part, Perception, Train

__all__ = [
    "NANO",
    "PARTS",
    "REASONING_FORM",
    "REPLY_TOKENS",
    "Api",
    "Curriculum",
    "Data",
    "Eval",
    "Export",
    "Exposure",
    "Generator",
    "Grpo",
    "Kind",
    "Lora",
    "Nano",
    "Overrides",
    "Part",
    "Perception",
    "Precision",
    "Recipe",
    "Section",
    "Teacher",
    "Train",
    "Wording",
    "bundled",
    "flatten",
    "load_recipe",
    "read_yaml",
    "validate",
]
