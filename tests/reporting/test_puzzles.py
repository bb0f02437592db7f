"""Each puzzle is shown once, with every choice on the picture that was meant, and with false claims marked."""

import json
from dataclasses import replace

import pytest

from vcog_train.chat import Reply, Sample, read_thought, write_reply
from vcog_train.evaluation.predictions import Prediction
from vcog_train.puzzles.puzzle import LETTERS
from vcog_train.reporting.browser import browse
from vcog_train.reporting.claims import checked
from vcog_train.reporting.entries import gather
from vcog_train.suites import facts_from_id
from vcog_train.symbolic.explain import explain
from vcog_train.symbolic.scenes import Symbols
from vcog_train.workflows.evaluate import evaluate
from vcog_train.workflows.generate import generate
from vcog_train.workflows.report import kept_puzzles, report
from vcog_train.workflows.score import score


@pytest.fixture(scope="module")
def puzzles():
    return generate(count=6, cell_size=32, levels=[1])


def cards_of(*evaluations):
    return browse(gather(evaluations, kept_puzzles).entries, kept_puzzles).cards


def choices(card):
    return [reply.order and reply.order[LETTERS.index(reply.predicted)] for reply in card.replies]


def reordered(puzzle, order):
    options = tuple(puzzle.options[n] for n in order)
    return replace(puzzle, options=options, key=order.index(puzzle.key), scenes=None, descriptions=None, reasoning=None)


def test_other_seeds_rotations_and_orders_of_a_source_meet_on_one_card(puzzles):
    backwards = [replace(reordered(puzzle, (3, 2, 1, 0)), id=f"again/{n}") for n, puzzle in enumerate(puzzles)]
    results = [
        evaluate("random", puzzles),
        evaluate("random", puzzles, settings={"seed": 1, "eval.rotations": True}),
        evaluate("random", backwards),
    ]
    cards = cards_of(*results)
    assert [card.name for card in cards] == [puzzle.id for puzzle in puzzles]
    for card, puzzle in zip(cards, puzzles, strict=True):
        meant = [
            own.options[p.order[LETTERS.index(p.predicted)]].digest
            for result in results
            for own in result.puzzles
            for p in result.predictions
            if p.id == own.id and own.content == puzzle.content
        ]
        assert len(meant) == 6 and [puzzle.options[choice].digest for choice in choices(card)] == meant


@pytest.fixture
def as_mars(puzzles):
    """Under published names, with the key first as in MaRs."""
    named = []
    for item, puzzle in enumerate(puzzles, 1):
        name, order = f"pd_tf2_{item}_M_ss1", sorted(range(4), key=lambda n: n != puzzle.key)
        named.append(facts_from_id(name).applied_to(replace(reordered(puzzle, order), id=name)))
    return named


def scored(rows, path):
    path.write_text(json.dumps(rows))
    return score(path)


@pytest.mark.parametrize("has_pictures", [True, False])
def test_the_authors_letters_count_files(has_pictures, as_mars, tmp_path):
    rows = [
        {"id": puzzle.id, "answer": f"tf2_{n}_T4_ss1_pd.jpeg", "groundtruth": f"tf2_{n}_T1_ss1_pd.jpeg"}
        for n, puzzle in enumerate(as_mars, 1)
    ]
    ours = evaluate("random", as_mars)
    cards = cards_of(scored(rows, tmp_path / "gpt.json"), ours if has_pictures else replace(ours, puzzles=()))
    assert [(card.key, choices(card)[0], len(card.replies)) for card in cards] == [(0, 3, 2)] * 6
    assert all((card.matrix is not None) == has_pictures and not card.replies[0].recorded for card in cards)


def test_an_imported_file_has_the_control_of_others_and_no_format(as_mars, tmp_path):
    rows = [{"id": puzzle.id, "answer": "A", "prediction": "It is A."} for puzzle in as_mars[:4]]
    (tmp_path / "tool.json").write_text(json.dumps(rows))
    control = evaluate("options-only", as_mars)
    (row,) = report([score(tmp_path / "tool.json", tmp_path / "out").folder, control]).tables[0].records
    assert row["against"] == "the options-only control" and row["in_format"] is None
    assert row["difference"] == 1 - sum(p.correct for p in control.predictions[:4]) / 4


def test_letters_of_an_unknown_order_are_not_placed_even_where_the_key_agrees(as_mars, tmp_path):
    rows = [{"id": puzzle.id, "answer": "AB"[n % 2], "predicted": "C"} for n, puzzle in enumerate(as_mars)]
    cards = cards_of(evaluate("random", as_mars), scored(rows, tmp_path / "tool.json"))
    assert [choices(card)[1] for card in cards] == [None] * 6


def test_two_puzzles_with_one_id_keep_their_own_pictures(puzzles):
    cards = cards_of(*(evaluate("random", [replace(puzzle, id="1")]) for puzzle in puzzles[:2]))
    assert [card.name for card in cards] == ["1", "1 (2)"] and cards[0].matrix != cards[1].matrix


@pytest.fixture
def sample(puzzles):
    return Sample(replace(puzzles[0], reasoning=explain(Symbols.from_json(puzzles[0].scenes))), (2, 0, 3, 1))


def check(sample, text, truncated=False, **fields):
    return checked(Prediction.of(sample, Reply(text, truncated)).model_copy(update=fields), sample.puzzle, sample.order)


def test_just_the_false_sentences_are_marked(sample):
    true = write_reply(sample, think=True)
    need = next(line for line in true.splitlines() if line.startswith("Need"))
    text = "\U0001f914 Need  a  walrus " + true.replace(need, "Need  a  walrus.").replace("; fits", "; wrong colour")
    found = check(sample, text)
    assert "".join(found.parts) == text and found.faults == ["missing cell", f"verdict {sample.answer}"]
    assert "<think>" in found.parts[0] and found.parts[1] == "Need  a  walrus"
    assert found.parts[3].startswith(f"{sample.answer}: ") and found.truth == read_thought(true)


def test_claims_are_checked_on_pictures_that_were_kept_without_their_scenes():
    (puzzle,) = generate(count=1, levels=[1])
    ours = evaluate(lambda messages: "<think>Need a walrus.</think>", [puzzle])
    (card,) = cards_of(replace(ours, puzzles=()), evaluate("random", [replace(puzzle, scenes=None)]))
    assert card.replies[0].faults == ["missing cell"]


def test_nothing_is_marked_that_the_checker_cannot_judge(sample):
    true = write_reply(sample, think=True)
    assert check(sample, true) is None
    assert check(sample, true[: true.index("Need") + 7], truncated=True) is None
    assert check(sample, "<think>Let me look. It is hard. A: it could be this one.</think>") is None
    assert check(sample, true.replace("fits", "wrong size"), protocol="blank matrix") is None
