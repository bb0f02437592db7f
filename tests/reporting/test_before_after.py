import re

from vcog_train.chat import Reply, Sample
from vcog_train.evaluation.predictions import Prediction
from vcog_train.reporting.before_after import before_and_after
from vcog_train.workflows.generate import generate

TAGGED, LOOSE = "<answer>{}</answer>", "The answer is {}."


def answered(forms, seen=()):
    samples = [Sample.shuffled(puzzle, 0) for puzzle in generate(count=4, cell_size=32)]
    return [
        Prediction.of(sample, Reply(form.format(sample.answer))).model_copy(
            update={"content": str(number), "seen": number in seen}
        )
        for number, (sample, form) in enumerate(zip(samples, forms, strict=True))
    ]


def rows(before, after):
    return dict(re.split(r"\s{2,}", line) for line in before_and_after(before, after).splitlines())


def test_an_answer_in_other_words_counts_before_training_with_the_format_beside_it():
    table = rows(answered([TAGGED, LOOSE, LOOSE, "Hard."]), answered([TAGGED] * 4))
    assert re.fullmatch(r"75\.0% \(\d+-\d+\), 25% in format", table["Before"])
    assert re.fullmatch(r"100\.0% \(\d+-100\), 100% in format", table["After"])


def test_puzzles_that_were_trained_on_are_in_neither_row_and_never_called_unseen():
    before = answered([TAGGED, TAGGED, TAGGED, "Hard."])
    table = rows(before, answered([TAGGED] * 4, seen=(0, 1)))
    assert table["Accuracy (95% interval)"] == "Unseen puzzles, 2" and table["Before"].startswith("50.0%")
    assert rows(before, answered([TAGGED] * 4, seen=range(4)))["Accuracy (95% interval)"] == "Seen in training, 4"
