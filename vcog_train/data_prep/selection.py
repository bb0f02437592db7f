"""The puzzles that a recipe's `data` section asks for, before any image is decoded."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import overload

from vcog_train.config import Data, Exposure, Generator
from vcog_train.config.data import TABLE_SETTINGS
from vcog_train.data_prep.fetch import fetch
from vcog_train.data_prep.hub.cache import Snapshot
from vcog_train.data_prep.hub.contents import Contents, download_all
from vcog_train.data_prep.hub.outline import Outline
from vcog_train.data_prep.prepared import Prepared, is_prepared
from vcog_train.data_prep.recognition import recognise_users
from vcog_train.data_prep.sources import Source, read_folder, with_templates
from vcog_train.data_prep.sources.generated import GENERATED_JSON, GeneratedManifest, generator_of
from vcog_train.data_prep.sources.raven import annotation_of
from vcog_train.data_prep.sources.table_pictures import Embedded
from vcog_train.data_prep.splits import SPLITS, has_stated_template, limited, split_source, worth_opening
from vcog_train.errors import UserError
from vcog_train.files import digest_of, file_digest
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.inheriting import held_out_counts
from vcog_train.suites import GENERATED, RAVEN_SPLIT
from vcog_train.suites.raven import OWN_SUFFIX


@dataclass(frozen=True)
class GeneratedPuzzles(Sequence[Puzzle]):
    """Made on demand, so that a split of any size takes no memory."""

    settings: Generator
    split: str
    size: int

    def __len__(self) -> int:
        return self.size

    @overload
    def __getitem__(self, index: int) -> Puzzle: ...
    @overload
    def __getitem__(self, index: slice) -> list[Puzzle]: ...
    def __getitem__(self, index: int | slice) -> Puzzle | list[Puzzle]:
        from vcog_train.symbolic.generator.generate import generate

        chosen = range(self.size)[index]
        return generate(self.settings, self.split, chosen) if isinstance(chosen, int) else [self[i] for i in chosen]


@dataclass(frozen=True)
class Selection:
    data: Data  # as it applies: a prepared folder has its own split and reasoning
    splits: dict[str, Sequence[Puzzle]]
    everything: Sequence[Puzzle] = ()  # the source's puzzles before `data.limit`; those left on the Hub do not load
    origin: Prepared | None = None
    left_on_hub: dict[str, int] = field(default_factory=dict)  # the sizes of the splits that were not downloaded
    passed_over: Sequence[Puzzle] = ()  # a table's rows that `data.limit` left unopened, which `everything` lacks
    tables: Sequence[Path] = ()

    @property
    def public_name(self) -> str:
        """Prepared folders, results and model cards get published, so they never hold a local path."""
        source = self.data.source
        if self.origin:
            return self.origin.manifest.source
        return source if source.startswith("hf:") or source == "generated" else Path(source).resolve().name

    @property
    def limit(self) -> int | None:
        """The most puzzles that a split was cut to, now or when its folder was prepared."""
        stored = self.origin.manifest.settings if self.origin else None
        earlier = stored.limit if stored else None
        return min(filter(None, [self.data.limit, earlier]), default=None)

    @property
    def exposure(self) -> set[Exposure]:
        """What the training split shows of the benchmarks."""
        if self.origin:
            return set(self.origin.manifest.exposure)
        if self.data.source == "generated":
            return self.data.generator.exposure
        exposure = {name for settings in self._drawn_by() for name in settings.exposure}
        if any(puzzle.split == RAVEN_SPLIT for puzzle in self.splits["train"]):
            exposure.add("raven_puzzles")
        return exposure

    def _drawn_by(self) -> list[Generator]:
        """The settings of the training puzzles that `vcog generate` wrote."""
        if self.tables:
            return [*filter(None, map(generator_of, self.tables))] if self.splits["train"] else []
        paths = (puzzle.matrix.path for puzzle in self.splits["train"] if puzzle.benchmark == GENERATED.name)
        # FOLDER/train/0/question/image/question.png
        manifests = {folder / GENERATED_JSON for path in paths if path for folder in path.resolve().parents[4:5]}
        return [GeneratedManifest.read(path).settings for path in manifests if path.is_file()]

    def all(self) -> Iterator[Puzzle]:
        return (puzzle for split in SPLITS for puzzle in self.splits[split])

    @cached_property
    def fingerprint(self) -> str:
        """Names the content, wherever it lies."""
        content: list[object] | dict[str, object]
        if self.data.source == "generated":
            content = self.data.generator.model_dump()
        elif self.origin:
            content = [self.origin.manifest.files, [puzzle.id for puzzle in self.all()]]
        else:
            digest = cache(file_digest)
            content = [_content(puzzle, digest) for puzzle in self.all()]
        annotations: object = None
        if self.data.annotations:  # a prepared folder has its reasoning already, and the file is not read
            annotations = False if self.origin else file_digest(Path(self.data.annotations))
        return digest_of([content, [len(self.splits[split]) for split in SPLITS], annotations])


def _content(puzzle: Puzzle, digest: Callable[[Path], str]) -> list[object]:
    """Without decoding, where a picture is a file. Runs store this, so what only tables can say comes on top."""

    def named(picture: Picture) -> str:
        if picture.path:
            return digest(picture.path)
        return picture.load.digest if isinstance(picture.load, Embedded) else picture.digest

    pictures = [*(puzzle.cells or [puzzle.matrix]), *puzzle.option_pictures]
    content: list[object] = [puzzle.id, puzzle.key, puzzle.descriptions, [named(each) for each in pictures]]
    if annotation := annotation_of(puzzle):
        content.append(digest(annotation))
    stated = [
        puzzle.question,
        puzzle.category,
        puzzle.reasoning.opening if puzzle.reasoning else None,
        None if puzzle.has_option_images else [option.digest for option in puzzle.options],
        puzzle.level if puzzle.own else None,
        puzzle.template if has_stated_template(puzzle) else None,
    ]
    return [*content, stated] if any(each is not None for each in stated) else content


def select(data: Data, explicit: Collection[str] | None = None, splits: Collection[str] = SPLITS) -> Selection:
    """`explicit` names the settings that a prepared folder must agree with; by default, all that were set.

    `splits` names those that the job reads. The others may come back empty from a source on the Hub.
    """
    if data.source == "generated":
        selection = _generated(data)
    elif data.source.startswith("hf:"):
        selection = _from_hub(data, explicit, splits)
    else:
        selection = _from_folder(fetch(data.source), data, explicit)
    given = data.model_fields_set if explicit is None else explicit
    if not (selection.tables or selection.origin):
        require_no_table_settings(data, given)
    return _with_own_reasoning(selection, given)


def require_no_table_settings(data: Data, given: Collection[str]) -> None:
    unread = [key for key in TABLE_SETTINGS if key in given and getattr(data, key) != getattr(Data(), key)]
    if unread:
        raise UserError(f"data.{unread[0]} would have no effect: it is for tables, and {data.source} is not one")


def _with_own_reasoning(selection: Selection, given: Collection[str]) -> Selection:
    """A table's `reasoning` column is used unless another source of reasoning is asked for."""
    data = selection.data
    if selection.origin or data.annotations:
        return selection
    is_written = bool(selection.tables) and any(puzzle.reasoning for puzzle in selection.everything)
    if data.reasoning == "file" and not is_written:
        raise UserError("data.reasoning=file needs data.annotations=FILE, or a table with a `reasoning` column")
    if is_written and data.reasoning == "solver" and "reasoning" not in given and not data.contrast:
        return replace(selection, data=data.model_copy(update={"reasoning": "file"}))
    return selection


def _from_folder(folder: Path, data: Data, explicit: Collection[str] | None) -> Selection:
    if is_prepared(folder):
        return from_prepared(Prepared.open(folder), data, explicit)
    return _from_source(read_folder(folder, data.source, data), data)


def _from_source(source: Source, data: Data) -> Selection:
    opened, passed_over = worth_opening(source.puzzles, data.limit) if source.tables else (source.puzzles, [])
    source = replace(source, puzzles=recognise_users(with_templates(opened)))
    dealt = split_source(source, data)
    splits: dict[str, Sequence[Puzzle]] = {name: limited(dealt[name], data.limit) for name in SPLITS}
    return Selection(data, splits, source.puzzles, passed_over=passed_over, tables=source.tables)


def _from_hub(data: Data, explicit: Collection[str] | None, splits: Collection[str]) -> Selection:
    snapshot = Snapshot.open(data.source.removeprefix("hf:"))
    contents = Contents.of(snapshot.files)
    outline = Outline.of(snapshot, contents)
    if outline is None:
        return _from_folder(download_all(snapshot, contents), data, explicit)
    named = _from_source(outline.source, data).splits
    fetched = _from_source(outline.fetch(puzzle for name in splits for puzzle in named[name]), data)
    return replace(
        fetched,
        splits={name: fetched.splits[name] if name in splits else [] for name in SPLITS},
        left_on_hub={name: len(named[name]) for name in SPLITS if name not in splits and named[name]},
    )


def _generated(data: Data) -> Selection:
    from vcog_train.symbolic.generator.generate import split_sizes

    if data.split == "paper":
        raise UserError("data.split=paper is a split of MaRs-IB, not of generated puzzles")
    if data.split.startswith("recoloured"):
        raise UserError(f"data.split={data.split} needs puzzles on disk: write some with `vcog generate`")
    count = data.generator.count
    shares = held_out_counts(count)
    unset = {key: value for key, value in shares.items() if key not in data.generator.model_fields_set}
    settings = data.generator.model_copy(update=unset)
    sizes = split_sizes(settings) if data.holds_out_templates else {"train": split_sizes(settings)["train"]}
    if data.curriculum.enabled:  # it draws the training puzzles itself
        del sizes["train"]
    splits: dict[str, Sequence[Puzzle]] = {
        name: GeneratedPuzzles(settings, name, min(sizes.get(name, 0), data.limit or count + 10**6)) for name in SPLITS
    }
    return Selection(data.model_copy(update={"generator": settings}), splits)


def from_prepared(prepared: Prepared, data: Data, explicit: Collection[str] | None = None) -> Selection:
    if prepared.manifest.settings is None:
        raise UserError(f"{prepared.folder} holds an evaluation's puzzles for its report: give their original source")
    own = prepared.manifest.settings.model_dump(include={"split", "split_seed", "reasoning", "contrast"})
    if data.reasoning == "none":
        del own["reasoning"], own["contrast"]
    elif own["reasoning"] == "none" and data.think:
        raise UserError(f"{prepared.folder} was prepared without reasoning: add data.reasoning=none, or prepare again")
    for key, value in own.items():
        if key in (data.model_fields_set if explicit is None else explicit) and getattr(data, key) != value:
            raise UserError(
                f"{prepared.folder} was prepared with data.{key}={value}, so data.{key}={getattr(data, key)} "
                "needs the original source"
            )
    is_named = "benchmark" in (data.model_fields_set if explicit is None else explicit)
    if (
        is_named
        and data.benchmark
        and {data.benchmark, data.benchmark + OWN_SUFFIX}.isdisjoint(prepared.manifest.benchmarks)
    ):
        raise UserError(
            f"{prepared.folder} keeps the name that it was prepared under: data.benchmark needs the original source"
        )
    splits: dict[str, Sequence[Puzzle]] = {name: limited(prepared.puzzles(name), data.limit) for name in SPLITS}
    return Selection(data.model_copy(update=own), splits, origin=prepared)
