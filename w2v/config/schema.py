"""The base of every group of settings: a strict, frozen pydantic model whose errors are in our own words."""

import difflib
import types
import typing
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from w2v.config.rules import Rules
from w2v.errors import SettingsError

_TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    dict: "a mapping",
    type(None): "null",
}


class Group(BaseModel):
    """A group of settings. Each field is annotated with its `Rules`."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    @classmethod
    def checked(cls, data: Any, prefix: str = "") -> Self:
        """Build the group from config data, or raise `SettingsError`. `prefix` goes before each key named."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise SettingsError(_explained(cls, error.errors()[0], prefix)) from None

    @classmethod
    def rules(cls, name: str) -> Rules:
        return next((found for found in cls.model_fields[name].metadata if isinstance(found, Rules)), Rules())

    @classmethod
    def types(cls, name: str) -> tuple[Any, ...]:
        """The types that a field may have."""
        return _alternatives(cls.model_fields[name].annotation)

    @field_validator("*", mode="wrap")
    @classmethod
    def _converted_and_bounded(cls, value: Any, validate: Any, field: Any) -> Any:
        value = validate(_converted(value, cls.types(field.field_name)))
        if type(value) in (int, float):
            cls.rules(field.field_name).check_bounds(value)
        return value


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _converted(value: Any, allowed: tuple[Any, ...]) -> Any:
    """Undo what a command line does to types: `1e3` is a float, `2023` a number, and one file no list."""
    if typing.get_origin(allowed[0]) is tuple:
        item_types = _alternatives(typing.get_args(allowed[0])[0])
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_converted(item, item_types) for item in items)
    if type(value) is float and int in allowed and value.is_integer():
        return int(value)
    if type(value) is int and int not in allowed:
        return float(value) if float in allowed else str(value) if str in allowed else value
    return value


def _explained(group: type[Group], error: Any, prefix: str) -> str:
    """Our message for one of pydantic's errors."""
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, SettingsError):  # from a check across fields, which has written the whole message
        return str(cause)
    name, *inner = error["loc"] or [None]
    if name is None:
        return f"{prefix.rstrip('.')} is a group of settings, not the value {error['input']!r}"
    if name not in group.model_fields:
        close = difflib.get_close_matches(str(name), group.model_fields, 1)
        hint = (
            f"Did you mean {prefix}{close[0]}?" if close else f"There are: {', '.join(group.model_fields)}."
        )
        return f"There is no setting {prefix}{name}. {hint}"
    field_type = group.types(name)[0]
    if isinstance(field_type, type) and issubclass(field_type, Group):
        return _explained(field_type, error | {"loc": inner}, f"{prefix}{name}.")
    if error["type"] == "missing":
        return f"{prefix}{name} must be given"
    value = error["input"]
    if isinstance(value, str) and _is_number(value):  # without quotes it would seem to be the number wanted
        value = repr(value)
    return f"{prefix}{name}={value!s:.200} {cause or 'must be ' + ' or '.join(_named(group.types(name)))}"


def _is_number(text: str) -> bool:
    return text.replace(".", "", 1).isdecimal()


def _named(allowed: tuple[Any, ...]) -> list[str]:
    """The allowed types and values, in words."""
    names: list[str] = []
    for option in allowed:
        origin, arguments = typing.get_origin(option), typing.get_args(option)
        if origin is Literal:
            names += arguments
        elif origin is tuple:
            names += _named(_alternatives(arguments[0]))
        else:
            names.append(_TYPE_NAMES[origin or option])
    return names
