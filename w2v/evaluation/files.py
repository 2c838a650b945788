"""Reading similarity and analogy files, as published and as spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from w2v.errors import FormatError, SettingsError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.similarity import Similarity

MAX_FILE_BYTES = 1 << 26

Row = tuple[int, list[str]]
"""A line's number and its fields."""

_SEPARATORS = ("\t", ";", ",", "|", " ")
_MOST_TITLE_ROWS = 5
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_RATING_TITLE = re.compile(r"(human ?)?\(?(mean|score|rating|sim|similarity|relatedness|simlex999)\)?", re.I)
_WORD_TITLE = re.compile(r"(word|term|item|w)[ _-]?([1-4a-d])", re.I)
_ANALOGY_TITLES = re.compile(r"a b c (d|expected|answer|target)|(word|term|item|w)[ _-]?[1a] .*", re.I)
_CATEGORY_TITLES = ("category", "section", "type", "relation")


def read_similarity(file: Path, name: str, encoding: str = "utf-8") -> Similarity:
    """Lines of two words and a rating. A header row may name those columns among others."""
    rows = _rows(file, encoding, lambda fields: len(fields) >= 3 and any(map(_is_number, fields[2:])))
    first = next((i for i, (_, f) in enumerate(rows) if any(map(_is_number, f[2:]))), None)
    if first is None or first > _MOST_TITLE_ROWS:
        raise _bad_row(file, rows[0], "two words and a rating")
    header = rows[first - 1][1] if first else []
    columns = _similarity_columns(file, header, rows[first])
    if len(header) >= 3 and _looks_like_data(header):
        raise _bad_row(file, rows[first - 1], "two words and a rating, or the titles of the columns")
    width = max(3, len(header), len(rows[first][1]))
    pairs, ratings = [], []
    for row in rows[first:]:
        if row[1] == header:
            continue
        a, b, rating = (row[1][column] if column < len(row[1]) else "" for column in columns)
        if not (a and b and _is_number(rating)) or len(row[1]) > width:
            raise _bad_row(file, row, "two words and a rating")
        pairs.append((a, b))
        ratings.append(rating)
    if any("," in rating for rating in ratings) and any("." in rating for rating in ratings):
        raise FormatError(f"{file}: some ratings have a comma and some a point. Write all as in 1234.5.")
    return Similarity(name, pairs, np.array([float(rating.replace(",", ".")) for rating in ratings]))


def read_analogies(file: Path, name: str, encoding: str = "utf-8") -> Analogies:
    """Lines of four words, under optional `: category` lines or beside a column titled `category`."""
    rows = _rows(file, encoding, lambda fields: len(fields) in (4, 5))
    column = None
    for position, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        titled = [i for i, field in enumerate(fields) if field.lower() in _CATEGORY_TITLES]
        if len(fields) == 5 and len(titled) == 1:
            rows, column = rows[position + 1 :], titled[0]
            break
        if (
            len(fields) == 4
            and _ANALOGY_TITLES.fullmatch(" ".join(fields))
            and _more_than_titles(rows, fields)
        ):
            rows = rows[position + 1 :]
            break
    questions, categories, category = [], [], "all"
    for row in rows:
        fields = row[1]
        if fields[0] == ":" or fields[0].startswith(": ") or (len(fields) == 1 and fields[0][0] == ":"):
            category = " ".join(fields)[1:].strip() or "all"
            continue
        if column is not None and len(fields) == 5:
            category, fields = fields[column] or category, fields[:column] + fields[column + 1 :]
        elif column is not None:
            raise _bad_row(file, row, "a category and four words")
        if len(fields) != 4 or not all(fields):
            raise _bad_row(file, row, "four words, or `: category`")
        questions.append(tuple(fields))
        categories.append(category[:200])
    if not questions:
        raise FormatError(f"{file} holds no analogy questions.")
    return Analogies(name, questions, categories)


def _rows(file: Path, encoding: str, fits: Callable[[list[str]], bool]) -> list[Row]:
    """The lines that are neither empty nor comments, cut at the separator that fits most of them."""
    lines = [
        (number, line)
        for number, line in enumerate(_text(file, encoding).split("\n"), 1)
        if line.strip() and not _is_comment(line) and not (number == 1 and line.startswith("sep="))
    ]
    try:
        votes = Counter({s: sum(fits(_cut(line, s)) for _, line in lines[:200]) for s in _SEPARATORS})
        separator = max(votes, key=lambda s: votes[s])
        rows = [(number, fields) for number, line in lines if (fields := _cut(line, separator))]
    except csv.Error as error:
        raise FormatError(f"{file}: {error}.") from None
    if not rows:
        raise FormatError(f"{file} is empty.")
    while all(not fields[0] for _, fields in rows):
        rows = [(number, fields[1:]) for number, fields in rows]
    return rows


def _text(file: Path, encoding: str) -> str:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise FormatError(f"{file} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a benchmark.")
        text = file.read_text(encoding=encoding).removeprefix("\ufeff")
    except OSError as error:
        raise FormatError(f"Cannot read the benchmark {file}: {error.strerror}.") from error
    except UnicodeError as error:
        raise FormatError(f"{file} is not {encoding} text. Save it as CSV or text in UTF-8.") from error
    except LookupError as error:
        raise SettingsError(f"Cannot decode {file}: {error}.") from error
    if "\0" in text:
        raise FormatError(f"{file} is not {encoding} text. Save it as CSV or text in UTF-8.")
    return text


def _is_comment(line: str) -> bool:
    return line.startswith(("#", '"# '))


def _cut(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split() if line.isascii() else re.split("[ \t]+", line.strip())
    if '"' in line:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        fields = line.split(separator)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_number(field: str) -> bool:
    return len(field) < 50 and _NUMBER.fullmatch(field) is not None


def _looks_like_data(header: list[str]) -> bool:
    """A first pair whose rating is missing or mistyped must not be dropped as if it were the header."""
    return len(header) == 3 and bool(re.match(r"[-+.]?[0-9]|(nan|n/?a|null|none|inf|\?|-)$", header[2], re.I))


def _more_than_titles(rows: list[Row], titles: list[str]) -> bool:
    """False if the would-be titles are words of other questions too, as item ids `w1` or `a` may be."""
    return not any(fields is not titles and titles[0] in fields for _, fields in rows)


def _similarity_columns(file: Path, header: list[str], first: Row) -> tuple[int, int, int]:
    """Where the two words and the rating are."""
    words = [i for i, title in enumerate(header) if _WORD_TITLE.fullmatch(title)]
    ratings = [i for i, title in enumerate(header) if _RATING_TITLE.fullmatch(title)]
    if len(words) == 2 and len(ratings) == 1:
        return words[0], words[1], ratings[0]
    if len(first[1]) == 3:
        return 0, 1, 2
    raise FormatError(
        f"{file}, line {first[0]}: {len(first[1])} columns, and any could be the rating. "
        "Keep three columns, or title them word1, word2 and score."
    )


def _bad_row(file: Path, row: Row, expected: str) -> FormatError:
    found = ", ".join(repr(field[:40]) for field in row[1][:8])
    return FormatError(f"{file}, line {row[0]}: expected {expected}, but found {found}.")
