"""Puts an export on the Hugging Face Hub, in one commit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from vcog_train.errors import UserError, first_line
from vcog_train.files import read_text
from vcog_train.publishing.card import CARD, for_hub
from vcog_train.runs.export_record import ExportRecord
from vcog_train.runs.layout import EXPORT_RECORD, OWN_RECORD

# What a loader would pick up. Other files in a repository are the user's, and are left alone.
_MODEL_FILES = (
    *("*.safetensors", "*.safetensors.index.json", "pytorch_model*", "adapter_model.*", "config.json", "*_config.json"),
    *("tokenizer.*", "vocab.json", "merges.txt", "added_tokens.json", "special_tokens_map.json", "chat_template.*"),
    OWN_RECORD,
)


def require_hub_id(key: str, name: str) -> None:
    try:
        validate_repo_id(name)
    except ValueError as error:
        raise UserError(f"{key}={name} is not a Hub id of the form OWNER/NAME: {first_line(error)}") from None
    if not re.fullmatch(r"[^/]+/[^/]+", name):
        raise UserError(f"{key}={name} is not a Hub id of the form OWNER/NAME")


@dataclass(frozen=True)
class Repository:
    name: str
    public: bool

    def check(self) -> None:
        """Changes nothing on the Hub."""
        require_hub_id("repo", self.name)
        if not get_token():
            raise UserError("repo= needs a Hugging Face token that may write: run `hf auth login`, or set HF_TOKEN")
        with self._asking():
            HfApi().whoami()
            self._model_files()

    def create(self) -> None:
        """Only trying tells whether a token may create a repository, so this is done before the long work."""
        with self._asking():
            HfApi().create_repo(self.name, private=not self.public, exist_ok=True)
            HfApi().auth_check(self.name, write=True)

    def upload(self, export: Path) -> str:
        """Replaces any earlier export, so that adapter and merged files never mix. Returns the address."""
        names = read_export(export).export.files  # and nothing that has been put in its folder since
        card = for_hub(read_text(export / CARD), self.name).encode()
        with self._asking():
            stale = [CommitOperationDelete(name) for name in self._model_files() if name not in names]
            fresh = [CommitOperationAdd(name, card if name == CARD else export / name) for name in names]
            commit = HfApi().create_commit(self.name, [*stale, *fresh], commit_message="Export from vcog-train")
        return str(commit.repo_url)

    def _model_files(self) -> list[str]:
        """Refuses a repository that has the other visibility, or holds some other model."""
        try:
            info = HfApi().model_info(self.name)
        except RepositoryNotFoundError:
            return []
        if not info.private and not self.public:
            raise UserError(f"{self.name} exists and is public: add public=true, or choose another repo=")
        if info.private and self.public:
            raise UserError(
                f"{self.name} exists and is private, and making it public would show its whole history: "
                "do that in its settings on the Hub, or leave out public=true"
            )
        names = [file.rfilename for file in info.siblings or () if "/" not in file.rfilename]
        found = [name for name in names if any(fnmatch(name, pattern) for pattern in _MODEL_FILES)]
        if found and EXPORT_RECORD not in names:
            raise UserError(f"{self.name} holds a model that vcog-train did not export: choose another repo=")
        return found

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # the client raises its own errors and those of its HTTP library
            cause = first_line(error).replace(get_token() or "\0", "[token]")
            if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
                raise UserError(
                    f"the Hub refused your token for {self.name} ({cause}). It must be valid and allowed to write "
                    "there: run `hf auth login`, or set HF_TOKEN"
                ) from None
            raise UserError(f"cannot upload to {self.name} on the Hugging Face Hub ({cause})") from None


def read_export(export: Path) -> ExportRecord:
    """Refuses one that has lost a file."""
    record = ExportRecord.read(export / EXPORT_RECORD)
    present = {path.name for path in export.iterdir() if path.is_file()}
    if missing := [name for name in record.export.files if name not in present]:
        raise UserError(f"{export} has lost {missing[0]}: export the run again")
    return record
