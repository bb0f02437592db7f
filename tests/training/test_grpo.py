import json
import shutil
import signal
import sys

import pytest
from jobs import Job, distance, logged, record, weights
from mishaps import signal_at

from vcog_train.cli.main import main

NANO = ["model=nano", "nano.width=64", "nano.layers=2", "nano.vision_width=32", "nano.vision_layers=1", "nano.merge=2"]
QUICK = ["train.precision=fp32", "train.batch_size=3", "train.max_steps=3", "train.learning_rate=1e-3"]
MEASURES = ("reward", "answer_reward", "format_reward", "claims_reward", "reply_tokens", "truncated", "no_signal")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    def train(name, *words):
        assert (folder / name).exists() or main(["train", *map(str, words), f"output={folder / name}"]) == 0
        return folder / name

    return train


@pytest.fixture(scope="module")
def whole(runs, source):
    """A model that has learnt the format, and is often wrong."""
    fast = ["train.max_steps=70", "train.batch_size=4", "train.learning_rate=1e-2", "train.optimizer=muon"]
    return runs("whole", *NANO, f"data.source={source}", "train.precision=fp32", "train.save_every=60", *fast)


@pytest.fixture(scope="module")
def adapter(runs, whole, source):
    lora = ["lora.rank=4", "lora.alpha=8", "lora.targets=language,vision,merger"]
    return runs("adapter", f"model={whole}", f"data.source={source}", "data.limit=2", "image_size=128", *lora, *QUICK)


def grpo(model, *more):
    return ["recipe=vcog_grpo", f"model={model}", "grpo.group_size=4", "grpo.max_new_tokens=120", *QUICK, *more]


@pytest.fixture(scope="module")
def plain(runs, whole):
    return runs("plain", *grpo(whole, "grpo.beta=0.1"))


def agree(run, other):
    for name in (*MEASURES, "validation_reward"):
        assert logged(run, name) == pytest.approx(logged(other, name)), name
    for name in ("loss", "grad_norm", "kl"):
        assert logged(run, name) == pytest.approx(logged(other, name), rel=1e-2, abs=1e-6), name


def test_a_whole_model_gets_a_fresh_adapter_on_its_own_data(plain, whole):
    facts = record(plain)
    assert facts["base"]["name"] == str(whole / "model") and facts["parent"]["name"] == "whole"
    assert facts["data"]["counts"] == record(whole)["data"]["counts"] and 0 <= facts["validation_accuracy"] <= 1
    assert all(len(logged(plain, name)) == 3 for name in MEASURES)
    assert logged(plain, "kl")[0] == 0 < logged(plain, "kl")[2] and min(logged(plain, "grad_norm")) > 0


OWN_REWARDS = """
calls = []


def fits(completions, **columns):
    calls.append((columns["trainer_state"].global_step, len(completions)))
    return [completion[0]["content"].count("fits") for completion in completions]


def fails_on_one_rank(completions, **columns):
    import os

    return [1 / int(os.environ["RANK"])] * len(completions)
"""


@pytest.fixture
def own_rewards(tmp_path, monkeypatch):
    (tmp_path / "own_rewards.py").write_text(OWN_REWARDS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("own_rewards", None)


def test_the_model_learns_a_users_reward_which_no_later_command_imports(vcog, runs, whole, own_rewards, tmp_path):
    """It is too small to learn the puzzles in seconds, so it is paid for a word."""
    longer = ["train.max_steps=20", "grpo.group_size=8", "train.learning_rate=3e-3"]
    run = runs("longer", *grpo(whole, *longer, "grpo.rewards=format=0.1,own_rewards:fits"))
    reward = logged(run, "fits_reward")
    assert sum(reward[-4:]) > 2 * sum(reward[:4]) > 0
    assert not logged(run, "claims_reward") and logged(run, "validation_accuracy")
    assert [step for step, count in sys.modules.pop("own_rewards").calls if count == 3 * 8] == list(range(20))

    (tmp_path / "own_rewards.py").write_text("raise SystemExit('imported')")
    assert logged(runs("child", *grpo(run, "train.max_steps=1")), "claims_reward")
    vcog("eval", f"model={run}", "eval.max_new_tokens=2", "data.limit=1", "output=scores")
    vcog("export", run, "output=export")


def test_a_reward_that_fails_on_one_rank_stops_both(whole, own_rewards, tmp_path):
    job = Job(["train", *grpo(whole, "grpo.rewards=own_rewards:fails_on_one_rank"), f"output={tmp_path}/run"], "ddp")
    assert all(job.wait()) and "fails_on_one_rank failed: ZeroDivisionError" in job.output


def test_a_run_that_was_stored_without_grpo_rewards_resumes(vcog, whole, plain, tmp_path):
    words = [*grpo(whole, "grpo.beta=0.1", "train.save_every=2"), f"output={tmp_path / 'run'}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vcog_train.training.folder.RunFolder.prune", lambda *_: None)
        vcog("train", *words)
    for name in ("adapter", "checkpoint-3"):
        shutil.rmtree(tmp_path / "run" / name)
    facts = json.loads((tmp_path / "run" / "run.json").read_text())
    assert facts["recipe"]["grpo"].pop("rewards") is None and facts["recipe"]["grpo"]["format_weight"] == 0.1
    (tmp_path / "run" / "run.json").write_text(json.dumps(facts))
    assert "grpo.rewards was None" in vcog("train", *words, "grpo.rewards=answer", fails=True)
    assert "Resuming from checkpoint-2" in vcog("train", *words)
    assert distance(tmp_path / "run", plain) == 0


def test_neither_packs_nor_the_cache_nor_checkpointing_change_the_update(runs, whole, plain):
    other = ["train.pack_tokens=1", "train.feature_cache=false", "train.activation_checkpointing=true"]
    agree(runs("split", *grpo(whole, "grpo.beta=0.1", *other)), plain)


@pytest.mark.parametrize(("backend", "wrapper"), [("ddp", "DistributedDataParallel"), ("zero2", "DeepSpeedEngine")])
def test_two_ranks_that_are_stopped_and_resumed_equal_one(whole, plain, tmp_path, backend, wrapper):
    words = ["train", *grpo(whole, "grpo.beta=0.1", "train.pack_tokens=400"), f"output={tmp_path / 'run'}"]
    Job(words, backend, signal_at(2, signal.SIGTERM)).ends_with(128 + signal.SIGTERM)
    assert "Resuming from checkpoint-2" in Job(words, backend).ends_with(0)
    assert (record(tmp_path / "run")["world_size"], record(tmp_path / "run")["wrapper"]) == (2, wrapper)
    agree(tmp_path / "run", plain)


def test_a_rank_without_a_puzzle_stays_in_step_and_zero3_is_refused(runs, adapter, tmp_path):
    words = grpo(adapter, "train.batch_size=1", "grpo.group_size=8")
    Job(["train", *words, f"output={tmp_path / 'run'}"], "ddp").ends_with(0)
    agree(tmp_path / "run", runs("alone", *words))
    job = Job(["train", *words, f"output={tmp_path / 'other'}"], "zero3")
    assert all(job.wait()) and "use ZeRO-2 or DDP" in job.output


def test_resuming_is_exact_and_needs_the_same_parent(vcog, runs, adapter, tmp_path):
    words = grpo(adapter, "grpo.beta=0.1", "train.save_every=1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vcog_train.training.folder.RunFolder.prune", lambda *_: None)
        unbroken = runs("unbroken", *words)
    run = shutil.copytree(unbroken, tmp_path / "run", ignore=shutil.ignore_patterns("adapter", "checkpoint-[23]"))
    assert "is not the one that it started from" in vcog(
        "train",
        *words,
        f"model={unbroken / 'checkpoint-1'}",
        f"data.source={adapter}/data",
        f"output={run}",
        fails=True,
    )
    assert "Resuming from checkpoint-1" in vcog("train", *words, f"output={run}")
    assert distance(run, unbroken) == 0 and logged(run, "kl") == logged(unbroken, "kl")


def test_an_adapter_is_trained_on_and_its_history_goes_with_it(vcog, runs, whole, adapter, tmp_path):
    run = runs("continued", *grpo(adapter / "adapter", "train.learning_rate=1e-6"))
    facts, before = record(run), record(adapter)
    assert 0 < distance(run, adapter) < 1e-5 and any("visual" in name for name in weights(run))
    assert [facts[key] for key in ("base", "prompt")] == [before[key] for key in ("base", "prompt")]
    assert (facts["recipe"]["lora"], facts["recipe"]["image_size"]) == (before["recipe"]["lora"], 128)
    assert facts["data"]["counts"]["train"] == 2 < len(facts["templates"])
    assert facts["templates"] == record(whole)["templates"]
    assert (facts["parent"]["name"], facts["parent"]["parent"]["name"]) == ("adapter", "whole")

    vcog("eval", f"model={run}", "eval.max_new_tokens=4", "data.limit=2", f"output={tmp_path / 'scores'}")
    export = tmp_path / "export"
    vcog("export", run, "merge=false", f"output={export}")
    assert not any(str(run.parent).encode() in path.read_bytes() for path in export.rglob("*") if path.is_file())
    assert "give it as data.source=" in vcog("train", *grpo(export, f"base={whole}/model"), fails=True)
    again = runs("again", f"model={export}", f"base={whole}/model", f"data.source={adapter}/data", *QUICK)
    assert record(again)["templates"] == facts["templates"] and record(again)["recipe"]["lora"]["rank"] == 4
    assert logged(again, "loss")[0] != logged(adapter, "loss")[0] and distance(again, run) < 5e-3


def test_training_on_what_the_parent_held_out_is_said_and_recorded(vcog, whole, source, tmp_path):
    words = [f"model={whole / 'checkpoint-60'}", f"data.source={source}", "data.split=none", "train.whole=true"]
    out = vcog("train", *words, *QUICK, "train.batch_size=20", "train.max_steps=1", f"output={tmp_path}/run")
    held_out, facts = record(whole)["held_out_templates"], record(tmp_path / "run")
    assert f"trains on {len(held_out)} templates that whole/checkpoint-60 held out" in out
    assert held_out and set(held_out) < set(facts["templates"]) and not facts["held_out_templates"]


def test_a_curriculum_writes_no_features_and_its_likeness_to_raven_is_inherited(vcog, whole, tmp_path, monkeypatch):
    monkeypatch.setenv("VCOG_CACHE", str(tmp_path / "cache"))
    streamed = ["data.curriculum.enabled=true", "data.curriculum.source_share=0.5", "data.generator.greyscale=1"]
    streamed += ["data.generator.options=8", "data.generator.kinds=cycles,counts", "data.generator.cell_size=64"]
    vcog("train", *grpo(whole, *streamed, "train.precision=bf16"), f"output={tmp_path / 'first'}")
    assert not list((tmp_path / "cache").rglob("*.safetensors"))
    vcog("train", *grpo(tmp_path / "first", "data.curriculum.enabled=false"), f"output={tmp_path / 'second'}")
    likeness = [
        "raven_kinds" in record(run)["data"]["exposure"] for run in (whole, tmp_path / "first", tmp_path / "second")
    ]
    assert likeness == [False, True, True]


def test_a_generated_folder_says_whether_it_resembles_raven(vcog, train_words, tmp_path):
    vcog("generate", "count=2", "options=8", "greyscale=1", "kinds=counts", "cell_size=32", f"output={tmp_path}/data")
    vcog("train", *train_words(tmp_path / "run", f"data.source={tmp_path}/data", "train.max_steps=1"))
    assert "raven_kinds" in record(tmp_path / "run")["data"]["exposure"]


def test_a_quantised_adapter_stays_quantised(runs, whole, source):
    quantised = runs("4bit", f"model={whole}", f"data.source={source}", "train.quantize=4bit", *QUICK)
    run = runs("4bit-grpo", *grpo(quantised, "train.precision=bf16", "train.max_steps=1"))
    assert record(run)["recipe"]["train"]["quantize"] == "4bit" and logged(run, "grad_norm")[0] > 0


def test_what_cannot_work_gives_one_message_and_no_output(vcog, tiny_model, source, whole, adapter, tmp_path):
    stray = shutil.copytree(adapter / "adapter", tmp_path / "stray", ignore=shutil.ignore_patterns("vcog_*", "comp*"))
    for model, setting, message in [
        (tiny_model(), f"data.source={source}", "Teach the format first"),
        (whole, "grpo.max_new_tokens=5", "100% were cut off"),
        (whole, "grpo.max_new_tokens=5000", "train.max_length"),
        (whole, "train.whole=true", "trains a LoRA adapter"),
        ("nano", "seed=0", "trains a LoRA adapter"),
        (whole, "lora.dropout=0.1", "lora.dropout"),
        (adapter, f"base={whole / 'checkpoint-60'}", "not those that the run was trained from"),
        ("no/such-model", "grpo.rewards=nowhere:reward", "nowhere is neither in the working folder"),
        (whole, "grpo.rewards=answer=0", "nothing is rewarded"),
        (stray, "seed=0", "no record"),
    ]:
        assert message in vcog("train", *grpo(model, setting), f"output={tmp_path / 'run'}", fails=True)
        assert not (tmp_path / "run").exists()
    assert "as model=" in vcog("train", "recipe=vcog_grpo", f"output={tmp_path / 'run'}", fails=True)


def test_puzzles_without_scenes_earn_no_claims(vcog, whole, source, tmp_path):
    data = shutil.copytree(source, tmp_path / "data", ignore=shutil.ignore_patterns("puzzle.json", "generated.json"))
    words = grpo(whole, f"data.source={data}", "data.reasoning=none", "data.split=none", "train.max_steps=1")
    vcog("train", *words, f"output={tmp_path / 'run'}")
    entry = json.loads((tmp_path / "run" / "log.jsonl").read_text().splitlines()[0])
    assert "claims_reward" not in entry and entry["format_reward"] > 0
    assert entry["reward"] == pytest.approx(entry["answer_reward"] + 0.1 * entry["format_reward"])


def test_the_study_pairs_grpo_with_the_run_that_it_started_from(vcog, whole, source, tmp_path):
    quick = [*QUICK, "grpo.group_size=4", "grpo.max_new_tokens=120", "eval.max_new_tokens=8", "seeds=0"]
    printed = vcog("study", "grpo", f"model={whole}", f"data.source={source}", *quick, f"output={tmp_path}")
    assert record(tmp_path / "runs" / "grpo-seed0")["parent"]["name"] == "whole" and "from Supervised" in printed
    # With no source, GRPO takes its parent's.
    assert "then GRPO" in vcog("study", "grpo", "only=grpo", f"model={whole}", *quick, f"output={tmp_path / 'own'}")
