"""Which code this is, so that a stored result is never taken for what other code would give."""

import importlib.metadata
from functools import cache
from pathlib import Path

from vcog_train.files import digest_of, file_digest


def version() -> str:
    return importlib.metadata.version("vcog-train")


@cache
def code_digest() -> str:
    """Of every module and table in the package, at any depth. A checkout changes while its version stays."""
    paths = sorted(path for path in Path(__file__).parent.rglob("*") if path.suffix in (".py", ".csv"))
    return digest_of([file_digest(path) for path in paths])
