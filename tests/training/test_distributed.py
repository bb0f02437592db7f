"""Two real processes under DDP, ZeRO-2 and ZeRO-3. Several wrong launches exit 0, so each test checks what ran."""

import json
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from jobs import DEADLINE, Job, distance, free_port, launch, logged, record, wait_for, weights
from mishaps import at_step, note_encodings, print_precision, signal_at

from vcog_train.chat import THINK, Sample, write_reply
from vcog_train.cli.main import main
from vcog_train.data_prep.prepared import Prepared
from vcog_train.runs.layout import checkpoints
from vcog_train.runs.seal import damage

SCRIPT = Path(__file__).parents[2] / "train.py"
# Seven puzzles of unequal length, a pack each: a rank accumulates four, and one rank's last is a filler. The third
# update has six. The gradients' norms lie on both sides of the limit for clipping.
UNEVEN = ["train.batch_size=7", "train.pack_tokens=1", "train.max_grad_norm=0.6", "train.learning_rate=1e-3"]
WRAPPERS = {"ddp": "DistributedDataParallel", "zero2": "DeepSpeedEngine", "zero3": "DeepSpeedEngine"}


@pytest.fixture(scope="module")
def alone(train_words, tmp_path_factory):
    """The same recipe in one process, with each update in one pack."""
    run = tmp_path_factory.mktemp("alone") / "run"
    assert main(["train", *train_words(run, *UNEVEN, "train.pack_tokens=100000")]) == 0
    assert record(run)["packs_per_update"] == 1
    assert min(logged(run, "grad_norm")) < 0.6 < max(logged(run, "grad_norm"))
    assert (
        len(
            {len(write_reply(Sample.shuffled(p, 0), THINK.think)) for p in Prepared.open(run / "data").puzzles("train")}
        )
        > 5
    )
    assert all(abs(tensor).max() > 50 * 2e-5 for name, tensor in weights(run).items() if "lora_B" in name)
    return run


def finish(command, folder, env=None):
    with launch(command, folder, env) as process:
        code = process.wait(DEADLINE)
    output = (folder / "output.txt").read_text()
    assert code == 0, output
    return output


def assert_same_model(run, alone, backend):
    facts, [parameters], [trained] = record(run), *map(record(alone).get, ("parameters_per_rank", "optimised_per_rank"))
    assert (facts["backend"], facts["wrapper"], facts["world_size"]) == (backend, WRAPPERS[backend], 2)
    assert facts["parameters_per_rank"] == [parameters // 2 if backend == "zero3" else parameters] * 2
    assert facts["optimised_per_rank"] == [trained if backend == "ddp" else trained // 2] * 2
    assert facts["packs_per_update"] == 4
    for name in ("grad_norm", "loss", "validation_loss", "learning_rate"):  # the norm is from before clipping
        assert logged(run, name) == pytest.approx(logged(alone, name), rel=1e-5)
    assert distance(run, alone) < 2e-5


@pytest.mark.parametrize("backend", WRAPPERS)
def test_each_bundled_config_gives_the_model_of_one_process(backend, alone, train_words, tiny_model, vcog, tmp_path):
    from peft import PeftModel
    from transformers import AutoModelForImageTextToText

    run, config = tmp_path / "run", vcog("configs", backend).strip()
    command = [
        "accelerate",
        "launch",
        "--config_file",
        config,
        "--num_processes",
        2,
        "--main_process_port",
        free_port(),
    ]
    command += ["--mixed_precision", "fp16", "--gradient_accumulation_steps", 3, "--gradient_clipping", 1e-3]  # ignored
    output = finish([*command, "-m", "vcog_train", "train", *train_words(run, *UNEVEN)], tmp_path)

    assert_same_model(run, alone, backend)
    assert output.count("Finished") == 1 and "Warning" not in output and "mismatch" not in output
    for saved in checkpoints(run):
        assert {name: w.shape for name, w in weights(run, saved.name).items()} == {
            name: w.shape for name, w in weights(alone).items()
        }

    def logits(adapter):  # by stock PEFT, in a process that took no part in the training
        model = AutoModelForImageTextToText.from_pretrained(tiny_model())
        model = PeftModel.from_pretrained(model, adapter, strict_adapter_check="error") if adapter else model
        return model(input_ids=torch.arange(10, 40)[None]).logits

    assert torch.allclose(logits(run / "adapter"), logits(alone / "adapter"), atol=1e-4)
    assert not torch.allclose(logits(run / "adapter"), logits(None), atol=1e-2)


def test_a_launch_with_no_config_trains_in_one_process(alone, train_words, tmp_path):
    run = tmp_path / "run"
    finish(["accelerate", "launch", SCRIPT, "recipe=vcog", *train_words(run, *UNEVEN)], tmp_path)
    assert (record(run)["backend"], record(run)["world_size"]) == ("single", 1)
    assert distance(run, alone) < 2e-5


@pytest.mark.parametrize(("config", "number"), [("single_gpu", signal.SIGINT), ("ddp", signal.SIGTERM)])
def test_a_signal_to_the_launcher_saves(config, number, train_words, vcog, tmp_path):
    run = tmp_path / "run"
    cores = sorted(os.sched_getaffinity(0))[:2]  # with no GPUs to count, `num_processes: auto` counts these
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), "accelerate", "launch"]
    command += ["--config_file", vcog("configs", config).strip(), "--main_process_port", free_port(), SCRIPT]
    with launch([*command, *train_words(run, "train.max_steps=100000", "train.save_every=100000")], tmp_path) as job:
        wait_for(lambda: job.poll() is not None or ((run / "log.jsonl").exists() and (run / "log.jsonl").read_text()))
        job.send_signal(number)
        job.wait(DEADLINE)
    output, step = (tmp_path / "output.txt").read_text(), logged(run, "step")[-1]
    assert output.count(f"Stopped and saved at step {step}.") == 1, output
    assert damage(run / f"checkpoint-{step}", resuming=True) is None
    assert record(run)["world_size"] == (len(cores) if config == "ddp" else 1)


@pytest.mark.parametrize("backend", ["ddp", "zero3"])
def test_the_configs_also_suit_a_machine_with_one_device(backend, alone, train_words, tmp_path):
    Job(["train", *train_words(tmp_path / "run", *UNEVEN)], backend, size=1).ends_with(0)
    assert distance(tmp_path / "run", alone) < 2e-5


def test_the_slurm_example_trains_on_two_machines_that_share_no_disk(alone, train_words, vcog, tmp_path):
    stand_ins = {
        "scontrol": "echo 127.0.0.1; echo 127.0.0.1",
        "srun": """shift
            for node in 0 1; do
                (mkdir $node; cd $node; SLURM_NODEID=$node VCOG_CACHE=$PWD/cache exec "$@" 2> errors.txt) &
            done
            wait -n && wait -n || { cat */errors.txt; kill $(jobs -p); exit 1; }""",  # as --kill-on-bad-exit does
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_NODELIST": "two", "SLURM_JOB_NUM_NODES": "2", "SLURM_GPUS_ON_NODE": "1"}
    command = ["bash", vcog("configs", "slurm").strip(), *train_words("run", *UNEVEN)]
    output = finish(command, tmp_path, slurm | {"MASTER_PORT": str(free_port())})

    for node in "01":
        assert_same_model(tmp_path / node / "run", alone, "zero2")
        assert f" {len(list(tmp_path.glob(f'{node}/cache/features/*/*/*.safetensors')))} distinct images" in output


@pytest.mark.parametrize("backend", ["zero2", "zero3"])
def test_two_machines_encode_each_image_once_and_resume(backend, alone, train_words, tmp_path):
    machines, encoded = [tmp_path / "0", tmp_path / "1"], tmp_path / "encoded.txt"
    for machine in machines:
        machine.mkdir()
    words, stop = ["train", *train_words("run", *UNEVEN)], signal_at(1, signal.SIGTERM, only_rank=1)
    Job(words, backend, partial(note_encodings, encoded, stop), machines).ends_with(143)
    ranks, images = zip(*map(str.split, encoded.read_text().splitlines()), strict=True)
    assert abs(ranks.count("0") - ranks.count("1")) <= 1
    for machine in machines:
        assert sorted(images) == sorted(path.stem for path in machine.glob("cache/features/*/*/*"))

    shutil.move(machines[1] / "run", machines[1] / "moved")  # as if the job had been given another machine
    assert "on some of the machines only" in Job(words, backend, machines=machines).ends_with(2)
    shutil.move(machines[1] / "moved", machines[1] / "run")
    assert "give each machine its old rank" in Job(words, backend, machines=machines[::-1]).ends_with(2)

    encoded.unlink()
    shutil.rmtree(machines[1] / "cache")
    output = Job(words, backend, partial(note_encodings, encoded, None), machines).ends_with(0)
    assert "Resuming from checkpoint-1" in output and not encoded.exists()
    for machine in machines:
        assert_same_model(machine / "run", alone, backend)


def test_machines_with_different_recipes_or_weights_are_refused(train_words, tiny_model, tmp_path):
    machines = [tmp_path / "0", tmp_path / "1"]
    for seed, machine in enumerate(machines):
        shutil.copytree(tiny_model(seed=seed), machine / "model")
        (machine / "own.yaml").write_text(f"seed: {seed}")
    for setting, named in [("recipe=own.yaml", "seed"), ("model=./model", "the weights of model=./model")]:
        job = Job(["train", *train_words("run", setting)], "ddp", machines=machines)
        assert f"the machines of this job differ in {named}" in job.ends_with(2)
    assert not list(tmp_path.glob("*/run"))


@pytest.mark.parametrize(("backend", "family"), [("zero2", "smolvlm"), ("zero3", "qwen3_vl")])
def test_vision_lora_with_checkpointing_in_bf16(backend, family, train_words, vcog, tmp_path):
    settings = ["train.precision=bf16", "lora.targets=language,vision,merger", "train.activation_checkpointing=true"]
    settings += ["train.max_steps=2", "train.batch_size=3", "train.pack_tokens=1", "train.vision_learning_rate=1e-4"]
    run, alone = tmp_path / "run", tmp_path / "alone"
    job = Job(["train", *train_words(run, *settings, family=family)], backend, at_step(2, print_precision))
    assert job.ends_with(0).count("weights {torch.bfloat16}, rotary {torch.float32}") == 2
    vcog("train", *train_words(alone, *settings, family=family))

    assert logged(run, "grad_norm") == pytest.approx(logged(alone, "grad_norm"), rel=0.05)
    for each in (run, alone):
        ups = {name: torch.from_numpy(tensor) for name, tensor in weights(each).items() if "lora_B" in name}
        assert record(each)["checkpointing"] and any("vis" in name for name in ups)
        assert all(up.any() for up in ups.values())
        assert all(not torch.equal(up, up.bfloat16().float()) for up in ups.values())  # the fp32 copies were saved


def test_evaluation_on_two_ranks_scores_each_puzzle_once(alone, vcog, tmp_path):
    words = ["eval", f"model={alone}", "eval.max_new_tokens=6", "eval.likelihood=true", "eval.precision=fp32"]
    vcog(*words, f"output={tmp_path / 'one'}")
    Job([*words, f"output={tmp_path / 'two'}"], "ddp").ends_with(0)

    one, two = ([*map(json.loads, (tmp_path / name / "predictions.jsonl").open())] for name in ("one", "two"))
    assert len({prediction["id"] for prediction in two}) == len(two) == 7 and two == one
    one, two = (json.loads((tmp_path / name / "metrics.json").read_text()) for name in ("one", "two"))
    assert two["benchmarks"] == one["benchmarks"] and (one["batch_size"], two["batch_size"]) == (7, 4)


def test_launches_that_cannot_work_are_refused(train_words, vcog, tmp_path):
    words = ["train", *train_words(tmp_path / "run")]
    assert "use ZeRO-2 or DDP" in Job([*words, "train.quantize=4bit"], "zero3").ends_with(2)
    assert "use stage 2 or 3" in Job(words, "zero0").ends_with(2)
    assert "FSDP is not supported" in Job(words, env={"ACCELERATE_USE_FSDP": "true"}).ends_with(2)
    assert "ddp, multi_node, single_gpu, slurm, zero2, zero3" in vcog("configs", "zero4", fails=True)
    assert not list(tmp_path.iterdir())
