import pytest

from vcog_train.chat import has_ended, keeps_format, read_answer, read_description, read_thought

REPLIES = {
    "<answer>B</answer>": "B",
    "<think>A? No. C?</think><answer>B</answer>": "B",
    "<ANSWER>\n b \n</Answer>": "B",
    "<answer>(B)</answer>": "B",
    "<answer>Option B.</answer> I hope that helps. A": "B",
    "<think>Try <answer>A</answer></think><answer>B</answer>": "B",
    "the template opened this <answer>A</answer></think><answer>B</answer>": "B",
    "": None,
    "B": None,
    "The answer is B.": None,
    "<answer></answer>": None,
    "<answer>AB</answer>": None,
    "<answer>A or B</answer>": None,
    "<answer>A red star</answer>": None,
    "<answer>E</answer>": None,
    "<answer>2</answer>": None,
    "<answer>\N{CYRILLIC CAPITAL LETTER VE}</answer>": None,
    "<answer>B": None,
    "<answer>A</answer><answer>B</answer>": None,
    "<answer>B</answer><answer>B</answer>": None,
    "<answer>A</answer><answer>B": None,
    "<think>It is B.</think>": None,
    "<think><answer>B</answer></think>": None,
    "<think>never closed <answer>B</answer>": None,
}


@pytest.mark.parametrize(("reply", "letter"), REPLIES.items())
def test_the_parser_never_guesses(reply, letter):
    assert read_answer(reply, "ABCD") == letter


def test_a_reply_ends_with_an_answer_outside_its_thought():
    assert has_ended("<think>x</think><answer>Q</answer>")
    assert not has_ended("<think>so <answer>B</answer>") and not has_ended("<answer>B")


@pytest.mark.parametrize(
    ("reply", "description"),
    {
        "<think>Rows.</think><answer>A red\n star.</answer>": "A red star.",
        "A red star.": "A red star.",
        "<think>Colours: red.\nNeed red star.\nA: fits.</think><answer>A</answer>": "red star",
        "<answer>B</answer>": None,
        "<answer>A red": None,
        "<answer>A star</answer><answer>A ring</answer>": None,
        "<think>A red star.": None,
        " ": None,
    }.items(),
)
def test_descriptions_of_the_missing_cell(reply, description):
    assert read_description(reply) == description


@pytest.mark.parametrize("unit", ["<think>", "</think>", "<answer>", "<answer>x", "<", " ", "Need \n", "option "])
def test_long_hostile_replies_are_read(unit):
    """A parser that is quadratic in any of these would need hours."""
    filler = unit * (1_000_000 // len(unit))
    for reply in (filler, f"<answer>{filler}", f"<answer>option{filler}!</answer>", f"<think>{filler}</think>B"):
        assert read_answer(reply, "ABCD") is None
        assert len(read_thought(reply)) + len(read_description(reply) or "") <= len(reply)


@pytest.mark.parametrize(
    "start",
    [
        "<thinking>so <answer>B</answer>",
        "[THINK]so <answer>B</answer>",
        "Reply as <answer>the option's letter</answer>",
        "It goes in <answer>...</answer>",
        "I need a tag, e.g. <answer>A</answer>",
    ],
)
def test_drafts_and_quotations_of_the_format_do_not_end_a_reply(start):
    assert not has_ended(start)


def test_a_description_ends_a_reply():
    assert has_ended("<answer>a red star</answer>") and has_ended("<answer>A</answer>")


def test_keeping_the_format_is_what_the_strict_reader_accepts():
    assert keeps_format("<think>Rows.</think><answer>B</answer>", "ABCD")
    assert not keeps_format("The answer is B.", "ABCD")
    assert not keeps_format("<thinking><answer>A</answer>? No.</thinking>It is B.", "ABCD")
