"""The settings that a command reads, by section, straight from the schema."""

from dataclasses import replace

from vcog_train.config import Export, Generator, Recipe, Section, bundled
from vcog_train.config.describing import Group, describe
from vcog_train.workflows.settings import READS, reads

_SCHEMAS: dict[str, type[Section]] = {"generate": Generator, "export": Export}
_STUDY = (
    "seeds=0,1,2 chooses the seeds, only=ROW,... the rows, and also=RESPONDER,... adds some. recipe= and every setting "
    "of\n`vcog train` and `vcog eval` apply to all cells. table6 needs lmms_eval.python=PYTHON."
)
_ASK = """
The puzzle:
  MATRIX OPTION...              a picture of the matrix, and one of each option
  cells=8 CELL... OPTION...     its shown cells apart, in reading order; cells=3 for a 2x2 matrix
  MATRIX A=TEXT B=TEXT ...      options in words
  PICTURE data.option_count=N   a composite, whose picture holds its labelled options
  question=TEXT                 the puzzle's own question
  data.grid=2                   2 or 3, where the picture does not show how many cells wide it is
"""


def settings_help(command: str) -> str:
    if command == "study":
        return f"\nStudies: {', '.join(bundled('study'))}, or a YAML file.\n\n{_STUDY}"
    groups = [group for group in _groups(command) if group.settings]
    if not groups:
        return ""
    puzzle = _ASK if command == "ask" else ""
    lines = [f"{puzzle}\nSettings, with the defaults that hold where a recipe says nothing:"]
    for group in groups:
        lines.append(f"\n{group.name}: {group.description}" if group.name else "")
        for each in group.settings:
            lines += [f"  {each.key}={each.default}  ({each.values})", f"      {each.description}"]
    if command in READS and reads(command, "model"):
        lines.append(f"\nRecipes: {', '.join(bundled('recipe'))}, or a YAML file.")
    return "\n".join(lines)


def _groups(command: str) -> list[Group]:
    if command not in READS:
        return describe(_SCHEMAS[command]) if command in _SCHEMAS else []
    return [
        replace(group, settings=[each for each in group.settings if reads(command, each.key)])
        for group in describe(Recipe)
    ]
