"""The model card of an export, from its record."""

import re
from importlib.resources import files
from typing import Any

import jinja2
import yaml

from vcog_train.puzzles.names import RAVEN_NOTE, licence_note
from vcog_train.runs.resolving import first_format, is_from_scratch

CARD = "README.md"

_THIS_FOLDER = 'MODEL = "."  # this folder'
_TESTS = {"test", "ood", "raven"}
_SPLITS = {
    "paper": "The paper's: it trained on recolourings of the test puzzles",
    "none": "None: no puzzle was held out",
    "recoloured_test": "Leaking on purpose: it trained on recoloured copies of the test puzzles",
    "recoloured_train": "By template, with recoloured copies of puzzles from the training templates",
}
_HUB_ID = re.compile(r"hf:([\w.-]+/[\w.-]+)(?:@.*)?")
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def model_card(record: dict[str, Any]) -> str:
    export, recipe = record["export"], record["recipe"]
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": _text, "code": repr, "percent": "{:.1%}".format}
    template = environment.from_string(
        files("vcog_train.publishing").joinpath("card.md.jinja").read_text(encoding="utf-8")
    )
    return template.render(
        record=record,
        export=export,
        recipe=recipe,
        base=record["base"],
        prompt=record["prompt"],
        metadata=yaml.safe_dump(_metadata(record), sort_keys=False),
        this_folder=_THIS_FOLDER,
        licences=dict.fromkeys(map(licence_note, record["data"]["benchmarks"])),
        split=_split(record),
        from_scratch=is_from_scratch(record),
        raven_note=RAVEN_NOTE,
        tests=[score for score in export["scores"] if _is_test(score, record)],
        others=[score for score in export["scores"] if not _is_test(score, record)],
        check=check_summary(export),
    )


def for_hub(card: str, repo: str) -> str:
    """The card with an example that loads from the Hub."""
    return card.replace(f"\n{_THIS_FOLDER}\n", f"\nMODEL = {repo!r}\n", 1)


def check_summary(export: dict[str, Any]) -> str:
    check, trained = export["check"], "adapter" if export["adapter"] else "weights"
    summary = (
        f"Reloaded with stock transformers and compared with the run's {trained} in {export['dtype']}, on "
        f"{check['puzzles']} puzzles with their reference replies given: input ids and pixels equal "
        f"those of training, logits differ by at most {check['logit_difference']:.2g}, the likeliest token is the same "
        f"at {check['same_tokens']} of {check['tokens']} places, and the answer on {check['same_answers']} of "
        f"{check['puzzles']} puzzles."
    )
    if export["merged"] and export["adapter"] and export["dtype"] == "bfloat16":
        summary += (
            f" Rounding the merged weights to bf16 adds an error of {check['update_error']:.1%} of the adapter's "
            "update. The adapter, or a merge with `precision=fp32`, has no such drift."
        )
    return summary


def _is_test(score: dict[str, Any], record: dict[str, Any]) -> bool:
    """What another split calls `test` can be what this run was trained on, and the other way round."""
    groups, trained_under = score["by_training"] or {}, record["recipe"]["data"]["split"]
    counts_seen = "seen" in groups and not score.get("including_seen")
    if score["benchmark"] == "mars" and "mars" not in record["data"]["benchmarks"]:
        return not counts_seen
    all_unseen = groups.get("unseen", {}).get("total") == score["total"]
    if all_unseen and score["source"] not in _sources(record):  # its splits are nothing to this run
        return True
    leaks = counts_seen and (score["split"] != trained_under or trained_under == "recoloured_test")
    return set(score["scored"]) <= _TESTS and not leaks


def _sources(record: dict[str, Any]) -> list[str]:
    """Those of the run, and of the runs before it."""
    sources, parent = [record["data"]["source"]], record.get("parent")
    while parent:
        sources.append(parent["source"])
        parent = parent.get("parent")
    return sources


def _split(record: dict[str, Any]) -> str:
    data = record["recipe"]["data"]
    if data["split"] != "templates":
        return _SPLITS.get(data["split"], data["split"])
    if data["source"] == "generated":
        if data["generator"]["hold_out_templates"]:
            return "By template"
        return "Separately generated puzzles, which may share their templates with training puzzles"
    benchmarks = record["data"]["benchmarks"]
    units = {"mars": "by template", "generated": "as they were generated", "custom": "one by one"}
    found = {name: unit for name, unit in units.items() if name in benchmarks} or {"custom": units["custom"]}
    dealt = "; ".join(f"{name} puzzles {unit}" for name, unit in found.items())
    if first_format(record) == 1:
        return f"Dealt by vcog-train, whatever split the source states: {dealt}"
    return f"The source's own, where it states one. Otherwise: {dealt}"


def _metadata(record: dict[str, Any]) -> dict[str, Any]:
    merged, base = record["export"]["merged"], record["base"]
    metadata: dict[str, Any] = {
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "image-text-to-text",
        "tags": ["vcog-train", *["lora"] * bool(record["export"]["adapter"]), "matrix-reasoning"],
    }
    if "mars" in record["data"]["benchmarks"]:
        metadata["license"] = "cc-by-nc-3.0"
    if base["on_hub"]:  # the Hub refuses any other name here
        metadata |= {"base_model": base["name"], "base_model_relation": "finetune" if merged else "adapter"}
    if match := _HUB_ID.fullmatch(record["data"]["source"]):
        metadata["datasets"] = [match[1]]
    return metadata


def _text(value: Any) -> str:
    """On one line, and with nothing that Markdown would read as markup, HTML or a link."""
    return _MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(str(value).split()))
