import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from vcog_train.chat import Sample, write_thought
from vcog_train.data_prep.reasoning.annotations import from_descriptions, from_file
from vcog_train.data_prep.sources import read_source
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle

ID = "md_tf1_1_M_ss1"
VERDICTS = {"A": "fits", "B": "blue", "C": "small", "D": "round"}


def picture(name):
    return Picture.from_image(name, Image.new("RGB", (2, 2)))


OPTIONS = tuple(picture(f"tf1_1_T{number}_ss1_md.jpeg") for number in range(1, 5))
PUZZLE = Puzzle(ID, "mars", "mars-1", picture("tf1_1_M_ss1.jpeg"), OPTIONS, 0)


def reversed_thought(reasoning):
    return write_thought(Sample(replace(PUZZLE, reasoning=reasoning), (3, 2, 1, 0)))


@pytest.fixture
def read(tmp_path):
    def read(puzzle=PUZZLE, **fields):
        (tmp_path / "notes.jsonl").write_text("\n" + json.dumps({"id": ID} | fields))
        return reversed_thought(from_file(tmp_path / "notes.jsonl", [puzzle])[ID].reasoning)

    return read


def test_descriptions_come_before_the_choice():
    assert from_descriptions(PUZZLE) is None
    thought = reversed_thought(from_descriptions(replace(PUZZLE, descriptions=("a star", "a dot.", "a dot", "a bar"))))
    assert thought.splitlines()[1:] == [
        "A: a bar.",
        "B: a dot.",
        "C: a dot.",
        "D: a star.",
        "The missing cell should show: a star. That is option D.",
    ]


def test_a_description_that_the_key_shares_is_not_said_to_decide():
    thought = reversed_thought(from_descriptions(replace(PUZZLE, descriptions=("a star", "A star.", "a dot", "a bar"))))
    assert thought.endswith("These words fit more than one option, so the pictures decide: option D.")


def test_a_file_name_in_a_description_is_refused():
    with pytest.raises(UserError, match="file name"):
        from_descriptions(replace(PUZZLE, descriptions=(f"{OPTIONS[0].name}: a star", "b", "c", "d")))


@pytest.mark.skipif("VCOG_REAL_DATA" not in os.environ, reason="needs the real puzzles")
def test_every_real_puzzle_has_reasoning_from_its_descriptions():
    puzzles = read_source(str(Path(os.environ["VCOG_REAL_DATA"]) / "vcog-bench" / "marsvqa")).puzzles
    closings = [from_descriptions(puzzle).closing for puzzle in puzzles]
    assert (len(closings), sum("pictures decide" in closing for closing in closings)) == (480, 37)


def test_verdicts_by_letter_or_file_name_follow_the_shuffle(read):
    verdicts = {"d": "round", "Option C": "small", OPTIONS[1].name: "blue", "TF1_1_T1_ss1_md": "fits"}
    thought = read(reasoning="Red stars.", options=verdicts, conclusion="So [[a]].", answer="a")
    assert thought == "Red stars.\nA: round\nB: small\nC: blue\nD: fits\nSo D."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[A]], [[b]] and [[2]]", "D, C and B"),
        ("Option A fits. Options B, C and D do not.", "Option D fits. Options C, B and A do not."),
        ("option a matches, option (b) fails", "option D matches, option (C) fails"),
        ("Option A clearly wins; the answer is A.", "Option D clearly wins; the answer is D."),
        ("Unlike option B, a red star fits.", "Unlike option C, a red star fits."),
        ("Option B's star. Answer: A", "Option C's star. Answer: D"),
        ("tf1_1_T2_ss1_md.png spoils tf1_1_M_ss1.jpeg.", "C spoils the matrix."),
        ("A red star. A cross, e.g. a C-shaped one. The answer is a circle; I'd say the letter B turns.", None),
        ("Option B shape is wrong.", "Option C shape is wrong."),
        ("The answer is a slightly larger star, the answer I expected.", None),
        ("Options: A star or a dot. Give each option a look. Café.", None),
    ],
)
def test_names_of_options_follow_the_shuffle_and_other_words_stay(read, text, expected):
    assert read(reasoning=text) == (expected or text)


@pytest.mark.parametrize(
    "text",
    [
        *("B is blue.", "A fits.", "A clearly wins.", "So A.", "It beats A on size.", "(c) is small", "so a is right"),
        *(
            "Answer: A is right, not B.",
            "A resembles it.",
            "A: red",
            "Options B-D fail.",
            "Options [[B]] to [[D]] fail.",
        ),
        *("Option 2 is blue.", "The first option fits.", "T1 fits.", "The answer is letter B."),
        *("Only (A) fits, so A is correct.", "The last candidate is blue."),
    ],
)
def test_text_that_might_not_follow_a_shuffle_keeps_the_order(tmp_path, text):
    (tmp_path / "notes.jsonl").write_text(json.dumps({"id": ID, "reasoning": text, "annotator": "kim"}))
    written = from_file(tmp_path / "notes.jsonl", [PUZZLE])[ID]
    in_order = Sample(replace(PUZZLE, reasoning=written.reasoning), (0, 1, 2, 3))
    assert written.fixed_order and write_thought(in_order) == text.replace("[[", "").replace("]]", "")


@pytest.mark.parametrize(
    "text",
    ["See tf1_2_T1_ss1_md.", "See other.png.", "[[4]]", "[[E]]", "Option E fits.", "<think>Red</think>", "<ANSWER>"],
)
def test_text_that_could_go_wrong_is_refused_by_line(read, text):
    with pytest.raises(UserError, match=r"notes\.jsonl, line 2: "):
        read(reasoning=text)


def test_a_number_that_is_both_a_count_and_a_file_name_is_refused(read):
    numbered = replace(PUZZLE, options=tuple(picture(f"{number}.png") for number in range(1, 5)))
    assert read(numbered, reasoning="1.png has 2 dots.", answer=1) == "D has 2 dots."
    with pytest.raises(UserError, match="write a letter"):
        read(numbered, reasoning="[[1]] fits.")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": "md_tf1_1_M_ss2"}, f"Did you mean {ID}"),
        ({"id": None, "reasoning": "Red."}, '"id" is missing'),
        ({"resoning": "Red."}, "Did you mean reasoning"),
        ({"reasoning": "Red.", "answer": "B"}, f"key of {ID} is A"),
        ({"reasoning": ["Red."]}, "must be text"),
        ({"options": {"A": "fits", "C": " "}}, "no verdict on B, C, D"),
        ({"options": VERDICTS | {"a": "again"}}, "two verdicts"),
        ({"options": VERDICTS | {"E": "more"}}, "'E' is not an option"),
        ({"answer": "A"}, "needs"),
    ],
)
def test_mistakes_in_a_record(read, fields, message):
    with pytest.raises(UserError, match=message):
        read(**fields)


def test_a_list_saved_on_windows_and_a_repeated_id(tmp_path):
    path, record = tmp_path / "notes.json", {"ID": f"{ID} ", "Options": VERDICTS, "answer": None}
    path.write_text(json.dumps([record], indent=1), encoding="utf-8-sig", newline="\r\n")
    found = from_file(path, [PUZZLE, replace(PUZZLE, id="unannotated")])
    assert {name: written.reasoning.verdicts for name, written in found.items()} == {ID: tuple(VERDICTS.values())}
    path.write_text(json.dumps([record, record]))
    with pytest.raises(UserError, match=r"entry 2: .* already annotated in .*entry 1"):
        from_file(path, [PUZZLE])
