"""Text that comes in or goes out: decoding a file, and showing keys and settings.

A key may hold any character, so it is escaped before a terminal or a spreadsheet could act on it.
"""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO, Any

from w2v.config.dotted import flatten

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r'\s*(?![-+]\d+(\.\d+)?\Z)[-+=@"]')


def decoded(stream: IO[bytes], encoding: str, errors: str = "strict") -> IO[str]:
    """The stream as text in the given encoding. In UTF-8, a byte-order mark at its start is skipped."""
    if codecs.lookup(encoding).name == "utf-8":
        encoding = "utf-8-sig"
    return io.TextIOWrapper(stream, encoding, errors)


def visible(text: str) -> str:
    """The text with control characters, line breaks and direction overrides written as their escapes."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_cell(text: str) -> str:
    """The text made safe for a spreadsheet to open. The caller must still quote it for a CSV file.

    Control characters are escaped, and an apostrophe is put before a text that could be run as a formula.
    """
    text = visible(text)
    return "'" + text if _FORMULA.match(text) else text


def markdown_text(text: str) -> str:
    """The text with all that Markdown would act on escaped."""
    # An underscore between letters or digits means nothing in Markdown.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible(text))


def markdown_table(titles: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A table in Markdown, with every cell escaped."""
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(markdown_text(str(cell)) for cell in line)} |" for line in lines)


def labelled(key: str, labels: Mapping[str, str] | None) -> str:
    """The key as `key (label)` if `labels` gives it a label, such as an item's title, or else alone."""
    if labels and key in labels:
        return f"{key} ({labels[key]})"
    return key


def name_keys(keys: list[str], shown: int = 5) -> str:
    """A short list of keys for a message, such as `'a', 'b' and 12 more`."""
    listed = ", ".join(repr(key[:60]) for key in keys[:shown])
    if len(keys) > shown:
        listed += f" and {len(keys) - shown:,} more"
    return listed


def as_typed(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Nested settings as dotted keys, with their values as they would be typed on a command line."""
    for key, value in flatten(settings, is_value=lambda group: not group).items():
        if value is None or isinstance(value, bool | list | tuple):
            yield key, json.dumps(value, ensure_ascii=False, default=str)
        else:
            yield key, str(value)
