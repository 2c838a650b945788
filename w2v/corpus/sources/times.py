"""Converts the times of a log, as people save them, to nanoseconds since 1970."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.sources.columns import is_text
from w2v.errors import CorpusError

# The forms that times can have. One log must keep to one, or its order would be ambiguous.
NUMBERS = "numbers"
ZONED = "dates with a time zone"
LOCAL = "dates without a time zone"

_DATE_AS_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
"""A date such as 20240131, perhaps with a time of day."""
_TO_ISO = {
    r"^(\d{4})[/.](\d\d)[/.](\d\d)": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d) ": r"\1-\2-\3 ",
    r" ?(UTC|GMT)$": "Z",
    r" ([-+]\d\d:?\d\d)$": r"\1",
    r" (\d(:|$))": r" 0\1",
}
"""Patterns and their replacements, which turn common spellings of a date into ISO 8601."""


def nanoseconds(times: pa.Array, where: object, as_durations: bool) -> tuple[np.ndarray, str]:
    """The times as int64 nanoseconds, and the form that they had: `NUMBERS`, `ZONED` or `LOCAL`.

    `where` names the log in errors. `as_durations` says that the gaps between the times matter, and not
    only their order. Numbers that look like dates, such as 20240131, are then refused.
    """
    if pa.types.is_dictionary(times.type):
        times = times.dictionary_decode()
    if is_text(times.type):
        times = _parsed(pc.ascii_trim_whitespace(times.cast(pa.large_string())), where)
    if times.null_count or (pa.types.is_floating(times.type) and not np.isfinite(times).all()):
        raise CorpusError(f"Some events of {where} have no time. Remove them, or set corpus.time=none.")
    if pa.types.is_timestamp(times.type) or pa.types.is_date(times.type):
        zone = getattr(times.type, "tz", None)
        stamps = times.cast(pa.timestamp("ns", zone))
        return stamps.cast(pa.int64()).to_numpy(), ZONED if zone else LOCAL
    if not (pa.types.is_integer(times.type) or pa.types.is_floating(times.type)):
        raise CorpusError(f"The time column of {where} holds {times.type}, not dates or numbers.")
    numbers = times.to_numpy()
    if as_durations and all(_DATE_AS_DIGITS.fullmatch(str(int(number))) for number in numbers[:1000]):
        raise CorpusError(
            f"The time {numbers[0]} of {where} is ambiguous: it may be a date, or a count since 1970. "
            "Write dates as 2024-01-31 12:00:00."
        )
    # The unit is seconds, ms, µs or ns. Only one of them puts a number between 1971 and 2255.
    scale = 1000 ** (3 - np.searchsorted([9e9, 9e12, 9e15], np.abs(numbers.astype(np.float64))))
    whole = numbers.astype(np.int64)
    return whole * scale + np.rint((numbers - whole) * scale).astype(np.int64), NUMBERS


def on_days(days: pa.Array, *clocks: pa.Array) -> pa.Array:
    """Texts of the form `2024-01-31 12:00`, from a column of days and one of the times of day."""
    if pa.types.is_timestamp(days.type):
        days = days.cast(pa.date32())
    texts = [pc.ascii_trim_whitespace(column.cast(pa.string())) for column in (days, *clocks)]
    return pc.binary_join_element_wise(*texts, " ")


def _parsed(texts: pa.Array, where: object) -> pa.Array:
    """Parse texts as numbers or as dates. An empty one becomes null."""
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    times = _cast(texts)
    if times is None:
        for pattern, replacement in _TO_ISO.items():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        times = _cast(texts)
    if times is None:
        raise _parsing_error(texts.drop_null(), where)
    return times


def _first_misfit(texts: pa.Array) -> str:
    """The first text if it cannot be parsed, or else one that cannot be parsed as the first is."""
    if _cast(texts[:1]) is None:
        return texts[0].as_py()
    # Arrow does not say which row failed, so this bisects, always keeping the first row.
    while len(texts) > 2:
        half = len(texts) // 2 + 1
        front = texts[:half]
        back = pa.concat_arrays([texts[:1], texts[half:]])
        texts = front if _cast(front) is None else back
    return texts[-1].as_py()


def _parsing_error(texts: pa.Array, where: object) -> CorpusError:
    first = texts[0].as_py()
    bad = _first_misfit(texts)
    problem = "is neither an ISO date nor a number"
    if re.match(r"\d\d?([-/.])\d\d?\1\d", bad):
        problem = "is ambiguous: the day or the month may come first"
    elif _cast(pa.array([bad])) is not None:
        problem = f"is ambiguous beside {first!r}: one lacks the other's time zone or unit"
    return CorpusError(
        f"The time {bad[:60]!r} of {where} {problem}. "
        "Write all as 2024-01-31 12:00:00, or as seconds since 1970."
    )


def _cast(texts: pa.Array) -> pa.Array | None:
    """The texts as the first type of number or timestamp that fits them all, if any does."""
    for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            texts[:16].cast(kind)  # a failing cast would otherwise go on through all the rows
            return texts.cast(kind)
    return None
