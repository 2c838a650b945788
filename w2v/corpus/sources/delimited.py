"""CSV and TSV files. Their values stay text, so `007` and `null` are words."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from w2v.config import limits
from w2v.config.groups import CorpusSettings
from w2v.corpus.mappers import advance
from w2v.corpus.sources.columns import BATCH_ROWS, Chooser, MissingColumn, choose_column
from w2v.corpus.sources.files import CorpusFile
from w2v.errors import CorpusError

TITLE_LINES = 30
"""The most that may stand above a header."""


@dataclass(frozen=True)
class Table:
    file: CorpusFile
    settings: CorpusSettings
    delimiter: str
    header_end: int
    """The number of the header's last line."""
    width: int
    columns: list[int]

    def rows(self) -> Iterator[pa.Array]:
        return (column for (column,) in self.batches(BATCH_ROWS))

    def batches(self, size: int) -> Iterator[list[pa.Array]]:
        quoting = self.settings.quoting
        quoted = self._is_quoted() if quoting == "auto" and self.delimiter == "\t" else quoting != "none"
        records = self._records(self._lines(), quoted)
        columns, width = self.columns, len(self.columns)
        # Kept as one flat list: a list for each row would keep the garbage collector busy.
        while texts := [
            row[i] if i < len(row) else None for _, row in itertools.islice(records, size) for i in columns
        ]:
            yield [pa.array(texts[i::width], pa.large_string()) for i in range(width)]

    def _lines(self) -> Iterator[str]:
        """Those below the header."""
        with self.file.open_text(self.settings.encoding) as text:
            for _ in range(self.header_end):
                text.readline()
            while lines := text.readlines(1 << 20):
                advance()
                yield from lines

    def _records(self, lines: Iterable[str], quoted: bool) -> Iterator[tuple[int, list[str]]]:
        """Those that are not blank, each with the number of the line on which it starts."""
        first = line = self.header_end + 1
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar='"' if quoted else None, strict=True)
        try:
            for fields in reader:
                if len(fields) > self.width and any(fields[self.width :]):
                    raise ValueError(f"line {line:,} has {len(fields)} fields, and the header {self.width}")
                if len(fields) > 1 or (fields and fields[0].strip()):
                    yield line, fields
                line = first + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"a quoted field in the row at line {line:,} is not closed properly. If quotation marks "
                "are plain text in this file, set corpus.quoting=none."
            ) from error

    def _is_quoted(self) -> bool:
        """A spreadsheet quotes the fields of a TSV file, and most programs do not. This reads it all."""
        skimmed = (line if '"' in line else "\n" for line in self._lines())
        differs = None  # the first line from which quoting gives other rows or fields
        try:
            for line, fields in self._records(skimmed, quoted=True):
                if not differs and ("\n" in (joined := "".join(fields)) or "\t" in joined):
                    differs = line
        except ValueError:
            if self._fits_unquoted():
                return False
            raise
        if differs and self._fits_unquoted():
            raise CorpusError(
                f"{self.file} can be read in two ways from line {differs:,}. Set corpus.quoting=csv if "
                "quotation marks enclose fields, as a spreadsheet writes them, or corpus.quoting=none if "
                "they are plain text."
            )
        return True

    def _fits_unquoted(self) -> bool:
        """Whether each line, cut at its tabs, has the header's fields. Empty ones may follow them."""
        lines = filter(str.strip, self._lines())
        return all(line.rstrip().count("\t") < self.width <= line.count("\t") + 1 for line in lines)


def find_table(file: CorpusFile, settings: CorpusSettings, choose: Chooser | None = None) -> Table:
    """The header is the first line that names the columns, if all above it is shorter or set apart."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    with file.open_text(settings.encoding) as text:
        lines = text.read(1 << 16).lstrip("\ufeff").split("\n")
    delimiters = "\t,;" if file.ending == ".tsv" else ",;\t"  # the first wins where the header is one name
    if hint := re.match(r'"?sep=(.)', lines[0]):  # Excel's
        delimiters, lines[0] = hint[1], ""
    delimiters = (settings.delimiter or delimiters).replace("\\t", "\t")
    # Even a lone column must be named: a first line that is not its header would be lost.
    choose = choose or (lambda names, where: [choose_column(settings.column or "text", names, where)])
    where, above = f"The header of {file}", 0
    widest: list[str] = []
    for number in range(min(len(lines), TITLE_LINES + 1)):
        readers = [csv.reader(lines[number:], delimiter=delimiter) for delimiter in delimiters]
        names, reader = max(((next(reader), reader) for reader in readers), key=lambda pair: len(pair[0]))
        filled = sum(bool(name.strip()) for name in names)
        if filled > above:
            with suppress(MissingColumn):
                columns, header_end = list(map(names.index, choose(names, where))), number + reader.line_num
                return Table(file, settings, reader.dialect.delimiter, header_end, len(names), columns)
        above = max(above, filled) if filled else 0
        widest = max(widest, names, key=len)
    choose(widest, where)
    raise CorpusError(f"{file} has rows above its header. Remove them.")
