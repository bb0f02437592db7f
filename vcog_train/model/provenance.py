"""Which base model a run came from, and how an export says so with nothing in it of this machine."""

import logging
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from vcog_train.errors import UserError
from vcog_train.files import read_json, read_versioned, write_json
from vcog_train.model.loading import Base
from vcog_train.runs.resolving import EXPORT_FORMAT, EXPORT_RECORD, FULL_MODEL, RUN_FORMAT, first_format

log = logging.getLogger(__name__)

_COMMIT = re.compile(r"[0-9a-f]{40}")
_SNAPSHOT = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$")
_PATH = re.compile(r"(?:^|:)(?:[/\\~]|\.\.?[/\\])")  # also after a prefix, as in openai:/models/teacher


def require_same_base(trained_from: dict[str, Any], base: Base) -> None:
    """An adapter means nothing on other weights than those that it was trained from."""
    if not _is_same(trained_from, base):
        raise UserError(
            f"the weights of {base.name} are not those that the run was trained from ({trained_from['name']}), "
            "or were saved again since: give that model as base=MODEL"
        )


def content_digest(base: Base) -> str:
    """The fingerprint that the model has as a local folder. Unlike a commit, it is the same for every copy."""
    if base.is_local:
        return base.fingerprint
    _ = base.weight_files
    return replace(base, name=str(base.folder.absolute())).fingerprint


def _is_same(trained_from: dict[str, Any], base: Base) -> bool:
    fingerprint = trained_from["fingerprint"]
    then, now = _on_hub(trained_from["name"], trained_from["revision"]), _on_hub(base.name, base.revision)
    same_commit = bool(now and now[1] in (fingerprint, then and then[1]))
    if same_commit and not base.is_local:  # a snapshot that is given as a folder keeps its name when it is edited
        return True
    expected = trained_from.get("content", fingerprint)
    if _COMMIT.fullmatch(expected):  # all that format 1 has of a model on the Hub
        if same_commit:
            return True
        log.info("Fetching %s, which the run was trained from, to compare %s with it.", trained_from["name"], base.name)
        try:
            expected = content_digest(Base.open(trained_from["name"], None, expected))
        except UserError as error:
            if now:
                return False
            log.warning("Taking it on trust that %s is what the run was trained from, since %s.", base.name, error)
            return True
    found = content_digest(base)
    return expected in (found, _original_of(base, found))


def _original_of(base: Base, content: str) -> str | None:
    """The export of a model that was trained whole has its weights in other bytes."""
    path = base.folder / EXPORT_RECORD
    copies = read_versioned(path, EXPORT_FORMAT)["export"].get("copy_of") if path.is_file() else None
    return (copies or {}).get(content)


def published_base(trained_from: dict[str, Any], base: Base | None, base_id: str | None) -> dict[str, Any]:
    """The name under which others find the base model. `base` is where an adapter's base is now."""
    on_hub = _on_hub(trained_from["name"], trained_from["revision"]) or (base and _on_hub(base.name, base.revision))
    name, revision = on_hub or (_folder_name(Path(trained_from["name"])), None)
    if base_id and base_id != name:
        name, revision = base_id, None
    return trained_from | {"name": name, "revision": revision, "on_hub": bool(base_id or on_hub)}


def _folder_name(folder: Path) -> str:
    """A run's own subfolders all have the same names. The result has no slash, so it cannot pass for a Hub id."""
    if folder.name == FULL_MODEL or folder.name.startswith("checkpoint-"):
        return f"{folder.parent.name}-{folder.name}"
    return folder.name


def _on_hub(name: str, revision: str | None) -> tuple[str, str] | None:
    if revision:
        return name, revision
    match = _SNAPSHOT.search(Path(name).as_posix())
    return (match[1].replace("--", "/"), match[2]) if match else None


def public_record(record: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    recipe = without_paths(record["recipe"]) | {"model": base["name"], "base": None, "output": None}
    annotations = recipe["data"]["annotations"]
    recipe["data"] |= {"source": record["data"]["source"], "annotations": annotations and Path(annotations).name}
    return record | {"format": EXPORT_FORMAT, "first_format": first_format(record), "recipe": recipe, "base": base}


def own_record(record: dict[str, Any], checkpoint: int | None) -> dict[str, Any]:
    """What a checkpoint or a run's result carries with it."""
    public = public_record(record, published_base(record["base"], None, None))
    return public | {"format": RUN_FORMAT, "checkpoint": checkpoint}


def without_paths(value: Any) -> Any:
    """Settings, with each path cut down to its last part."""
    if isinstance(value, dict):
        return {key: without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_paths(item) for item in value]
    return PureWindowsPath(value).name if isinstance(value, str) and _PATH.search(value) else value


def forget_origins(folder: Path) -> None:
    """transformers notes in its configs where they were loaded from, and passes on what earlier saves noted."""

    def cleaned(config: Any) -> Any:
        if not isinstance(config, dict):
            return config
        return {
            key: cleaned(value)
            for key, value in config.items()
            if not (isinstance(value, str) and key.endswith(("name_or_path", "_file", "_dir")))
        }

    for path in folder.glob("*config.json"):
        write_json(path, cleaned(read_json(path)))
