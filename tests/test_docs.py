"""The manual stays short, its links lead somewhere, and the settings that it names exist."""

import re
from pathlib import Path

import pytest

from vcog_train.config import Recipe
from vcog_train.studies.specification import LmmsEval

ROOT = Path(__file__).parents[1]
PAGES = sorted(path for folder in (".", "docs", "data_prep", "eval") for path in (ROOT / folder).glob("*.md"))
NOT_COUNTED = {ROOT / "docs/settings.md", ROOT / "CHANGELOG.md"}  # one is generated, and the other only grows
MOST_WORDS = 12_000

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    """Without fenced code, whose comments look like headings."""
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_is_short():
    words = sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES if page not in NOT_COUNTED)
    assert 0 < words <= MOST_WORDS


@each_page
def test_relative_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


@each_page
def test_named_settings_exist(page):

    known = {*Recipe().settings(), *(f"lmms_eval.{name}" for name in LmmsEval.model_fields)}
    named = re.findall(r"(?<![\w./])([a-z_]+(?:\.\w+)+)=", page.read_text(encoding="utf-8"))
    assert set(named) - known == set()
