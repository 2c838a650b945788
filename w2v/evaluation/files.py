"""Readers of similarity and analogy files, as published and as spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from w2v.errors import FormatError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.delimited import Row, read_rows
from w2v.evaluation.similarity import Similarity

_MOST_TITLE_ROWS = 5
"""The most rows that may stand above a header."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_FAILED_RATING = re.compile(r".*\d.*|#.*|nan|n/?a|null|none|-?inf(inity)?|\W*", re.I)
"""What stands in a cell whose rating is mistyped or missing, such as `7.5.1` or `#DIV/0!`."""
_RATING_TITLE = re.compile(r"(human ?)?\(?(mean|score|rating|sim|similarity|relatedness|simlex999)\)?", re.I)
_WORD_TITLE = re.compile(r"(word|term|item|w)[ _-]?[12ab]", re.I)
_ANSWER_TITLES = ("expected", "answer", "target")
_CATEGORY_TITLES = ("category", "section", "type", "relation")


def read_similarity(file: Path, name: str, encoding: str = "utf-8") -> Similarity:
    """Read lines of two words and a rating. A header row may name those columns among others."""
    header, rows = _split_similarity_header(read_rows(file, encoding, _has_rating))
    if not rows:
        raise FormatError(f"{file} holds no lines of two words and a rating.")
    columns = _similarity_columns(file, header, rows[0])
    pairs, ratings = [], []
    for row in rows:
        _, fields = row
        if fields == header:  # files that were joined repeat their header
            continue
        first, second, rating = _pick(fields, columns)
        if not (first and second and _is_number(rating)) or len(fields) > max(3, len(header)):
            raise _bad_row(file, row, "two words and a rating")
        pairs.append((first, second))
        ratings.append(rating)
    if any("," in rating for rating in ratings) and any("." in rating for rating in ratings):
        raise FormatError(f"{file}: some ratings have a comma and some a point. Write all as in 1234.5.")
    return Similarity(name, pairs, np.array([float(rating.replace(",", ".")) for rating in ratings]))


def read_analogies(file: Path, name: str, encoding: str = "utf-8") -> Analogies:
    """Read lines of four words, under optional `: category` lines. A header row may name the columns."""
    rows = read_rows(file, encoding, lambda fields: len(fields) >= 4)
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
            if not all(words) or len(fields) > max(4, len(header)):
                raise _bad_row(file, row, "four words, or `: category`")
            if category_columns:
                category = _pick(fields, category_columns)[0] or category
            questions.append(tuple(words))
            categories.append(category[:200])
    if not questions:
        raise FormatError(f"{file} holds no analogy questions.")
    return Analogies(name, questions, categories)


def _split_similarity_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The column titles, if any, and the pairs. A first pair with a bad rating is not taken for titles."""
    for position, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        titles_words = sum(bool(_WORD_TITLE.fullmatch(field)) for field in fields) == 2
        if _has_rating(fields) and not titles_words:  # raters' columns may be titled by number
            break
        if len(fields) >= 3 and any(map(_RATING_TITLE.fullmatch, fields)):
            return fields, rows[position + 1 :]
    start = next((i for i, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]) if len(fields) > 1), 0)
    fields = rows[start][1]
    if len(fields) >= 3 and not _has_rating(fields) and not _FAILED_RATING.fullmatch(fields[2]):
        return fields, rows[start + 1 :]
    return [], rows[start:]


def _similarity_columns(file: Path, header: list[str], first_row: Row) -> list[int]:
    """The columns of the two words and of the rating."""
    words = [i for i, title in enumerate(header) if _WORD_TITLE.fullmatch(title)]
    ratings = [i for i, title in enumerate(header) if _RATING_TITLE.fullmatch(title)]
    if len(words) == 2 and len(ratings) == 1:
        return sorted(words, key=lambda i: header[i].lower()) + ratings
    if len(header) == 3 and len(ratings) == 1:
        return [i for i in range(3) if i not in ratings] + ratings
    number, fields = first_row
    if len(fields) <= 3 or not _has_rating(fields):
        return [0, 1, 2]
    raise FormatError(
        f"{file}, line {number}: {len(fields)} columns, and any could be the rating. "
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


def _has_rating(fields: list[str]) -> bool:
    """Whether a number stands before or after the two words."""
    return len(fields) >= 3 and (_is_number(fields[0]) or any(map(_is_number, fields[2:])))


def _is_number(field: str) -> bool:
    return len(field) < 50 and _NUMBER.fullmatch(field) is not None


def _bad_row(file: Path, row: Row, expected: str) -> FormatError:
    number, fields = row
    shown = ", ".join(repr(field[:40]) for field in fields[:8])
    return FormatError(f"{file}, line {number}: expected {expected}, but found {shown}.")
