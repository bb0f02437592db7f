import json
import pickle
import re
from collections import Counter, defaultdict
from itertools import combinations, pairwise
from random import Random

import cv2
import numpy as np
import pytest

from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.evaluation.responders.controls import most_typical
from vcog_train.symbolic.check import check, error_kind
from vcog_train.symbolic.drawing.palettes import PALETTES, hues, shades
from vcog_train.symbolic.explain import describe, explain
from vcog_train.symbolic.generator.generate import generate, levels, split_sizes
from vcog_train.symbolic.scenes import CONFIGURATIONS, LAYOUTS, RowRule, Symbols
from vcog_train.symbolic.solve import solve

KINDS = ("counts", "progressions", "arithmetic", "sets")
ALL = ("cycles", *KINDS)
RANKS = {
    "size": [None, "tiny", "small", "medium", "large", "huge"],
    "shade": ["white", "light", "midtone", "dark", "black"],
    "shape": [None, None, None, "triangle", "square", "pentagon", "hexagon", "circle"],
}


def draw_many(count, split="train", **settings):
    generator = Generator(**settings)
    return [generate(generator, split, index) for index in range(count)]


def symbols(puzzle):
    return Symbols.from_json(json.loads(json.dumps(puzzle.scenes)))


def written(reasoning, order):
    verdicts = [f"{letter}: {reasoning.verdicts[index]}" for letter, index in zip("ABCDEFGH", order, strict=False)]
    return "\n".join([reasoning.opening, *verdicts])


def visible(scene):
    """What a viewer has to go on. The stored rules play no part, and numbers are counted."""
    facts = {}
    for slot, group in enumerate(scene):
        facts |= {(slot, name): ranks.index(group[name]) for name, ranks in RANKS.items() if name in group}
        if "position" in group:
            signs = group["position"].replace("/", "")
            facts[slot, f"of {len(signs)}"] = frozenset(place for place, sign in enumerate(signs) if sign == "x")
            facts[slot, "number"] = signs.count("x")
    return facts


def obeyed(name, nine):
    """The names of the rules that hold in all three rows, or all three columns, of a completed matrix."""
    relations = {"same": lambda a, b, c: a == b == c}
    if name.startswith("of "):
        relations |= {
            "union": lambda a, b, c: c == a | b,
            "intersection": lambda a, b, c: c == a & b,
            "xor": lambda a, b, c: c == a ^ b,
            "minus": lambda a, b, c: c == a - b,
        }
        size = int(name[3:])
        for k in range(1, size):
            relations[f"forward{k}" if 2 * k <= size else f"back{size - k}"] = lambda *line, k=k: all(
                after == {(place + k) % size for place in before} for before, after in pairwise(line)
            )
    else:
        relations |= {"sum": lambda a, b, c: c == a + b, "difference": lambda a, b, c: c == a - b}
        for k in (-4, -3, -2, -1, 1, 2, 3, 4):
            relations[f"up{k}" if k > 0 else f"down{-k}"] = lambda a, b, c, k=k: b - a == c - b == k
    found = set()
    for way, lines in (("", [nine[i : i + 3] for i in (0, 3, 6)]), ("down ", [nine[i::3] for i in range(3)])):
        found |= {way + rule for rule, holds in relations.items() if all(holds(*line) for line in lines)}
        if len(set(nine)) == 3 and all(len(set(line)) == 3 for line in lines):
            found.add(f"{way}each")
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_every_rule_that_explains_the_cells_leads_to_the_key_and_to_no_other_option(kind):
    drawn = set()
    settings = {"kinds": [kind], "options": "mixed", "distractors": "mixed", "hold_out_templates": False}
    for puzzle in draw_many(200, **settings) + draw_many(100, layouts=["nine"], **settings):
        cells, options = ([visible(scene) for scene in puzzle.scenes[part]] for part in ("cells", "options"))
        stated = {(rule.slot, rule.attribute): rule.pattern for rule in symbols(puzzle).rules}
        left = set(range(len(options)))
        for feature in cells[0]:
            slot, name = feature
            eight = [cell[feature] for cell in cells]
            ninths = {*eight, *(each[feature] for each in options)} if name.startswith("of ") else range(10)
            for ninth in ninths:
                if obeyed(name, [*eight, ninth]):
                    left &= {index for index, option in enumerate(options) if option[feature] == ninth}
            pattern = stated.get((slot, "position" if name.startswith("of ") else name))
            holding = obeyed(name, [*eight, options[puzzle.key][feature]])
            if pattern == "none":
                assert not holding
            elif pattern in ("constant", "rows"):
                assert "same" in holding
            elif pattern:
                cyclic = pattern in ("columns", "diagonals", "antidiagonals")
                assert {rule for rule in holding if " " not in rule} == {"each" if cyclic else pattern}
        assert left == {puzzle.key}
        assert symbols(puzzle).fitting == [puzzle.key]
        drawn |= set(stated.values())
    own = {
        "counts": {"none"},
        "progressions": {"none", "up1", "down1", "up2", "down2", "forward1", "back1", "forward2", "back2"},
        "arithmetic": {"none", "sum", "difference"},
        "sets": {"union", "intersection", "xor", "minus"},
    }
    assert drawn == {"constant", "rows", "columns", "diagonals", "antidiagonals"} | own[kind]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_each_kind_has_every_level_in_every_split(kind, split):
    lead = {
        "counts": "number=",
        "progressions": "=(up|down|forward|back)",
        "arithmetic": "=(sum|difference)",
        "sets": "position=(union|intersection|xor|minus)",
    }
    puzzles = draw_many(50, split, kinds=[kind], options=8)
    assert {puzzle.level for puzzle in puzzles} == {1, 2, 3, 4, 5}
    for puzzle in puzzles:
        assert re.search(lead[kind], puzzle.template)
        assert puzzle.level == min(5, puzzle.template.count("=") + (puzzle.layout == "nine"))


@pytest.mark.parametrize("hold_out_templates", [True, False])
@pytest.mark.parametrize("settings", [{"levels": [1, 2]}, {"layouts": ["four"], "attributes": ["number", "position"]}])
def test_splits_share_no_matrix_whatever_the_seed(settings, hold_out_templates):
    splits = [
        draw_many(150, split, seed=seed, kinds=KINDS, hold_out_templates=hold_out_templates, **settings)
        for seed, split in enumerate(["train", "validation", "test"])
    ]
    for first, second in combinations(splits, 2):
        assert not {repr(each.scenes["cells"]) for each in first} & {repr(each.scenes["cells"]) for each in second}
        assert bool({each.template for each in first} & {each.template for each in second}) != hold_out_templates


def test_the_options_alone_do_not_find_the_key():
    def accuracy(count, distractors):
        puzzles = draw_many(count, kinds=KINDS, distractors=distractors, cell_size=32)
        return sum(most_typical(puzzle)[0] == puzzle.key for puzzle in puzzles) / count

    assert abs(accuracy(800, "balanced") - 0.25) < 0.05
    assert accuracy(150, "md") > 0.4


def test_a_table_of_option_sets_cannot_find_the_key():
    """Sums favour large values, which would show if the key were drawn before the options."""
    settings = {"kinds": ["arithmetic"], "layouts": ["nine"], "attributes": ["number"]}
    puzzles = draw_many(3000, hold_out_templates=False, **settings)
    wins, shown = Counter(), Counter()
    for puzzle in puzzles:
        numbers = [(puzzle.template, option[0]["number"]) for option in puzzle.scenes["options"]]
        wins[numbers[puzzle.key]] += 1
        shown.update(numbers)
    assert all(abs(wins[number] / shown[number] - 0.25) < 0.06 for number in shown)


def test_pictures_show_the_scenes():
    """Polygons are found as blobs, so any that touch each other or the border would be miscounted."""
    for puzzle in draw_many(40, kinds=KINDS, layouts=["four", "nine"], greyscale=0.5, options=8):
        puzzle = pickle.loads(pickle.dumps(puzzle))
        for picture, (group,) in zip(puzzle.options, puzzle.scenes["options"], strict=True):
            light = np.asarray(picture.load().convert("L"))
            outlines, _ = cv2.findContours((light[1:-1, 1:-1] < 200).astype(np.uint8), cv2.RETR_EXTERNAL, 1)
            side = group["position"].count("/") + 1
            grid = [["o"] * side for _ in range(side)]
            for outline in outlines:
                (x, y), _ = cv2.minEnclosingCircle(outline)
                grid[int(y * side / 126)][int(x * side / 126)] = "x"
                assert abs(int(light[round(y) + 1, round(x) + 1]) - 255 + 62 * RANKS["shade"].index(group["shade"])) < 9
            assert len(outlines) == group["position"].count("x")
            assert "/".join(map("".join, grid)) == group["position"]


def test_no_two_options_are_drawn_or_described_alike():
    puzzles = draw_many(120, kinds=KINDS, options=8, distractors="mixed")
    assert {puzzle.layout for puzzle in puzzles} == set(CONFIGURATIONS)
    for puzzle in puzzles:
        assert len({option.digest for option in puzzle.options}) == len(set(puzzle.descriptions)) == 8


def test_shades_are_equally_light_in_every_hue():
    lumas = [np.dot(list(shades(hue).values()), (0.299, 0.587, 0.114)) for name in PALETTES for hue in hues(name)]
    assert np.ptp(lumas, axis=0).max() < 2
    assert np.diff(lumas).max() < -55


def test_wording():
    def rule(attribute, values, pattern):
        return RowRule(0, attribute, tuple(values.split()), pattern)

    rules = (
        rule("position", "xo/oo oo/xo xx/oo oo/xx ox/oo xo/xx oo/ox xx/xo any", "none"),
        rule("number", "1 1 2 2 1 3 1 3 4", "sum"),
        rule("size", "small " * 9, "constant"),
        rule("shade", "white light midtone midtone dark black light midtone dark", "up1"),
        rule("shape", "square " * 9, "constant"),
    )
    looks = {"size": "small", "shade": "dark", "shape": "square"}
    options = tuple(({"position": place, "number": n, **looks},) for place, n in (("xo/ox", "2"), ("xx/xx", "4")))
    found = Symbols("four", rules, options)
    think = written(explain(found), (0, 1))
    assert think.splitlines() == [
        "Find the missing cell.",
        "Positions: xo/oo oo/xo xx/oo; oo/xx ox/oo xo/xx; oo/ox xx/xo. No rule, so any.",
        "Numbers: 1 1 2; 2 1 3; 1 3. Sum, so 4.",
        "Shades: white light midtone; midtone dark black; light midtone. Up 1, so dark.",
        "Shapes: square square square; square square square; square square. All same, so square.",
        "Need 4 dark square.",
        "A: 2 dark square; wrong number.",
        "B: 4 dark square; fits.",
    ]
    assert describe("four", options[0]) == "Two small dark squares at the top left and bottom right."
    for old, new, kind in [
        ("xo/oo", "ox/oo", "perception"),
        ("A: 2 dark", "A: 2", "perception"),
        ("Sum", "Difference", "rule"),
        ("Up 1", "Up 2", "rule"),
        ("wrong number", "wrong position", "choice"),
    ]:
        assert check(think.replace(old, new), found, (0, 1)).score < 1
        assert error_kind(think.replace(old, new), found, (0, 1)) == kind


@pytest.mark.parametrize("kind", ALL)
def test_the_checker_passes_the_reasoning_and_catches_any_changed_word(kind):
    rng = Random(0)
    for puzzle in draw_many(50, kinds=[kind], options="mixed", distractors="mixed", greyscale=0.5, shape_sets="mixed"):
        found, order = symbols(puzzle), rng.sample(range(len(puzzle.options)), len(puzzle.options))
        assert explain(found) == puzzle.reasoning
        think = written(puzzle.reasoning, order)
        assert check(think, found, order).score == 1
        parts = re.split(r"([\w-]+)", think.partition("\nA:")[0])
        places = [index for index in range(1, len(parts), 2) if parts[index] != "at"][4:]  # past the task
        index = rng.choice(places)
        parts[index] = rng.choice([parts[each] for each in places if parts[each].lower() != parts[index].lower()])
        assert check("".join(parts) + think[think.index("\nA:") :], found, order).score < 1


def test_entries_weight_the_kinds_and_leave_the_cycles_as_they_are():
    mixed, plain = draw_many(400, kinds=["cycles"] * 3 + ["sets"]), draw_many(400)
    kept = [(one, other) for one, other in zip(mixed, plain, strict=True) if one.layout in LAYOUTS]
    assert 270 < len(kept) < 330
    assert all(one.scenes == other.scenes for one, other in kept)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_greyscale_is_a_share_of_every_kind(share):
    greys = defaultdict(list)
    for puzzle in draw_many(200, kinds=["cycles", "arithmetic"], greyscale=share, cell_size=32):
        greys[puzzle.layout in LAYOUTS].append(grey := puzzle.scenes["palette"] == "greyscale")
        if grey:
            assert not any(np.ptp(np.asarray(picture.load()), axis=2).any() for picture in puzzle.pictures)
            assert puzzle.layout not in LAYOUTS or re.search(
                "olours: (black|grey|(dark|light)-grey) ", puzzle.reasoning.opening
            )
    assert [np.mean(each) for each in greys.values()] == pytest.approx([share] * 2, abs=0.12 * (0 < share < 1))


@pytest.mark.parametrize(
    "settings",
    [
        {"kinds": ALL},
        {"layouts": ["single", "grid_triple"]},
        {"kinds": ["cycles", "sets"], "layouts": ["grid_triple", "nine"]},
    ],
)
def test_every_stage_of_a_curriculum_can_be_drawn(settings):
    whole = Generator(**settings)
    split_sizes(whole)
    reached = levels(whole)
    assert reached == ([2, 3, 4, 5] if "nine" in settings.get("layouts", ()) else [1, 2, 3, 4, 5])
    for stage in range(1, len(reached) + 1):
        narrowed = whole.model_copy(update={"levels": tuple(reached[:stage])})
        assert {generate(narrowed, "train", index).level for index in range(60)} == set(reached[:stage])


def test_attributes_glyphs_and_held_out_things_apply_to_polygons():
    glyphs = ["triangle", "square", "circle", "star"]
    settings = {"kinds": KINDS, "attributes": ["shape", "number", "position"], "glyphs": glyphs}
    settings |= {"held_out_glyphs": ["hexagon"], "held_out_layouts": ["nine"]}
    split_sizes(Generator(**settings))
    for split in ("train", "ood"):
        for puzzle in draw_many(60, split, **settings):
            scenes = (*puzzle.scenes["cells"], *puzzle.scenes["options"])
            assert len({repr([(each.get("size"), each.get("shade")) for each in scene]) for scene in scenes}) == 1
            shapes = {group["shape"] for scene in scenes for group in scene}
            assert shapes <= ({"hexagon"} if split == "ood" and puzzle.layout != "nine" else set(glyphs))
            assert split == "ood" or puzzle.layout != "nine"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layouts": ["nine"]}, "layout nine is not for kinds=cycles"),
        ({"kinds": ["sets"], "held_out_layouts": ["centre"]}, "layout centre is not for kinds=sets"),
        ({"kinds": ["cycles", "sets"], "layouts": ["single"]}, "kind sets needs one of these layouts: four, nine"),
        ({"kinds": ["cycles", "counts"], "attributes": ["colour", "shape"]}, "allow the attribute number"),
        ({"kinds": ["sets"], "glyphs": ["star"]}, "needs one of these glyphs.*hexagon"),
        ({"kinds": ["sets"], "held_out_glyphs": ["star"]}, "held_out_glyphs: layout four takes none"),
        ({"kinds": ["sets"], "layouts": ["nine"], "levels": [1]}, r"nine has only levels \[2, 3, 4, 5\]"),
        ({"kinds": ["arithmetic"], "attributes": ["size"], "layouts": ["centre"], "options": 8}, "fewer than 8"),
        (
            {"kinds": ["arithmetic"], "attributes": ["size"], "layouts": ["centre"], "validation_count": 1},
            "no template of arithmetic left for the .* split.*hold_out_templates=false",
        ),
        (
            {
                "layouts": ["single"],
                "attributes": ["colour", "shape"],
                "glyphs": ["star"],
                "greyscale": 1,
                "options": 8,
            },
            "in greys",
        ),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        split_sizes(Generator(test_count=1, **settings))


def test_the_solver_abstains_on_polygons_and_names_greys():
    def solved(puzzle):
        return solve(puzzle.matrix.load(), [option.load() for option in puzzle.options])

    for puzzle in draw_many(8, kinds=KINDS, greyscale=0.5):
        assert solved(puzzle).choice in (None, puzzle.key)
    for puzzle in draw_many(3, greyscale=1, layouts=["double"], attributes=["colour"]):
        assert explain(solved(puzzle).symbols) == puzzle.reasoning


def test_the_command_writes_puzzles_that_are_prepared_with_their_reasoning(vcog, tmp_path):
    from vcog_train.data_prep.prepared import Prepared

    words = ["count=20", "test_count=3", f"kinds={','.join(ALL)}", "greyscale=0.5", "options=mixed", "cell_size=64"]
    vcog("generate", *words, f"output={tmp_path / 'puzzles'}")
    vcog("prepare", f"data.source={tmp_path / 'puzzles'}", f"output={tmp_path / 'prepared'}")
    settings = Generator(**json.loads((tmp_path / "puzzles/generated.json").read_text())["settings"])
    prepared = list(Prepared.open(tmp_path / "prepared").stream("train"))
    assert len(prepared) == 20
    page = (tmp_path / "prepared/review.html").read_text()
    for puzzle in prepared:
        made = generate(settings, "train", int(puzzle.id.rpartition("/")[2]))
        assert (puzzle.template, puzzle.key, puzzle.reasoning) == (made.template, made.key, made.reasoning)
        assert [each.digest for each in puzzle.pictures] == [each.digest for each in made.pictures]
        assert made.reasoning.opening.splitlines()[1] in page


def test_what_the_generator_shows_of_the_benchmarks():
    assert Generator(kinds=["cycles"] * 2, shape_sets="mixed", jitter=1, distractors="mixed").exposure == {"mars_look"}
    assert Generator(kinds=["looks", "looks_2x2"]).exposure == {"raven_kinds"}
    assert Generator(kinds=["raven"]).exposure == {"raven_kinds", "raven_look"}
    for settings in ({"kinds": ["cycles", "counts"]}, {"greyscale": 0.01}, {"options": 8}, {"options": "mixed"}):
        assert Generator(**settings).exposure == {"mars_look", "raven_kinds"}
