"""Settings in two forms: nested by group, and flat under dotted keys such as `model.dim`."""

from collections.abc import Callable, Mapping
from typing import Any


def flatten(data: Mapping[str, Any], is_value: Callable[[Any], bool] = lambda _: False) -> dict[str, Any]:
    """Nested settings under their dotted keys. A mapping that `is_value` accepts is not taken apart."""
    flat: dict[str, Any] = {}
    for name, value in data.items():
        if isinstance(value, Mapping) and not is_value(value):
            flat |= {f"{name}.{key}": inner for key, inner in flatten(value, is_value).items()}
        else:
            flat[str(name)] = value
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    data: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        inner = data
        for group in groups:
            inner = inner.setdefault(group, {})
        inner[name] = value
    return data
