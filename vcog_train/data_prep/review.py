"""The page on which a user reads each puzzle beside the reasoning that it is trained with."""

import base64
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from vcog_train.chat import Sample, write_thought
from vcog_train.data_prep.manifest import LeftOut
from vcog_train.files import write_text


def write_review(
    path: Path,
    puzzles: Iterable[tuple[str, Sample]],
    counts: Mapping[str, int],
    left_out: Sequence[LeftOut],
) -> None:
    """`puzzles` pairs each sample with its split's name, and `counts` gives the full sizes of the splits."""
    images: list[str] = []
    places: dict[str, int] = {}
    rows, kept_order = [], 0
    for split, sample in puzzles:
        for picture in sample.pictures:
            if picture.digest not in places:
                places[picture.digest] = len(images)
                images.append(base64.b64encode(picture.png).decode())
        puzzle = sample.puzzle
        kept_order += puzzle.keeps_order
        rows.append(
            {
                "id": puzzle.id,
                "split": split,
                "template": puzzle.template,
                "level": puzzle.level,
                "layout": puzzle.layout,
                "category": puzzle.category,
                "question": puzzle.question,
                "images": [places.get(part.digest) for part in (puzzle.matrix, *sample.options)],
                "names": ["in the picture" if puzzle.is_composite else option.name for option in sample.options],
                "letters": sample.letters,
                "answer": sample.answer,
                "thought": write_thought(sample) if puzzle.reasoning else None,
            }
        )
    source = files("vcog_train.data_prep").joinpath("review.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(source)
    shown = Counter(row["split"] for row in rows)
    about = {"counts": counts, "shown": shown, "left_out": left_out, "kept_order": kept_order}
    shared = {"style": page_asset("browsing.css"), "script": page_asset("browsing.js")}
    write_text(path, template.render(rows=rows, images=" ".join(images), **about, **shared))


def page_asset(name: str) -> str:
    """What this page shares with the report."""
    return files("vcog_train.data_prep").joinpath("assets", name).read_text(encoding="utf-8")
