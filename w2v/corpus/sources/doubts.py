"""Refuses a log or an edge list whose columns may well mean something other than they would be read as."""

import re

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.roles import SAMPLE_ROWS, Chosen, Head
from w2v.errors import CorpusError

_TIME_WORD = re.compile(
    r"\w*(time|stamp)|(?!candi|up)\w*date|epoch|created|datum|at|on|ts|dt|day|hour|when|year"
)
_ID_WORD = re.compile(r"id|index|key|unnamed")
_ROW_NUMBER = re.compile(r"(edge|link|row)?[ _]?(id|no|number|index)|X", re.I)
_MOST_UNTITLED = 6
"""An edge list without titles has at most this many columns."""
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{4} ?[-/.年년] ?\d\d? ?[-/.月월] ?\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d|(19|20)\d\d[01]\d[0-3]\d\b"
    rf"|\d\d?[- ]{_MONTH}[- ,]+\d\d|{_MONTH} \d\d?,? \d\d"
)
_CLOCK = r".{0,30}\d:\d\d"
_SINCE_1970 = r"(1\d|[6-9])\d{8}(\d{3})*(\.\d+)?$"
_NUMBER = r"[$€£]?[\d.,]+([eE][-+]?\d+| ?%)?$"


def refuse_doubtful_columns(head: Head, chosen: Chosen, settings: CorpusSettings) -> None:
    """Ask for a role's column, if it was not given and the first rows leave it in doubt."""
    unused = [position for position in range(len(head.columns)) if position not in chosen.values()]
    if settings.kind == "events" and settings.time is None:
        _refuse_unused_times(head, chosen, unused)
    if settings.kind == "graph" and not settings.source and len(head.columns) > 2:
        _refuse_other_shapes(head)
        _refuse_doubtful_sources(head, chosen, has_spare_column=bool(unused))
    if settings.kind == "graph" and settings.weight is None:
        if "weight" in chosen:
            _refuse_doubtful_weights(head, chosen["weight"])
        else:
            _refuse_unused_weights(head, unused)


def holds_moments(values: list[str]) -> bool:
    """Whether these are dates, times of day, or counts of seconds since 1970."""
    return _mostly(f"{_DATE}|{_CLOCK}|{_SINCE_1970}", values)


def _refuse_unused_times(head: Head, chosen: Chosen, unused: list[int]) -> None:
    found = [position for position in unused if _holds_times(head, position)]
    if "time" not in chosen:
        if found:
            raise CorpusError(
                f"{head.where} seems to have its times in {', '.join(map(head.label, found))}. Set "
                "corpus.time to that column, or to DATE+CLOCK if two share them. To keep the order of the "
                "rows, set corpus.time=none."
            )
        return
    time, times = chosen["time"], head.values(chosen["time"])
    moments = [position for position in found if _mostly(_CLOCK, head.values(position))]
    if found and _mostly(r"\d{1,6}(\.\d+)?$", times):
        raise CorpusError(
            f"{head.label(time)} of {head.where} holds small numbers, and {head.label(found[0])} times. "
            "Set corpus.time to the one that orders the events."
        )
    if not _mostly(rf"({_DATE})\d*( 00:00:00\S*)?$", times):
        return
    for position in found:
        if position in moments or not _mostly(_DATE, head.values(position)):
            raise CorpusError(
                f"{head.label(time)} of {head.where} holds only days, and {head.label(position)} seems to "
                f"order their events. Set corpus.time to {head.name(time)}+{head.name(position)} if it holds "
                "the time of day, or else to one of the two."
            )


def _refuse_other_shapes(head: Head) -> None:
    """Refuse what looks like a matrix, a transposed edge list, or an adjacency list."""
    width, last_column = len(head.columns), head.columns[-1]
    is_square = bool(head.titles) and head.columns[0] == list(map(head.title, range(1, width)))[:SAMPLE_ROWS]
    is_ragged = width > 3 and 2 * last_column.count("") > len(last_column)
    if is_square or (not head.has_names and (width > _MOST_UNTITLED or is_ragged)):
        raise CorpusError(
            f"{head.where} has {width:,} columns, and an edge list has one edge on each row. If each line of "
            "a file is a node and all its neighbours, set corpus.format=adjlist. Transpose an array of 2 × "
            "edges, and give a matrix as a NetworkX graph or in Matrix Market. If it is an edge list, set "
            "corpus.source and corpus.target."
        )


def _refuse_doubtful_sources(head: Head, chosen: Chosen, has_spare_column: bool) -> None:
    """Refuse a first column that numbers the rows or holds their times."""
    source = chosen["source"]
    nodes = head.values(source)
    numbers_rows = (
        has_spare_column and _ROW_NUMBER.fullmatch(head.title(source)) and len(set(nodes)) == len(nodes)
    )
    holds_times = source == 0 and holds_moments(nodes) and not holds_moments(head.values(chosen["target"]))
    if numbers_rows or (holds_times and not re.search("source|src|from", head.title(source), re.I)):
        raise CorpusError(
            f"{head.label(source)} of {head.where} may number its rows or hold times, and not name nodes. "
            "Set corpus.source and corpus.target to two of: "
            f"{', '.join(map(head.label, range(len(head.columns))))}."
        )


def _refuse_doubtful_weights(head: Head, weight: int) -> None:
    """Refuse an untitled third column that holds times, or ids with leading zeros."""
    if re.search("weight", head.title(weight), re.I):
        return
    values = head.values(weight)
    if _mostly(f"{_DATE}|{_SINCE_1970}", values) or any(re.fullmatch(r"0\d+", value) for value in values):
        raise CorpusError(
            f"The third column of {head.where} holds values such as {values[0]}, which look like times or "
            f"ids. Set corpus.weight=none, or corpus.weight={weight} if they are weights. If they are the "
            f"targets, set corpus.target={weight}."
        )


def _refuse_unused_weights(head: Head, unused: list[int]) -> None:
    for position in unused:
        title, values = head.title(position), head.values(position)
        is_moment = _mostly(f"{_DATE}|{_SINCE_1970}", values) or title.lower() in (
            "time",
            "timestamp",
            "year",
        )
        if _mostly(_NUMBER, values) and title and not _names_an_id(title) and not is_moment:
            raise CorpusError(
                f"{head.label(position)} of {head.where} holds numbers, which may be the edges' weights. Set "
                "corpus.weight to that column, or to none."
            )


def _holds_times(head: Head, position: int) -> bool:
    title, values = head.title(position), head.values(position)
    if _names_an_id(title) or (head.titles and not title):
        return False
    return holds_moments(values) or (
        any(map(_TIME_WORD.fullmatch, _words(title))) and _mostly(r".*\d", values)
    )


def _names_an_id(title: str) -> bool:
    return any(map(_ID_WORD.fullmatch, _words(title)))


def _words(title: str) -> list[str]:
    """The words of a title such as `created_at` or `viewedAt`, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).lower())


def _mostly(pattern: str, values: list[str]) -> bool:
    """Whether most of the values start with the pattern."""
    return 2 * sum(bool(re.match(pattern, value)) for value in values) > len(values)
