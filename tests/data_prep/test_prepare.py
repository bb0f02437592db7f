import json
import re
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from vcog_train.config import Data, Generator
from vcog_train.data_prep import fetch, splits
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.sources import read_source
from vcog_train.puzzles.images import pixel_digest
from vcog_train.suites.mars import mars_templates
from vcog_train.symbolic.generator.generate import generate


def write_form(folder, items=range(1, 7), prefix="tf1_", seed=0):
    """A flat MaRs-IB form of our own drawings: PNG bytes in .jpeg files, with the key as T1."""
    folder.mkdir(parents=True)
    for item in items:
        puzzle = generate(Generator(seed=seed, cell_size=64, levels=(1,), layouts=("single",)), "train", item)
        puzzle.matrix.load().save(folder / f"{prefix}{item}_M_ss1.jpeg", "PNG")
        options = sorted(puzzle.options, key=lambda option: option is not puzzle.options[puzzle.key])
        for number, option in enumerate(options, 1):
            option.load().save(folder / f"{prefix}{item}_T{number}_ss1_md.jpeg", "PNG")
    return folder


def write_bench(folder, form, items=range(1, 7)):
    for number, item in enumerate(items):
        for part, pattern in [("question", "M"), ("choice", "T"), ("answer", "T1"), ("choiceX", "T2")]:
            (folder / str(number) / part / "image").mkdir(parents=True)
            for path in form.glob(f"tf1_{item}_{pattern}*"):
                shutil.copy(path, folder / str(number) / part / "image")
    return folder


def write_raven(path, target=3, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    panels = np.arange(16, dtype=np.uint8).repeat(32 * 32).reshape(16, 32, 32) * 10
    np.savez(path, **{"image": panels, "target": target, "predict": 0} | arrays)


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def contents(source):
    return {
        p.id: ([x.digest for x in p.pictures], p.key, p.template, p.level) for p in read_source(str(source)).puzzles
    }


def test_layouts_zips_and_strays_give_the_same_puzzles(tmp_path, vcog):
    form = write_form(tmp_path / "form")
    clean = contents(form)
    bench = write_bench(tmp_path / "hub" / "deep" / "down" / "marsvqa", form)
    for stray in (".DS_Store", "Thumbs.db", "._tf1_1_T1_ss1_md.jpeg", "preview.png", "tf1_1_T1_ss1_md copy.jpeg"):
        for folder in (form, bench / "0/choice/image", bench / "0/question/image", bench / "0/answer/image"):
            (folder / stray).write_bytes(b"stray")
    (tmp_path / "hub/cvr/0/choice/image").mkdir(parents=True)
    (tmp_path / "hub/loop").symlink_to(tmp_path / "hub")
    (tmp_path / "downloads").mkdir()
    archive = shutil.make_archive(tmp_path / "downloads" / "bench", "zip", tmp_path / "hub" / "deep")
    assert len(clean) == 6
    for source in (form, tmp_path / "hub", archive, tmp_path / "downloads"):
        assert contents(source) == clean
    assert "CVR" in vcog("prepare", f"data.source={tmp_path / 'hub'}", f"output={tmp_path / 'out'}")


@pytest.mark.parametrize("prefix", ["", "mars_", "My_Lab_"])
def test_a_renamed_prefix_keeps_the_template(tmp_path, prefix):
    (puzzle,) = read_source(str(write_form(tmp_path / "form", [21], prefix))).puzzles
    assert (puzzle.template, puzzle.level, puzzle.layout, puzzle.distractors) == ("mars-21", 5, "triple", "md")


def test_equal_names_in_other_item_sets_stay_distinct_and_true_copies_do_not(tmp_path, vcog):
    for name, seed in [("set1", 1), ("set2", 2), ("set2 backup", 2)]:
        write_form(tmp_path / "source" / name / "tf1", [1], seed=seed)
    vcog("prepare", f"data.source={tmp_path / 'source'}", "data.split=none", f"output={tmp_path / 'out'}")
    ids = [puzzle.id for puzzle in Prepared.open(tmp_path / "out").puzzles("train")]
    assert ids == ["set1/tf1/md_tf1_1_M_ss1", "set2/tf1/md_tf1_1_M_ss1"]
    assert "a copy of set2/tf1" in manifest(tmp_path / "out")["left_out"][0]["reason"]


def test_raven_is_read_from_its_target_and_by_default_not_trained_on(tmp_path, vcog):
    write_raven(tmp_path / "raven/distribute_four/RAVEN_0_train.npz")
    (puzzle,) = select(Data(source=str(tmp_path / "raven"), split="none")).splits["raven"]
    assert (puzzle.layout, puzzle.key, puzzle.options[3].load().getpixel((0, 0))) == ("2x2Grid", 3, (110,) * 3)
    assert [puzzle.matrix.load().getpixel((x, 80))[0] for x in (16, 48, 80)] == [60, 70, 255]
    words = [f"data.source={tmp_path / 'raven'}", "data.split=none", f"output={tmp_path / 'run'}"]
    assert "tests unless data.split=official" in vcog("train", *words, fails=True)


def test_the_split_is_two_to_one_at_every_level():
    levels = {template: level for template, (_, level) in mars_templates().items()}
    dealt = splits.deal_templates(levels, 0)
    assert Counter(dealt.values()) == {"train": 48, "validation": 5, "test": 27}
    for level, count in Counter(levels.values()).items():
        assert abs(sum(dealt[t] == "test" and levels[t] == level for t in levels) - count / 3) < 1
    assert dealt != splits.deal_templates(levels, 1)


def test_a_template_is_in_the_same_split_in_every_source(tmp_path):
    def split_of(items, name):
        selection = select(Data(source=str(write_form(tmp_path / name, items))))
        return {puzzle.template: split for split, puzzles in selection.splits.items() for puzzle in puzzles}

    assert split_of(range(4, 9), "few").items() <= split_of(range(1, 13), "more").items()


def test_the_papers_split_needs_all_three_item_sets(tmp_path, vcog, monkeypatch):
    monkeypatch.setattr(splits, "ITEM_SET_SIZE", 2)
    words = ["prepare", "recipe=vcog_paper", f"data.source={tmp_path / 'ib'}", f"output={tmp_path / 'out'}"]
    for number in (1, 3):
        write_form(tmp_path / "ib" / f"Item Set {number}", [1, 2], seed=number)
    assert re.search("0 in set 2.*osf.io/g96f4", vcog(*words, fails=True))
    write_form(tmp_path / "ib" / "Item Set 2", [1, 2], seed=2)
    vcog(*words)
    assert manifest(tmp_path / "out")["counts"] == {"train": 4, "test": 2}
    assert all(puzzle.id.startswith("Item Set 1/") for puzzle in Prepared.open(tmp_path / "out").puzzles("test"))


def test_the_prepared_folder_opens_with_datasets_and_its_letters_follow_the_shuffle(tmp_path, vcog):
    from datasets import load_dataset

    form = write_form(tmp_path / "source", range(1, 31))
    write_raven(form / "center_single/RAVEN_0_test.npz")
    vcog("prepare", f"data.source={form}", f"output={tmp_path / 'out'}")
    data = load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "hf")
    assert list(data) == ["train", "validation", "test"]
    assert len(load_dataset(str(tmp_path / "out"), "raven", cache_dir=tmp_path / "hf")["test"]) == 1
    truth = contents(form)
    for row in data["train"]:
        shown = [pixel_digest(image) for image in row["images"]]
        assert [shown[0], shown[1 + "ABCD".index(row["answer"])]] == truth[row["id"]][0][:2]
        reply = row["messages"][-1]["content"][0]["text"]
        assert re.findall(r"^([A-D]): .*fits", reply, re.MULTILINE) == [row["answer"]]
        assert reply.endswith(f"</think><answer>{row['answer']}</answer>")
        assert row["messages_no_reasoning"][-1]["content"][0]["text"] == f"<answer>{row['answer']}</answer>"
        assert not re.search(r"tf1|jpeg|T\d", json.dumps(row["messages"]))
    assert set(data["train"]["answer"]) == set("ABCD")
    assert contents(form) == {
        p.id: ([x.digest for x in p.pictures], p.key, p.template, p.level)
        for p in select(Data(source=str(tmp_path / "out"))).all()
    }
    assert str(tmp_path) not in (tmp_path / "out" / "manifest.json").read_text()


def test_unsolved_puzzles_leave_the_recipe_and_its_ablation_but_never_the_test(tmp_path, vcog):
    form = write_form(tmp_path / "form", range(1, 13))
    chosen = select(Data(source=str(form))).splits
    blank, swapped = chosen["train"][:2]
    for puzzle in (blank, chosen["test"][0]):
        Image.new("RGB", (192, 192), "white").save(puzzle.matrix.path, "PNG")
    key, other = (option.path for option in swapped.options[:2])
    key.rename(tmp_path / "key"), other.rename(key), (tmp_path / "key").rename(other)
    for recipe, seed in [("vcog", 0), ("vcog_no_reasoning", 5)]:
        vcog("prepare", f"recipe={recipe}", f"seed={seed}", f"data.source={form}", f"output={tmp_path / recipe}")
        reasons = {entry["id"]: entry["reason"] for entry in manifest(tmp_path / recipe)["left_out"]}
        assert reasons.keys() == {blank.id, swapped.id}
        assert "abstained" in reasons[blank.id] and "not the key" in reasons[swapped.id]
        assert manifest(tmp_path / recipe)["counts"]["test"] == len(chosen["test"])
    assert manifest(tmp_path / "vcog")["templates"] == manifest(tmp_path / "vcog_no_reasoning")["templates"]


def test_a_prepared_folder_trains_as_its_source_does_and_keeps_its_settings(
    tmp_path, vcog, source, train_words, trained_run
):
    vcog("prepare", f"data.source={source}", "seed=9", f"output={tmp_path / 'data'}")
    words = train_words(tmp_path / "run", "train.learning_rate=1e-2", f"data.source={tmp_path / 'data'}")
    assert "prepared with data.reasoning=solver" in vcog("train", *words, "data.reasoning=descriptions", fails=True)
    vcog("train", *words)
    ours, theirs = (run / "adapter/adapter_model.safetensors" for run in (tmp_path / "run", trained_run()))
    assert ours.read_bytes() == theirs.read_bytes()
    (tmp_path / "data/train.parquet").write_bytes(b"broken")
    assert "train.parquet is missing, corrupt" in vcog("train", *words, fails=True)


FAULTS = {
    "tf1_2_T3_ss1_md is missing": lambda bench: (bench / "1/choice/image/tf1_2_T3_ss1_md.jpeg").unlink(),
    "matrix image is missing": lambda bench: shutil.rmtree(bench / "1/question"),
    "answer image is missing": lambda bench: shutil.rmtree(bench / "1/answer"),
    "not among the options": lambda bench: next(bench.glob("1/answer/image/*")).rename(bench / "1/answer/image/9.png"),
    "tf1_6_M_ss1.jpeg is corrupt": lambda bench: (bench / "5/question/image/tf1_6_M_ss1.jpeg").write_bytes(b"\x89PNG"),
    "no puzzles in": lambda bench: [shutil.rmtree(folder) for folder in bench.iterdir()],
    "RAVEN_1_val.npz: the answer 8": lambda bench: write_raven(bench / "RAVEN_1_val.npz", target=8),
    "RAVEN_2_val.npz is corrupt": lambda bench: write_raven(bench / "RAVEN_2_val.npz", image=np.array([{}], object)),
    "tf1_1_M_ss1 is missing": lambda bench: next(write_form(bench / "flat", [1]).glob("*_M_*")).unlink(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_source_gives_one_message_and_no_output(tmp_path, vcog, message):
    bench = write_bench(tmp_path / "bench", write_form(tmp_path / "form"))
    FAULTS[message](bench)
    assert message in vcog("prepare", f"data.source={bench}", f"output={tmp_path / 'out' / 'data'}", fails=True)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("name", "limit", "message"),
    [
        ("../outside.png", None, "leads out of its folder"),
        ("a.png", "MAX_ARCHIVE_BYTES", "unpacks to more than"),
        ("a.png", "MAX_ARCHIVE_ENTRIES", "entries, the limit"),
    ],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, vcog, monkeypatch, name, limit, message):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"1234")
    if limit:
        monkeypatch.setattr(fetch, limit, 0)
    assert message in vcog("prepare", f"data.source={tmp_path / 'a.zip'}", f"output={tmp_path / 'out'}", fails=True)


def test_the_real_sources_are_read_whole(real_data):
    counts = {"vcog-bench": 515, "raven-paper560": 560, "i-raven": 21, "raven-fair": 21, "mars-ib": 30}
    sources = {name: {p.id: p for p in read_source(str(real_data / name)).puzzles} for name in counts}
    assert {name: len(puzzles) for name, puzzles in sources.items()} == counts
    bench = sources["vcog-bench"].values()
    assert Counter(p.level for p in bench if p.level) == {1: 90, 2: 96, 3: 84, 4: 72, 5: 138}
    for puzzle in (p for p in bench if p.benchmark == "raven"):
        original = sources["raven-paper560"][puzzle.id]
        assert (puzzle.key, puzzle.layout) == (original.key, original.layout)
        assert np.abs(np.asarray(puzzle.matrix.load(), int) - np.asarray(original.matrix.load())).mean() < 3


def test_every_real_puzzle_gets_verified_reasoning(real_data, tmp_path, vcog):
    vcog("prepare", f"data.source={real_data / 'vcog-bench'}", f"output={tmp_path / 'out'}")
    assert manifest(tmp_path / "out")["counts"] == {"train": 288, "validation": 30, "test": 162, "raven": 35}
    assert not manifest(tmp_path / "out")["left_out"]
