"""A puzzle as a pure function of the settings, the split and an index."""

from random import Random

from vcog_train.config import Generator
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import GENERATED
from vcog_train.symbolic import templates
from vcog_train.symbolic.explain import describe, explain
from vcog_train.symbolic.generator.spaces import SPLITS, check_settings, spaces_of
from vcog_train.symbolic.scenes import LABELLED_LAYOUTS


def split_sizes(settings: Generator) -> dict[str, int]:
    """The size of each split that is not empty. Raises `UserError` for settings that no puzzle can meet."""
    ood_count = settings.test_count if settings.held_out_layouts or settings.held_out_glyphs else 0
    counts = (settings.count, settings.validation_count, settings.test_count, ood_count)
    sizes = {split: size for split, size in zip(SPLITS, counts, strict=True) if size}
    check_settings(settings, sizes)
    return sizes


def levels(settings: Generator) -> list[int]:
    """Those that some kind of training puzzle reaches, easiest first. Any of them can be generated on its own."""
    return sorted({level for by_level in spaces_of(settings, "train").values() for level in by_level})


def may_draw(settings: Generator, template: str) -> bool:
    """Whether a training puzzle can have these rules, judged by their layout, their level and their split."""
    layout, patterns = templates.read_name(template)
    if settings.hold_out_templates and templates.split_of(layout, patterns) != "train":
        return False
    spaces = (
        space for by_level in spaces_of(settings, "train").values() for each in by_level.values() for space in each
    )
    return any(space.layout == layout and templates.level(layout, len(patterns)) in space.counts for space in spaces)


def generate(settings: Generator, split: str, index: int, contrast: bool = False) -> Puzzle:
    by_kind = spaces_of(settings, split)
    name = f"{settings.seed}/{split}/{index}"  # a string is hashed, so neighbouring seeds share nothing
    # The mixture has a stream of its own, so that adding a kind leaves the remaining puzzles as they are.
    mixture, rng = Random(f"{name}/mixture"), Random(name)
    grey = mixture.random() < settings.greyscale
    by_level = by_kind[mixture.choice([kind for kind in settings.kinds if kind in by_kind])]
    level = rng.choice(list(by_level))
    draft = rng.choice(by_level[level]).draft(rng, settings, level, grey)

    symbols, drawing = draft.symbols, draft.drawing(rng, settings)
    layout, scenes = symbols.layout, symbols.to_json()
    scenes["palette"], scenes["grid_lines"] = drawing.palette, drawing.grid_lines
    if drawing.cuts:
        scenes["cuts"] = drawing.cuts
    return Puzzle(
        id=f"generated/{split}/{index}",
        benchmark=GENERATED.name,
        template=templates.template_name(layout, symbols.rules),
        matrix=Picture("question.png", drawing.matrix),
        options=tuple(Picture(f"{number}.png", option) for number, option in enumerate(drawing.options)),
        key=draft.key,
        level=level,
        layout=layout,
        distractors=draft.distractors,
        descriptions=None if layout in LABELLED_LAYOUTS else tuple(describe(layout, each) for each in symbols.options),
        reasoning=explain(symbols, contrast),
        scenes=scenes,
        split=split,
    )
