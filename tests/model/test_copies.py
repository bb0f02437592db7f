"""A checkpoint or a run's result, wherever it has been copied to."""

import json
import shutil
from pathlib import Path

import pytest
from hub_server import serve

from vcog_train.errors import UserError
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.provenance import own_record, require_same_base
from vcog_train.runs.layout import OWN_RECORD
from vcog_train.runs.record import BaseRecord, RunRecord
from vcog_train.runs.resolving import resolve_model

DIRECT = ("train.max_steps=2", "train.save_every=1", "image_size=56", "data.reasoning=none")
OTHER = ("train.max_steps=2", "train.save_every=1", "image_size=64", "eval.max_new_tokens=8")


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serve(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture
def run(trained_run):
    return Path(shutil.copytree(trained_run("qwen2_vl", *DIRECT), "run"))


@pytest.fixture
def stored():
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.1.0.zip")


@pytest.fixture
def score(vcog, source, tmp_path_factory):
    """Scores a model, and gives the settings of the evaluation and its replies, or else the error."""

    def evaluate(model, *more, fails=False):
        output = tmp_path_factory.mktemp("scores") / "out"
        quick = ["data.limit=2", "eval.max_new_tokens=4", "eval.precision=fp32", "eval.likelihood=false"]
        said = vcog("eval", f"model={model}", f"data.source={source}", *quick, *more, f"output={output}", fails=fails)
        if fails:
            return said
        replies = [json.loads(line)["reply"] for line in (output / "predictions.jsonl").read_text().splitlines()]
        return read(output / "metrics.json")["settings"], replies

    return evaluate


def read(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("name", ["adapter", "checkpoint-1"])
def test_a_copy_is_scored_as_in_its_run(name, run, score, hub, tiny_model):
    copy = Path(shutil.copytree(run / name, "best"))
    hub.add("models/me/best", copy)
    expected = score(run / name)
    shutil.rmtree(run)
    assert not expected[0]["prompt"]["think"] and score(copy) == expected == score("me/best")
    for model in (copy, "me/best"):
        assert "not those" in score(model, f"base={tiny_model(seed=1)}", fails=True)


def test_a_copy_of_a_whole_model_is_scored_as_in_its_run(vcog, train_words, score, tmp_path):
    words = train_words("run", *DIRECT, "train.whole=true")
    vcog("train", *(word for word in words if not word.startswith("lora.")))
    shutil.copytree("run/model", "best")
    assert score("best") == score("run")
    assert not any(str(tmp_path.parent).encode() in path.read_bytes() for path in Path("best").iterdir())


def test_the_record_in_a_copy_has_no_path_and_keeps_what_it_does_not_know(run, tmp_path):
    for name in ("adapter", "checkpoint-1"):
        assert str(tmp_path.parent) not in (run / name / OWN_RECORD).read_text()
    later = RunRecord.model_validate(read(run / "run.json") | {"later": [1]})
    assert own_record(later, None).stored()["later"] == [1]


def test_a_copy_in_another_run_stays_its_own(run, trained_run, score, vcog):
    other = Path(shutil.copytree(trained_run("qwen2_vl", *OTHER), "other"))
    shutil.rmtree(other / "adapter")
    for name in ("adapter", "checkpoint-9"):
        shutil.copytree(run / "adapter", other / name)
    assert score(run) == score(other) == score(other / "checkpoint-9")
    assert not (other / "scores").exists()
    quick = ["eval.checkpoints=all", "eval.max_new_tokens=2", "data.limit=1"]
    vcog("eval", "model=other/checkpoint-1", *quick, "output=all")
    assert sorted(path.name for path in Path("all").glob("checkpoint-*")) == ["checkpoint-1", "checkpoint-2"]


def test_training_goes_on_from_a_copy(run, train_words, vcog, tiny_model):
    shutil.copytree(run / "checkpoint-1", "best")
    words = train_words("child", "model=best", "train.max_steps=1")
    assert "not those" in vcog("train", *words, f"base={tiny_model(seed=1)}", fails=True)
    vcog("train", *words)
    assert read("child/run.json")["recipe"]["image_size"] == 56 and read("child/run.json")["parent"]["name"] == "best"


@pytest.mark.parametrize("trained_on", ["folder", "me/base"])
def test_the_base_is_known_by_content_on_the_hub_and_off_it(trained_on, hub, tiny_model, train_words, vcog, score):
    shutil.copytree(tiny_model(), "folder")
    hub.add("models/me/base", tiny_model())
    hub.add("models/me/mirror", tiny_model()).files["README.md"] = b"another commit"
    hub.add("models/me/other", tiny_model(seed=1))
    vcog("train", *train_words("run", f"model={trained_on}", "train.max_steps=1"))
    shutil.copytree("run/adapter", "best")
    vcog("export", "run", "output=export", "base_id=me/other")
    for base in (tiny_model(), "me/mirror"):
        assert score("best", f"base={base}")[1] == score("run")[1]
    for base in (tiny_model(seed=1), "me/other"):
        assert "not those" in score("best", f"base={base}", fails=True)
    assert "not those" in score("export", fails=True)


def test_a_record_with_only_a_commit_is_compared_with_the_hub(hub, tiny_model):
    sha = hub.add("models/me/base", tiny_model()).sha
    trained_from = BaseRecord(name="me/base", revision=sha, fingerprint=sha)
    require_same_base(trained_from, PretrainedVLM.open(str(tiny_model()), None))
    with pytest.raises(UserError, match="not those"):
        require_same_base(trained_from, PretrainedVLM.open(str(tiny_model(seed=1)), None))


@pytest.mark.parametrize("name", ["adapter", "checkpoint-2"])
def test_a_copy_from_the_first_release_asks_for_its_record(name, stored, score, tiny_model):
    shutil.copytree(f"finished/{name}", "best")
    expected = score("finished", "base=whole")
    said = score("best", "base=whole", fails=True)
    assert "copy that run's run.json" in said and "image_size=" in said
    size = resolve_model("finished", "whole").image_size
    by_hand = [f"image_size={size or 224}", "eval.prompt=cot"]
    assert score("best", "base=whole", *by_hand) == score("finished", "base=whole", *by_hand)
    shutil.copy("whole/run.json", "best")
    assert "is not the record of the run" in score("best", "base=whole", fails=True)
    shutil.copy("finished/run.json", "best")
    assert score("best", "base=whole") == expected
    assert "not those" in score("best", f"base={tiny_model()}", fails=True)


def test_a_copy_from_the_first_release_takes_no_other_runs_record(stored, run, score):
    for place in (run / "checkpoint-7", "whole/checkpoint-1", "finished/checkpoint-7"):
        shutil.copytree("finished/adapter", place)
        assert "lacks the record" in score(place, "base=whole", fails=True)
    shutil.copytree("whole/model", "best")
    assert "lacks the record" in score("best", fails=True)


def test_a_copy_is_exported(run, vcog, score, tiny_model):
    shutil.copytree(run / "checkpoint-1", "best")
    assert "not those" in vcog("export", "best", f"base={tiny_model(seed=1)}", "output=export", fails=True)
    vcog("export", "best", "output=export")
    assert "1 (a checkpoint), " in Path("export/README.md").read_text()
    assert score("export", f"base={tiny_model()}")[1] == score(run / "checkpoint-1")[1]
    formats = [read(path)["format"] for path in (run / "run.json", "export/vcog.json", "best/complete.json")]
    assert formats == [2, 2, 1]


def test_training_from_a_whole_copy_of_the_first_release_asks_for_its_record(stored, train_words, vcog):
    shutil.copytree("whole/model", "best")
    assert "lacks the record" in vcog("train", *train_words("child", "model=best"), fails=True)
