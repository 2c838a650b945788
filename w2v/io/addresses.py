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
"""Each pattern has three groups: the text before a password, the password, and the text after it."""

known: dict[str, str] = {}
"""The passwords that this process has been given, under their masked text, such as `://user:***@host`."""


def hidden(value: Any) -> Any:
    """A copy of a text or of nested settings, with each password masked and stored in `known`."""

    def hide(match: re.Match[str]) -> str:
        password = match[2]
        if password != MASK:
            known[_masked(match)] = password
        return _masked(match)

    return _replaced(value, hide)


def revealed(address: str) -> str:
    """The address with its masked passwords put back. Raises SettingsError if one is not in `known`."""

    def reveal(match: re.Match[str]) -> str:
        before, password, after = match.groups()
        if password != MASK:
            return match[0]
        if match[0] not in known:
            raise SettingsError(f"The password of {address} is not saved. Give that address again, in full.")
        return before + known[match[0]] + after

    return _replaced(address, reveal)


def masked(text: str) -> str:
    """The text with each password masked, for a message such as another library's error.

    Unlike `hidden`, this does not store the passwords, so `revealed` cannot put them back.
    """
    return _replaced(text, _masked)


def _masked(match: re.Match[str]) -> str:
    before, _, after = match.groups()
    return before + MASK + after


def _replaced(value: Any, replace: Callable[[re.Match[str]], str]) -> Any:
    """Apply `replace` to every password in a text, or in nested mappings and lists."""
    if isinstance(value, Mapping):
        return {key: _replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, replace) for item in value]
    if isinstance(value, str) and "://" in value:
        for pattern in _PASSWORDS:
            value = pattern.sub(replace, value)
    return value
