import json

import pytest
from test_chat import REPLIES
from wordings import ANSWERS, NO_ANSWERS

from vcog_train.answers import find_answer
from vcog_train.puzzles.puzzle import LETTERS

ANSWERED = [(reply, letter) for letter, replies in ANSWERS.items() for reply in replies]


@pytest.mark.parametrize(("reply", "letter"), ANSWERED)
def test_the_chosen_option_is_read_unless_the_puzzle_lacks_it(reply, letter):
    assert find_answer(reply, LETTERS) == letter
    assert find_answer(reply, LETTERS[: LETTERS.index(letter)]) is None


@pytest.mark.parametrize("reply", NO_ANSWERS)
def test_nothing_is_guessed(reply):
    assert find_answer(reply, LETTERS) is None


def test_what_the_strict_reader_accepts_is_read_alike():
    accepted = {reply: letter for reply, letter in REPLIES.items() if letter}
    assert {reply: find_answer(reply, "ABCD") for reply in accepted} == accepted


@pytest.mark.parametrize(
    "unit",
    [
        *("<think>", "</think>", "<answer>", "<box>", "\\boxed{", "\\text{", "<", "*", "(", " ", "\n", ".", ":", "x"),
        *("A ", "B, ", "B\n", "B. ", "answer ", "not ", "if ", "the answer is B or ", "the option that ", "so "),
    ],
)
def test_degenerate_repetition_is_read(unit):
    """A reader that is quadratic in any of these would need many minutes."""
    filler = unit * (100_000 // len(unit))
    assert find_answer(f"Rows. {filler} x.\n</think>\n\n\\boxed{{C}}", "ABCD") == "C"
    assert find_answer(f"B or D? {filler}", "A") is None
    assert find_answer(f"<answer>{filler} so D</answer>", "A") is None


def test_the_sample_replies(real_data):
    cases = [json.loads(line) for line in (real_data / "cases/text/replies.jsonl").read_text().splitlines()]
    assert [find_answer(case["reply"], LETTERS[: case["options"]]) for case in cases] == [c["expected"] for c in cases]


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The first option is the correct answer.", "A"),
        ("The answer is the third option.", "C"),
        ("The first option is too small. The second option completes the matrix.", "B"),
        ("The first option is a 3x3 matrix.", None),
        ("It is the second option or the third option.", None),
        ("The fifth option is correct.", None),
        ("The first image is correct.", None),
    ],
)
def test_an_option_may_be_named_by_its_place(reply, letter):
    assert find_answer(reply, "ABCD") == letter
