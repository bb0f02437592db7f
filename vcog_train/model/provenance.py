"""Which base model a run came from, and how an export says so with nothing in it of this machine."""

import logging
import re
from pathlib import Path, PureWindowsPath
from typing import Any

from vcog_train.errors import UserError
from vcog_train.files import read_json, read_versioned, write_json
from vcog_train.model.loading import Base
from vcog_train.model.runs import EXPORT_RECORD, FORMAT, WHOLE

log = logging.getLogger(__name__)

_SNAPSHOT = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$")
_PATH = re.compile(r"(?:^|:)(?:[/\\~]|\.\.?[/\\])")  # also after a prefix, as in openai:/models/teacher


def require_same_base(trained_from: dict[str, Any], base: Base) -> None:
    """An adapter means nothing on other weights than those that it was trained from."""
    then, now = _on_hub(trained_from["name"], trained_from["revision"]), _on_hub(base.name, base.revision)
    in_place = base.is_local and base.name == trained_from["name"]  # a snapshot keeps its name when it is edited
    if then and now and not in_place:
        same = then[1] == now[1]
    elif base.is_local and not trained_from["revision"]:
        same = trained_from["fingerprint"] == base.fingerprint or trained_from["fingerprint"] == _copied_from(base)
    else:  # a commit cannot be compared with a folder's content
        log.warning("Taking it on trust that %s holds the weights that the run was trained from.", base.name)
        return
    if not same:
        raise UserError(
            f"the weights of {base.name} are not those that the run was trained from, or were saved again since"
        )


def _copied_from(base: Base) -> str | None:
    """The export of a model that was trained whole has its weights in other bytes."""
    path = base.folder / EXPORT_RECORD
    copies = read_versioned(path, FORMAT)["export"].get("copy_of") if path.is_file() else None
    return (copies or {}).get(base.fingerprint)


def published_base(trained_from: dict[str, Any], base: Base | None, base_id: str | None) -> dict[str, Any]:
    """The name under which others find the base model. `base` is where an adapter's base is now."""
    on_hub = _on_hub(trained_from["name"], trained_from["revision"]) or (base and _on_hub(base.name, base.revision))
    name, revision = on_hub or (_folder_name(Path(trained_from["name"])), None)
    if base_id and base_id != name:
        name, revision = base_id, None
    fingerprint = trained_from["fingerprint"]
    return {"name": name, "revision": revision, "fingerprint": fingerprint, "on_hub": bool(base_id or on_hub)}


def _folder_name(folder: Path) -> str:
    """A run's own subfolders all have the same names. The result has no slash, so it cannot pass for a Hub id."""
    if folder.name == WHOLE or folder.name.startswith("checkpoint-"):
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
    return record | {"recipe": recipe, "base": base}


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
