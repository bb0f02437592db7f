"""The last test drives the real lmms-eval, if VCOG_LMMS_PYTHON names the python of its environment."""

import csv
import json
import os
import sys

import pytest
from PIL import Image

QUICK = ["train.max_steps=1", "train.batch_size=2", "train.precision=fp32", "data.limit=2", "image_size=56"]

# Stands in for an environment's python. Like lmms-eval, it exits with 0 when a task fails.
STAND_IN = """#!{python}
import json, pathlib, sys
if sys.argv[1] == "-c":
    sys.exit(print("0.7.3"))
options = dict(word[2:].split("=", 1) for word in sys.argv[3:] if "=" in word)
model, task = pathlib.Path("model"), options["tasks"]
files = {{path.name: path.read_bytes().hex() for path in model.iterdir()}}
with open({calls!r}, "a") as file:
    print(json.dumps(options | {{"module": sys.argv[1:3], "files": files}}), file=file)
value = 0.8 if model.is_symlink() else 0.75
names = "mme_perception_score mme_cognition_score aAcc qAcc fAcc pope_accuracy pope_f1_score exact_match seed_all"
results = {{f"{{name}},none": value for name in [*names.split(), "seed_image"]}} | {{"exact_match_stderr,none": 0.1}}
if task != "broken":
    folder = pathlib.Path(options["output_path"], "model")
    folder.mkdir()
    found = {{"results": {{task: results}}, "n-samples": {{task: {{"effective": 9}}}}}}
    (folder / "2027_results.json").write_text(json.dumps(found))
"""


@pytest.fixture
def stand_in(tmp_path):
    path, calls = tmp_path / "python", tmp_path / "calls.jsonl"
    path.write_text(STAND_IN.format(python=sys.executable, calls=str(calls)))
    path.chmod(0o755)
    return f"lmms_eval.python={path}", lambda: [json.loads(line) for line in calls.read_text().splitlines()]


def read_table(output):
    with (output / "table6.csv").open() as file:
        return list(csv.DictReader(file))


def test_table6_compares_weights_alone_and_resumes(vcog, stand_in, tiny_model, source, tmp_path):
    python, calls = stand_in
    output = tmp_path / "with, comma"
    words = ["study", "table6", f"output={output}", f"model={tiny_model()}", f"data.source={source}", python, *QUICK]
    printed = vcog(*words, "lmms_eval.limit=9")
    assert [call["tasks"] for call in calls()] == ["mme", "pope", "vqav2_val", "scienceqa_img", "seedbench"] * 2
    assert "Not run without lmms_eval.judge=true" in printed
    base, tuned = calls()[0], calls()[5]
    assert (base["module"], base["model"], base["limit"]) == (["-m", "lmms_eval"], "qwen2_vl", "9")
    assert base["model_args"] == f"pretrained=model,device_map={base['device']}"
    assert {name for name, _ in base["files"].items() ^ tuned["files"].items()} == {"model.safetensors"}
    before, after = (row for row in read_table(output) if row["metric"] == "pope_accuracy")
    assert (before["score"], after["score"], after["change"], after["paper"]) == ("80.0", "75.0", "-5.0", "88.71")
    assert after["paper_differs"] == "model, questions, training split"
    assert not list(output.glob("lmms_eval/**/*.safetensors"))

    vcog(*words, "lmms_eval.limit=9", "lmms_eval.judge=true")
    assert [call["tasks"] for call in calls()[10:]] == ["hallusion_bench_image"] * 2
    full = read_table(output)
    vcog(*words, "lmms_eval.limit=5", "lmms_eval.tasks=pope", "only=base")
    assert [call["limit"] for call in calls()[12:]] == ["5"]
    assert sorted(map(str, read_table(output))) == sorted(map(str, full))  # the stand-in takes no notice of the limit
    vcog("report", output, f"output={tmp_path / 'report.html'}")
    assert "pope_f1_score" in (tmp_path / "report.html").read_text()


def test_a_silent_failure_stops_the_study_before_training(vcog, stand_in, tiny_model, source, tmp_path):
    words = [f"output={tmp_path / 'out'}", f"model={tiny_model()}", f"data.source={source}", stand_in[0]]
    assert "no result for broken" in vcog("study", "table6", *words, "lmms_eval.tasks=broken", fails=True)
    assert not (tmp_path / "out" / "runs").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["lmms_eval.python="], "environment of its own"),
        (["lmms_eval.python=/no/python"], "is not a program"),
        ([f"lmms_eval.python={sys.executable}"], "does not have lmms-eval"),
        (["lmms_eval.include_path=/no/tasks"], "is not a folder"),
        (["lmms_eval.limt=3"], "lmms_eval.limt is not valid"),
        (["lmms_eval.tasks=hallusion_bench_image"], "lmms_eval.judge=true"),
        (["eval.rounds=2"], "eval.rounds has no effect"),
        (["also=solver"], "solver is not one"),
    ],
)
def test_bad_settings_are_refused_at_once(words, cause, vcog, stand_in, tiny_model, tmp_path):
    output = tmp_path / "out"
    assert cause in vcog(
        "study", "table6", f"output={output}", f"model={tiny_model()}", stand_in[0], *words, fails=True
    )
    assert not output.exists()


def test_another_family_needs_its_backend_named(vcog, stand_in, tiny_model, tmp_path):
    words = ["study", "table6", f"output={tmp_path / 'out'}", f"model={tiny_model('idefics3')}", "only=base"]
    words += [stand_in[0], "lmms_eval.tasks=pope"]
    assert "lmms_eval.backend=" in vcog(*words, fails=True)
    vcog(*words, "lmms_eval.backend=theirs", "lmms_eval.model_args=max_pixels=9")
    (call,) = stand_in[1]()
    assert call["model"] == "theirs" and call["model_args"].endswith(",max_pixels=9")


@pytest.mark.skipif(not os.environ.get("VCOG_LMMS_PYTHON"), reason="VCOG_LMMS_PYTHON is not set")
def test_the_real_lmms_eval_scores_a_local_task(vcog, tiny_model, source, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    tasks, output = tmp_path / "tasks", tmp_path / "out"
    tasks.mkdir()
    questions = []
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (56, 56), colour).save(tasks / f"{colour}.png")
        questions.append({"image": str(tasks / f"{colour}.png"), "answer": colour})
    (tasks / "questions.json").write_text(json.dumps(questions))
    (tasks / "pictures.py").write_text("from PIL import Image\ndef load(doc): return [Image.open(doc['image'])]\n")
    (tasks / "colours.yaml").write_text(
        f"task: colours\ndataset_path: json\ndataset_kwargs: {{data_files: {{test: {tasks / 'questions.json'}}}}}\n"
        "test_split: test\noutput_type: generate_until\ndoc_to_visual: !function pictures.load\n"
        "doc_to_text: What colour is this? Answer in one word.\ndoc_to_target: answer\n"
        "generation_kwargs: {max_new_tokens: 3}\n"
        "metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]\n"
    )
    harness = [f"python={os.environ['VCOG_LMMS_PYTHON']}", "tasks=colours", f"include_path={tasks}"]
    words = [f"output={output}", f"model={tiny_model()}", f"data.source={source}", *QUICK, "train.learning_rate=1"]
    vcog("study", "table6", *words, "train.warmup=0", *(f"lmms_eval.{word}" for word in harness))

    assert [(row["metric"], row["questions"]) for row in read_table(output)] == [("exact_match", "3")] * 2
    base, tuned = (
        [json.loads(line)["filtered_resps"] for line in path.read_text().splitlines()]
        for path in sorted(output.rglob("*_samples_colours.jsonl"))
    )
    assert len(base) == 3 and base != tuned
