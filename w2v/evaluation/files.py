"""Readers of similarity and analogy files, as published and as spreadsheets save them."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from w2v.corpus.sources.header import Row
from w2v.corpus.sources.roles import Role, TableKind, choose_columns
from w2v.errors import CorpusError, FormatError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.similarity import Similarity
from w2v.evaluation.small_tables import COMMENTS, SmallTable, read_table

_MOST_TITLE_ROWS = 5
"""The most rows that may stand above the header of analogies."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_ANSWER_TITLES = ("expected", "answer", "target")
_PAIRED_TITLES = [("a1", "a2", "b1", "b2"), ("a", "a*", "b", "b*"), ("a", "a'", "b", "b'")]
_CATEGORY_TITLES = ("category", "section", "type", "relation")


def _has_rating(fields: list[str]) -> bool:
    """Whether a number stands before or after the two words."""
    return len(fields) >= 3 and (_is_number(fields[0]) or any(map(_is_number, fields[2:])))


def _is_number(field: str) -> bool:
    return len(field) < 50 and _NUMBER.fullmatch(field) is not None


_PAIRS = TableKind(
    (
        Role("word1", ("(word|term|item|w)[1a]",)),
        Role("word2", ("(word|term|item|w)[2b]",)),
        Role("score", ("(human)?(mean|score|rating|sim|similarity|relatedness|simlex999)",)),
    ),
    _has_rating,
    rewrites=COMMENTS,
    by_position=True,
)
_QUESTIONS = TableKind((), lambda fields: len(fields) >= 4, rewrites=COMMENTS)


def read_similarity(file: Path, name: str, encoding: str = "utf-8") -> Similarity:
    """Read lines of two words and a rating. A header row may name those columns among others."""
    table = read_table(file, _PAIRS, encoding)
    columns = _similarity_columns(file, table) if table.rows else []
    pairs, ratings = [], []
    for row in table.rows:
        first, second, rating = _pick(row.fields, columns)
        is_too_long = len(row.fields) > max(3, len(table.head.columns))
        if not (first or second or rating or is_too_long):  # a spreadsheet may number its empty rows too
            continue
        if not (first and second and _is_number(rating)) or is_too_long:
            raise _bad_row(file, row, "two words and a rating")
        if "\n" in first + second:
            raise FormatError(
                f"{file}, line {row.line}: a quotation mark is opened and not closed on that line."
            )
        pairs.append((first, second))
        ratings.append(rating)
    if not pairs:
        raise FormatError(f"{file} holds no lines of two words and a rating.")
    if any("," in rating for rating in ratings) and any("." in rating for rating in ratings):
        raise FormatError(f"{file}: some ratings have a comma and some a point. Write all as in 1234.5.")
    return Similarity(name, pairs, np.array([float(rating.replace(",", ".")) for rating in ratings]))


def read_analogies(file: Path, name: str, encoding: str = "utf-8") -> Analogies:
    """Read lines of four words, under optional `: category` lines. A header row may name the columns."""
    table = read_table(file, _QUESTIONS, encoding, has_header=False)
    rows = table.rows_above + table.rows
    # A spreadsheet saves the empty columns to the left of a table.
    while not any(row.fields[0] for row in rows):
        rows = [Row(line, fields[1:]) for line, fields in rows]
    header, columns, rows = _split_analogy_header(rows)
    category_columns = [i for i, title in enumerate(header) if title.lower() in _CATEGORY_TITLES]
    questions, categories = [], []
    category = "all"
    for row in rows:
        _, fields = row
        if _starts_category(fields):
            category = " ".join(fields)[1:].strip() or "all"
        elif fields != header:
            words = _pick(fields, columns)
            if header and not any(words):
                continue
            if not all(words) or len(fields) > max(4, len(header)):
                raise _bad_row(file, row, "four words, or `: category`")
            if category_columns:
                category = _pick(fields, category_columns)[0] or category
            questions.append(tuple(words))
            categories.append(category[:200])
    if not questions:
        raise FormatError(f"{file} holds no analogy questions.")
    return Analogies(name, questions, categories)


def _similarity_columns(file: Path, table: SmallTable) -> list[int]:
    """The columns of the two words and of the rating."""
    head, first_row = table.head, table.rows[0]
    usable = head.usable(3)
    if len(usable) < 3:
        raise _bad_row(file, first_row, "two words and a rating")
    with suppress(CorpusError):
        if len(usable) == 3 or all(role.titled(head.titles or []) for role in _PAIRS.roles):
            return list(choose_columns(head, _PAIRS, {}).values())
    if not _has_rating(first_row.fields):
        raise _bad_row(file, first_row, "two words and a rating")
    raise FormatError(
        f"{file}, line {first_row.line}: {len(usable)} columns, and any could be the rating. "
        "Keep three columns, or give every column a title, with word1, word2 and score among them."
    )


def _split_analogy_header(rows: list[Row]) -> tuple[list[str], list[int], list[Row]]:
    """The column titles, if any, the columns of the four words, and the rows below the titles."""
    for position, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        columns = _analogy_columns(fields)
        if columns and not _is_asked_elsewhere(fields[columns[0]], fields, rows):
            return fields, columns, rows[position + 1 :]
    return [], [0, 1, 2, 3], rows


def _analogy_columns(fields: list[str]) -> list[int] | None:
    """The four words' columns, if these are titles such as a, b, c, d or word1, word2, word3, answer."""
    titles = [field.lower() for field in fields]
    for paired in _PAIRED_TITLES:
        if set(paired) <= set(titles):
            return list(map(titles.index, paired))
    for first in titles:
        if re.search(r"^1$|\d.", first):  # `1` and `w21` are more likely item ids than titles
            continue
        for endings in ("1234", "abcd"):
            if not first.endswith(endings[0]):
                continue
            *asked, fourth = (first[:-1] + ending for ending in endings)
            answers = [title for title in (fourth, *_ANSWER_TITLES) if title in titles]
            if answers and set(asked) <= set(titles):
                return [titles.index(title) for title in (*asked, answers[0])]
    return None


def _is_asked_elsewhere(title: str, header: list[str], rows: list[Row]) -> bool:
    """Whether a would-be title is a word of another question, as an item id such as `w1` may be."""
    return any(title in fields and fields != header for _, fields in rows)


def _starts_category(fields: list[str]) -> bool:
    """Whether this is a line `: category`. A question may start with a word such as `:)`."""
    if len(fields) == 1:
        return fields[0].startswith(":")
    return fields[0] == ":" or fields[0].startswith(": ")


def _pick(fields: list[str], columns: list[int]) -> list[str]:
    """The fields in these columns, with an empty one for each column that the row lacks."""
    return [fields[column] if column < len(fields) else "" for column in columns]


def _bad_row(file: Path, row: Row, expected: str) -> FormatError:
    number, fields = row
    shown = ", ".join(repr(field[:40]) for field in fields[:8])
    return FormatError(f"{file}, line {number}: expected {expected}, but found {shown}.")
