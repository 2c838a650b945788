"""Secrets in addresses. They are taken out where an address comes in, and put back only to connect.

Everything between sees `***` in their place, so no output, log or saved file can show one. A secret is a
password, a login that has no password, or the value of any parameter that is not known to be harmless.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from w2v.errors import SettingsError

MASK = "***"
HARMLESS_PARAMETERS = (
    *("region", "scheme", "endpoint_override", "allow_bucket_creation", "allow_bucket_deletion"),
    *("host", "port", "user", "driver", "charset", "sslmode", "timeout", "connect_timeout"),
)
"""The usual parameters of an object store and of a database."""
SCHEMES_WITH_USER_NAMES = ("postgresql", "mysql", "mssql", "hdfs", "abfs")
"""The schemes in which a login without a password is only a name. In any other, it may be a token."""

_ADDRESS = re.compile(r"""\w[\w+.-]*://.*?(?=['"]?(?:\Z|,['"]?[\w+.-]+://))""", re.DOTALL)
"""An address goes on to the end of its text, or to the next one of a list. A closing quote is left out."""
_PASSWORD = re.compile(r"://[^/:]*:((?:(?!://).)+)@", re.DOTALL)
_TOKEN = re.compile(r"://([^/:]+):?@")
_PARAMETER = re.compile(rf"""[?&;#](?!(?:{"|".join(HARMLESS_PARAMETERS)})=)[^?&;#=]+=([^&]*[^&'"])""")

known: dict[str, str] = {}
"""The addresses with secrets that this process has been given, each under its masked form."""


def hidden(value: Any) -> Any:
    """A copy of a text or of nested settings, with each secret masked and its address stored in `known`."""

    def hide(address: str) -> str:
        shown = _with_secrets_replaced(address, _mask)
        if shown != address:
            known[shown] = address
        return shown

    return _with_addresses_replaced(value, hide)


def revealed(text: str) -> str:
    """The text with its masked secrets put back. Raises SettingsError if an address is not in `known`."""

    def reveal(address: str) -> str:
        if is_masked(address) and address not in known:
            raise SettingsError(f"The secret in {address} is not saved. Give that address again, in full.")
        return known.get(address, address)

    return _with_addresses_replaced(text, reveal)


def is_masked(address: str) -> bool:
    return "://" in address and MASK in address


def masked(message: str) -> str:
    """A message, such as another library's error, with each secret masked.

    In a message, an address ends at white space. It may be quoted again without its scheme and host.
    """
    if "://" not in message:
        return message
    return re.sub(r"\S+", lambda word: _with_secrets_replaced(word[0], _mask), message)


def _mask(_secret: str) -> str:
    return MASK


def without_secrets(value: Any, placeholder: Callable[[str], str] = _mask) -> Any:
    """A copy of a text or of nested settings, with a placeholder for each secret. Nothing is stored."""
    return _with_addresses_replaced(value, lambda address: _with_secrets_replaced(address, placeholder))


def _with_addresses_replaced(value: Any, replace: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_addresses_replaced(item, replace) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_addresses_replaced(item, replace) for item in value]
    if isinstance(value, str) and "://" in value:
        return _ADDRESS.sub(lambda address: replace(address[0]), value)
    return value


def _with_secrets_replaced(address: str, replace: Callable[[str], str]) -> str:
    for start, end in reversed(_secret_spans(address)):
        address = address[:start] + replace(address[start:end]) + address[end:]
    return address


def _secret_spans(address: str) -> list[tuple[int, int]]:
    """The start and end of each secret, in order. Where an address can be read in two ways, both count."""
    patterns = [_PASSWORD, _PARAMETER]
    if not any(scheme in address.partition("://")[0] for scheme in SCHEMES_WITH_USER_NAMES):
        patterns.append(_TOKEN)
    spans: list[tuple[int, int]] = []
    for start, end in sorted(match.span(1) for pattern in patterns for match in pattern.finditer(address)):
        if spans and start <= spans[-1][1]:
            start, earlier_end = spans.pop()
            end = max(end, earlier_end)
        spans.append((start, end))
    return spans
