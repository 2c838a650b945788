"""Keeps the passwords in addresses out of what people share: reports, saved settings and MLflow."""

from __future__ import annotations

import re
from typing import Any

_USER_AND_PASSWORD = re.compile(r"(://[^/:@\s]*):\S*@")


def masked(value: Any) -> Any:
    """A text, or nested settings, with `user:password@` turned into `user:***@`."""
    if isinstance(value, dict):
        return {key: masked(item) for key, item in value.items()}
    return _USER_AND_PASSWORD.sub(r"\1:***@", value) if isinstance(value, str) else value
