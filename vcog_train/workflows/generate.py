"""Draws new puzzles, each with its scenes and its reasoning."""

from pathlib import Path
from typing import overload

from vcog_train import tables
from vcog_train.config import Generator, Overrides, validate
from vcog_train.data_prep.generated import Generated, write_generated
from vcog_train.data_prep.generated_table import write_generated_table
from vcog_train.data_prep.sources.generated import GENERATED_JSON
from vcog_train.errors import UserError
from vcog_train.files import StrPath, new_folder
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.symbolic.generator import generate as generator

_DEFAULTS = Generator()


@overload
def generate(count: int = ..., seed: int = ..., output: None = None, **settings: object) -> list[Puzzle]: ...
@overload
def generate(count: int = ..., seed: int = ..., *, output: StrPath, **settings: object) -> Generated: ...
@overload
def generate(count: int, seed: int, output: StrPath, **settings: object) -> Generated: ...
def generate(
    count: int = _DEFAULTS.count, seed: int = _DEFAULTS.seed, output: StrPath | None = None, **settings: object
) -> list[Puzzle] | Generated:
    """`count` training puzzles, then those of the other splits. `settings` are those of `vcog generate`.

    With `output` they are written there, as folders or, if it ends in `.parquet`, as one table. The result then also
    serves as that path.

    >>> import vcog_train as vcog
    >>> puzzles = vcog.generate(count=2, test_count=1, levels=[1, 2])
    >>> [puzzle.split for puzzle in puzzles]
    ['train', 'train', 'test']
    """
    given: Overrides = {"count": count, "seed": seed, **settings}
    checked = validate(Generator, {}, given)
    counts = generator.split_sizes(checked)
    if output is None:
        return [generator.generate(checked, split, index) for split, size in counts.items() for index in range(size)]
    folder = Path(output).expanduser()
    if folder.suffix.lower() == ".parquet":
        write_generated_table(checked, folder)
    elif folder.suffix.lower() in tables.SUFFIXES:
        raise UserError(f"a table is written only as Parquet: use output={folder.with_suffix('.parquet')}")
    else:
        with new_folder(folder, last=[GENERATED_JSON]) as stage:
            write_generated(checked, stage)
    return Generated(folder, checked, counts)
