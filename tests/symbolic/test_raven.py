import json
import re
from collections import Counter
from dataclasses import replace
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import pytest
from PIL import Image

import vcog_train as library
from vcog_train.chat import Sample, write_thought
from vcog_train.config import Generator
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.seen import Seen
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.controls import most_typical
from vcog_train.symbolic.check import check, error_kind
from vcog_train.symbolic.explain import Form, explain
from vcog_train.symbolic.generator.generate import generate
from vcog_train.symbolic.raven.annotation import Unannotated, _contents, read_annotation
from vcog_train.symbolic.raven.drawing import Pen, draw_panel
from vcog_train.symbolic.scenes import RAVEN_LAYOUTS, Symbols

FOUR = [[0.25, 0.25, 0.5, 0.5], [0.25, 0.75, 0.5, 0.5], [0.75, 0.25, 0.5, 0.5], [0.75, 0.75, 0.5, 0.5]]
RULES = {"Number": "Arithmetic", "Type": "Constant", "Size": "Progression", "Color": "Distribute_Three"}


def group(types, size, colour, first=0):
    """As RAVEN's indices: (place, Type, Size, Color) for each member."""
    return [((first + place) % 4, int(each), size, colour) for place, each in enumerate(types)]


def example():
    cells = [group("1", 0, 0), group("2", 1, 4, 3), group("34", 2, 9, 1)]
    cells += [group("15", 3, 4), group("3", 4, 9, 1), group("224", 5, 0)]
    cells += [group("1", 1, 9, 2), group("412", 2, 0)]
    options = [group("5" * n, size, colour) for n in (4, 2) for size in (3, 0) for colour in (4, 1)]
    return cells + options


def save(path, panels, rules=RULES, key=0, name="Distribute_Four"):
    root = Element("Data")
    listed = SubElement(root, "Panels")
    for panel in panels:
        component = SubElement(SubElement(SubElement(listed, "Panel"), "Struct"), "Component")
        layout = SubElement(component, "Layout", name=name, Position=json.dumps(FOUR))
        for place, *values in panel:
            indices = dict(zip(("Type", "Size", "Color"), map(str, values), strict=True))
            SubElement(layout, "Entity", bbox=json.dumps(FOUR[place]), Angle="3", **indices)
    stated = SubElement(SubElement(root, "Rules"), "Rule_Group")
    for attribute, rule in rules.items():
        SubElement(stated, "Rule", attr=attribute, name=rule)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path.with_suffix(".xml"))
    noise = np.random.default_rng(list(path.name.encode())).integers(0, 256, (16, 8, 8), dtype=np.uint8)
    np.savez(path.with_suffix(".npz"), image=noise.repeat(4, 1).repeat(4, 2), target=key)
    return path.with_suffix(".xml")


def thought(symbols, form=Form()):  # noqa: B008
    reasoning = explain(symbols, True, form)
    return "\n".join([reasoning.opening, *(f"{a}: {b}" for a, b in zip("ABCDEFGH", reasoning.verdicts, strict=False))])


@pytest.fixture(scope="module")
def drawn():
    settings = Generator(kinds=["raven"], options=8, cell_size=64)
    return [generate(settings, "train", index, contrast=True) for index in range(500)]


def test_the_xml_becomes_reasoning(tmp_path):
    symbols = read_annotation(save(tmp_path / "RAVEN_0_train", example()), 0)
    assert thought(symbols).splitlines()[1:9] == [
        "Positions: xo/oo oo/ox ox/xo; xx/oo ox/oo xx/xo; oo/xo xx/xo. No rule, so any.",
        "Numbers: 1 1 2; 2 1 3; 1 3. Sum, so 4.",
        "Sizes: 1 2 3; 4 5 6; 2 3. Up 1, so 4.",
        "Shades: 0 4 9; 4 9 0; 9 0. One of each, so 4.",
        "Shapes: triangle square mixed; mixed pentagon mixed; triangle mixed. No rule, so any.",
        "Need 4 size 4 shade 4.",
        "A: 4 size 4 shade 4; fits.",
        "B: 4 size 4 shade 1 (not 4); wrong shade.",
    ]
    order = range(8)
    assert check(thought(symbols), symbols, order).score == 1
    assert error_kind(thought(symbols).replace("0 4 9;", "0 5 9;"), symbols, order) == "perception"
    assert error_kind(thought(symbols).replace("Sum, so 4", "Up 2, so 5"), symbols, order) == "rule"


def test_members_that_differ_can_still_follow_a_rule(tmp_path):
    cells = [group(types, 2, 3) for types in ("12", "34", "15") for _ in range(3)][:8]
    options = [group(types, size, colour) for types in ("15", "25") for size in (2, 0) for colour in (3, 1)]
    rules = dict.fromkeys(("Number/Position", "Type", "Size", "Color"), "Constant")
    symbols = read_annotation(save(tmp_path / "RAVEN_0_train", cells + options, rules), 0)
    assert "Same across, so triangle+circle." in thought(symbols) and symbols.fitting == [0]
    assert check(thought(symbols), symbols, range(8)).score == 1


def test_any_rule_that_is_true_of_the_cells_may_be_named(tmp_path):
    panels = [[(*member[:2], cell % 3, member[3]) for member in panel] for cell, panel in enumerate(example()[:8])]
    options = [group("5" * n, size, colour) for n in (4, 2) for size in (2, 0) for colour in (4, 1)]
    symbols = read_annotation(save(tmp_path / "RAVEN_0_train", panels + options), 0)
    written = thought(symbols)
    assert "Sizes: 1 2 3; 1 2 3; 1 2. Up 1, so 3." in written
    assert check(written.replace("Up 1", "Same down"), symbols, range(8)).score == 1
    assert check(written.replace("Up 1", "Sum"), symbols, range(8)).score == 1
    assert check(written.replace("Up 1", "Same across"), symbols, range(8)).score < 1


def test_no_reasoning_unless_the_rules_single_out_the_key(tmp_path):
    with pytest.raises(Unannotated, match="break the rules"):
        read_annotation(save(tmp_path / "a", example()), 1)
    with pytest.raises(Unannotated, match="2 options fit"):
        read_annotation(save(tmp_path / "b", [*example()[:15], group("1234", 3, 4)]), 0)
    with pytest.raises(Unannotated, match="not one of RAVEN's seven"):
        read_annotation(save(tmp_path / "c", example(), name="Mesh"), 0)


@pytest.mark.parametrize(
    "damage", [lambda text: text[:500], lambda text: text.replace('Size="3"', 'Size="9"'), lambda _: "<Data/>"]
)
def test_a_damaged_file_is_named(tmp_path, damage):
    path = save(tmp_path / "RAVEN_0_train", example())
    path.write_text(damage(path.read_text()))
    with pytest.raises(UserError, match=r"RAVEN_0_train\.xml is corrupt"):
        read_annotation(path, 0)


@pytest.mark.parametrize(("name", "least"), [("i-raven", 21), ("raven-fair", 21), ("raven-paper560", 555)])
def test_real_puzzles_get_true_reasoning(real_data, name, least):
    explained = 0
    for number, path in enumerate(sorted((real_data / name).glob("*/*.xml"))):
        key = int(np.load(path.with_suffix(".npz"))["target"])
        try:
            symbols = read_annotation(path, key)
        except Unannotated as reason:
            assert "options fit" in str(reason)
            continue
        explained += 1
        assert symbols.fitting == [key]
        assert number % 4 or check(thought(symbols), symbols, range(8)).score == 1
    assert explained == least


def test_our_panels_look_like_real_ones(real_data):
    for path in sorted((real_data / "i-raven").glob("*/RAVEN_0_train.xml")):
        layout, panels, _ = _contents(ElementTree(file=path).getroot())
        real = np.load(path.with_suffix(".npz"))["image"].astype(int)
        ours = np.array([draw_panel(layout, panel, Pen(160, 2.8), 160).convert("L") for panel in panels])
        distances = np.abs(ours[:8, None] - real[None, :8]).mean(axis=(2, 3))
        assert (distances.diagonal() == distances.min(axis=1)).all() and distances.diagonal().mean() < 6


def test_the_generator_covers_the_grammar(drawn):
    rules = [rule for puzzle in drawn for rule in puzzle.scenes["rules"]]
    values = {(rule["attribute"], value) for rule in rules for value in rule["values"]}
    assert {puzzle.layout for puzzle in drawn} == set(RAVEN_LAYOUTS)
    assert {("shade", str(n)) for n in range(10)} | {("size", str(n)) for n in range(1, 7)} <= values
    assert ("shape", "mixed") in values and any("+" in value for _, value in values)
    found = {(rule["attribute"], re.sub(r"\d|anti", "", rule["pattern"])) for rule in rules}
    for attribute in ("number", "size", "shade"):
        assert {(attribute, each) for each in ("up", "down", "sum", "difference", "diagonals")} <= found
    assert {("position", each) for each in ("rows", "forward", "back", "union", "minus", "diagonals", "none")} <= found


def test_generated_puzzles_have_one_answer_and_true_reasoning(drawn):
    for puzzle in drawn[:120]:
        symbols, sample = Symbols.from_json(json.loads(json.dumps(puzzle.scenes))), Sample.shuffled(puzzle, 1)
        assert symbols.fitting == [puzzle.key] and len({option.digest for option in puzzle.options}) == 8
        assert check(write_thought(sample), symbols, sample.order).score == 1


def test_generated_options_give_nothing_away(drawn):
    def extreme(puzzle, choose):
        ink = [np.asarray(option.load()).sum() for option in puzzle.options]
        return ink.index(choose(ink))

    hits = Counter()
    for puzzle in drawn:
        hits["typical"] += most_typical(puzzle)[0] == puzzle.key
        hits["lightest"] += extreme(puzzle, max) == puzzle.key
        hits["darkest"] += extreme(puzzle, min) == puzzle.key
    assert all(0.08 < count / len(drawn) < 0.17 for count in hits.values()), hits


def test_cells_are_cut_as_those_of_real_puzzles_are():
    puzzle = generate(Generator(kinds=["raven"], options=8, cell_size=160, grid_lines=True), "train", 0)
    searched = replace(puzzle, scenes=None)
    assert [each.digest for each in puzzle.cell_pictures] == [each.digest for each in searched.cell_pictures]


def test_known_cuts_are_not_used_on_a_picture_of_another_size():
    puzzle = generate(Generator(kinds=["raven"], options=8, cell_size=160, grid_lines=True), "train", 0)
    halved = puzzle.with_pictures(lambda each: each.from_image("", each.load().reduce(2)))
    for cell, whole in zip(halved.cell_pictures, puzzle.cell_pictures, strict=True):
        expected = whole.load().resize(cell.size, Image.Resampling.BOX)
        assert np.abs(np.asarray(cell.load(), int) - np.asarray(expected)).mean() < 3


def test_the_official_split_goes_by_the_files_names(tmp_path, vcog):
    folder = tmp_path / "I-RAVEN" / "distribute_four"
    for name in ("0_train", "1_train", "2_train", "6_val", "8_test", "9_test"):
        save(folder / f"RAVEN_{name}", example())
    (folder / "RAVEN_2_train.xml").unlink()
    (folder / "RAVEN_9_test.xml").unlink()
    vcog("prepare", f"data.source={folder.parent}", "data.split=official", f"output={tmp_path / 'official'}")
    prepared = Prepared.open(tmp_path / "official")
    assert prepared.manifest.counts == {"train": 2, "validation": 1, "raven": 2}
    assert [(each.id, each.reason) for each in prepared.manifest.left_out] == [
        ("distribute_four_RAVEN_2_train", "it has no XML file")
    ]
    assert prepared.manifest.exposure == ["raven_puzzles"]
    assert all("Sum, so 4" in puzzle.reasoning.opening for puzzle in prepared.puzzles("train"))

    by_default = library.load_puzzles(folder.parent)
    assert len(by_default) == 6 and {puzzle.split for puzzle in by_default} == {"raven"}
    assert library.check(write_thought(Sample(by_default[0], tuple(range(8)))), by_default[0]).score == 1


def test_a_raven_puzzle_in_other_shades_is_not_seen(drawn):
    def as_raven(puzzle, name):
        return replace(puzzle, benchmark="i-raven", template=name, split="raven", scenes=None)

    trained = drawn[0]
    paler = trained.with_pictures(lambda each: each.from_image("", each.load().point(lambda grey: (grey * 255) ** 0.5)))
    seen = Seen.of([as_raven(trained, "one")])
    assert seen.among([as_raven(trained, "renamed"), as_raven(paler, "two")]) == [True, False]
    assert seen.copies([paler]) == {0}


def test_the_official_split_needs_raven(source, tmp_path, vcog):
    message = vcog("prepare", f"data.source={source}", "data.split=official", f"output={tmp_path / 'out'}", fails=True)
    assert "RAVEN_*_train.npz" in message
