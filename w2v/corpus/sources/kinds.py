"""The kinds of table that a corpus can be, and how `corpus.*` settings choose their columns."""

import re
from collections.abc import Sequence
from dataclasses import replace

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.cells import MISSING
from w2v.corpus.sources.doubts import holds_moments
from w2v.corpus.sources.roles import (
    Chosen,
    Given,
    Head,
    MissingColumn,
    Role,
    TableKind,
    alike_columns,
    choose_columns,
    listed,
)
from w2v.corpus.sources.splitting import SPACES, Rewrite
from w2v.errors import CorpusError

OTHER_KINDS = "For a log with one event a row, use corpus=events; for an edge list, corpus=graph."
"""The advice that ends an error about a corpus that may not be text at all."""

TEXTS = TableKind(
    (Role("column", ("text|content|body|document|sentence|review",)),), last_resorts=("::", "|"), padded=False
)
EVENTS = TableKind(
    (
        Role("user", ("user(id)?", "(customer|visitor|member|client)(id)?"), missing=MISSING),
        Role("item", ("(item|product|movie)(id)?", "(article|track|song|venue|book)id|sku|asin|isbn")),
        Role("time", ("(event)?(time|timestamp|date|datetime|ts)",), optional=True),
    )
)
_CLOCK = Role("clock", optional=True)
"""The time of day, where `corpus.time` joins two columns."""


def _is_edge(fields: list[str]) -> bool:
    """Whether these may be an edge's fields. `1` and `2 1 1200000000` are rather an edge cut too little."""
    with_spaces = [node for node in fields[:2] if " " in node]
    is_uncut = len(with_spaces) == 1 and re.fullmatch(r"\S+( +[\d.]+){2,}|[\d.]+ +[\d.]+", with_spaces[0])
    return len(fields) > 1 and not is_uncut


EDGES = TableKind(
    (
        Role("source", ("(source|src|from)(node)?(id)?|(node|id)1", "head|subject")),
        Role("target", ("(target|dst|to)(node)?(id)?|(node|id)2", "tail|object")),
        Role("weight", ("weight",), optional=True),
    ),
    _is_edge,
    last_resorts=(SPACES, "::", "|"),  # names such as `fe80::1` and `sp|P12345` hold the last two
    rewrites=(Rewrite("#%", r"^\s*[#%]([\s#%].*)?$"),),  # `#tag` is no comment, since it may be a node
    by_position=True,
    has_any_words=True,
)
KINDS = {"text": TEXTS, "events": EVENTS, "graph": EDGES}


def given_columns(settings: CorpusSettings) -> Given:
    """The title or number that the settings give for each role."""
    if settings.kind == "text":
        return {"column": settings.column or "text"}
    return {role.name: getattr(settings, role.name) for role in KINDS[settings.kind].roles}


def choose(head: Head, settings: CorpusSettings) -> Chosen:
    """The column of each of a corpus's roles."""
    kind, given = KINDS[settings.kind], given_columns(settings)
    time = given.get("time") or ""
    if "+" in time and not alike_columns(time, head.titles or ()):
        day, _, clock = time.partition("+")
        kind, given = replace(kind, roles=(*kind.roles, _CLOCK)), {**given, "time": day, "clock": clock}
    try:
        if settings.kind == "text":
            return {"column": _choose_text(head, settings.column)}
        return choose_columns(head, kind, given)
    except MissingColumn as error:
        if not any(head.titles[:2] if head.titles else ()):
            raise MissingColumn(_advice_on_numbers(head, settings)) from None
        advice = str(error).replace("corpus.clock", "corpus.time")
        if "corpus.time" in advice:
            advice += " Join a date and a time of day with +."
        raise MissingColumn(advice) from None


def choose_column(wanted: str | None, present: Sequence[str], where: str) -> str:
    """The name of the column of texts: the one wanted, or else the only one, or else `text`."""
    return present[_choose_text(Head(where, list(present), [[] for _ in present]), wanted)]


def with_attributes(start: str, settings: CorpusSettings, where: str) -> tuple[TableKind, CorpusSettings]:
    """The kind and the settings for an edge list that begins so, if NetworkX wrote attributes in it.

    An edge's attributes, such as `{'weight': 2}`, are rewritten as its weight, which is 1 if they have none.
    """
    numbers = re.findall(r"""[{,] ?['"]+([^'"]+)['"]+: (?:np\.\w+\()?[\d.]""", start)
    attribute = "weight"
    if settings.weight and settings.weight in numbers:
        attribute, settings = settings.weight, settings.model_copy(update={"weight": None})
    elif numbers and "weight" not in numbers and not settings.weight:
        raise CorpusError(
            f"The edges of {where} have numbers under {listed(sorted(set(numbers)))}, which may be their "
            "weights. Set corpus.weight to that attribute, or to none."
        )
    weighted = rf""""?\{{(?:['"].*)?['"]{re.escape(attribute)}['"]+: (?:np\.\w+\()?'?([^,}})']+).*\}}"?\s*$"""
    rewrites = Rewrite("{", weighted, r"\1"), Rewrite("{", r""""?\{(['"].*)?\}"?\s*$""", "1")
    return replace(EDGES, rewrites=EDGES.rewrites + rewrites), settings


def _choose_text(head: Head, wanted: str | None) -> int:
    if not wanted and len(head.columns) == 1:
        return 0
    try:
        return choose_columns(head, TEXTS, {"column": wanted or "text"})["column"]
    except MissingColumn as error:
        raise MissingColumn(f"{error} {OTHER_KINDS}") from None


def _advice_on_numbers(head: Head, settings: CorpusSettings) -> str:
    """The error for a table without a header. It suggests a number for each role."""
    positions = list(range(len(head.columns)))
    first_row = listed([cells[0] for cells in head.columns if cells])
    if settings.kind == "text":
        suggested = {"column": max(positions, key=lambda position: sum(map(len, head.columns[position])))}
    else:
        roles = [role.name for role in KINDS[settings.kind].roles]
        if len(positions) < 2:
            return (
                f"{head.where} has only one column, which begins with {first_row}, and needs two for the "
                f"{roles[0]} and the {roles[1]}. If other characters separate them, set corpus.delimiter."
            )
        times = [position for position in positions if holds_moments(head.values(position))]
        times = (times or positions[3:])[-1:] if settings.kind == "events" and len(positions) > 2 else []
        ids = [position for position in positions if position not in times][:2]
        suggested = dict(zip(roles, ids + times, strict=False))
    example = " ".join(f"corpus.{role}={position}" for role, position in suggested.items())
    return (
        f"{head.where} has no header: its first row is {first_row}. To read every row, give its columns by "
        f"number, counted from 0, as in {example}." + f" {OTHER_KINDS}" * (settings.kind == "text")
    )
