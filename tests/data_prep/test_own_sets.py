"""A user's set: its name, how it is dealt, what counts as seen, and its own reasoning."""

import re
from collections import Counter

import pytest
from PIL import Image, ImageDraw
from tabled import as_base64, own_rows, write_rows

import vcog_train
from vcog_train.chat import Sample, write_thought
from vcog_train.config import Data, Generator
from vcog_train.data_prep.seen import Seen
from vcog_train.data_prep.selection import select
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.suites import benchmark_named


def selected(path, rows, **settings):
    return select(Data(source=str(write_rows(path, rows)), **settings))


@pytest.mark.parametrize(
    ("file", "name"),
    [("Shapes", "Shapes"), ("MaRs", "MaRs-own"), ("my_raven", "my_raven-own"), ("generated", "generated-own")],
)
def test_a_set_is_named_after_its_file_and_never_as_a_built_in(file, name, tmp_path):
    (puzzle,) = selected(tmp_path / f"{file}.csv", own_rows(1)).all()
    assert puzzle.benchmark == name and benchmark_named(name).trainable and not benchmark_named(name).people
    with pytest.raises(UserError, match="built-in"):
        selected(tmp_path / f"{file}.csv", own_rows(1), benchmark="mars")


def test_a_set_with_no_split_is_dealt_only_for_training(tmp_path):
    rows = own_rows(12, template=lambda n: f"angle={n % 3}", level=lambda n: n % 2, category=lambda n: "xyz"[n % 3])
    path = write_rows(tmp_path / "set/data/train-00000-of-00001.parquet", rows).parents[1]
    for seed in range(4):
        splits = select(Data(source=str(path), split_seed=seed)).splits
        train, test = ({puzzle.template for puzzle in splits[name]} for name in ("train", "test"))
        assert train and test and not train & test
    result = vcog_train.evaluate("random", path, settings={"data.benchmark": "mine"})
    score = result.metrics.benchmarks["mine"]
    assert (score.total, list(score.by_level)) == (12, ["0", "1"])
    assert Counter(each.template for each in result.predictions) == {f"angle={n}": 4 for n in range(3)}


def test_a_study_has_a_line_for_each_of_a_tables_levels(vcog, tmp_path):
    path = write_rows(tmp_path / "set.csv", own_rows(6, level=lambda n: ["hard", 0, "easy"][n % 3]))
    printed = vcog("study", "table8", "model=random", f"data.source={path}", "seeds=0", f"output={tmp_path / 'out'}")
    assert re.findall(r"set, level (\w+) \(2\)", printed) == ["easy", "hard", "0"]


def test_a_stated_split_is_kept_and_ids_may_start_again(tmp_path):
    rows = own_rows(4, split=["Train", "train", "dev", "testmini"].__getitem__, id=[0, 1, 0, 0].__getitem__)
    splits = selected(tmp_path / "set.jsonl", rows).splits
    ids = {name: [puzzle.id for puzzle in puzzles] for name, puzzles in splits.items() if puzzles}
    assert ids == {"train": ["train/0", "1"], "validation": ["validation/0"], "test": ["test/0"]}


def test_a_stated_template_is_seen_only_in_its_own_set(tmp_path):
    def puzzles(name, first):
        rows = own_rows(2, first, template=lambda n: ["angle=90", f"t{n}"][n % 2])
        return list(selected(tmp_path / f"{name}.csv", rows, split="none").all())

    seen = Seen.of(puzzles("mine_train", 0))
    assert seen.among(puzzles("mine_test", 2)) == [True, False]
    assert seen.among(puzzles("theirs", 2)) == [False, False]
    assert seen.among([*puzzles("renamed", 0), *puzzles("renamed", 2)]) == [True, True, True, False]
    assert (seen | Seen(curricula=(Generator(),))).among(puzzles("theirs", 2)) == [None, None]


def test_rules_are_recognised_under_a_stated_template(tmp_path):
    (drawn,) = vcog_train.generate(count=1, levels=[1])
    options = [as_base64(option.load()) for option in drawn.options]
    row = {"image": as_base64(drawn.matrix.load()), "options": options, "answer": "ABCD"[drawn.key], "template": "mine"}
    (puzzle,) = selected(tmp_path / "set.jsonl", [row]).all()
    assert puzzle.template == "mine" and Seen(frozenset([drawn.template])).among([puzzle]) == [True]


def test_questions_on_one_picture_all_count_and_share_a_split(tmp_path):
    rows = [row | {"id": f"{q}/{row['id']}", "question": q} for q in "xy" for row in own_rows(8, A="up", B="down")]
    path = write_rows(tmp_path / "set.jsonl", rows)
    prepared = vcog_train.prepare(settings={"data.source": str(path), "data.reasoning": "none"})
    manifest = prepared.manifest
    assert (sum(manifest.counts.values()), manifest.overlap.repeats) == (16, 0) and len(manifest.counts) > 1
    assert not any(pair.matrix for pair in manifest.overlap.pairs)


def test_composites_are_not_copies_for_having_the_same_frames():
    def composite(number):
        image = Image.new("RGB", (400, 400), "white")
        pen = ImageDraw.Draw(image)
        for box in [(50, 10, 350, 280), *((10 + 97 * n, 300, 95 + 97 * n, 390) for n in range(4))]:
            pen.rectangle(box, outline="black", width=4)
        for x, y in ((80, 40), (300, 240), (30, 340), (120 + 40 * number, 140)):
            pen.ellipse((x, y, x + 20, y + 20), fill="black")
        return image

    seen = Seen.of([Puzzle.of(composite(0), 4, "A")])
    images = [composite(0).resize((300, 300)), composite(2), composite(4)]
    assert seen.among([Puzzle.of(image, 4, "A") for image in images]) == [True, False, False]


def test_several_sources_are_scored_apart(vcog, tmp_path):
    first, second = (
        write_rows(tmp_path / f"{n}/set.csv", own_rows(3 + n, 10 * n, id=lambda n: n % 10)) for n in (0, 1)
    )
    alone = [each for path in (first, second) for each in vcog_train.evaluate("random", path).predictions]
    both = vcog_train.evaluate("random", [first, str(second)])
    assert {name: score.total for name, score in both.metrics.benchmarks.items()} == {"set": 3, "set-2": 4}
    assert [p.model_copy(update={"benchmark": "set"}) for p in both.predictions] == alone
    printed = vcog(
        "eval", "model=random", f"data.source={first},{second}", "data.benchmark=a,b", f"output={tmp_path / 'out'}"
    )
    assert "\na: " in printed and "\nb: " in printed
    vcog("report", tmp_path / "out", f"output={tmp_path / 'report.html'}")
    assert "only `vcog eval`" in vcog(
        "prepare", f"data.source={first},{second}", f"output={tmp_path / 'p'}", fails=True
    )


@pytest.mark.parametrize("in_file", [False, True])
def test_own_reasoning_stays_true_to_the_letters(in_file, vcog, tmp_path):
    def text(n):
        return ("Only ({0}) fits, so {0} is correct." if n < 5 else "Option {0} fits.").format("AB"[n % 2])

    split = ["test", *["train"] * 7].__getitem__
    settings = [
        f"data.source={write_rows(tmp_path / 'set.csv', own_rows(8, split=split, reasoning=None if in_file else text))}"
    ]
    if in_file:
        notes = [{"ID": f"p{n}", "Reasoning": text(n), "annotator": "kim"} for n in range(8)]
        settings += ["data.reasoning=file", f"data.annotations={write_rows(tmp_path / 'notes.csv', notes)}"]
    printed = vcog("prepare", *settings, f"output={tmp_path / 'out'}")
    assert "Reasoning: file" in printed and "4 puzzles keep their options in order" in printed and "A 2, B 2" in printed
    test, *train = sorted(vcog_train.load_puzzles(tmp_path / "out"), key=lambda puzzle: puzzle.id)
    samples = [Sample.shuffled(puzzle, 0, epoch) for puzzle in train for epoch in range(6)]
    assert all(f"{sample.answer} " in write_thought(sample) for sample in samples)
    assert {sample.puzzle.id for sample in samples if sample.order != (0, 1)} == {"p5", "p6", "p7"}
    assert not test.keeps_order


def test_reasoning_that_is_asked_for_wins_over_the_column(tmp_path):
    rows = own_rows(2, reasoning="Red.")
    assert selected(tmp_path / "set.csv", rows, reasoning="solver").data.reasoning == "solver"
    before = selected(tmp_path / "set.csv", rows).fingerprint
    assert selected(tmp_path / "set.csv", own_rows(2, reasoning="Blue.")).fingerprint != before
