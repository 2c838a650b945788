"""Refuses a log or an edge list whose times or weights are in a column that would not be read."""

import re
from typing import NamedTuple

from w2v.config.groups import CorpusSettings
from w2v.errors import CorpusError

SAMPLE_ROWS = 100
_TIME_WORD = re.compile(
    r"\w*(time|stamp)|(?!candi|up)\w*date|epoch|created|datum|at|on|ts|dt|day|hour|when|year"
)
_ID_WORD = re.compile(r"id|index|key|unnamed")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|(19|20)\d\d[01]\d[0-3]\d\b"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d\d|{_MONTH} \d\d?,? \d\d"
)
_CLOCK = r".{0,30}\d:\d\d"
_SINCE_1970 = r"(1\d|[6-9])\d{8}(\d{3})*(\.\d+)?$"
_NUMBER = r"[$€£]?[\d.,]+([eE][-+]?\d+| ?%)?$"


class Sample(NamedTuple):
    """The first values of a table's columns, as text, by the columns' names."""

    used: dict[str, list[str]]
    """The columns that have a role, in the order of the roles."""
    unused: dict[str, list[str]]


def refuse_unused_columns(sample: Sample, settings: CorpusSettings, where: object) -> None:
    """Ask for the time or the weight, if it was not given and an unused column seems to hold it."""
    if settings.kind == "events" and settings.time is None:
        _refuse_unused_times(sample, where)
    if settings.kind == "graph" and settings.weight is None and len(sample.used) == 2:
        _refuse_unused_weights(sample, where)


def _refuse_unused_times(sample: Sample, where: object) -> None:
    names = [name for name, values in sample.unused.items() if _holds_times(name, values)]
    if names and len(sample.used) == 2:
        raise CorpusError(
            f"{where} seems to have its times in {', '.join(map(repr, names))}. Set corpus.time to that "
            "column, or to DATE+CLOCK if two share them. To keep the order of the rows, set corpus.time=none."
        )
    if len(sample.used) < 3:
        return
    time_name, times = list(sample.used.items())[-1]
    moments = [name for name in names if _mostly(_CLOCK, sample.unused[name])]
    if moments and _mostly(r"\d{1,6}(\.\d+)?$", times):
        raise CorpusError(
            f"{time_name!r} of {where} holds small numbers, and {moments[0]!r} times. Set corpus.time to the "
            "one that orders the events."
        )
    if not _mostly(rf"({_DATE})\d*( 00:00:00\S*)?$", times):
        return
    for name in names:
        if _mostly(_CLOCK, sample.unused[name]) or not _mostly(_DATE, sample.unused[name]):
            raise CorpusError(
                f"{time_name!r} of {where} holds only days, and {name!r} seems to order their events. Set "
                f"corpus.time to {time_name}+{name} if it holds the time of day, or else to one of the two."
            )


def _refuse_unused_weights(sample: Sample, where: object) -> None:
    for name, values in sample.unused.items():
        is_moment = _mostly(f"{_DATE}|{_SINCE_1970}", values) or name.lower() in ("time", "timestamp", "year")
        if _mostly(_NUMBER, values) and not _names_an_id(name) and not is_moment:
            raise CorpusError(
                f"{name!r} of {where} holds numbers, which may be the edges' weights. Set corpus.weight to "
                "that column, or to none."
            )


def _holds_times(name: str, values: list[str]) -> bool:
    if _names_an_id(name):
        return False
    if _mostly(f"{_DATE}|{_CLOCK}|{_SINCE_1970}", values):
        return True
    return any(map(_TIME_WORD.fullmatch, _words(name))) and _mostly(r".*\d", values)


def _names_an_id(name: str) -> bool:
    return not name.strip() or any(map(_ID_WORD.fullmatch, _words(name)))


def _words(name: str) -> list[str]:
    """The words of a name such as `created_at` or `viewedAt`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _mostly(pattern: str, values: list[str]) -> bool:
    """Whether most of the values that are not empty start with the pattern."""
    filled = [value.strip() for value in values if value.strip()]
    return 2 * sum(bool(re.match(pattern, value)) for value in filled) > len(filled)
