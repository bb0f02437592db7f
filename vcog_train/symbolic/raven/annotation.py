"""The XML file beside a puzzle of RAVEN, I-RAVEN or RAVEN-FAIR, which lists each panel's polygons and the rules."""

import json
from pathlib import Path
from xml.etree import ElementTree

from vcog_train.errors import UserError
from vcog_train.symbolic.raven.panels import PATTERNS, SCALES, TURNS, Group, Member, Panel, symbols_of
from vcog_train.symbolic.scenes import RAVEN_LAYOUTS, Feature, Symbols

_LAYOUTS = {
    ("Center_Single",): "raven_centre",
    ("Left_Center_Single", "Right_Center_Single"): "raven_left_right",
    ("Up_Center_Single", "Down_Center_Single"): "raven_up_down",
    ("Out_Center_Single", "In_Center_Single"): "raven_out_in",
    ("Distribute_Four",): "raven_four",
    ("Distribute_Nine",): "raven_nine",
    ("Out_Center_Single", "In_Distribute_Four"): "raven_out_in_four",
}
_ATTRIBUTES = {"Number": "number", "Position": "position", "Number/Position": "position"}
_ATTRIBUTES |= {"Size": "size", "Color": "shade", "Type": "shape"}


class Unannotated(Exception):
    """Says why a puzzle's file gives no symbols to reason with."""


def read_annotation(path: Path, key: int) -> Symbols:
    """Raises `Unannotated` unless the rules single out the key."""
    try:
        root = ElementTree.parse(path).getroot()
        layout, panels, stated = _contents(root)
    except (ElementTree.ParseError, LookupError, ValueError, TypeError) as error:
        raise UserError(f"{path} is corrupt or is not RAVEN's annotation ({error}): replace it, or remove it") from None
    symbols = symbols_of(layout, panels, key, stated)
    if symbols is None:
        raise Unannotated("its panels and its key break the rules that its XML file states")
    if len(symbols.fitting) > 1:
        raise Unannotated(f"{len(symbols.fitting)} options fit the rules, not one")
    return symbols


def _contents(root: ElementTree.Element) -> tuple[str, list[Panel], dict[Feature, str]]:
    panels = [list(panel.iter("Layout")) for panel in root.iter("Panel")]
    if len(panels) != 16:
        raise ValueError(f"it has {len(panels)} panels, not 16")
    names = {tuple(each.attrib["name"] for each in panel) for panel in panels}
    if len(names) > 1 or not (layout := _LAYOUTS.get(names.pop())):
        raise Unannotated("its layout is not one of RAVEN's seven")
    stated = {}
    for number, group in zip(range(len(RAVEN_LAYOUTS[layout])), root.iter("Rule_Group"), strict=True):
        for rule in group:
            if rule.attrib["name"] not in PATTERNS or rule.attrib["attr"] not in _ATTRIBUTES:
                raise Unannotated(f"its rule {rule.attrib['name']} on {rule.attrib['attr']} is not one of RAVEN's")
            stated[number, _ATTRIBUTES[rule.attrib["attr"]]] = rule.attrib["name"]
    return layout, [tuple(map(_group, panel)) for panel in panels], stated


def _group(layout: ElementTree.Element) -> Group:
    places = json.loads(layout.attrib["Position"])
    members = tuple(
        Member(
            place=places.index(json.loads(entity["bbox"])),
            size=SCALES["size"][int(entity["Size"])],
            shade=SCALES["shade"][int(entity["Color"])],
            shape=SCALES["shape"][int(entity["Type"]) - 1],  # 0 would be no polygon
            turn=TURNS[int(entity["Angle"])],
        )
        for entity in (each.attrib for each in layout.iter("Entity"))
    )
    if not members:
        raise Unannotated("one of its panels has an empty group")
    return members
