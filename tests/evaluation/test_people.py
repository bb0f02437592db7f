import csv

import pytest

from vcog_train.evaluation.metrics import measure
from vcog_train.evaluation.people import beside_people, people_on
from vcog_train.evaluation.predictions import Prediction
from vcog_train.evaluation.summary import summary
from vcog_train.runs.metrics import Metrics
from vcog_train.suites import facts_from_id


def answered(puzzle_id, correct=True):
    reply = {"order": None, "reply": "", "predicted": "A" if correct else "B", "answer": "A", "status": "ok"}
    facts = vars(facts_from_id(puzzle_id))
    named = {name: facts[name] for name in ("benchmark", "template", "level", "layout", "distractors")}
    return Prediction(id=puzzle_id, correct=correct, **named, **reply)


def test_only_puzzles_with_human_data_are_compared():
    predictions = [answered("md_tf1_6_M_ss1"), answered("set2/pd_tf3_6_M_ss1", False), answered("md_tf1_1_M_ss1")]
    people = beside_people(predictions)
    assert people.accuracy == pytest.approx((47 / 57 + 62 / 66) / 2, abs=1e-4)
    assert (people.puzzles, people.model_accuracy, people.rank_correlation) == (2, 0.5, None)
    assert beside_people(predictions[2:]) is None
    assert measure(predictions[2:])["mars"].people is None
    assert "people: 88.2% on the 2 puzzles" in summary(Metrics(model="", benchmarks=measure(predictions)))


@pytest.mark.parametrize("sign", [1, -1])
def test_raven_is_ranked_by_configuration(sign):
    right = {"center_single": 2, "distribute_four": 1, "distribute_nine": 0}
    predictions = [
        answered(f"{name}_RAVEN_{number}_test", (number < count) == (sign > 0))
        for name, count in right.items()
        for number in range(2)
    ]
    people = beside_people(predictions)
    assert people.accuracy == pytest.approx((0.9545 + 0.8182 + 0.7955) / 3)
    assert (people.rank_correlation, people.ranked) == (pytest.approx(sign), 3)
    assert beside_people([p.model_copy(update={"correct": True}) for p in predictions]).rank_correlation is None


def test_the_figures_are_those_of_the_published_trials(real_data):
    with (real_data / "tables" / "adult_accuracy.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = [people_on(answered(f"{r['distractor']}_tf1_{r['item']}_M_ss{r['shape_set']}")) for r in rows]
    assert len(found) == 384
    assert found == pytest.approx([int(r["right"]) / int(r["people"]) for r in rows], abs=1e-4)


@pytest.mark.parametrize("folder", ["I-RAVEN", "RAVEN-F", "i-raven-mesh"])
def test_people_were_tested_on_no_variant_of_raven(folder):
    assert beside_people([answered("RAVEN-10000/center_single_RAVEN_0_test", True)]).accuracy == 0.9545
    assert beside_people([answered(f"{folder}/center_single_RAVEN_0_test", True)]) is None
