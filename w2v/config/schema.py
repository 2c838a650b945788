"""Builds frozen dataclasses from plain config data, refusing what does not fit."""

import dataclasses
import difflib
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from w2v.errors import SettingsError

T = TypeVar("T")
_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "null"}


def bounded(default: Any, low: float, high: float = math.inf, *, above: bool = False) -> Any:
    """A field whose numbers lie from `low` (or, with `above`, past it) to `high`."""
    return dataclasses.field(default=default, metadata={"bounds": (low, high, above)})


def build(kind: type[T], data: Any, prefix: str = "") -> T:
    if not isinstance(data, Mapping):
        raise SettingsError(f"{prefix.rstrip('.')} is a group of settings, not the value {data!r}")
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    hints = typing.get_type_hints(kind)
    values = {}
    for name, value in data.items():
        if name not in fields:
            close = difflib.get_close_matches(str(name), fields, 1)
            hint = f"Did you mean {prefix}{close[0]}?" if close else f"There are: {', '.join(fields)}."
            raise SettingsError(f"There is no setting {prefix}{name}. {hint}")
        values[name] = _convert(hints[name], value, prefix + name)
        if "bounds" in fields[name].metadata and isinstance(values[name], int | float):
            _check_bounds(prefix + name, values[name], *fields[name].metadata["bounds"])
    return kind(**values)


def flatten(data: Mapping[str, Any], is_value: Callable[[Any], bool] = lambda _: False) -> dict[str, Any]:
    """Nested settings under their dotted keys. A mapping that `is_value` accepts is not taken apart."""
    flat: dict[str, Any] = {}
    for name, value in data.items():
        if isinstance(value, Mapping) and not is_value(value):
            flat |= {f"{name}.{key}": inner for key, inner in flatten(value, is_value).items()}
        else:
            flat[str(name)] = value
    return flat


def _check_bounds(key: str, value: float, low: float, high: float, above: bool) -> None:
    if not (math.isfinite(value) and (low < value if above else low <= value) and value <= high):
        upper = f" and at most {high:,}" if math.isfinite(high) else ""
        raise SettingsError(f"{key}={value} must be {'above' if above else 'at least'} {low:,}{upper}")


def _convert(hint: Any, value: Any, key: str) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return build(hint, value, key + ".")
    options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    is_whole_float = isinstance(value, float) and value.is_integer()
    expected: list[str] = []
    for option in options:
        origin = typing.get_origin(option)
        if origin is Literal:
            if value in typing.get_args(option):
                return value
            expected += typing.get_args(option)
        elif origin is tuple:
            items = value if isinstance(value, list | tuple) else [value]
            return tuple(_convert(typing.get_args(option)[0], item, key) for item in items)
        elif origin is dict:
            if isinstance(value, Mapping):
                return dict(value)
            expected.append("a mapping")
        elif type(value) is option:
            return value
        elif (is_whole_float and option is int) or (type(value) is int and option in (float, str)):
            return option(value)
        else:
            expected.append(_NAMES[option])
    raise SettingsError(f"{key}={value} must be {' or '.join(expected)}")
