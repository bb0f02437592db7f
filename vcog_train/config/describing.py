"""Each setting's default, allowed values and description, as `--help` and docs/settings.md show them."""

import json
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from vcog_train.config.section import Section

_LIMITS = {"ge": "from {}", "gt": "above {}", "le": "up to {}", "lt": "below {}", "multiple_of": "in steps of {}"}
_TYPES: dict[object, str] = {bool: "true, false", int: "integer", float: "number", str: "text", NoneType: ""}


@dataclass(frozen=True)
class Described:
    key: str
    default: str
    values: str
    description: str


@dataclass(frozen=True)
class Group:
    name: str  # empty for the settings at the top
    description: str
    settings: list[Described]


def describe(schema: type[Section], name: str = "") -> list[Group]:
    own, below = Group(name, (schema.__doc__ or "").strip(), []), []
    for word, field in schema.model_fields.items():
        key = f"{name}.{word}" if name else word
        if isinstance(field.default, Section):
            below += describe(type(field.default), key)
            continue
        limits = [
            text.format(f"{getattr(limit, kind):,}")
            for limit in field.metadata
            for kind, text in _LIMITS.items()
            if hasattr(limit, kind)
        ]
        values = " ".join([_values(field.annotation), *limits])
        own.settings.append(Described(key, _as_typed(field.default), values, field.description or ""))
    return [own, *below]


def _values(annotation: object) -> str:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(map(_as_typed, parts))
    if origin is Annotated:
        return _values(parts[0])
    if origin in (Union, UnionType):
        return ", ".join(filter(None, map(_values, parts)))
    return f"list of {_values(parts[0])}" if origin is tuple else _TYPES[annotation]


def _as_typed(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return value if isinstance(value, str) else json.dumps(value)
