import hashlib
import shutil

import pytest
from hub_server import serve
from tabled import FORMS, as_base64, noise, own_rows, write_puzzles, write_rows

import vcog_train
from vcog_train.config import Data
from vcog_train.data_prep.selection import select
from vcog_train.data_prep.sources import read_source, table_pictures
from vcog_train.errors import UserError
from vcog_train.puzzles.images import png_bytes


def read(source, **settings):
    return read_source(str(source), Data(**settings)).puzzles


def hashed(messages):
    parts = [part.get("text") or part["image"].tobytes().hex() for turn in messages for part in turn["content"]]
    return f"<think>{hashlib.sha256(''.join(parts).encode()).hexdigest()}</think><answer>A</answer>"


def predictions(source):
    return [
        vcog_train.evaluate(model, source, settings={"eval.split": "all"}).predictions for model in ("random", hashed)
    ]


@pytest.fixture(scope="module")
def mars(tmp_path_factory):
    """Three puzzles under MaRs' names, whose last cell is white, and what is predicted for them."""
    folder = tmp_path_factory.mktemp("mars")
    for item in (1, 2, 3):
        matrix = noise(item, 48)
        matrix.paste("white", (32, 32, 48, 48))
        matrix.save(folder / f"tf1_{item}_M_ss1.png")
        for option in range(1, 5):
            noise(f"{item}/{option}", 16).save(folder / f"tf1_{item}_T{option}_ss1_md.png")
    return read(folder), predictions(folder)


@pytest.mark.parametrize("form", FORMS)
def test_mars_in_a_table_is_scored_as_in_its_folders(form, mars, tmp_path):
    puzzles, expected = mars
    assert predictions(write_puzzles(puzzles, form, tmp_path)) == expected
    assert {(each.benchmark, each.level is None) for each in expected[0]} == {("mars", False)}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeffsep=;\r\n" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "My puzzles,,\nimage count: 3,,\n\n" + text + ",,,,\n\n",
        lambda text: text.replace("id,image,A,B,answer", "ID, Image ,a,b,Answer,").replace(",A\n", ", (a) ,\n"),
        lambda text: text + text.splitlines()[0],
    ],
)
def test_a_spreadsheets_table_is_read_as_a_clean_one(change, tmp_path):
    path = write_rows(tmp_path / "set.csv", own_rows(3))
    clean = [(puzzle.id, puzzle.content) for puzzle in read(path)]
    path.write_text(change(path.read_text()), newline="")
    assert [(puzzle.id, puzzle.content) for puzzle in read(path)] == clean


def test_vlmevalkits_rows_may_be_huge_and_share_an_image(tmp_path):
    image = noise(0).resize((900, 900))
    row = {"question": "Which fits?", "A": "A", "B": "B", "C": "", "answer": "B", "category": "turns"}
    rows = [
        row | {"index": 3, "image": 7, "A": "a dot", "B": "12", "C": "None"},
        row | {"index": 7, "image": as_base64(image)},
    ]
    assert len(rows[1]["image"]) > 131_072
    texts, composite = read(write_rows(tmp_path / "Kit.tsv", rows))
    assert texts.matrix.load().tobytes() == composite.matrix.load().tobytes() == image.tobytes()
    assert [option.text for option in texts.options] == ["a dot", "12", "None"]
    assert (composite.is_composite, len(composite.options), composite.key) == (True, 2, 1)
    assert (texts.id, texts.benchmark, texts.question, texts.category) == ("3", "Kit", "Which fits?", "turns")


@pytest.mark.parametrize(
    "cell", ['["x", "y z"]', "['x', 'y z']", "['x' 'y z']", '{"B": "y z", "A": "x"}', '["A. x", "B. y z"]']
)
def test_a_list_of_options_in_one_cell(cell, tmp_path):
    (puzzle,) = read(
        write_rows(tmp_path / "set.csv", [{"image": as_base64(noise(0)), "options": cell, "answer": "Y z"}])
    )
    assert ([option.text for option in puzzle.options], puzzle.key) == (["x", "y z"], 1)


@pytest.mark.parametrize(
    ("answers", "base", "keys"),
    [([0, 1], None, [0, 1]), ([1, "2.0"], None, [0, 1]), ([1, 1], 0, [1, 1]), ([1, "B"], 1, [0, 1])],
)
def test_numeric_keys(answers, base, keys, tmp_path):
    path = write_rows(tmp_path / "set.csv", own_rows(2, answer=answers.__getitem__))
    assert [puzzle.key for puzzle in read(path, answer_base=base)] == keys


@pytest.mark.parametrize(
    "columns", [{"answer": 1}, {"answer": lambda n: 2 * n}, {"A": "2", "B": "1", "answer": lambda n: n + 1}]
)
def test_numeric_keys_are_never_guessed(columns, tmp_path):
    with pytest.raises(UserError, match=r"data\.answer_base"):
        read(write_rows(tmp_path / "set.jsonl", own_rows(2, **columns)))


def test_all_bad_rows_are_reported_together(tmp_path):
    changes = [{}, {"answer": "C"}, {"image": "lost.png"}, {"A": None}, {"id": "p0"}, {"answer": 9}]
    changes += [{"B": "https://example.invalid/b.png"}, {"image": "iVBORw0KGgo" + "A" * 81}, {"split": "extra"}]
    path = write_rows(tmp_path / "set.jsonl", [row | change for row, change in zip(own_rows(9), changes, strict=True)])
    path.write_text(path.read_text() + "{oops\n")
    with pytest.raises(UserError) as error:
        read(path)
    head, *lines = str(error.value).splitlines()
    causes = [
        "names no option",
        "data.image_root",
        "option A is empty",
        "line 1",
        "not one of",
        "URL",
        "corrupt",
        "split",
        "JSON",
    ]
    assert head.startswith("9 rows")
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 2):
        assert f"line {number}: " in line and cause in line


def test_other_columns_another_root_and_a_composites_count(tmp_path):
    (tmp_path / "pictures").mkdir()
    noise(0).save(tmp_path / "pictures/0.png")
    path = write_rows(tmp_path / "lists/set.csv", [{"Sheet Name": "0.png", "gt": "F"}])
    settings = {"columns": {"matrix": "sheet name", "answer": "GT"}, "image_root": str(tmp_path / "pictures")}
    with pytest.raises(UserError, match=r"data\.columns\.matrix. Its columns are sheet_name, gt"):
        read(path)
    with pytest.raises(UserError, match=r"data\.option_count"):
        read(path, **settings)
    (puzzle,) = read(path, option_count=6, grid=2, **settings)
    assert (puzzle.id, puzzle.is_composite, len(puzzle.options), puzzle.key, puzzle.side) == ("0", True, 6, 5, 2)


def test_numbers_and_gaps_as_pandas_writes_them(tmp_path):
    rows = own_rows(3, id=lambda n: f"{n}.0", level=["2.0", "NaN", "Hard"].__getitem__, template="NA", C="nan")
    puzzles = read(write_rows(tmp_path / "set.csv", rows))
    assert [(each.id, each.level, len(each.options)) for each in puzzles] == [
        ("0", 2, 2),
        ("1", None, 2),
        ("2", "Hard", 2),
    ]
    assert len({each.template for each in puzzles}) == 3


def test_a_set_whose_test_keys_are_withheld_is_scored_on_validation(tmp_path):
    write_rows(tmp_path / "val.csv", own_rows(2))
    write_rows(tmp_path / "test.csv", own_rows(2, 2, answer=None))
    assert [each.id for each in vcog_train.evaluate("random", tmp_path).predictions] == ["p0", "p1"]
    write_rows(tmp_path / "test.csv", own_rows(2, 2, answer=lambda n: "A" if n == 2 else None))
    with pytest.raises(UserError, match="line 3: the answer is empty"):
        read(tmp_path)


def test_a_tables_setting_is_refused_for_folders(source):
    with pytest.raises(UserError, match=r"data\.answer_base would have no effect"):
        select(Data(source=str(source), answer_base=1))


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_zip_reads_only_its_own_files(is_absolute, tmp_path):
    noise(0).save(tmp_path / "outside.png")
    rows = own_rows(
        2, image=["inside.png", str(tmp_path / "outside.png") if is_absolute else "../outside.png"].__getitem__
    )
    table = write_rows(tmp_path / "set/table.csv", rows)
    noise(1).save(tmp_path / "set/inside.png")
    assert len(read(table)) == 2
    with pytest.raises(UserError, match=r"line 3: \S+ leads out") as error:
        read(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set"))
    assert "line 2" not in str(error.value)


def test_a_hub_set_keeps_its_name_and_the_splits_of_its_shards(monkeypatch, tmp_path):
    for name, first in (("train-00000-of-00002", 0), ("train-00001-of-00002", 2), ("test-00000-of-00001", 4)):
        write_rows(tmp_path / f"repo/data/{name}.parquet", own_rows(2, first, id=None))
    write_rows(tmp_path / "repo/validation.csv", own_rows(1, 6, image="six.png"))
    noise(6).save(tmp_path / "repo/six.png")
    write_rows(tmp_path / "other/test.jsonl", own_rows(1, image=str(tmp_path / "repo/six.png")))
    with serve(monkeypatch, tmp_path) as hub:
        hub.add("datasets/me/shapes", tmp_path / "repo")
        hub.add("datasets/me/other", tmp_path / "other")
        splits = select(Data(source="hf:me/shapes")).splits
        with pytest.raises(UserError, match="leads out of the data set"):
            select(Data(source="hf:me/other"))
    assert [puzzle.id for puzzle in splits["train"]] == ["train/0", "train/1", "2", "3"]
    assert (len(splits["validation"]), [puzzle.benchmark for puzzle in splits["test"]]) == (1, ["shapes"] * 2)


def test_a_limit_opens_few_of_a_tables_pictures(monkeypatch, tmp_path):
    path, opened, load = write_rows(tmp_path / "set.parquet", own_rows(200)), set(), table_pictures.load_image
    monkeypatch.setattr(table_pictures, "load_image", lambda data, name: opened.add(name.split(": ")[0]) or load(data))
    result = vcog_train.evaluate("random", path, settings={"data.limit": 3})
    assert len(result.predictions) == 3 and len(opened) <= 60


def test_a_generated_table_is_prepared_as_its_folders_are(tmp_path):
    import datasets

    settings = {"count": 4, "validation_count": 1, "test_count": 2, "cell_size": 48, "options": 8}
    written = [vcog_train.generate(output=tmp_path / name, **settings) for name in ("drawn", "drawn.parquet")]
    folders, table = (vcog_train.prepare(settings={"data.source": str(each.folder)}).manifest for each in written)
    assert table.model_copy(update={"source": "drawn"}) == folders and "raven_kinds" in table.exposure
    rows = datasets.Dataset.from_parquet(str(written[1].folder), cache_dir=str(tmp_path / "cache"))
    assert png_bytes(rows[0]["options"][7]) == written[0][0].options[7].png and rows[6]["split"] == "test"
    with pytest.raises(UserError, match="already exists"):
        vcog_train.generate(output=written[1], **settings)


def test_ravens_ids_are_never_trained_on(tmp_path):
    rows = own_rows(1, id="center_single_RAVEN_7_val", **{letter: as_base64(noise(letter)) for letter in "CDEFGH"})
    splits = select(Data(source=str(write_rows(tmp_path / "I-RAVEN.jsonl", rows)), split="none")).splits
    assert [(each.benchmark, each.layout) for each in splits["raven"]] == [("i-raven", "Center")]
