"""What each release wrote still opens, whole, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import pytest
from jobs import distance, logged

from vcog_train.data_prep.prepared import Prepared

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))
assert RELEASES


@pytest.fixture(autouse=True, params=RELEASES, ids=lambda path: path.stem)
def _stored(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def replies(folder):
    predictions = map(json.loads, Path(folder, "predictions.jsonl").read_text().splitlines())
    return {prediction["id"]: prediction["reply"] for prediction in predictions}


def test_generated_and_prepared_puzzles(vcog):
    vcog("prepare", "data.source=puzzles", "data.contrast=true", "output=again")

    def puzzles(folder, split):
        found = Prepared.open(Path(folder)).puzzles(split)
        return [(p.id, p.template, p.key, [picture.load().tobytes() for picture in p.pictures]) for p in found]

    for split, count in [("train", 4), ("validation", 1), ("test", 3)]:
        assert len(puzzles("prepared", split)) == count and puzzles("prepared", split) == puzzles("again", split)


@pytest.mark.parametrize("model", ["finished", "finished/checkpoint-2", "export"])
def test_an_adapter_and_its_whole_base_give_the_same_replies(model, vcog):
    settings = ["base=whole", "data.source=prepared", "eval.precision=fp32", "eval.max_new_tokens=4"]
    vcog("eval", f"model={model}", *settings, "output=again")
    assert replies("again") == replies("scores") and len(replies("again")) == 3


def test_an_unfinished_run_resumes_to_the_same_weights(vcog):
    settings = ["lora.rank=1", "train.learning_rate=0.1", "train.precision=fp32", "train.batch_size=2"]
    output = vcog("train", "model=whole", "data.source=prepared", *settings, "train.max_steps=2", "output=unfinished")
    assert "Resuming from checkpoint-1" in output
    assert logged(Path("unfinished"), "loss") == pytest.approx(logged(Path("finished"), "loss"), rel=1e-4)
    assert distance(Path("unfinished"), Path("finished")) < 1e-3


def test_predictions_are_scored_reported_and_put_on_a_card(vcog):
    vcog("score", "scores/predictions.jsonl", "output=again")
    then, now = (read(f"{folder}/metrics.json")["benchmarks"]["generated"] for folder in ("scores", "again"))
    assert all(now[name] == then[name] for name in ("correct", "total", "statuses", "letter_likelihood"))
    vcog("report", "scores", "output=report.html")
    assert all(puzzle in Path("report.html").read_text() for puzzle in replies("scores"))
    vcog("export", "finished", "base=whole", "output=exported")
    assert [score["total"] for score in read("exported/vcog.json")["export"]["scores"]] == [3]
