"""CSV and TSV files. Their values stay text, so `007` and `null` are words."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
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
"""The most lines that may stand above a header."""


@dataclass(frozen=True)
class Table:
    """A CSV or TSV file whose header has been found."""

    file: CorpusFile
    settings: CorpusSettings
    delimiter: str
    header_end: int
    """The number of the header's last line."""
    width: int
    """The number of fields in the header."""
    columns: list[int]
    """The positions of the columns to read."""

    def rows(self) -> Iterator[pa.Array]:
        """Batches of the only chosen column."""
        return (column for (column,) in self.batches(BATCH_ROWS))

    def batches(self, size: int) -> Iterator[list[pa.Array]]:
        """Batches of up to `size` rows, each as an array for every chosen column."""
        if self.settings.quoting == "auto" and self.delimiter == "\t":
            quoted = self._is_quoted()
        else:
            quoted = self.settings.quoting != "none"
        records = self._records(self._lines(), quoted)
        columns = self.columns
        # The fields go in one flat list, since a list for each row would keep the garbage collector busy.
        while texts := [
            row[i] if i < len(row) else None for _, row in itertools.islice(records, size) for i in columns
        ]:
            yield [pa.array(texts[i :: len(columns)], pa.large_string()) for i in range(len(columns))]

    def _lines(self) -> Iterator[str]:
        """The lines below the header."""
        with self.file.open_text(self.settings.encoding) as text:
            for _ in range(self.header_end):
                text.readline()
            while lines := text.readlines(1 << 20):
                advance()
                yield from lines

    def _records(self, lines: Iterable[str], quoted: bool) -> Iterator[tuple[int, list[str]]]:
        """The records that are not blank, each with the number of the line on which it starts."""
        first_line = self.header_end + 1
        line = first_line
        reader = csv.reader(lines, delimiter=self.delimiter, quotechar='"' if quoted else None, strict=True)
        try:
            for fields in reader:
                if len(fields) > self.width and any(fields[self.width :]):
                    raise ValueError(f"line {line:,} has {len(fields)} fields, and the header {self.width}")
                if len(fields) > 1 or (fields and fields[0].strip()):
                    yield line, fields
                line = first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"a quoted field in the row at line {line:,} is not closed properly. If quotation marks "
                "are plain text in this file, set corpus.quoting=none."
            ) from error

    def _is_quoted(self) -> bool:
        """Whether a TSV file quotes its fields, as a spreadsheet does and most programs do not.

        This reads the whole file, and refuses one that can be read both ways with different results.
        """
        # Lines without a quotation mark read the same either way, so they are blanked to save time.
        skimmed = (line if '"' in line else "\n" for line in self._lines())
        differs_from = None  # the first line from which quoting gives other rows or fields
        try:
            for line, fields in self._records(skimmed, quoted=True):
                if differs_from is None:
                    content = "".join(fields)
                    if "\n" in content or "\t" in content:
                        differs_from = line
        except ValueError:
            if self._fits_unquoted():
                return False
            raise
        if differs_from and self._fits_unquoted():
            raise CorpusError(
                f"{self.file} can be read in two ways from line {differs_from:,}. Set corpus.quoting=csv "
                "if quotation marks enclose fields, as a spreadsheet writes them, or corpus.quoting=none if "
                "they are plain text."
            )
        return True

    def _fits_unquoted(self) -> bool:
        """Whether each line, cut at its tabs, has the header's fields. Empty ones may follow them."""
        lines = filter(str.strip, self._lines())
        return all(line.rstrip().count("\t") < self.width <= line.count("\t") + 1 for line in lines)


def find_table(file: CorpusFile, settings: CorpusSettings, choose: Chooser | None = None) -> Table:
    """Find a file's delimiter and header. By default, the one column of `corpus.column` is chosen.

    The header is the first line that names the wanted columns, and that fills more cells than any line
    above it since the last blank one. So a title may stand above it, but a row of data is not taken for it.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    with file.open_text(settings.encoding) as text:
        lines = text.read(1 << 16).lstrip("\ufeff").split("\n")
    delimiters = "\t,;" if file.ending == ".tsv" else ",;\t"  # the first wins where the header is one name
    if excel_hint := re.match(r'"?sep=(.)', lines[0]):
        delimiters = excel_hint[1]
        lines[0] = ""
    delimiters = (settings.delimiter or delimiters).replace("\\t", "\t")

    def choose_text(names: Sequence[str], where: str) -> list[str]:
        # Even a lone column must be named, or else a first line that is no header would be lost.
        return [choose_column(settings.column or "text", names, where)]

    choose = choose or choose_text
    where = f"The header of {file}"
    filled_above = 0
    widest: list[str] = []
    for number in range(min(len(lines), TITLE_LINES + 1)):
        names, delimiter, line_count = _widest_record(lines[number:], delimiters)
        filled = sum(bool(name.strip()) for name in names)
        if filled > filled_above:
            with suppress(MissingColumn):
                columns = [names.index(name) for name in choose(names, where)]
                return Table(file, settings, delimiter, number + line_count, len(names), columns)
        filled_above = max(filled_above, filled) if filled else 0
        widest = max(widest, names, key=len)
    choose(widest, where)  # if even the widest line lacks the column, this raises the better error
    raise CorpusError(f"{file} has rows above its header. Remove them.")


def _widest_record(lines: list[str], delimiters: str) -> tuple[list[str], str, int]:
    """Cut the first record at the delimiter that gives the most fields.

    Returns the fields, that delimiter, and the number of lines that the record takes.
    """
    readings = []
    for delimiter in delimiters:
        reader = csv.reader(lines, delimiter=delimiter)
        fields = next(reader)
        readings.append((fields, delimiter, reader.line_num))
    return max(readings, key=lambda reading: len(reading[0]))
