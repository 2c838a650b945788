"""Which column of a table plays which role, such as the text, the user or the weight.

A role's column is the one that the settings name or number, or else the one with a usual title. In some kinds
of table it may also be known by its position.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from w2v.corpus.sources.cells import MISSING
from w2v.corpus.sources.splitting import SPACES, Rewrite
from w2v.errors import CorpusError

SAMPLE_ROWS = 200
"""How many of a table's first rows are looked at, in order to settle how it is read."""
Given = Mapping[str, str | None]
"""The title or the number that the settings give for each role. `none` leaves out an optional role."""
Chosen = dict[str, int]
"""The position of the column of each role that the table has, in the order of the roles."""


class MissingColumn(CorpusError):
    """A table lacks a column that is needed."""


@dataclass(frozen=True)
class Role:
    name: str
    """In a corpus, the setting `corpus.NAME` gives the column."""
    usual_titles: tuple[str, ...] = ()
    """Patterns for its titles, in lower case and unpunctuated. One counts only if no earlier one matches."""
    optional: bool = False
    missing: tuple[str, ...] = ("",)
    """The cells that stand for no value."""

    def titled(self, titles: Sequence[str]) -> list[int]:
        """The positions of the columns that have a usual title."""
        plain = [re.sub(r"[\W_]", "", _without_type(title).lower()) for title in titles]
        for pattern in self.usual_titles:
            if found := [position for position, title in enumerate(plain) if re.fullmatch(pattern, title)]:
                return found
        return []


@dataclass(frozen=True)
class TableKind:
    """What a reader must know of a kind of table, such as a log or a file of labels."""

    roles: tuple[Role, ...]
    fits: Callable[[list[str]], bool] = lambda fields: len(fields) > 1
    """Whether some fields look like a row. The delimiter is the one under which most rows do."""
    delimiters: tuple[str, ...] = ("\t", ";", ",")
    """The delimiters that are tried. Of those that fit equally well, the first wins."""
    last_resorts: tuple[str, ...] = ("::", "|", SPACES)
    """Those that are tried too if no other fits most rows."""
    rewrites: tuple[Rewrite, ...] = ()
    padded: bool = True
    by_position: bool = False
    """Whether roles without a title take the first columns."""
    has_any_words: bool = False
    """Whether a cell may well be a word such as `from`, so that one usual title does not prove a header."""


@dataclass(frozen=True)
class Head:
    """The top of a table, from which its columns are chosen."""

    where: str
    """The table's name in error messages."""
    titles: list[str] | None
    """The columns' titles, or None if the table has no header."""
    columns: list[list[str]]
    """The first values of each column, as text without surrounding spaces."""
    in_order: bool = False
    """Whether the rows are tuples, which have their fields in the order of the roles."""
    decimal_comma: bool = False
    doubtful_row: list[str] | None = None
    """The first row, if nothing shows whether it is a header. It is among the values."""
    is_bipartite: bool = False
    """Whether a graph's file declares that its sources and its targets are two sets of nodes."""
    lists_nodes: bool = False
    """Whether a graph's row may hold one node alone, so that nodes without edges are known too."""

    def title(self, position: int) -> str:
        return self.titles[position].strip() if self.titles else ""

    def name(self, position: int) -> str:
        """A column as a setting gives it: by its title, or else by its number."""
        return self.title(position) or str(position)

    def label(self, position: int) -> str:
        """A column as a message names it."""
        return repr(self.title(position)[:60]) if self.title(position) else f"column {position}"

    @property
    def has_names(self) -> bool:
        """Whether any title is more than one that pandas makes up."""
        return not all(re.fullmatch(r"(Unnamed: )?\d*", title.strip()) for title in self.titles or ())

    def values(self, position: int) -> list[str]:
        """The first values of a column, without the missing ones."""
        return [cell for cell in self.columns[position] if cell not in MISSING]

    def usable(self, needed: int) -> list[int]:
        """The columns that may be taken by position.

        An empty column may not. Nor may pandas' index, if the `needed` number of columns remains without it.
        """
        filled = [i for i, cells in enumerate(self.columns) if any(cells) or self.title(i)]
        has_index = self.titles and filled and re.fullmatch(r"(Unnamed: \d+)?", self.title(filled[0]))
        return filled[1:] if has_index and len(filled) > needed else filled


def choose_columns(head: Head, kind: TableKind, given: Given) -> Chosen:
    """Give each role its column, or raise an error that says how to."""
    roles = [role for role in kind.roles if not (role.optional and given.get(role.name) == "none")]
    chosen = {}
    for role in roles:
        position = _named_column(head, role, given.get(role.name))
        if position is not None:
            chosen[role.name] = position
    if kind.by_position or head.in_order or len(head.columns) == len(roles) == 1:
        chosen |= _by_position(head, roles, chosen)
    for role in roles:
        if role.name not in chosen and not role.optional:
            raise _missing(head, role, None)
    if len(set(chosen.values())) < len(chosen):
        columns = ", ".join(f"{head.label(position)} as {role}" for role, position in chosen.items())
        raise CorpusError(f"One column of {head.where} is given two roles: {columns}")
    return {role.name: chosen[role.name] for role in roles if role.name in chosen}


def find_column(wanted: str, titles: Sequence[str], where: str) -> int | None:
    """The position of the column with this title, or else with this number, counted from 0."""
    matches = alike_columns(wanted, titles)
    if len(matches) > 1:
        raise CorpusError(f"{where} has {len(matches)} columns named {wanted!r}. Rename all but one.")
    if matches:
        return matches[0]
    return int(wanted) if wanted.isdecimal() and int(wanted) < len(titles) else None


def alike_columns(wanted: str, titles: Iterable[str]) -> list[int]:
    """The positions of the columns with this very title, or else with it apart from case and spaces."""
    titles = list(titles)
    for plain in (str, lambda title: _without_type(title).strip(' "').casefold()):
        if found := [position for position, title in enumerate(titles) if plain(title) == plain(wanted)]:
            return found
    return []


def listed(columns: Sequence[str]) -> str:
    """The names of some columns, shortened for a message."""
    return ", ".join(repr(column[:60]) for column in columns[:30])


def _without_type(title: str) -> str:
    """A title without the type that RecBole's files add to it, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", title)


def _named_column(head: Head, role: Role, given: str | None) -> int | None:
    """The column that the settings give, or else the one with a usual title, or None if neither is there."""
    if not given or (given == role.name and head.in_order and not head.titles):
        usual = role.titled(head.titles or [])
        if len(usual) > 1:
            raise _missing(head, role, None)
        return usual[0] if usual else None
    position = find_column(given, head.titles or [""] * len(head.columns), head.where)
    if position is None:
        raise _missing(head, role, given)
    return position


def _by_position(head: Head, roles: list[Role], chosen: Chosen) -> Chosen:
    """The columns of the roles that are not yet `chosen`, as far as their positions leave no doubt."""
    required = [role.name for role in roles if not role.optional]
    usable = head.usable(len(required)) if len(head.columns) > len(required) else range(len(head.columns))
    free = [position for position in usable if position not in chosen.values()]
    unplaced = [name for name in required if name not in chosen]
    usual_places = dict(zip(required, usable, strict=False))
    are_in_place = all(chosen[name] == usual_places.get(name) for name in required if name in chosen)
    if not are_in_place and len(free) != len(unplaced):
        return {}
    # A title that is no usual one may well mean something else, so only an untitled column is an optional
    # role.
    if are_in_place and not head.has_names:
        unplaced += [role.name for role in roles if role.optional and role.name not in chosen]
    return dict(zip(unplaced, free, strict=False))


def _missing(head: Head, role: Role, given: str | None) -> MissingColumn:
    problem = f"no column {given!r}" if given else f"no one column that is plainly the {role.name}"
    if head.titles:
        choices = f"one of: {listed(head.titles)}"
    else:
        choices = f"the number of a column, from 0 to {len(head.columns) - 1}"
    return MissingColumn(f"{head.where} has {problem}. Set corpus.{role.name} to {choices}.")
