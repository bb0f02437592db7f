"""Where a run's initial weights come from: a pretrained model, or a random one that is made here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from vcog_train.config import NANO, Recipe
from vcog_train.distributed import Ranks
from vcog_train.model.loading import PretrainedVLM
from vcog_train.runs.inheriting import Parent
from vcog_train.runs.layout import INITIAL
from vcog_train.runs.record import RunRecord
from vcog_train.training.nano import save_nano

# Names for `model=` that stand for random weights, each with what saves them into a folder.
_RANDOM: dict[str, Callable[[Recipe, Path], Path]] = {
    NANO: save_nano,
}


@dataclass(frozen=True)
class InitialWeights:
    base: PretrainedVLM
    name: str  # in the run's record
    copies: Mapping[str, Path]  # folders that exist nowhere else, so that the run keeps them under these names


def is_random(recipe: Recipe) -> bool:
    return recipe.model in _RANDOM


@contextmanager
def initial_weights(
    recipe: Recipe, parent: Parent, ranks: Ranks, earlier: RunRecord | None = None, run: Path = Path()
) -> Iterator[InitialWeights]:
    """No pretrained weights are fetched yet. A job that resumes the `earlier` run in `run` gets that run's."""

    def opened(name: str, revision: str | None = None) -> PretrainedVLM:
        with ranks.together():
            return PretrainedVLM.open(name, recipe.image_size, revision)

    if is_random(recipe):
        with TemporaryDirectory() as scratch:
            folder = run / INITIAL if earlier else _RANDOM[recipe.model](recipe, Path(scratch))
            yield InitialWeights(opened(str(folder)), recipe.model, {INITIAL: folder})
    else:
        name = parent.resolved.base
        revision = earlier.base.revision if earlier and earlier.base.name == name else parent.resolved.revision
        base = opened(name, revision)
        yield InitialWeights(base, base.name, {})
