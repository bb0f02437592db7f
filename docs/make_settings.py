"""`python docs/make_settings.py`: writes docs/settings.md from the schema. A test holds the two together."""

from pathlib import Path

from vcog_train.config import Export, Recipe
from vcog_train.config.describing import Group, describe
from vcog_train.workflows.settings import reads

HEAD = """# Settings

Written from the schema by `python docs/make_settings.py`. Type a setting as `key=value`, a list as `a,b` and nothing as
`null`. The defaults hold where the recipe says nothing. A command refuses a typed setting that it does not read.
`vcog generate` takes the `data.generator` settings without that prefix, and `vcog demo` and `vcog study` take those of
training and evaluation.
"""


def table(group: Group, title: str, of_recipe: bool) -> str:
    lines = [
        f"## {title}",
        "",
        group.description,
        "",
        "| Key | Default | Values | Read by | Meaning |",
        "|---" * 5 + "|",
    ]
    for each in group.settings:
        commands = [name for name in ("prepare", "train", "eval", "ask") if of_recipe and reads(name, each.key)]
        meaning = each.description.replace("<think>", "`<think>`")
        cells = [f"`{each.key}`", f"`{each.default}`", each.values, ", ".join(commands) or "export", meaning]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    tables = [table(group, group.name or "Top level", True) for group in describe(Recipe)]
    return "\n".join([HEAD, *tables, table(describe(Export)[0], "vcog export", False)])


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
