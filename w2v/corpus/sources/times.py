"""Reads the times of a log, as people save them.

A time is kept as a whole number and billionths: of seconds since 1970 for a date, and as it is written for a
number. The unit of numbers matters only for `corpus.gap`, and is settled once the whole log has been seen.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import TIME_UNITS, CorpusSettings
from w2v.corpus.sources.cells import MISSING, as_numbers, cast_to_any, is_text, refuse_rounded, trimmed
from w2v.corpus.sources.roles import Head
from w2v.errors import CorpusError

# The forms that times can have. One log must keep to one, or its order would be ambiguous.
NUMBERS = "numbers"
ZONED = "dates with a time zone"
LOCAL = "dates without a time zone"
UNTIMED = "rows without a time"

BILLION = 10**9
_SINCE_1970 = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_UNIT_LIMITS = (9e9, 9e12, 9e15)
"""Only one of those units puts a number between 1971 and 2255. These are the sizes at which it changes."""
_RECENT = 3e8, 4e9
"""The seconds since 1970 of the years 1979 to 2096."""
_SPREADSHEET_DAYS = 20_000, 80_000
"""A spreadsheet's numbers for the days of 1954 to 2119."""
_DATE_AS_DIGITS = re.compile(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")
"""A date such as 20240131, perhaps with a time of day."""
_TO_ISO = {
    r"^(\d{4})[-/.] ?(\d\d?)[-/.] ?(\d\d?)\.?": r"\1-\2-\3",
    r"^(\d{4})-(\d)-": r"\1-0\2-",
    r"^(\d{4}-\d\d)-(\d)\b": r"\1-0\2",
    r"^(\d{4})(\d\d)(\d\d) ": r"\1-\2-\3 ",
    r" ?(UTC|GMT)$": "Z",
    r" ([-+]\d\d:?\d\d)$": r"\1",
    r" (\d(:|$))": r" 0\1",
    r"(:\d\d)[.,](\d{1,6})\d*": r"\1.\2",
}
"""Patterns and their replacements, which turn common spellings of a date into ISO 8601."""
_TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("ns", "us") for zone in (None, "UTC")]
_DAY_FORMATS = [
    *(
        order.replace("/", mark)
        for order in ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
        for mark in "/-."
    ),
    *("%Y-%m-%d", "%Y/%m/%d", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
]
_CLOCK_FORMATS = [
    "",
    " %H:%M",
    " %H:%M:%S",
    " %H:%M:%S.%f",
    " %I:%M %p",
    " %I:%M:%S %p",
    " %p %I:%M:%S",
    " %p %I:%M",
]
_FORMATS = [
    *map("".join, product(_DAY_FORMATS, _CLOCK_FORMATS)),
    "%a %b %d %H:%M:%S %z %Y",
    "%d/%b/%Y:%H:%M:%S %z",
]
"""The formats that an error may suggest. None is ever taken unasked."""


class Times(NamedTuple):
    whole: np.ndarray
    billionths: np.ndarray
    form: str


@dataclass
class TimeSummary:
    """What the times of a log, or of a part of it, have been like."""

    forms: set[str] = field(default_factory=set)
    least: float = np.inf
    most: float = -np.inf
    by_unit: np.ndarray = field(default_factory=lambda: np.zeros(len(_SINCE_1970), np.int64))
    """How many numbers have the size of each unit."""
    recent_by_unit: np.ndarray = field(default_factory=lambda: np.zeros(len(_SINCE_1970), np.int64))
    """How many of those are a recent date in that unit."""

    def add(self, times: Times) -> None:
        self.forms.add(times.form)
        if times.form != NUMBERS:
            return
        self.least, self.most = min(self.least, times.whole.min()), max(self.most, times.whole.max())
        sizes = np.abs(times.whole[times.whole != 0])  # zero often stands for an unknown time
        units = np.searchsorted(_UNIT_LIMITS, sizes)
        seconds = sizes / (1000 ** np.arange(len(_SINCE_1970)))[units]
        self.by_unit += np.bincount(units, minlength=len(_SINCE_1970))
        is_recent = (_RECENT[0] <= seconds) & (seconds <= _RECENT[1])
        self.recent_by_unit += np.bincount(units[is_recent], minlength=len(_SINCE_1970))

    def merge(self, other: "TimeSummary") -> None:
        self.forms |= other.forms
        self.least, self.most = min(self.least, other.least), max(self.most, other.most)
        self.by_unit += other.by_unit
        self.recent_by_unit += other.recent_by_unit

    def units_a_second(self, settings: CorpusSettings, where: str) -> float:
        """How many of the log's one unit make a second. Refuses times whose order or gaps are in doubt."""
        if len(self.forms) > 1:
            raise CorpusError(
                f"The order in {where} is ambiguous: it mixes {' and '.join(sorted(self.forms))}."
            )
        if self.forms != {NUMBERS}:
            return 1
        if settings.time_format:
            return TIME_UNITS[settings.time_format]
        units = [_SINCE_1970[index] for index in np.flatnonzero(self.by_unit)]
        if len(units) > 1 and self.recent_by_unit.sum() == self.by_unit.sum():
            raise CorpusError(
                f"The times of {where} seem to mix {' and '.join(units)} since 1970. Convert them to one "
                f"unit. If they have one already, name it, as in corpus.time_format={units[-1]}."
            )
        if settings.gap is not None:
            self._refuse_dates_as_numbers(where)
        return TIME_UNITS[_SINCE_1970[self.by_unit.argmax()]]

    def _refuse_dates_as_numbers(self, where: str) -> None:
        if _SPREADSHEET_DAYS[0] <= self.least and self.most <= _SPREADSHEET_DAYS[1]:
            raise CorpusError(
                f"The times of {where} are ambiguous: numbers from {self.least} to {self.most} may be a "
                "spreadsheet's days. For corpus.gap, set corpus.time_format=days or "
                "corpus.time_format=seconds."
            )
        if all(_DATE_AS_DIGITS.fullmatch(str(number)) for number in (self.least, self.most)):
            date_format = "%Y%m%d%H%M%S"[: len(str(self.least)) - 2]
            raise CorpusError(
                f"The time {self.least} of {where} is ambiguous: it may be a date, or a count. For "
                f"corpus.gap, set corpus.time_format={date_format} or corpus.time_format=seconds."
            )


def read_times(times: pa.Array, time_format: str | None, head: Head) -> Times:
    """The times of a column of texts, numbers, dates or timestamps."""
    if pa.types.is_dictionary(times.type):
        times = times.dictionary_decode()
    if time_format and "%" in time_format and (is_text(times.type) or pa.types.is_integer(times.type)):
        times = _formatted(trimmed(times, MISSING), time_format, head.where)
    elif is_text(times.type) or pa.types.is_decimal(times.type):
        times = _parsed(trimmed(times, MISSING), head)
    if times.null_count or (pa.types.is_floating(times.type) and not (np.abs(times) < 2.0**63).all()):
        raise CorpusError(f"Some events of {head.where} have no time. Remove them, or set corpus.time=none.")
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(times.type):
        a_second = 1000 ** ["s", "ms", "us", "ns"].index(times.type.unit)
        seconds, rest = np.divmod(times.cast(pa.int64()).to_numpy(), a_second)
        return Times(
            seconds, (rest * (BILLION // a_second)).astype(np.int32), ZONED if times.type.tz else LOCAL
        )
    if pa.types.is_integer(times.type):
        return Times(times.to_numpy().astype(np.int64), np.zeros(len(times), np.int32), NUMBERS)
    if not pa.types.is_floating(times.type):
        raise CorpusError(f"The time column of {head.where} holds {times.type}, not dates or numbers.")
    whole, rest = np.divmod(times.to_numpy().astype(np.float64), 1)
    return Times(whole.astype(np.int64), np.rint(rest * BILLION).astype(np.int32), NUMBERS)


def on_days(days: pa.Array, clocks: pa.Array) -> pa.Array:
    """Texts of the form `2024-01-31 12:00`, from a column of days and one of the times of day."""
    if pa.types.is_timestamp(days.type):
        days = days.cast(pa.date32())
    return pc.binary_join_element_wise(trimmed(days), trimmed(clocks), pa.scalar(" ", pa.large_string()))


def _formatted(texts: pa.Array, time_format: str, where: str) -> pa.Array:
    """Parse texts by a strptime format. Arrow's own parser lacks %f, and takes 30 February for a day."""
    import pandas as pd

    encoded = _with_am_and_pm(texts).dictionary_encode()
    try:
        stamps = pd.to_datetime(encoded.dictionary.to_pandas(), format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise CorpusError(f"corpus.time_format={time_format} is no strptime format: {error}") from None
    if stamps.hasnans:
        bad = encoded.dictionary[int(stamps.isna().argmax())].as_py()
        advice = _advice(_fitting_formats(encoded.dictionary))
        raise CorpusError(
            f"The time {bad[:60]!r} of {where} does not fit corpus.time_format={time_format}. {advice}"
        )
    return pa.array(stamps).take(encoded.indices)


def _with_am_and_pm(texts: pa.Array) -> pa.Array:
    """The times with the halves of the day as strptime knows them, and not as Korean Excel writes them."""
    return pc.replace_substring(pc.replace_substring(texts, "오전", "AM"), "오후", "PM")


def _parsed(texts: pa.Array, head: Head) -> pa.Array:
    """Parse texts as numbers, or as dates that have the year first."""
    refuse_rounded(texts, f"The time column of {head.where}")
    times = _cast(texts, head.decimal_comma)
    if times is None:
        respelled = texts
        for pattern, replacement in _TO_ISO.items():
            respelled = pc.replace_substring_regex(respelled, pattern, replacement)
        times = _cast(respelled)
        if times is None:
            raise _parsing_error(texts.drop_null(), respelled.drop_null(), head.where)
    return times


def _cast(texts: pa.Array, decimal_comma: bool = False) -> pa.Array | None:
    numbers = as_numbers(texts, decimal_comma)
    return cast_to_any(texts, *_TIMESTAMPS) if numbers is None else numbers


def _parsing_error(texts: pa.Array, respelled: pa.Array, where: str) -> CorpusError:
    # Arrow does not say which row failed, so this bisects for the shortest run from the first that does.
    fitting, failing = 0, len(texts)
    while failing - fitting > 1:
        middle = (fitting + failing) // 2
        fitting, failing = (fitting, middle) if _cast(respelled[:middle]) is None else (middle, failing)
    problem = "is neither an ISO date nor a number"
    if _cast(respelled[fitting:failing]) is not None:
        problem = f"is ambiguous beside {texts[0].as_py()[:60]!r}: one lacks the other's time zone or unit"
    formats = _fitting_formats(texts)
    if len(formats) > 1:
        problem = "is ambiguous: the day or the month may come first"
    return CorpusError(f"The time {texts[fitting].as_py()[:60]!r} of {where} {problem}. {_advice(formats)}")


def _fitting_formats(texts: pa.Array) -> list[str]:
    """The usual formats that fit a sample of these times."""
    distinct = _with_am_and_pm(texts.unique())
    sample = distinct[:: 1 + len(distinct) // 500].to_pylist()
    fitting = []
    for time_format in _FORMATS:
        with suppress(ValueError):
            for text in sample:
                datetime.strptime(text, time_format)
            fitting.append(time_format)
    return fitting


def _advice(formats: list[str]) -> str:
    if formats:
        return "Set " + " or ".join(f"corpus.time_format='{each}'" for each in formats) + "."
    return "Write all as 2024-01-31 12:00:00, or give their one strptime format in corpus.time_format."
