"""The parts of a drawing. It looks the same outside the page, since it needs no style sheet, script or other file."""

import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from vcog_train.studies.formats import one_line

Length = float | str  # such as "50%"

LINE = 16  # the height of a line of text

# After Okabe and Ito's palette for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7d5fc4", "#8c7a3d")
# Outlines about a mark's centre, which tell the series apart on a page that is printed in grey.
_MARKS = (
    "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "m-3.6-3.6h7.2v7.2h-7.2z",
    "m0-5 5 5-5 5-5-5z",
    "m0-5 4.8 8.4h-9.6z",
    "m0 5 4.8-8.4h-9.6z",
)
# The page's style sheet knows these by their class, and changes them on a dark screen.
_TONES = {"ink": "#1c2128", "soft": "#5d6773", "faint": "#e4e7eb"}
_LINES = {
    "grid": ("faint", "none"),
    "chance": ("soft", "1.5 3"),
    "options_only": ("soft", "6 3"),
    "people": ("ink", "none"),
    "solid": ("soft", "none"),
    "dashed": ("soft", "4 3"),
}


def node(tag: str, *children: Element, text: str = "", **attributes: str | float) -> Element:
    """An underscore in an attribute's name is a hyphen, or at its end nothing."""
    values = {
        name.rstrip("_").replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    made = Element(tag, values)
    made.text = one_line(text)
    made.extend(children)
    return made


def markup(element: Element) -> str:
    """Escaped, for XML and for HTML."""
    return tostring(element, encoding="unicode")


def drawing(title: str, width: float, height: float, parts: Iterable[Element]) -> str:
    """`parts` are placed from below the title."""
    heading = wrapped(title, width / 1.2)
    top = LINE * len(heading) + 8
    return markup(
        node(
            "svg",
            node("rect", width=width, height=top + height, fill="#fff", class_="paper"),
            node("g", *lines(heading, 2, 14, tone="ink"), font_size=13, font_weight="bold"),
            node("g", *parts, transform=f"translate(0 {top})"),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width:.0f} {top + height:.0f}",
            width=round(width),
            height=round(top + height),
            font_family="Helvetica, Arial, sans-serif",
            font_size=12,
            role="img",
            aria_label=one_line(title),
        )
    )


def words(text: str, x: float, y: float, anchor: str = "start", tone: str = "soft", turn: int = 0) -> Element:
    made = node("text", text=text, x=x, y=y, text_anchor=anchor, fill=_TONES[tone], class_=tone)
    if turn:
        made.set("transform", f"rotate({turn} {x:.1f} {y:.1f})")
    return made


def lines(texts: Sequence[str], x: float, y: float, tone: str = "soft") -> list[Element]:
    return [words(text, x, y + LINE * number, tone=tone) for number, text in enumerate(texts)]


def width_of(text: str) -> float:
    """An estimate, since the reader's font is not known."""
    return sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in "MWm@" or unicodedata.east_asian_width(character) in "WF":
        return 12
    return 9 if character.isupper() else 6.4


def wrapped(text: str, width: float) -> list[str]:
    wrappings = (textwrap.wrap(text, characters) for characters in range(len(text), 0, -1))
    return next((texts for texts in wrappings if all(width_of(line) <= width for line in texts)), []) or [""]


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def mark(number: int, x: float, y: float, tip: str = "") -> Element:
    tips = [node("title", text=tip)] if tip else []
    return node("path", *tips, d=f"M{x:.1f} {y:.1f}{_MARKS[number % len(_MARKS)]}", fill=colour(number), class_="mark")


def whisker(number: int, x1: Length, y1: Length, x2: Length, y2: Length) -> Element:
    return node("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=colour(number), stroke_width=2.5, stroke_opacity="0.45")


def rule(kind: str, x1: Length, y1: Length, x2: Length, y2: Length) -> Element:
    tone, dashes = _LINES[kind]
    made = node("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke=_TONES[tone], stroke_dasharray=dashes, class_=tone)
    made.set("stroke-width", "1" if kind == "grid" else "1.5")
    return made


def series_key(number: int) -> Element:
    return mark(number, 10, 0)


def rule_key(kind: str) -> Element:
    return rule(kind, 0, 0, 20, 0)


def legend(items: Iterable[tuple[Element, str]], top: float, width: float) -> tuple[list[Element], float]:
    """Each key is 20 wide, with its middle at a height of 0. Returns the parts, and where they end."""
    parts, x, y = [], 0.0, top + LINE
    for key, text in items:
        texts = wrapped(text, width - 32)
        own = 28 + max(map(width_of, texts))
        if x and x + own > width:
            x, y = 0, y + LINE
        parts += [node("g", key, transform=f"translate({x + 2:.1f} {y - 4:.1f})"), *lines(texts, x + 28, y, "ink")]
        x, y = x + own + 10 if len(texts) == 1 else width, y + LINE * (len(texts) - 1)
    return parts, y + 8
