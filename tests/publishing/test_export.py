import json
import re
import shlex
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import yaml
from hub_server import READER, WRITER, serve
from markdown_it import MarkdownIt
from PIL import Image
from safetensors.torch import load_file
from tiny import FAMILIES
from transformers import AutoProcessor

from vcog_train.chat import THINK, Sample, chat_for
from vcog_train.cli.main import main
from vcog_train.compat import import_bitsandbytes_offline
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.memory import Memory
from vcog_train.model.provenance import public_record
from vcog_train.model.tokens import Tokenizer
from vcog_train.publishing import write as exporting
from vcog_train.publishing.card import model_card
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.export_record import ExportRecord
from vcog_train.suites.exposure import NOTES
from vcog_train.workflows.export import export

FILES = ["matrix.png", "A.png", "B.png", "C.png", "D.png"]
QUICK = ("train.max_steps=2", "train.save_every=1", "image_size=64", "eval.max_new_tokens=8")


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with serve(monkeypatch, tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def run(trained_run):
    return trained_run("qwen2_vl", *QUICK)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def build(run, *settings):
        output = tmp_path_factory.mktemp("exports") / "export"
        assert main(["export", str(run), f"output={output}", *settings]) == 0
        return output

    return build


@pytest.fixture
def puzzle(tmp_path, monkeypatch):
    """The example's files in the working folder: unequal sizes, partly transparent."""
    random = np.random.default_rng(0)
    for name, size in zip(FILES, [(200, 190), (64, 64), (31, 90), (17, 17), (100, 45)], strict=True):
        Image.fromarray(random.integers(0, 256, (*size, 4), np.uint8)).save(tmp_path / name)
    monkeypatch.chdir(tmp_path)


def record_of(folder):
    return json.loads((folder / "vcog.json").read_text())


def card_of(values):
    return model_card(ExportRecord.model_validate(values))


def examples(card):
    return [token.content for token in MarkdownIt().parse(card) if token.type == "fence"]


def run_example(folder, base=None):
    code = examples((folder / "README.md").read_text())[0].replace('MODEL = "."', f"MODEL = {str(folder)!r}")
    names = {}
    exec(re.sub(r"(?m)^BASE = .*", f"BASE = {str(base)!r}", code), names)
    return names


def training_ids(base, pictures):
    sample = Sample(
        Puzzle("p", "custom", "", pictures[0], tuple(pictures[1:]), 0, grid=3), tuple(range(len(pictures) - 1))
    )
    return Tokenizer(base.processor, base.family).prompt(chat_for(sample, THINK)).ids


def reply_of(said):
    return re.split(r"\n\n(?:No answer|Answer):", said)[0].strip()


@pytest.mark.parametrize(("family", "merge"), [*((f, "true") for f in FAMILIES), ("qwen2_vl", "no"), ("smolvlm", "no")])
def test_the_cards_example_replies_as_the_run(
    family, merge, trained_run, tiny_model, exported, puzzle, vcog, hub, tmp_path_factory
):
    run = trained_run(family, *QUICK)
    folder, base = exported(run, f"merge={merge}"), tiny_model(family)
    names = run_example(folder, base)
    ids = names["inputs"]["input_ids"][0].tolist()
    assert ids == training_ids(
        PretrainedVLM.open(str(base), 64), [Picture.from_file(folder.cwd() / name) for name in FILES]
    )
    # The base ships sampling and a repetition penalty.
    reply = names["processor"].decode(names["output"][0, len(ids) :]).strip()
    ask = ["ask", *FILES, "data.grid=3", "eval.max_new_tokens=8", "eval.precision=fp32"]
    assert reply == reply_of(vcog(*ask, f"model={run}"))
    assert reply == reply_of(vcog(*ask, f"model={folder}", *[f"base={base}"] * (merge == "no")))
    for path in folder.iterdir():
        assert str(tmp_path_factory.getbasetemp()).encode() not in path.read_bytes(), path.name
    assert sorted(path.name for path in folder.iterdir()) == record_of(folder)["export"]["files"]
    assert record_of(folder)["export"]["check"]["logit_difference"] < 1e-4 and not hub.requests
    generation = json.loads((folder / "generation_config.json").read_text())
    assert generation["eos_token_id"] == [2] and not generation["do_sample"] and "top_k" not in generation
    if merge == "true":
        config = (folder / "config.json").read_text()
        assert "vcog" not in config and json.loads(config)["text_config"]["use_cache"]
    else:
        assert not any("vis" in key for key in load_file(folder / "adapter_model.safetensors"))
        assert "only that folder's name" in (folder / "README.md").read_text()


@pytest.mark.parametrize("family", ["qwen2_vl", "qwen3_vl"])
def test_qwen_vl_utils_gives_the_tokens_of_training(family, trained_run, tiny_model, exported, puzzle):
    folder = exported(trained_run(family, *QUICK), "merge=true")
    names, base = run_example(folder), PretrainedVLM.open(str(tiny_model(family)), 64)
    code = examples((folder / "README.md").read_text())[1]
    sizes = [(5, 5), (30, 3000), (700, 700), (42, 43), (48, 80), *np.random.default_rng(0).integers(10, 200, (45, 2))]
    for start in range(0, len(sizes), 5):
        images = [Image.new("RGB", tuple(map(int, size))) for size in sizes[start : start + 5]]
        for part, image in zip(names["content"][1::2], images, strict=True):
            part["image"] = image
        exec(code, names)
        assert names["inputs"]["input_ids"][0].tolist() == training_ids(
            base, [Picture.from_image("", i) for i in images]
        )
    assert names["model"].generate(**names["inputs"]).shape[1] > names["inputs"]["input_ids"].shape[1]


def test_a_hub_snapshot_that_was_changed_in_place_is_refused(tiny_model, train_words, vcog, tmp_path):
    base = shutil.copytree(tiny_model(), tmp_path / "models--me--tiny" / "snapshots" / ("a" * 40))
    vcog("train", *train_words(tmp_path / "run", f"model={base}", "train.max_steps=1"))
    shutil.copyfile(tiny_model(seed=1) / "model.safetensors", base / "model.safetensors")
    output = f"output={tmp_path / 'out'}"
    assert "not those" in vcog("eval", f"model={tmp_path / 'run'}", "eval.max_new_tokens=2", output, fails=True)
    assert "not those" in vcog("export", tmp_path / "run", output, fails=True)


def test_an_old_style_base_keeps_the_runs_size_and_loses_its_paths(tiny_model, train_words, vcog, tmp_path):
    base = shutil.copytree(tiny_model(), tmp_path / "models--me--tiny" / "snapshots" / ("a" * 40))
    images = json.loads((base / "processor_config.json").read_text())["image_processor"]
    images = {key: value for key, value in images.items() if key != "size"}
    limits = {"min_pixels": 3136, "max_pixels": 12_845_056, "processor_class": "Qwen2VLProcessor"}
    (base / "preprocessor_config.json").write_text(json.dumps(images | limits))
    (base / "processor_config.json").unlink()
    for name, more in {"tokenizer_config.json": {}, "config.json": {"use_cache": False}}.items():
        more |= {"_name_or_path": "/home/someone/model", "special_tokens_map_file": "/home/someone/map.json"}
        (base / name).write_text(json.dumps(json.loads((base / name).read_text()) | more))
    vcog("train", *train_words(tmp_path / "run", f"model={base}", "train.max_steps=1", "image_size=224"))
    vcog("export", tmp_path / "run", f"output={tmp_path / 'out'}", "merge=true")
    inputs = AutoProcessor.from_pretrained(tmp_path / "out")(
        text=["<|image_pad|>"], images=[Image.new("RGB", (700, 700))]
    )
    assert len(inputs["input_ids"][0]) == 64
    assert not any(b"/home/someone" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert '"use_cache": false' not in (tmp_path / "out" / "config.json").read_text()
    assert record_of(tmp_path / "out")["base"].items() >= {"name": "me/tiny", "revision": "a" * 40}.items()


def test_an_export_from_python_says_what_it_wrote_and_where(run, hub, tmp_path, capfd):
    capfd.readouterr()
    written = export(str(run), str(tmp_path / "out"))
    assert (written.folder, written.url) == (tmp_path / "out", None) and capfd.readouterr().out == ""
    assert written.record.stored() == record_of(written.folder) and written.record.export.check.same_answers == 2
    uploaded = export(written.folder, repo="me/tuned")
    assert uploaded.url.endswith("me/tuned") and uploaded.record.export == written.record.export
    assert len(repr(uploaded)) < 300


def test_a_bf16_merge_reports_its_drift(run, vcog, tmp_path):
    said = vcog("export", run, f"output={tmp_path / 'out'}", "merge=true", "precision=bf16")
    check = record_of(tmp_path / "out")["export"]["check"]
    assert check["logit_difference"] > 1e-3 and 1e-3 < check["update_error"] < 0.2
    assert 0.7 * check["tokens"] < check["same_tokens"] <= check["tokens"]
    assert {tensor.dtype for tensor in load_file(tmp_path / "out" / "model.safetensors").values()} == {torch.bfloat16}
    for text in (said, (tmp_path / "out" / "README.md").read_text()):
        assert f"{check['update_error']:.1%}" in text and f"answer on {check['same_answers']} of 4" in text


def test_a_vision_adapter_is_merged_unless_told_otherwise(trained_run, exported):
    run = trained_run("qwen2_vl", *QUICK, "lora.targets=language,vision")
    assert (exported(run) / "model.safetensors").exists()
    assert "also tunes the vision side" in (exported(run, "merge=false") / "README.md").read_text()


def test_a_four_bit_run_keeps_its_quantised_base(trained_run, tiny_model, exported, puzzle, monkeypatch):
    import_bitsandbytes_offline()
    layers = pytest.importorskip("bitsandbytes.nn.modules")
    monkeypatch.setattr(layers, "has_avx512bf16", lambda: False)  # that kernel needs wider layers than the tiny model's
    run = trained_run("qwen2_vl", *QUICK, "train.quantize=4bit")
    adapter, merged = run_example(exported(run), tiny_model()), run_example(exported(run, "merge=true"))
    assert adapter["model"].is_loaded_in_4bit and not hasattr(merged["model"].config, "quantization_config")
    with torch.no_grad():
        ours, theirs = (names["model"](**names["inputs"]).logits for names in (adapter, merged))
    assert (ours - theirs).abs().mean() < 0.02


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("chat_template.jinja", "assistant", "helper", "other tokens"),
        ("processor_config.json", "0.48145466", "0.4", "other pixels"),
        ("config.json", '"rope_theta": 100.0', '"rope_theta": 90.0', "logits differ"),
    ],
)
def test_an_export_that_fails_its_check_is_not_kept(name, old, new, message, run, vcog, tmp_path, monkeypatch):
    def spoil(stage):
        if (stage / name).exists():
            (stage / name).write_text((stage / name).read_text().replace(old, new))

    monkeypatch.setattr(exporting, "forget_origins", spoil)
    assert message in vcog("export", run, f"output={tmp_path / 'out'}", "merge=true", "precision=bf16", fails=True)
    assert not list(tmp_path.iterdir())


def test_a_stopped_export_leaves_nothing(run, tmp_path, monkeypatch):
    def interrupt(*given, **options):
        assert not (tmp_path / "out").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(exporting, "load_stock", interrupt)
    assert main(["export", str(run), f"output={tmp_path / 'out'}"]) == 130 and not list(tmp_path.iterdir())


def test_mistakes_are_refused_before_any_model_is_loaded(run, tiny_model, vcog, tmp_path, monkeypatch, hub):
    monkeypatch.setattr(PretrainedVLM, "load", None)
    out = f"output={tmp_path / 'out'}"
    empty = shutil.copytree(run, tmp_path / "empty")
    (empty / "adapter" / "adapter_model.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    for words, message in [
        ([run], "say where"),
        (["runs/typo", out], "is not a run"),
        ([tiny_model(), out], "is not a run"),
        ([empty, out], "is damaged"),
        ([run, out, "merged=true"], "Did you mean merge"),
        ([run, out, "public=true"], "needs repo="),
        ([run, f"output={empty}"], "already exists"),
        ([run, out, "repo=name"], "OWNER/NAME"),
        ([run, out, "base_id=/models/base"], "OWNER/NAME"),
        ([run, out, f"base={tiny_model(seed=1)}"], "not those that the run was trained from"),
        ([run, out, "scores=nowhere"], "does not exist"),
    ]:
        assert message in vcog("export", *words, fails=True)
    monkeypatch.setattr(Memory, "of", lambda device: Memory(2**30, 2**30, "memory"))
    assert "GiB free" in vcog("export", run, out, fails=True)
    assert list(tmp_path.iterdir()) == [empty] and not hub.requests


def test_the_card_has_only_these_weights_scores_and_says_what_they_are(run, vcog, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")

    def card(name, source=run, *settings):
        vcog("export", source, f"output={tmp_path / name}", *settings)
        return (tmp_path / name / "README.md").read_text().split("## Scores")[1].split("## Use")[0]

    vcog("eval", f"model={run}", f"output={tmp_path / 'train'}", "eval.split=train", "data.limit=3")
    first = card("first")
    assert "No test score" in first and "includes the training split" in first and "limit=3" in first

    vcog("eval", f"model={run}", f"output={tmp_path / 'test'}", "image_size=84")
    tests, others = card("second", run, f"scores={tmp_path / 'test'}").split("not test scores")
    score = json.loads((tmp_path / "test" / "metrics.json").read_text())["benchmarks"]["generated"]
    (row,) = re.findall(r"(?m)^\| generated .*", tests)
    cells = [cell.strip() for cell in row.split("|")]
    assert cells[2].startswith("test") and f"({score['correct']}/7" in cells[3] and "another image size" in cells[7]
    assert cells[4:7] == [
        "{:.1%} to {:.1%}".format(*score["interval"]),
        "25.0%",
        f"{score['options_only']['accuracy']:.1%}",
    ]
    assert "training split" in others and "another" not in others

    record = record_of(tmp_path / "second")
    (tested,) = (score for score in record["export"]["scores"] if score["scored"] == ["test"])
    tested["by_training"] = {"seen": tested["by_training"]["unseen"]}
    assert "No test score" not in card_of(record)
    record["recipe"]["data"]["split"] = "none"  # so what was scored as `test` was trained on
    assert "No test score" in card_of(record)

    checkpoint = run / "checkpoint-1"
    unscored = "**No test score has been measured for these weights.**"
    assert card("third", checkpoint).strip() == f"{unscored}\n\n{NOTES['mars_look']}"
    assert "1 (a checkpoint), " in (tmp_path / "third" / "README.md").read_text()
    words = [checkpoint, f"output={tmp_path / 'no'}", f"scores={tmp_path / 'test'}"]
    assert "is not an evaluation of" in vcog("export", *words, fails=True)


def test_users_text_stays_text_and_mars_is_non_commercial(run, exported):
    record = record_of(exported(run, "merge=no"))
    odd = "a|b <i>c</i> [d](e) *f* _g_ `h` &amp; '\"\n```\n# i {{ 1 }}"
    record["base"]["name"] = record["prompt"]["system"] = record["data"]["source"] = odd
    record["data"]["benchmarks"] = ["mars"]
    record["recipe"]["data"] |= {"reasoning": "teacher", "annotations": "notes/mine.json"}
    record["recipe"]["data"]["teacher"]["model"] = "openai:/srv/models/big"
    private = ExportRecord.model_validate(record)
    record |= public_record(private, private.base).stored()
    card = card_of(record)
    assert "/srv" not in str(record) and "notes/" not in str(record) and "Written by a model, big" in card
    _, metadata, body = card.split("---\n", 2)
    assert yaml.safe_load(metadata)["license"] == "cc-by-nc-3.0" and "non-commercial use only" in body
    page = MarkdownIt().enable("table").render(body)
    assert not re.search("<(i|a|em)[ >]", page) and page.count("<h1>") == 1 and "<td>a|b &lt;i&gt;c" in page
    names = {}
    exec("\n".join(re.findall(r"(?m)^(?:BASE|system) = .*", examples(body)[0])), names)
    assert names["BASE"] == names["system"] == odd


def test_uploads_are_private_replace_each_other_and_load_by_id(run, tiny_model, source, hub, vcog, puzzle, tmp_path):
    hub.add("models/me/base", tiny_model())
    ask = ["ask", *FILES, "data.grid=3", "eval.max_new_tokens=8", "eval.precision=fp32"]
    reply = reply_of(vcog(*ask, f"model={run}"))
    for commits, merge in enumerate([False, True, False], 1):
        assert "(private)" in vcog("export", run, "repo=me/tuned", "base_id=me/base", f"merge={merge}")
        repo = hub.repos["models/me/tuned"]
        listed = json.loads(repo.files["vcog.json"])["export"]["files"]
        assert repo.private and repo.commits == commits and set(repo.files) - {"notes.txt"} == set(listed)
        assert ("config.json" in repo.files, "adapter_config.json" in repo.files) == (merge, not merge)
        assert not any(str(tmp_path.parent).encode() in data for data in repo.files.values())
        assert ("notes.txt" in repo.files) == (commits > 1)
        repo.files["notes.txt"] = b"the user's own"
        assert reply_of(vcog(*ask, "model=me/tuned")) == reply
        names = {}
        exec(examples(repo.files["README.md"].decode())[0], names)
        assert names["processor"].decode(names["output"][0, -8:]).strip() == reply
    vcog("eval", "model=me/tuned", f"data.source={source}", f"output={tmp_path / 'scores'}")
    metrics = json.loads((tmp_path / "scores" / "metrics.json").read_text())
    assert metrics["benchmarks"]["generated"]["by_training"]["unseen"]["total"] == 7


def test_a_run_on_a_hub_model_pins_its_commit(tiny_model, train_words, hub, vcog, tmp_path):
    sha = hub.add("models/me/base", tiny_model()).sha
    vcog("train", *train_words(tmp_path / "run", "model=me/base", "train.max_steps=1"))
    vcog("export", tmp_path / "run", f"output={tmp_path / 'out'}")
    config = json.loads((tmp_path / "out" / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("me/base", sha)
    assert "base_model: me/base" in (tmp_path / "out" / "README.md").read_text()


@pytest.mark.parametrize(
    ("token", "words", "message"),
    [
        ("", ["repo=me/new"], "needs a Hugging Face token"),
        ("hf_expired_secret", ["repo=me/new"], "refused your token"),
        (READER, ["repo=me/new"], "refused your token"),
        (READER, ["repo=me/closed"], "refused your token"),
        (WRITER, ["repo=you/new"], "refused your token"),
        (WRITER, ["repo=me/open"], "exists and is public"),
        (WRITER, ["repo=me/closed", "public=true"], "exists and is private"),
        (WRITER, ["repo=me/other"], "did not export"),
    ],
)
def test_an_upload_that_cannot_work_is_refused_first(token, words, message, run, hub, vcog, tmp_path, monkeypatch):
    hub.add("models/me/open")
    hub.add("models/me/closed", private=True)
    hub.add("models/me/other", private=True).files["model.safetensors"] = b"precious"
    monkeypatch.setenv("HF_TOKEN", token)
    monkeypatch.setattr(PretrainedVLM, "load", None)
    said = vcog("export", run, f"output={tmp_path / 'out'}", *words, fails=True)
    assert message in said and "secret" not in said and not (tmp_path / "out").exists()
    assert len(hub.repos) == 3 and not any(repo.commits for repo in hub.repos.values())


def test_a_failed_upload_is_retried_from_the_kept_export(run, hub, vcog, monkeypatch):
    hub.refuse_commits = True
    said = vcog("export", run, "repo=me/tuned", "public=true", fails=True)
    retry = shlex.split(said.split("run: ")[1])
    repo, hub.refuse_commits = hub.repos["models/me/tuned"], False
    assert not repo.files
    monkeypatch.setattr(PretrainedVLM, "load", None)
    (run / retry[2] / "private-notes.txt").write_text("not part of the export")
    vcog(*retry[1:])
    assert not repo.private and "adapter_model.safetensors" in repo.files and "private-notes.txt" not in repo.files
