"""The formats that a source's puzzles may be in. To add one, write its `Format` in a file here and list it below."""

from vcog_train.data_prep.sources import bench, mars, raven
from vcog_train.data_prep.sources.places import Format

FORMATS: list[Format] = [bench.FORMAT, mars.FORMAT, raven.FORMAT]  # a folder is offered to each, in this order


def data_suffixes() -> set[str]:
    """Of the files that hold puzzles and are not pictures."""
    return {suffix for each in FORMATS for suffix in each.suffixes}
