"""The model card of an export, from its record."""

import re
from importlib.resources import files

import jinja2
import yaml

from vcog_train.config import Grpo
from vcog_train.publishing.card_example import Example
from vcog_train.puzzles.images import LARGE_PIXELS, REDUCED_PIXELS
from vcog_train.puzzles.words import listed
from vcog_train.runs.export_record import CardScore, ExportDetails, ExportRecord
from vcog_train.suites import CUSTOM, MARS, RAVEN_SPLIT, Benchmark, benchmark_named
from vcog_train.suites.exposure import exposure_notes

CARD = "README.md"

_THIS_FOLDER = 'MODEL = "."  # this folder'
_TESTS = {"test", "ood", RAVEN_SPLIT}
_SPLITS = {
    "official": "RAVEN's own, by the names of its files; any other puzzles by template",
    "paper": "The paper's: it trained on recolourings of the test puzzles",
    "none": "None: no puzzle was held out",
    "recoloured_test": "Leaking on purpose: it trained on recoloured copies of the test puzzles",
    "recoloured_train": "By template, with recoloured copies of puzzles from the training templates",
}
_REWARDS = {"answer": "the answer", "format": "the format", "claims": "true claims"}
_HUB_ID = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:@.*)?")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def model_card(record: ExportRecord) -> str:
    from vcog_train.model.families import FAMILIES

    export, recipe = record.export, record.recipe
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": _text, "code": repr, "percent": "{:.1%}".format}
    template = environment.from_string(
        files("vcog_train.publishing").joinpath("card.md.jinja").read_text(encoding="utf-8")
    )
    return template.render(
        record=record,
        export=export,
        recipe=recipe,
        base=record.base,
        prompt=record.prompt,
        shown=record.shown,
        example=Example.of(record.shown, record.prompt),
        large_pixels=LARGE_PIXELS,
        reduced_pixels=REDUCED_PIXELS,
        metadata=yaml.safe_dump(_metadata(record), sort_keys=False),
        this_folder=_THIS_FOLDER,
        licences=dict.fromkeys(benchmark.licence_note for benchmark in _benchmarks(record)),
        split=_split(record),
        from_scratch=record.from_scratch,
        rewards=_rewards(recipe.grpo),
        uses_qwen_vl_utils=FAMILIES[export.model_type].uses_qwen_vl_utils,
        exposure_notes=exposure_notes(record.data.exposure),
        tests=[score for score in export.scores if _is_test(score, record)],
        others=[score for score in export.scores if not _is_test(score, record)],
        check=check_summary(export),
    )


def for_hub(card: str, repo: str) -> str:
    """The card with an example that loads from the Hub."""
    return card.replace(f"\n{_THIS_FOLDER}\n", f"\nMODEL = {repo!r}\n", 1)


def check_summary(export: ExportDetails) -> str:
    check, trained = export.check, "adapter" if export.adapter else "weights"
    summary = (
        f"Reloaded with stock transformers and compared with the run's {trained} in {export.dtype}, on "
        f"{check.puzzles} puzzles with their reference replies given: input ids and pixels equal "
        f"those of training, logits differ by at most {check.logit_difference:.2g}, the likeliest token is the same "
        f"at {check.same_tokens} of {check.tokens} places, and the answer on {check.same_answers} of "
        f"{check.puzzles} puzzles."
    )
    if export.merged and export.adapter and export.dtype == "bfloat16":
        summary += (
            f" Rounding the merged weights to bf16 adds an error of {check.update_error:.1%} of the adapter's "
            "update. The adapter, or a merge with `precision=fp32`, has no such drift."
        )
    return summary


def _is_test(score: CardScore, record: ExportRecord) -> bool:
    """What another split calls `test` can be what this run was trained on, and the other way round."""
    trained_under, unseen = record.recipe.data.split, score.by_training.get("unseen")
    counts_seen = "seen" in score.by_training and not score.including_seen
    if score.benchmark == MARS.name and MARS.name not in record.data.benchmarks:
        return not counts_seen
    sources = [record.data.source, *(parent.source for parent in record.ancestors)]
    if unseen and unseen.total == score.total and score.source not in sources:  # its splits are nothing to this run
        return True
    leaks = counts_seen and (score.split != trained_under or trained_under == "recoloured_test")
    return set(score.scored) <= _TESTS and not leaks


def _rewards(grpo: Grpo) -> str:
    return listed([f"{weight} for {_REWARDS.get(name, name)}" for name, weight in grpo.weights.items()])


def _benchmarks(record: ExportRecord) -> list[Benchmark]:
    return [benchmark_named(name) for name in record.data.benchmarks]


def _split(record: ExportRecord) -> str:
    data = record.recipe.data
    if data.split != "templates":
        return _SPLITS[data.split]
    if data.source == "generated":
        if data.generator.hold_out_templates:
            return "By template"
        return "Separately generated puzzles, which may share their templates with training puzzles"
    trained_on = [benchmark for benchmark in _benchmarks(record) if benchmark.trainable] or [CUSTOM]
    dealt = "; ".join(f"{benchmark.name} puzzles {benchmark.dealt}" for benchmark in trained_on)
    if record.first_format == 1:
        return f"Dealt by vcog-train, whatever split the source states: {dealt}"
    return f"The source's own, where it states one. Otherwise: {dealt}"


def _metadata(record: ExportRecord) -> dict[str, object]:
    merged, base = record.export.merged, record.base
    method = ["lora"] if record.export.adapter else []
    metadata: dict[str, object] = {
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "image-text-to-text",
        "tags": ["vcog-train", *method, "matrix-reasoning"],
    }
    if licences := [benchmark.hub_licence for benchmark in _benchmarks(record) if benchmark.hub_licence]:
        metadata["license"] = licences[0]
    if base.on_hub:  # the Hub refuses any other name here
        metadata |= {"base_model": base.name, "base_model_relation": "finetune" if merged else "adapter"}
    if match := _HUB_ID.fullmatch(record.data.source):
        metadata["datasets"] = [match[1]]
    return metadata


def _text(value: object) -> str:
    """On one line, and with nothing that Markdown would read as markup, HTML or a link."""
    return _MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(str(value).split()))
