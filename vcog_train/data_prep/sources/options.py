"""Which files are a puzzle's options and which is its key, and the signs that one of them has gone astray."""

import filecmp
import logging
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from vcog_train.data_prep.sources.mars import four_options
from vcog_train.data_prep.sources.pictures import SAME_PICTURE, distance, each_once, images_among, label, sketch
from vcog_train.data_prep.sources.places import Found, split_named
from vcog_train.errors import UserError
from vcog_train.puzzles.images import stated_size
from vcog_train.puzzles.puzzle import CUSTOM, LETTERS, MAX_OPTIONS
from vcog_train.suites.mars import mars_name

log = logging.getLogger(__name__)

_PREVIEW = re.compile(r"preview|thumb(nail)?s?|folder|cover|montage|overview|contact.?sheet")
_COUNTED = re.compile(r"(.*?)(\d+|(?<![a-z])[a-z])")


def option_files(folder: Path, files: list[Path]) -> list[Path]:
    named = {path: name for path in files if (name := mars_name(label(path))) and name.part != "M"}
    if named and (paths := each_once(images_among(list(named)))):
        if len({replace(named[path], part="M") for path in paths}) > 1:
            raise UserError(f"{folder} holds the options of more than one puzzle")
        return four_options(folder, named[paths[0]], {named[path].part: path for path in paths})
    paths = each_once(images_among([path for path in files if not _PREVIEW.fullmatch(label(path))]))
    if not paths:
        raise UserError(f"{folder}: the option images are missing")
    _check_series(folder, paths)
    return paths


def _check_series(folder: Path, paths: list[Path]) -> None:
    """Options that are numbered or lettered have no gap, and no file of another name among them."""
    names = [label(path) for path in paths]
    odd = [path for path, name in zip(paths, names, strict=True) if len(name) > 1 and not name.isdecimal()]
    if odd and len(paths) >= 3 * len(odd):
        raise UserError(f"{odd[0]} is not named like the other options: rename it if it is one, or move it away")
    matches = [match for name in names if (match := _COUNTED.fullmatch(name))]
    if len(matches) < len(names) or len({(match[1], match[2].isdecimal()) for match in matches}) > 1:
        return
    prefix, counters = matches[0][1], [match[2] for match in matches]
    if counters[0].isdecimal():
        counters = [str(int(counter)) for counter in counters]
        series = [str(number) for number in range(0 if "0" in counters else 1, MAX_OPTIONS + 1)]
    else:
        series = list(LETTERS.lower())
    if not set(counters) <= set(series):  # they count something else, such as a camera's shots
        return
    if prefix:  # `img2` to `img5` may go on from the matrix, and `shape3` and `shape9` are no series
        positions = [series.index(counter) for counter in counters]
        series = series[min(positions) :] if max(positions) - min(positions) == len(positions) else counters
    for counter in series[: len(counters)]:
        if counter not in counters:
            raise UserError(f"{folder}: the image of option {prefix}{counter} is missing, among {', '.join(names)}")


def key_of(answer: Path, options: list[Path]) -> int:
    """The answer file's name is the key. Its pixels, if it has any, must not say otherwise."""
    names = [label(path) for path in options]
    if label(answer) not in names:
        raise UserError(f"the answer {answer} is not among the options ({', '.join(path.name for path in options)})")
    key = names.index(label(answer))
    if filecmp.cmp(answer, options[key], shallow=False) or stated_size(answer) is None:
        return key
    shown, sketches = sketch(answer), [sketch(path) for path in options]
    distances = [distance(shown, option) for option in sketches]
    nearest = distances.index(min(distances))
    # The margins allow for an answer that shows no option, and for options that differ only by compression.
    is_nearer = distances[nearest] < (0.8 if distances[nearest] < SAME_PICTURE else 0.5) * distances[key]
    if is_nearer and distance(sketches[nearest], sketches[key]) > 1:
        raise UserError(
            f"the answer {answer} is named after option {options[key].name} but shows option {options[nearest].name}: "
            "replace it with a copy of the right option"
        )
    return key


def check_option_counts(found: list[Found]) -> None:
    """A set is the custom puzzles of one folder, with all its splits. The other formats fix their own counts."""
    sets = defaultdict(list)
    for entry in found:
        if entry.puzzle.benchmark == CUSTOM:
            sets[tuple(part for part in entry.holder.parts if not split_named(part))].append(entry)
    for entries in sets.values():
        counts = Counter(len(entry.puzzle.options) for entry in entries)
        usual = max(counts, key=lambda count: (counts[count], count))
        others = len(entries) - counts[usual]
        is_rare = others <= len(entries) // 10 or (others == 1 and len(entries) > 3)
        for count in sorted(counts.keys() - {usual}):
            first = next(entry for entry in entries if len(entry.puzzle.options) == count)
            files = ", ".join(option.name for option in first.puzzle.options)
            remark = f"{first.folder} has {count} options ({files}), where {counts[usual]} in its set have {usual}"
            # A set may mix sizes on purpose, but then the others are more than a few. One file is easily lost or added.
            if is_rare or (abs(count - usual) == 1 and others <= max(1, len(entries) // 4)):
                raise UserError(
                    f"{remark}. Add or remove the file, or if this is meant, "
                    f"move the puzzles with {count} options to a folder of their own"
                )
            log.warning("%s. Its set is taken to mix sizes: %d have %d.", remark, counts[count], count)
