import json
import logging
import shutil
import zipfile
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageDraw

from vcog_train.config import Generator
from vcog_train.data_prep.generated import write_generated
from vcog_train.data_prep.sources import read_folder, read_source
from vcog_train.errors import UserError
from vcog_train.suites import benchmark_named, facts_from_id
from vcog_train.suites.benchmark import read_table
from vcog_train.suites.raven import is_raven


def drawing(seed):
    random = np.random.default_rng(seed)
    image = Image.new("RGB", (64, 64), "white")
    for left, top, *colour in random.integers(0, 44, (3, 5)).tolist():
        ImageDraw.Draw(image).ellipse((left, top, left + 18, top + 18), fill=tuple(5 * value for value in colour))
    return image


def write_puzzle(folder, seed=0, names="abcd", key=2, parts=("question/image", "choice/image", "answer/image")):
    question, choice, answer = (folder / part for part in parts)
    for part in (question, choice, answer):
        part.mkdir(parents=True)
    drawing([seed, 99]).save(question / "matrix.png")
    for index, name in enumerate(names):
        drawing([seed, index]).save(choice / f"{name}.png")
    shutil.copy(choice / f"{names[key]}.png", answer)
    return folder


def write_set(folder, count=3, seed=0, **options):
    for number in range(count):
        write_puzzle(folder / f"p{number}", seed + number, **options)
    return folder


def write_npz(folder, seed=0):
    folder.mkdir(parents=True)
    panels = np.random.default_rng(seed).integers(0, 255, (16, 16, 16), np.uint8)
    np.savez(folder / "RAVEN_0_train.npz", image=panels, target=3)


def zipped(folder, archive, with_folder=False):
    archive.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive, "w") as opened:
        for path in sorted(folder.rglob("*")):
            opened.write(path, path.relative_to(folder.parent if with_folder else folder))
    return archive


def read(source):
    return read_source(str(source)).puzzles


def contents(source):
    return [(puzzle.id, puzzle.content, len(puzzle.options)) for puzzle in read(source)]


def refusal(source):
    with pytest.raises(UserError) as caught:
        read(source)
    return str(caught.value)


def test_the_innermost_folder_below_the_root_states_the_split(tmp_path):
    stated = {
        "TRAIN": "train",
        "Training/easy": "train",
        "val": "validation",
        "Valid": "validation",
        "validation": "validation",
        "dev": "validation",
        "testing": "test",
        "TRAIN/Test": "test",
        "latest": None,
        "ood": None,
    }
    for seed, folder in enumerate(stated):
        write_puzzle(tmp_path / "test" / folder / f"p{seed}", seed)
    expected = {f"p{seed}": split for seed, split in enumerate(stated.values())}
    archives = [zipped(tmp_path / "test", tmp_path / str(own) / "test.zip", own) for own in (False, True)]
    for source in (tmp_path / "test", *archives):
        assert {puzzle.id: puzzle.split for puzzle in read(source)} == expected


def test_a_zip_in_a_source_states_a_split(tmp_path):
    for seed, name in enumerate(["Train", "test"]):
        zipped(write_set(tmp_path / name, 1, seed), tmp_path / "source" / f"{name}.zip")
    assert {p.id: p.split for p in read(tmp_path / "source")} == {"Train/p0/p0": "train", "test/p0/p0": "test"}


def test_a_generated_puzzle_keeps_its_split_unless_it_is_moved_to_another(tmp_path):
    settings = Generator(count=2, test_count=2, held_out_layouts=("double",), cell_size=32, options="mixed")
    write_generated(settings, tmp_path / "source/train/drawn")
    (tmp_path / "source/train/drawn/train/0").rename(tmp_path / "source/loose")
    (tmp_path / "source/train/drawn/train/1").rename(tmp_path / "source/train/drawn/test/moved")
    splits = {puzzle.id: puzzle.split for puzzle in read(tmp_path / "source")}
    assert [splits[f"generated/{name}"] for name in ("train/0", "train/1", "ood/0")] == ["train", "test", "ood"]
    assert {puzzle.split for puzzle in read(tmp_path / "source/train/drawn/ood")} == {"ood"}
    key = next((tmp_path / "source/loose/answer/image").iterdir()).name
    [*(path for path in sorted(tmp_path.glob("source/loose/choice/image/*")) if path.name != key)][-1].unlink()
    assert "loose/choice" in refusal(tmp_path / "source")


VARIANTS = {
    "raven": ["RAVEN", "RAVEN-10000", "raven-paper560", "RAVEN-10000 (1)", "raven_dataset"],
    "i-raven": ["I-RAVEN", "IRAVEN", "i_raven", "i-raven-2800", "Balanced-RAVEN", "I-RAVEN/data", "I-RAVEN/test"],
    "raven-fair": ["RAVEN-F", "RAVEN_FAIR", "RavenFair", "raven/raven-fair"],
    "i-raven-mesh": ["i-raven-mesh", "I-RAVEN Mesh"],
    "mine": ["raven/mine"],
    "mars-variant": ["mars"],
}


@pytest.mark.parametrize(("benchmark", "name"), [(key, name) for key, names in VARIANTS.items() for name in names])
def test_a_raven_variant_is_known_by_its_folder(tmp_path, benchmark, name):
    folder = tmp_path / "source" / name
    write_npz(folder / "distribute_four")
    inner = zipped(folder / "distribute_four", tmp_path / "zips" / name / "distribute_four.zip", with_folder=True)
    outer = zipped(tmp_path / "source", tmp_path / "download.zip")
    for source in (tmp_path / "source", folder, folder / "distribute_four", inner, outer):
        (puzzle,) = read(source)
        assert (puzzle.benchmark, puzzle.split, puzzle.layout) == (benchmark, "raven", "2x2Grid")
        assert is_raven(puzzle.benchmark, puzzle.layout)


def test_variants_in_one_source_stay_apart(tmp_path):
    for seed, name in enumerate(["RAVEN-10000", "raven-paper560", "I-RAVEN", "RAVEN-F", "a/mine", "b/mine", "c/data"]):
        write_npz(tmp_path / "source" / name / "center_single", seed)
    puzzles = read(tmp_path / "source")
    assert Counter(p.benchmark for p in puzzles) == Counter(
        ["raven", "raven", "i-raven", "raven-fair", "a-mine", "b-mine", "c"]
    )
    assert len({p.id for p in puzzles}) == len({p.template for p in puzzles}) == 7
    assert all(facts_from_id(p.id).benchmark == p.benchmark for p in puzzles if is_raven(p.benchmark))
    alone = [read(tmp_path / "source" / name)[0] for name in ("RAVEN-10000", "I-RAVEN", "RAVEN-F")]
    assert len({p.id for p in alone}) == 1 and len({p.template for p in alone}) == 3


def test_a_download_is_named_after_its_repository(tmp_path):
    write_npz(tmp_path / "0e0a5586/center_single")
    assert read_folder(tmp_path / "0e0a5586", "hf:someone/I-RAVEN@main").puzzles[0].benchmark == "i-raven"


def test_each_variant_has_its_licence_note():
    credits = {"raven": "Zhang", "i-raven": "Hu et al.", "raven-fair": "Benny", "i-raven-mesh": "variant of RAVEN"}
    for name, credit in credits.items():
        assert credit in benchmark_named(name).licence_note and "GPL" in benchmark_named(name).licence_note
    assert not any(is_raven(name, "four") for name in ("mars", "generated", "custom", "craven"))


def test_eight_numbered_options_are_raven_only_in_ravens_folders(tmp_path):
    rows = read_table("raven_folders.csv")[:5]
    for row in rows:
        write_puzzle(tmp_path / "hub/raven" / row["folder"], int(row["folder"]), "01234567", int(row["key"]))
        write_puzzle(tmp_path / "raven-like" / row["folder"], int(row["folder"]), "01234567", 7 - int(row["key"]))
    renamed = shutil.copytree(tmp_path / "hub/raven", tmp_path / "renamed")
    for source in (tmp_path / "hub", renamed):
        assert [(p.id, p.benchmark, p.split) for p in read(source)] == [(row["id"], "raven", "raven") for row in rows]
    assert read(tmp_path / "hub/raven/1")[0].id == rows[1]["id"]
    for puzzle in read(tmp_path / "raven-like"):
        assert (puzzle.own_set, puzzle.split, puzzle.template) == (True, None, f"custom-{puzzle.matrix.digest}")
    (tmp_path / "hub/raven/1/choice/image/7.png").unlink()
    assert "option 7 is missing" in refusal(tmp_path / "hub")


def save_as(path, name, form=None, **options):
    with Image.open(path) as image:
        image.save(path.with_name(name), form, **options)


@pytest.mark.parametrize("names", ["abcd", "1234", ["star", "ring", "moon", "cross"]])
@pytest.mark.parametrize(
    "extra",
    [
        *["{} - Copy.png", "{} - Copy (2).png", "{} (1).png", "{} copy.png", "{} copy 2.png", "Copy of {}.png"],
        *["{} - Kopie.png", "{} 2.png", "{}_old.png", "{}.jpg", "{}.png.webp", "{} (1).jpg", "{}.svg", "{}.txt"],
        *["Thumbs.db", ".DS_Store", "._{}.png", "notes.txt", "desktop.ini", "{}.png:Zone.Identifier", "preview.png"],
    ],
)
def test_copies_and_strays_leave_a_puzzle_as_it_was(tmp_path, names, extra):
    folder = write_puzzle(tmp_path / "source/p0", names=names)
    clean = contents(tmp_path / "source")
    for path in (*folder.glob(f"*/image/{names[2]}.png"), folder / "question/image/matrix.png"):
        name = extra.format(path.stem)
        if name.endswith((".jpg", ".webp")):
            save_as(path, name, quality=30)
        else:
            path.with_name(name).write_bytes(path.read_bytes() if name.endswith(".png") else b"stray")
    assert contents(tmp_path / "source") == contents(zipped(tmp_path / "source", tmp_path / "a.zip")) == clean


@pytest.mark.parametrize("name", ["d.jfif", "d.JPE", "d.pjpeg", "d", "d.download"])
def test_an_option_loads_by_content_under_any_suffix(tmp_path, name):
    folder = write_puzzle(tmp_path / "source/p0")
    clean = contents(tmp_path / "source")
    (folder / "choice/image/d.png").rename(folder / "choice/image" / name)
    assert contents(tmp_path / "source") == contents(zipped(tmp_path / "source", tmp_path / "a.zip")) == clean


@pytest.mark.parametrize("name", ["choice/image/d.svg", "choice/image/d.HEIC", "choice/image/d.xyz"])
@pytest.mark.parametrize("pack", [False, True])
def test_an_option_that_cannot_be_read_is_named(tmp_path, name, pack):
    folder = write_puzzle(tmp_path / "source/p0")
    (folder / name).with_suffix(".png").unlink()
    (folder / name).write_text("<svg/>")
    assert f"p0/{name} is not in a format" in refusal(zipped(folder.parent, tmp_path / "a.zip") if pack else folder)


@pytest.mark.parametrize("numbers", [(2, 3, 4, 5), (1, 5, 9, 12), (1043, 1044, 1046, 1047)])
def test_numbers_in_names_need_not_count_from_one(tmp_path, numbers):
    assert len(read(write_puzzle(tmp_path / "p0", names=[f"img{number}" for number in numbers]))[0].options) == 4
    assert "option img3 is missing" in refusal(write_puzzle(tmp_path / "p1", names=["img1", "img2", "img4"]))


def annotate(folder, names):
    (folder / "choice/text").mkdir()
    (folder / "choice/text/annotation.json").write_text(json.dumps({f"{name}.png": name for name in names}))


FAULTS = {
    "c (1).png is named like a copy of c.png": lambda p: drawing(7).save(p / "choice/image/c (1).png"),
    "c.jpg is named like a copy of c.png": lambda p: drawing(7).save(p / "choice/image/c.jpg"),
    "sketch.png is not named like the other options": lambda p: drawing(7).save(p / "choice/image/sketch.png"),
    "option b is missing": lambda p: (p / "choice/image/b.png").unlink(),
    "p1 has 3 options (a.png, b.png, c.png)": lambda p: (p / "choice/image/d.png").unlink(),
    "p1 has 5 options": lambda p: drawing(7).save(p / "choice/image/e.png"),
    "describes the option e.png": lambda p: annotate(p, "abcde"),
    "b.png is 1x1 pixels": lambda p: Image.new("RGB", (1, 1)).save(p / "choice/image/b.png"),
    "matrix.png is 300x2 pixels": lambda p: Image.new("RGB", (300, 2)).save(p / "question/image/matrix.png"),
    "p1 has both": lambda p: shutil.copytree(p / "choice", p / "Choices"),
    "p1/choice/image: the option images are missing": lambda p: (p / "choice").rename(p / "chioce"),
    "p1/question/image: the matrix image is missing": lambda p: shutil.rmtree(p / "question"),
    "p3 lies among puzzles": lambda p: shutil.copytree(p / "choice/image", p.with_name("p3")),
    "last lies among puzzles": lambda p: (p.with_name("last") / "question").mkdir(parents=True),
    "more.zip is not a readable zip": lambda p: p.with_name("more.zip").write_bytes(b"PK"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_puzzle_that_would_change_is_named(tmp_path, message):
    FAULTS[message](write_set(tmp_path / "source") / "p1")
    assert message in refusal(tmp_path / "source")


@pytest.mark.parametrize(
    "parts",
    [
        ("Question/image", "Choice/image", "Answer/image"),
        ("question/images", "choice/Images", "answer/img"),
        ("QUESTIONS/image", "Choices/image", "answers/image"),
        ("matrix", "options", "solution"),
    ],
)
def test_other_spellings_of_the_folders_are_read(tmp_path, parts):
    write_set(tmp_path / "source/questions", parts=parts)
    shutil.copytree(tmp_path / "source/questions/p0" / parts[1], tmp_path / "source/questions/figures")
    assert contents(tmp_path / "source") == contents(write_set(tmp_path / "clean"))


@pytest.mark.parametrize("size", [64, 40, 200])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_key_must_show_the_option_that_it_names(tmp_path, size, suffix):
    folder = write_puzzle(tmp_path / "p0")
    (folder / "answer/image/c.png").unlink()
    answer = folder / f"answer/image/c.{suffix}"
    drawing([0, 2]).resize((size, size)).save(answer, quality=30)
    assert read(folder)[0].key == 2
    drawing([0, 1]).resize((size, size)).save(answer, quality=30)
    assert f"{answer} is named after option c.png but shows option b.png" in refusal(folder)
    answer.write_bytes(b"")
    assert read(folder)[0].key == 2


def test_option_counts_may_differ_between_sets_and_in_a_set_that_plainly_mixes_them(tmp_path, caplog):
    write_set(tmp_path / "apart/four", 4)
    write_set(tmp_path / "apart/five", 1, 10, names="abcde")
    assert len(read(tmp_path / "apart")) == 5 and not caplog.records
    for seed, names in enumerate(["abcd", "abcd", "abcd", "abcde", "abcde", "abcdefgh"]):
        write_puzzle(tmp_path / f"mixed/p{seed}", seed, names)
    with caplog.at_level(logging.WARNING):
        assert len(read(tmp_path / "mixed")) == 6
    assert "p3 has 5 options" in caplog.text
    (tmp_path / "apart/four").rename(tmp_path / "apart/train")
    (tmp_path / "apart/five").rename(tmp_path / "apart/test")
    assert "test/p0 has 5 options" in refusal(tmp_path / "apart")


def test_a_zip_beside_puzzles_is_read(tmp_path):
    source = write_set(tmp_path / "source", 2)
    zipped(write_set(tmp_path / "more", 2, seed=10), source / "more.zip")
    zipped(write_set(tmp_path / "inner", 1, seed=20), tmp_path / "outer/inner.zip")
    zipped(tmp_path / "outer", source / "outer.zip")
    zipped(source / "p0/choice/image", source / "figures.zip")
    puzzles = read(source)
    assert len(puzzles) == len({p.id for p in puzzles}) == len({p.content for p in puzzles}) == 5


@pytest.mark.parametrize("unpacked", ["", "set", "set/set", "renamed"])
@pytest.mark.parametrize("with_folder", [False, True])
def test_a_zip_beside_its_unpacked_copy_adds_nothing(tmp_path, unpacked, with_folder):
    clean = contents(write_set(tmp_path / "set"))
    shutil.copytree(tmp_path / "set", tmp_path / "source" / unpacked)
    archive = zipped(tmp_path / "set", tmp_path / "source/set.zip", with_folder)
    shutil.copy(archive, archive.with_name("set (1).zip"))
    assert contents(tmp_path / "source") == clean


def test_a_zip_beside_a_corrected_copy_is_named(tmp_path):
    folder = write_set(tmp_path / "source/set")
    zipped(folder, tmp_path / "source/set.zip", with_folder=True)
    (folder / "p1/answer/image/c.png").unlink()
    shutil.copy(folder / "p1/choice/image/a.png", folder / "p1/answer/image")
    assert "set.zip holds another version of p1" in refusal(tmp_path / "source")


def test_the_real_variants_are_told_apart(real_data, tmp_path):
    counts = {"raven-paper560": 560, "i-raven": 21, "raven-fair": 21, "i-raven-mesh": 14}
    for name in counts:
        (tmp_path / name).symlink_to(real_data / name)
    counts["raven"] = counts.pop("raven-paper560")
    assert Counter(puzzle.benchmark for puzzle in read(tmp_path)) == counts
