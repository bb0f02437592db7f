"""Puzzles from a data set on the Hugging Face Hub."""

from pathlib import Path

from vcog_train.errors import UserError, first_line


def download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    repo, _, revision = name.partition("@")
    try:
        # CVR is not our task. Its first puzzle is enough for the reader to say that it was passed over.
        folder = snapshot_download(repo, repo_type="dataset", revision=revision or None, ignore_patterns="cvr/[1-9]*")
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise UserError(
            f"cannot download the data set {repo} from the Hugging Face Hub ({first_line(error)}). "
            "Check its name, your connection and `hf auth login`, or give a local folder as data.source"
        ) from None
    return Path(folder)
