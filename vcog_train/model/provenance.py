"""Which base model a run came from, and how an export says so with nothing in it of this machine."""

import logging
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from vcog_train.errors import UserError
from vcog_train.files import read_json, read_versioned, write_json
from vcog_train.model.loading import PretrainedVLM
from vcog_train.runs.layout import EXPORT_RECORD, FULL_MODEL
from vcog_train.runs.record import RUN_FORMAT, BaseRecord, RunRecord

log = logging.getLogger(__name__)

_COMMIT = re.compile(r"[0-9a-f]{40}")
_SNAPSHOT = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$")
_PATH = re.compile(r"(?:^|:)(?:[/\\~]|\.\.?[/\\])")  # also after a prefix, as in openai:/models/teacher


class _HubModel(NamedTuple):
    name: str
    commit: str


def require_same_base(trained_from: BaseRecord, base: PretrainedVLM) -> None:
    """An adapter means nothing on other weights than those that it was trained from."""
    if not _is_same(trained_from, base):
        raise UserError(
            f"the weights of {base.name} are not those that the run was trained from ({trained_from.name}), "
            "or were saved again since: give that model as base=MODEL"
        )


def content_digest(base: PretrainedVLM) -> str:
    """The fingerprint that the model has as a local folder. Unlike a commit, it is the same for every copy."""
    if base.is_local:
        return base.fingerprint
    _ = base.weight_files
    return replace(base, name=str(base.folder.absolute())).fingerprint


def _is_same(trained_from: BaseRecord, base: PretrainedVLM) -> bool:
    fingerprint = trained_from.fingerprint
    then, now = _on_hub(trained_from.name, trained_from.revision), _on_hub(base.name, base.revision)
    same_commit = now is not None and now.commit in (fingerprint, then.commit if then else None)
    if same_commit and not base.is_local:  # a snapshot that is given as a folder keeps its name when it is edited
        return True
    expected = trained_from.content or fingerprint
    if _COMMIT.fullmatch(expected):  # all that format 1 has of a model on the Hub
        if same_commit:
            return True
        log.info("Fetching %s, which the run was trained from, to compare %s with it.", trained_from.name, base.name)
        try:
            expected = content_digest(PretrainedVLM.open(trained_from.name, None, expected))
        except UserError as error:
            if now:
                return False
            log.warning("Taking it on trust that %s is what the run was trained from, since %s.", base.name, error)
            return True
    found = content_digest(base)
    return expected in (found, _original_of(base, found))


def _original_of(base: PretrainedVLM, content: str) -> str | None:
    """The export of a fully fine-tuned model has its weights in other bytes."""
    path = base.folder / EXPORT_RECORD
    copies = read_versioned(path, RUN_FORMAT)["export"].get("copy_of") if path.is_file() else None
    return (copies or {}).get(content)


def published_base(trained_from: BaseRecord, base: PretrainedVLM | None, base_id: str | None) -> BaseRecord:
    """The name under which others find the base model. `base` is where an adapter's base is now."""
    on_hub = _on_hub(trained_from.name, trained_from.revision)
    if base and not on_hub:
        on_hub = _on_hub(base.name, base.revision)
    name, revision = on_hub or (_folder_name(Path(trained_from.name)), None)
    if base_id and base_id != name:
        name, revision = base_id, None
    return trained_from.model_copy(update={"name": name, "revision": revision, "on_hub": bool(base_id or on_hub)})


def _folder_name(folder: Path) -> str:
    """A run's own subfolders all have the same names. The result has no slash, so it cannot pass for a Hub id."""
    if folder.name == FULL_MODEL or folder.name.startswith("checkpoint-"):
        return f"{folder.parent.name}-{folder.name}"
    return folder.name


def _on_hub(name: str, revision: str | None) -> _HubModel | None:
    if revision:
        return _HubModel(name, revision)
    match = _SNAPSHOT.search(Path(name).as_posix())
    return _HubModel(match[1].replace("--", "/"), match[2]) if match else None


def public_record(record: RunRecord, base: BaseRecord) -> RunRecord:
    """In the present format, with no path of this machine. `base` is from `published_base`."""
    stored, annotations = record.stored(), record.recipe.data.annotations
    recipe = without_paths(stored["recipe"]) | {"model": base.name, "base": None, "output": None}
    recipe["data"] |= {"source": record.data.source, "annotations": Path(annotations).name if annotations else None}
    return RunRecord.model_validate(stored | {"format": RUN_FORMAT, "recipe": recipe, "base": base})


def own_record(record: RunRecord, checkpoint: int | None) -> RunRecord:
    """What a checkpoint or a run's result carries with it."""
    public = public_record(record, published_base(record.base, None, None))
    return public.model_copy(update={"checkpoint": checkpoint})


def without_paths(value: Any) -> Any:
    """Settings, with each path cut down to its last part."""
    if isinstance(value, dict):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    return PureWindowsPath(value).name if isinstance(value, str) and _PATH.search(value) else value


def forget_origins(folder: Path) -> None:
    """transformers notes in its configs where they were loaded from, and passes on what earlier saves noted."""

    def cleaned(config: object) -> object:
        if not isinstance(config, dict):
            return config
        return {
            key: cleaned(value)
            for key, value in config.items()
            if not (isinstance(value, str) and key.endswith(("name_or_path", "_file", "_dir")))
        }

    for path in folder.glob("*config.json"):
        write_json(path, cleaned(read_json(path)))
