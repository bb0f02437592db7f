"""Decodes the selected puzzles, gives them reasoning and writes the prepared folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

from vcog_train.chat import Sample
from vcog_train.config import Data
from vcog_train.data_prep.manifest import LeftOut, Manifest, Settings
from vcog_train.data_prep.overlap import describe_overlap, find_overlap
from vcog_train.data_prep.prepared import Prepared, write_manifest, write_split
from vcog_train.data_prep.reasoning import teacher
from vcog_train.data_prep.reasoning.annotations import FIELDS, from_descriptions
from vcog_train.data_prep.reasoning.given import Given, describe_kept_in_order, given_reasoning, with_given
from vcog_train.data_prep.recognition import recognised
from vcog_train.data_prep.review import write_review
from vcog_train.data_prep.selection import Selection
from vcog_train.data_prep.sources.raven import annotation_of
from vcog_train.data_prep.splits import SPLITS, TRAINED
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, staged
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import LETTERS, Puzzle
from vcog_train.remote.public import served_name
from vcog_train.suites import GENERATED, RAVEN_SPLIT
from vcog_train.tables import read_rows
from vcog_train.version import code_digest

log = logging.getLogger(__name__)

REVIEW_PUZZLES_PER_SPLIT = 500


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    templates: dict[str, set[str]] = field(default_factory=lambda: {split: set() for split in SPLITS})
    benchmarks: set[str] = field(default_factory=set)
    left_out: list[LeftOut] = field(default_factory=list)
    kept_in_order: Counter[str] = field(default_factory=Counter)
    first_with: dict[str, str] = field(default_factory=dict)  # a puzzle's name and pixels -> the first id with them


def check_settings(data: Data) -> None:
    if data.annotations and data.reasoning != "file":
        raise UserError(f"data.annotations is read only with data.reasoning=file, not {data.reasoning}")
    if data.contrast and data.reasoning not in ("solver", "none"):
        raise UserError(f"data.contrast changes the solver's reasoning, so it has no effect on {data.reasoning}")
    if data.reasoning == "teacher":
        teacher.check_settings(data.teacher)
    if data.annotations:
        next(read_rows(Path(data.annotations), FIELDS), None)  # it is there, and can be opened


def prepare(selection: Selection, folder: Path, seed: int) -> Prepared:
    """Fill an empty folder. `seed` orders the options in the rows; training shuffles them afresh."""
    data, tally = selection.data, _Tally()
    if data.split == "official" and "raven_puzzles" not in selection.exposure:
        raise UserError(
            f"data.split=official trains on RAVEN's files named RAVEN_*_train.npz, and {data.source} has none: "
            "give a source that does, or use data.split=templates"
        )
    given = given_reasoning(selection)
    for split, loaded in _loaded(selection, SPLITS, data.reasoning):
        puzzles = _kept(split, loaded, given, data, tally)
        write_split(folder, split, (Sample.shuffled(puzzle, seed) for puzzle in puzzles), data.thinks)
    if selection.splits["train"] and not tally.counts["train"]:
        reason = Counter(entry.reason for entry in tally.left_out).most_common(1)[0][0]
        raise UserError(
            f"data.reasoning={data.reasoning} leaves no puzzle to train on ({reason}). "
            "Choose another source of reasoning, or data.reasoning=none"
        )
    prepared = write_manifest(folder, _manifest(selection, tally, seed))
    manifest = prepared.manifest.model_copy(update={"overlap": find_overlap(prepared)})
    manifest.write(folder)
    reviewed = {split: count for split, count in manifest.counts.items() if split != RAVEN_SPLIT}
    shown = (
        (split, Sample.shuffled(puzzle, seed))
        for split in reviewed
        for puzzle in islice(prepared.stream(split), REVIEW_PUZZLES_PER_SPLIT)
    )
    write_review(folder / "review.html", shown, reviewed, manifest.left_out)
    return Prepared(folder, manifest)


def _manifest(selection: Selection, tally: _Tally, seed: int) -> Manifest:
    data = selection.data
    counts = {split: tally.counts[split] for split in SPLITS if tally.counts[split]}
    left_out_before = selection.origin.manifest.left_out if selection.origin else []
    return Manifest(
        source=selection.public_name,
        fingerprint=selection.fingerprint,
        settings=Settings(
            split=data.split,
            split_seed=data.split_seed,
            reasoning=data.reasoning,
            think=data.think,
            contrast=data.contrast,
            limit=selection.limit,
            seed=seed,
            generator=data.generator if data.source == "generated" else None,
            teacher=served_name(str(data.teacher.model)) if data.reasoning == "teacher" else None,
        ),
        benchmarks=sorted(tally.benchmarks),
        exposure=sorted(selection.exposure),
        counts=counts,
        templates={split: sorted(tally.templates[split]) for split in counts if split != RAVEN_SPLIT},
        kept_in_order=dict(sorted(tally.kept_in_order.items())),
        left_out=left_out_before + tally.left_out,
    )


def prepare_cached(selection: Selection, seed: int = 0, think: bool = True) -> Prepared:
    """The same, once. `seed` and `think` shape only the rows' chats, so all runs on this data share one folder."""
    if selection.origin and selection.data.limit is None:
        return selection.origin
    data = selection.data.model_copy(update={"think": think})
    settings = data.model_dump(exclude={"source", "annotations"})
    if data.reasoning == "teacher" and not selection.origin:  # the same name at another server is another teacher
        settings["teacher"] |= teacher.identity(data.teacher)
    folder = cache_folder("prepared") / digest_of(
        [selection.fingerprint, selection.public_name, settings, seed, code_digest()]
    )
    with FileLock(f"{folder}.lock"):
        if folder.exists() and not Prepared.is_intact(folder):
            log.warning("The cached copy of this data is damaged, so it is being prepared again.")
            shutil.rmtree(folder)
        if not folder.exists():
            with staged(folder) as stage:
                prepare(replace(selection, data=data), stage, seed)
    return Prepared.open(folder)


def load_for_scoring(selection: Selection, splits: Sequence[str], with_scenes: bool) -> dict[str, list[Puzzle]]:
    """These splits with clean pictures, each puzzle once."""
    source = "solver" if with_scenes else "none"
    data, tally = selection.data.model_copy(update={"reasoning": "none"}), _Tally()
    loaded = _loaded(selection, splits, source)
    kept = {split: list(_kept(split, puzzles, {}, data, tally)) for split, puzzles in loaded}
    if tally.left_out:
        log.info("%d puzzles are copies of others, and are scored once.", len(tally.left_out))
    return kept


def load_split(selection: Selection, splits: Sequence[str]) -> list[Puzzle]:
    """With clean pictures, each puzzle once, and with the reasoning that `data.reasoning` has for it, if any."""
    given, tally = given_reasoning(selection), _Tally()
    keep_all = selection.data.model_copy(update={"reasoning": "none"})
    loaded = _loaded(selection, splits, selection.data.reasoning)
    return [
        replace(puzzle, split=split) for split, each in loaded for puzzle in _kept(split, each, given, keep_all, tally)
    ]


def describe(prepared: Prepared) -> str:
    manifest = prepared.manifest
    counts = ", ".join(f"{count} {split}" for split, count in manifest.counts.items())
    left_out = f"; {len(manifest.left_out)} left out (see manifest.json)" if manifest.left_out else ""
    reasoning = manifest.settings.reasoning if manifest.settings else "none"
    remarks = [*describe_kept_in_order(manifest.kept_in_order), *describe_overlap(manifest.overlap)]
    return "\n".join([f"Puzzles: {counts}{left_out}. Reasoning: {reasoning}.", *remarks])


def _loaded(
    selection: Selection, splits: Sequence[str], reasoning: str
) -> Iterator[tuple[str, Iterator[tuple[Puzzle, str]]]]:
    """Each split in turn, from one pool of workers."""
    source = None if selection.origin else reasoning  # a prepared folder's puzzles are clean, and have theirs
    total = sum(len(selection.splits[split]) for split in splits)
    puzzles = (puzzle for split in splits for puzzle in selection.splits[split])
    with closing(
        parallel_map(partial(_load, source, selection.data.contrast), puzzles, total if source else 0)
    ) as loaded:
        counted = iter(tqdm(loaded, total=total, desc="Reading puzzles", unit="puzzle", delay=1, leave=False))
        for split in splits:
            yield split, islice(counted, len(selection.splits[split]))


def _load(source: str | None, contrast: bool, puzzle: Puzzle) -> tuple[Puzzle, str]:
    """Runs in a worker. Returns the puzzle with clean pictures, and why it has no reasoning if it has none."""
    if source is None:
        return recognised(puzzle), "the prepared folder has no reasoning for it"
    annotation = annotation_of(puzzle)
    puzzle = recognised(replace(puzzle.with_pictures(Picture.cleaned), reasoning=None))
    if source == "descriptions":
        return replace(puzzle, reasoning=from_descriptions(puzzle)), "it has no option descriptions"
    if source != "solver":
        return puzzle, "it has no annotation"
    if puzzle.split == RAVEN_SPLIT and annotation is None:
        return puzzle, "it has no XML file"
    from vcog_train.symbolic.explain import explain
    from vcog_train.symbolic.raven.annotation import Unannotated, read_annotation
    from vcog_train.symbolic.scenes import Symbols
    from vcog_train.symbolic.solve import solve_puzzle

    if annotation:
        try:
            puzzle = replace(puzzle, scenes=read_annotation(annotation, puzzle.key).to_json())
        except Unannotated as reason:
            return puzzle, str(reason)
    if puzzle.scenes:  # there is nothing to perceive
        return replace(puzzle, reasoning=explain(Symbols.from_json(puzzle.scenes), contrast)), ""
    solution = solve_puzzle(puzzle)
    if solution.choice is None or solution.symbols is None:
        return puzzle, f"the solver abstained: {solution.reason}"
    if solution.choice != puzzle.key:
        return puzzle, "the solver's choice is not the key"
    return replace(puzzle, reasoning=explain(solution.symbols, contrast), scenes=solution.symbols.to_json()), ""


def _kept(
    split: str,
    loaded: Iterator[tuple[Puzzle, str]],
    given: Given,
    data: Data,
    tally: _Tally,
) -> Iterator[Puzzle]:
    for puzzle, reason in loaded:
        found = given.get(puzzle.id, reason)
        puzzle = with_given(puzzle, split, found)
        # A copy has the same name too. MaRs-VQA itself has equal puzzles under different names, and they all count.
        name = puzzle.id if puzzle.benchmark == GENERATED.name else puzzle.id.rpartition("/")[2]
        shown = [part.digest for part in (puzzle.matrix, *puzzle.options)]
        first = tally.first_with.setdefault(digest_of([name, shown, puzzle.question]), puzzle.id)
        if first != puzzle.id:
            tally.left_out.append(LeftOut(id=puzzle.id, split=split, reason=f"it is a copy of {first}"))
        elif split in TRAINED and data.reasoning != "none" and puzzle.reasoning is None:
            # Test puzzles always stay: leaving out the hard ones would raise the score.
            tally.left_out.append(LeftOut(id=puzzle.id, split=split, reason=str(found)))
        else:
            tally.counts[split] += 1
            tally.templates[split].add(puzzle.template)
            tally.benchmarks.add(puzzle.benchmark)
            if puzzle.fixed_order:
                tally.kept_in_order[LETTERS[puzzle.key]] += 1
            yield puzzle
