"""What every group of settings has in common."""

from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

Precision = Literal["auto", "bf16", "fp32"]


def setting(default: object, description: str, **limits: Any) -> Any:
    """`--help` and docs/settings.md show the description, with the values that the type and the limits allow."""
    return Field(default=default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """Lists may be typed as `[1,2]`, `1,2` or `1`, and paths may start with `~` or be `Path`s."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        value = str(value) if isinstance(value, PurePath) else value
        if tuple in map(get_origin, (annotation, *get_args(annotation))) and isinstance(value, str | int):
            return [word.strip(" '\"") for word in str(value).strip("[] ").split(",") if word.strip()]
        return str(Path(value).expanduser()) if isinstance(value, str) and value.startswith("~/") else value

    @classmethod
    def leaves(cls, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
        """Each setting under its dotted key."""
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Section):
                yield from field.default.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, field


def flatten(values: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(flat: Mapping[str, object]) -> dict[str, object]:
    values: dict[str, Any] = {}
    for key, value in flat.items():
        *sections, last = key.split(".")
        target = values
        for section in sections:
            target = target.setdefault(section, {})
        target[last] = value
    return values
