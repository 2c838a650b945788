"""Reading similarity and analogy files, as published and as spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from w2v.errors import FormatError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.delimited import Row, read_rows
from w2v.evaluation.similarity import Similarity

_MOST_TITLE_ROWS = 5
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_FAILED_RATING = re.compile(r".*\d.*|#.*|nan|n/?a|null|none|-?inf(inity)?|\W*", re.I)
_RATING_TITLE = re.compile(r"(human ?)?\(?(mean|score|rating|sim|similarity|relatedness|simlex999)\)?", re.I)
_WORD_TITLE = re.compile(r"(word|term|item|w)[ _-]?[12ab]", re.I)
_ANSWER_TITLES = ("expected", "answer", "target")
_CATEGORY_TITLES = ("category", "section", "type", "relation")


def read_similarity(file: Path, name: str, encoding: str = "utf-8") -> Similarity:
    """Lines of two words and a rating. A header row may name those columns among others."""
    header, rows = _split_header(read_rows(file, encoding, _has_rating))
    if not rows:
        raise FormatError(f"{file} holds no lines of two words and a rating.")
    columns = _similarity_columns(file, header, rows[0])
    pairs, ratings = [], []
    for row in rows:
        if row[1] == header:
            continue
        a, b, rating = _pick(row, columns)
        if not (a and b and _is_number(rating)) or len(row[1]) > max(3, len(header)):
            raise _bad_row(file, row, "two words and a rating")
        pairs.append((a, b))
        ratings.append(rating)
    if any("," in rating for rating in ratings) and any("." in rating for rating in ratings):
        raise FormatError(f"{file}: some ratings have a comma and some a point. Write all as in 1234.5.")
    return Similarity(name, pairs, np.array([float(rating.replace(",", ".")) for rating in ratings]))


def read_analogies(file: Path, name: str, encoding: str = "utf-8") -> Analogies:
    """Lines of four words, under optional `: category` lines. A header row may name the columns."""
    rows = read_rows(file, encoding, lambda fields: len(fields) >= 4)
    header, columns = [], [0, 1, 2, 3]
    for position, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        if (titled := _analogy_columns(fields)) and not _is_asked_elsewhere(fields[titled[0]], fields, rows):
            header, columns, rows = fields, titled, rows[position + 1 :]
            break
    category_columns = [i for i, title in enumerate(header) if title.lower() in _CATEGORY_TITLES][:1]
    questions, categories, category = [], [], "all"
    for row in rows:
        fields = row[1]
        if fields[0] == ":" or fields[0].startswith(": ") or (len(fields) == 1 and fields[0][0] == ":"):
            category = " ".join(fields)[1:].strip() or "all"
        elif fields != header:
            words = _pick(row, columns)
            if not all(words) or len(fields) > max(4, len(header)):
                raise _bad_row(file, row, "four words, or `: category`")
            category = "".join(_pick(row, category_columns)) or category
            questions.append(tuple(words))
            categories.append(category[:200])
    if not questions:
        raise FormatError(f"{file} holds no analogy questions.")
    return Analogies(name, questions, categories)


def _split_header(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """The column titles, if any, and the pairs. A first pair with a bad rating is not taken for titles."""
    for position, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]):
        if _has_rating(fields):
            break
        if len(fields) >= 3 and any(map(_RATING_TITLE.fullmatch, fields)):
            return fields, rows[position + 1 :]
    start = next((i for i, (_, fields) in enumerate(rows[: _MOST_TITLE_ROWS + 1]) if len(fields) > 1), 0)
    fields = rows[start][1]
    if len(fields) >= 3 and not _has_rating(fields) and not _FAILED_RATING.fullmatch(fields[2]):
        return fields, rows[start + 1 :]
    return [], rows[start:]


def _similarity_columns(file: Path, header: list[str], first: Row) -> list[int]:
    """Where the two words and the rating are."""
    words = [i for i, title in enumerate(header) if _WORD_TITLE.fullmatch(title)]
    ratings = [i for i, title in enumerate(header) if _RATING_TITLE.fullmatch(title)]
    if len(words) == 2 and len(ratings) == 1:
        return sorted(words, key=lambda i: header[i].lower()) + ratings
    if len(header) == 3 and len(ratings) == 1:
        return [i for i in range(3) if i not in ratings] + ratings
    if len(first[1]) <= 3 or not _has_rating(first[1]):
        return [0, 1, 2]
    raise FormatError(
        f"{file}, line {first[0]}: {len(first[1])} columns, and any could be the rating. "
        "Keep three columns, or title them word1, word2 and score."
    )


def _analogy_columns(fields: list[str]) -> list[int] | None:
    """Where the four words are, if these are titles such as a, b, c, d or word1, word2, word3, answer."""
    titles = [field.lower() for field in fields]
    for first in titles:
        for endings in ("1234", "abcd"):
            if first.endswith(endings[0]) and not re.search(r"^1$|\d.", first):
                *asked, answer = (first[:-1] + ending for ending in endings)
                answers = [title for title in (answer, *_ANSWER_TITLES) if title in titles]
                if answers and set(asked) <= set(titles):
                    return [titles.index(title) for title in (*asked, answers[0])]
    return None


def _is_asked_elsewhere(word: str, own: list[str], rows: list[Row]) -> bool:
    """Whether a would-be title is a word of another question, as an item id such as `w1` may be."""
    return any(word in fields and fields != own for _, fields in rows)


def _pick(row: Row, columns: list[int]) -> list[str]:
    return [row[1][column] if column < len(row[1]) else "" for column in columns]


def _has_rating(fields: list[str]) -> bool:
    return len(fields) >= 3 and (_is_number(fields[0]) or any(map(_is_number, fields[2:])))


def _is_number(field: str) -> bool:
    return len(field) < 50 and _NUMBER.fullmatch(field) is not None


def _bad_row(file: Path, row: Row, expected: str) -> FormatError:
    found = ", ".join(repr(field[:40]) for field in row[1][:8])
    return FormatError(f"{file}, line {row[0]}: expected {expected}, but found {found}.")
