"""Passwords in addresses. They are taken out where an address comes in, and put back only to connect.

Everything between sees `user:***@host`, so no output, log or saved file can show one.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from w2v.errors import SettingsError

MASK = "***"
_HOST = r"[^/?#'\"\s@]*"
_PASSWORDS = (
    re.compile(rf"(://[^/:\s]*:)((?:(?!://)\S)*)(@{_HOST})"),
    re.compile(r"([?&;](?:password|pwd|\w*secret\w*|\w*token|odbc_connect)=)([^&'\"\s]+)()", re.IGNORECASE),
)
"""Each matches what comes before a password, the password, and what comes after."""

known: dict[str, str] = {}
"""The passwords that this process has been given, by the masked text around them."""


def hidden(value: Any) -> Any:
    """A text, or nested settings, with each password masked and kept in `known`."""

    def hide(found: re.Match[str]) -> str:
        if found[2] != MASK:
            known[_masked(found)] = found[2]
        return _masked(found)

    return _replaced(value, hide)


def revealed(address: str) -> str:
    def reveal(found: re.Match[str]) -> str:
        if found[2] == MASK and found[0] not in known:
            raise SettingsError(f"The password of {address} is not saved. Give that address again, in full.")
        return found[1] + known[found[0]] + found[3] if found[2] == MASK else found[0]

    return _replaced(address, reveal)


def masked(text: str) -> str:
    """For a message, such as another library's error, whose passwords need not be kept."""
    return _replaced(text, _masked)


def _masked(found: re.Match[str]) -> str:
    return found[1] + MASK + found[3]


def _replaced(value: Any, replace: Callable[[re.Match[str]], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, replace) for item in value]
    for pattern in _PASSWORDS if isinstance(value, str) and "://" in value else ():
        value = pattern.sub(replace, value)
    return value
