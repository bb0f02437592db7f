"""Decodes the selected puzzles, gives them reasoning and writes the prepared folder."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path

from filelock import FileLock
from tqdm import tqdm

import vcog_train
from vcog_train.chat import Sample
from vcog_train.config import Data
from vcog_train.data_prep.annotations import from_descriptions, from_file
from vcog_train.data_prep.prepared import Prepared, write_manifest, write_split
from vcog_train.data_prep.review import write_review
from vcog_train.data_prep.selection import Selection
from vcog_train.data_prep.splits import SPLITS, TRAINED
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, file_digest, read_text, staged
from vcog_train.parallel import parallel_map
from vcog_train.puzzles.images import Picture, pixel_digest, png_bytes
from vcog_train.puzzles.puzzle import Puzzle, Reasoning

log = logging.getLogger(__name__)

REVIEW_PUZZLES_PER_SPLIT = 500


@dataclass
class _Tally:
    counts: Counter[str] = field(default_factory=Counter)
    templates: dict[str, set[str]] = field(default_factory=lambda: {split: set() for split in SPLITS})
    benchmarks: set[str] = field(default_factory=set)
    left_out: list[dict[str, str]] = field(default_factory=list)
    first_with: dict[str, str] = field(default_factory=dict)  # a puzzle's pixels -> the id that has them


def check_settings(data: Data) -> None:
    if data.reasoning == "file" and not data.annotations:
        raise UserError("data.reasoning=file needs data.annotations=FILE")
    if data.annotations and data.reasoning != "file":
        raise UserError(f"data.annotations is read only with data.reasoning=file, not {data.reasoning}")
    if data.annotations:
        read_text(Path(data.annotations))


def prepare(selection: Selection, folder: Path, seed: int) -> Prepared:
    """Fill an empty folder. `seed` orders the options in the rows; training shuffles them afresh."""
    data, tally = selection.data, _Tally()
    given = _given_reasoning(selection)
    with tqdm(total=sum(map(len, selection.splits.values())), desc="Preparing", unit="puzzle", disable=None) as bar:
        loaded = parallel_map(partial(_load, None if selection.origin else data.reasoning), selection.all(), bar.total)
        for split in SPLITS:
            puzzles = _kept(split, islice(loaded, len(selection.splits[split])), given, data, tally, bar)
            write_split(folder, split, (Sample.shuffled(puzzle, seed) for puzzle in puzzles), data.thinks)
        loaded.close()
    if selection.splits["train"] and not tally.counts["train"]:
        reason = Counter(entry["reason"] for entry in tally.left_out).most_common(1)[0][0]
        raise UserError(
            f"data.reasoning={data.reasoning} leaves no puzzle to train on ({reason}). "
            "Choose another source of reasoning, or data.reasoning=none"
        )
    left_out = [*(selection.origin.manifest["left_out"] if selection.origin else ()), *tally.left_out]
    counts = {split: tally.counts[split] for split in SPLITS if tally.counts[split]}
    settings = data.model_dump(include={"split", "split_seed", "reasoning", "think", "limit"}) | {
        "seed": seed,
        "generator": data.generator.model_dump(mode="json") if data.source == "generated" else None,
        "teacher": data.teacher.model if data.reasoning == "teacher" else None,
    }
    prepared = write_manifest(
        folder,
        {
            "source": _public_name(selection),
            "fingerprint": selection.fingerprint,
            "settings": settings,
            "benchmarks": sorted(tally.benchmarks),
            "counts": counts,
            "templates": {split: sorted(tally.templates[split]) for split in counts if split != "raven"},
            "left_out": left_out,
        },
    )
    shown = (
        (split, Sample.shuffled(puzzle, seed))
        for split in counts
        if split != "raven"
        for puzzle in islice(prepared.stream(split), REVIEW_PUZZLES_PER_SPLIT)
    )
    write_review(folder / "review.html", shown, {key: n for key, n in counts.items() if key != "raven"}, left_out)
    return prepared


def prepare_cached(selection: Selection) -> Prepared:
    """The same, once for all runs, seeds and ablations on this data."""
    if selection.origin and selection.data.limit is None:
        return selection.origin
    data = selection.data.model_copy(update={"think": True})
    package = Path(vcog_train.__file__).parent
    parts = ("chat.py", "data_prep/*.py", "puzzles/*.*", "symbolic/*.py")
    code = [file_digest(path) for part in parts for path in sorted(package.glob(part))]
    settings = data.model_dump(exclude={"source", "annotations"})
    folder = cache_folder("prepared") / digest_of([selection.fingerprint, _public_name(selection), settings, code])
    with FileLock(f"{folder}.lock"):
        if folder.exists() and not Prepared.is_whole(folder):
            log.warning("The cached copy of this data is damaged, so it is being prepared again.")
            shutil.rmtree(folder)
        if not folder.exists():
            with staged(folder) as stage:
                prepare(replace(selection, data=data), stage, seed=0)
    return Prepared.open(folder)


def describe(prepared: Prepared) -> str:
    manifest = prepared.manifest
    counts = ", ".join(f"{count} {split}" for split, count in manifest["counts"].items())
    left_out = f"; {len(manifest['left_out'])} left out (see manifest.json)" if manifest["left_out"] else ""
    return f"Puzzles: {counts}{left_out}. Reasoning: {manifest['settings']['reasoning']}."


def _load(source: str | None, puzzle: Puzzle) -> tuple[Puzzle, str]:
    """Runs in a worker. Returns the puzzle with clean pictures, and why it has no reasoning if it has none."""
    if source is None:
        return puzzle, "the prepared folder has no reasoning for it"
    images = [picture.load() for picture in puzzle.pictures]
    matrix, *options = (
        Picture.from_stored(picture.name, png_bytes(image), pixel_digest(image))
        for picture, image in zip(puzzle.pictures, images, strict=True)
    )
    puzzle = replace(puzzle, matrix=matrix, options=tuple(options), reasoning=None)
    if source == "descriptions":
        return replace(puzzle, reasoning=from_descriptions(puzzle)), "it has no option descriptions"
    if source != "solver" or puzzle.benchmark == "raven":
        return puzzle, "it has no annotation"
    from vcog_train.symbolic.explain import explain
    from vcog_train.symbolic.scenes import Symbols
    from vcog_train.symbolic.solve import solve

    if puzzle.scenes:  # generated, so there is nothing to perceive
        return replace(puzzle, reasoning=explain(Symbols.from_json(puzzle.scenes))), ""
    solution = solve(images[0], images[1:])
    if solution.choice is None or solution.symbols is None:
        return puzzle, f"the solver abstained: {solution.reason}"
    if solution.choice != puzzle.key:
        return puzzle, "the solver's choice is not the key"
    return replace(puzzle, reasoning=explain(solution.symbols), scenes=solution.symbols.to_json()), ""


def _given_reasoning(selection: Selection) -> Mapping[str, Reasoning | str]:
    data = selection.data
    if selection.origin:
        return {}
    if data.reasoning == "file":
        everything = selection.everything or list(selection.all())
        return from_file(Path(str(data.annotations)), everything)
    if data.reasoning == "teacher":
        from vcog_train.data_prep.teacher import teach

        return teach([puzzle for split in TRAINED for puzzle in selection.splits[split]], data.teacher)
    return {}


def _kept(
    split: str,
    loaded: Iterator[tuple[Puzzle, str]],
    given: Mapping[str, Reasoning | str],
    data: Data,
    tally: _Tally,
    bar: tqdm,
) -> Iterator[Puzzle]:
    for puzzle, reason in loaded:
        bar.update()
        if isinstance(found := given.get(puzzle.id, reason), Reasoning):
            puzzle = replace(puzzle, reasoning=found)
        pixels = digest_of([puzzle.matrix.digest, sorted(option.digest for option in puzzle.options)])
        # A small space of generated puzzles repeats some in training, which is harmless.
        repeatable = puzzle.benchmark == "generated" and split in TRAINED
        first = puzzle.id if repeatable else tally.first_with.setdefault(pixels, puzzle.id)
        if first != puzzle.id:
            tally.left_out.append({"id": puzzle.id, "split": split, "reason": f"it is a copy of {first}"})
        elif split in TRAINED and data.reasoning != "none" and puzzle.reasoning is None:
            # Test puzzles always stay: leaving out the hard ones would raise the score.
            tally.left_out.append({"id": puzzle.id, "split": split, "reason": str(found)})
        else:
            tally.counts[split] += 1
            tally.templates[split].add(puzzle.template)
            tally.benchmarks.add(puzzle.benchmark)
            yield puzzle


def _public_name(selection: Selection) -> str:
    """Prepared folders and model cards get published, so they never hold a local path."""
    source = selection.data.source
    if selection.origin:
        return selection.origin.manifest["source"]
    return source if source.startswith("hf:") or source == "generated" else Path(source).resolve().name
