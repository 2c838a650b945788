"""A corpus file of delimited text. Its values stay text, so `007` and `null` are words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import CorpusSettings
from w2v.corpus.mappers import advance
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.header import Declared, find_layout, read_start
from w2v.corpus.sources.kinds import KINDS, choose, given_columns, with_attributes
from w2v.corpus.sources.quoting import find_quoting
from w2v.corpus.sources.roles import MissingColumn, TableKind, listed
from w2v.corpus.sources.splitting import Rows, UnclosedQuote, split_text
from w2v.errors import CorpusError


class DelimitedTable:
    """A `Table` in a text file, or in one span of it. The layout always comes from the file's start."""

    def __init__(self, file: CorpusFile, settings: CorpusSettings, kind: TableKind | None = None) -> None:
        """`kind` is by default that of the corpus."""
        self._file = file
        self._open_whole = partial(file.whole.open_text, settings)
        with self._open_whole() as text:
            start = read_start(text)
        where = str(file.whole)
        if kind is None and settings.kind == "graph" and "{" in start:
            kind, settings = with_attributes(start, settings, where)
        declared = Declared(
            given_columns(settings),
            settings.delimiter and settings.delimiter.replace("\\t", "\t"),
            settings.header,
            settings.quoting != "none",
            "," if file.ending == ".csv" or not file.ending else "\t",
        )
        self.settings = settings
        self.layout = find_layout(start, kind or KINDS[settings.kind], declared, where)
        is_bipartite = bool(re.match(r"% ?bip\b", start))  # KONECT's banner
        self.head = replace(self.layout.head, is_bipartite=is_bipartite)

    def batches(self, positions: Sequence[int]) -> Iterator[list[pa.Array]]:
        width = len(self.head.columns)
        for rows in self.rows():
            if (is_long := rows.filled_past(width)).any():
                raise ValueError(self._too_long(rows.where(is_long)))
            yield self._without_headers([rows.column(position) for position in positions], positions)

    def rows(self) -> Iterator[Rows]:
        """The rows below the header, whatever their lengths."""
        dialect = replace(self.layout.dialect, quoted=self.is_quoted)
        with _advice_on_quotes(), self._file.open_text(self.settings) as text:
            for rows in split_text(text, dialect, 1 if self._file.start else self.layout.first_line):
                advance()
                yield rows

    @cached_property
    def is_quoted(self) -> bool:
        """Whether quotation marks enclose fields. To tell, the whole file may have to be read."""
        if self.settings.quoting != "auto":
            return self.settings.quoting == "csv"
        with _advice_on_quotes():
            quoted, doubt = find_quoting(self._open_whole, self.layout)
        if doubt:
            raise CorpusError(
                f"{self.head.where} can be read in two ways from line {doubt:,}. Set corpus.quoting=csv "
                "if quotation marks enclose fields, as a spreadsheet writes them, or corpus.quoting=none if "
                "they are plain text."
            )
        return quoted

    def refuse_doubtful_header(self) -> None:
        """Ask whether the first row is a header, if nothing shows it. An edge list's is read as an edge."""
        row = self.head.doubtful_row
        if not row:
            return
        try:
            choose(self.head, self.settings)
        except MissingColumn:
            try:
                choose(
                    replace(self.head, where=f"The header of {self.head.where}", titles=row), self.settings
                )
            except MissingColumn as error:
                raise MissingColumn(f"{error} If it has no header, set corpus.header=false.") from None
        if self.settings.kind != "graph":
            raise CorpusError(
                f"The first row of {self.head.where} is {listed(row)}. Set corpus.header=true if that is a "
                "header, or corpus.header=false if it is data."
            )

    def _without_headers(self, columns: list[pa.Array], positions: Sequence[int]) -> list[pa.Array]:
        """The columns without the rows that repeat the header, as those of joined files do."""
        titles = [self.head.title(position) for position in positions]
        if len(titles) < 2 or not all(title and not title.isdecimal() for title in titles):
            return columns
        is_header = pc.equal(columns[1], titles[1]).fill_null(False)
        if not is_header.true_count:
            return columns
        is_data = pc.invert(pc.and_(is_header, pc.ends_with(columns[0], titles[0]).fill_null(False)))
        return [column.filter(is_data) for column in columns]

    def _too_long(self, rows: Rows) -> str:
        first = "header" if self.head.titles else "first row"
        problem = (
            f"line {rows.lines[0]:,} has {rows.widths[0]} fields, and the {first} {len(self.head.columns)}."
        )
        if self.settings.kind == "graph":
            return f"{problem} If each line is a node and all its neighbours, set corpus.format=adjlist."
        return f"{problem} A field that holds {self.layout.dialect.delimiter!r} needs quotation marks."


@contextmanager
def _advice_on_quotes() -> Iterator[None]:
    try:
        yield
    except UnclosedQuote as error:
        raise ValueError(
            f"{error}. If such marks are plain text in this file, set corpus.quoting=none."
        ) from None
