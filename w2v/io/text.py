"""Text that comes in or goes out: decoding a file, and showing keys and settings.

A key may hold any character, so it is escaped before a terminal or a spreadsheet could act on it.
"""

import codecs
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from w2v.config.dotted import flatten

_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r'\s*(?![-+]\d+(\.\d+)?\Z)[-+=@"]')


def decoded(stream: IO[bytes], encoding: str) -> IO[str]:
    """The stream as text in the given encoding. In UTF-8, a byte-order mark at its start is skipped."""
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    return io.TextIOWrapper(stream, encoding)


def visible(text: str) -> str:
    """Control characters, line breaks and direction overrides written as their escapes."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def as_cell(text: str) -> str:
    """One field of a tab-separated file. An apostrophe keeps a would-be formula text."""
    text = visible(text)
    return "'" + text if _FORMULA.match(text) else text


def labelled(key: str, labels: Mapping[str, str] | None) -> str:
    return f"{key} ({labels[key]})" if labels and key in labels else key


def name_keys(keys: list[str], shown: int = 5) -> str:
    more = f" and {len(keys) - shown:,} more" if len(keys) > shown else ""
    return ", ".join(repr(key[:60]) for key in keys[:shown]) + more


def as_typed(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Nested settings as dotted keys, with their values as they would be typed."""
    for key, value in flatten(settings, is_value=lambda group: not group).items():
        as_json = value is None or isinstance(value, bool | list | tuple)
        yield key, json.dumps(value, ensure_ascii=False, default=str) if as_json else str(value)
