"""Reads a table of labelled texts, or of queries and documents, in any format that a corpus may have."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
import xxhash

from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.cells import MISSING
from w2v.corpus.sources.delimited import DelimitedTable
from w2v.corpus.sources.files import reading
from w2v.corpus.sources.listing import find_files
from w2v.corpus.sources.roles import Head, MissingColumn, Role, TableKind, choose_columns, listed
from w2v.corpus.sources.tables import Table, open_table
from w2v.corpus.sources.values import as_row
from w2v.errors import CorpusError, FormatError
from w2v.evaluation.classes import FOLDS, MOST_CLASSES
from w2v.evaluation.outcomes import search_half
from w2v.evaluation.small_tables import as_keys
from w2v.evaluation.texts import MOST_QUERIES, LabelledTexts, Pairs, Texts

MOST_TEXTS = 20_000
"""A larger table is scored on a fixed random sample of this many labelled texts, or documents."""
_LABELLED = TableKind(
    (
        Role("text", ("text", "content|body|document|sentence|review|message|comment|tweet")),
        Role("label", ("label", "class|category|sentiment|target|topic|intent|polarity")),
    ),
    last_resorts=(),
    padded=False,
)
_PAIRS = TableKind(
    (
        Role("query", ("query", "question|anchor", "title|headline")),
        Role("document", ("document", "passage|answer|positive", "text|body|content")),
    ),
    last_resorts=(),
    padded=False,
)
Path = str | os.PathLike[str]


def read_labelled_texts(path: Path, columns: Sequence[str] = (), encoding: str = "utf-8") -> LabelledTexts:
    """Read texts and their labels. `columns` names those two, if they have no usual titles.

    A repeated text is kept once, since a copy in another fold would give its label away.
    """
    label_of = {
        text: label
        for text, label in _sampled_rows(path, _LABELLED, columns, encoding)
        if label not in MISSING
    }
    labels = as_keys(list(label_of.values()))
    names = sorted(name for name, count in Counter(labels).items() if count > 1)
    if not 2 <= len(names) <= MOST_CLASSES or len(labels) < 4 * FOLDS:
        raise FormatError(
            f"{path} has {len(labels):,} different texts with a label, and {len(names):,} labels that "
            f"several have. It needs at least {4 * FOLDS} texts, and from 2 to {MOST_CLASSES:,} labels."
        )
    members = np.array(labels)[:, None] == np.array(names)
    is_learnable = members.any(axis=1)
    return LabelledTexts(
        Texts([text for text, keep in zip(label_of, is_learnable, strict=True) if keep]),
        members[is_learnable],
    )


def read_pairs(path: Path, k: int = 10, columns: Sequence[str] = (), encoding: str = "utf-8") -> Pairs:
    """Read queries and their documents. A query may have several, each on a row of its own."""
    rows = _sampled_rows(path, _PAIRS, columns, encoding)
    queries = _numbered(list(dict.fromkeys(query for query, _ in rows))[:MOST_QUERIES], 0)
    documents = _numbered(list(dict.fromkeys(document for _, document in rows)), len(queries))
    if len(documents) <= k:
        raise FormatError(
            f"{path} has {len(documents):,} different documents, so all would be among the first {k}."
        )
    rows = [(query, document) for query, document in rows if query in queries]
    pairs = np.array([(queries[query], documents[document]) for query, document in rows])
    in_search = search_half(query.encode() for query, _ in rows)
    return Pairs(Texts([*queries, *documents]), pairs, len(queries), in_search, k)


def _numbered(texts: list[str], start: int) -> dict[str, int]:
    return {text: number for number, text in enumerate(texts, start)}


def _sampled_rows(
    path: Path, kind: TableKind, columns: Sequence[str], encoding: str
) -> list[tuple[str, str]]:
    """The rows of `_least_hashed`, with errors that name this table's settings and not the corpus's."""
    try:
        return _least_hashed(path, kind, columns, encoding)
    except CorpusError as error:
        message = str(error).replace("corpus.path=", "").partition(" If only a few characters")[0]
        names = "evaluation.encoding (--benchmark-encoding in a command, and benchmark_encoding in Python)"
        raise FormatError(message.replace("corpus.encoding", names)) from error


def _least_hashed(
    path: Path, kind: TableKind, columns: Sequence[str], encoding: str
) -> list[tuple[str, str]]:
    """Up to `MOST_TEXTS` different rows of the two columns, without those that lack either.

    They are those with the least hashes, so the sample is the same in any order, and takes bounded memory.
    """

    def sampled(rows: set[tuple[str, str]]) -> list[tuple[str, str]]:
        return sorted(rows, key=lambda row: xxhash.xxh3_64_intdigest("\0".join(row).encode()))[:MOST_TEXTS]

    given = {
        "source": "local",
        "path": os.fspath(path),
        "encoding": encoding,
        "column": next(iter(columns), None),
    }
    settings = CorpusSettings.checked(given, "corpus.")
    listing = find_files(settings)
    rows: set[tuple[str, str]] = set()
    for file in listing.files:
        with reading(file, settings):
            table: Table
            if listing.format in ("text", "csv"):
                table = DelimitedTable(file, settings, kind)
            else:
                table = open_table(file, listing.format, settings)
            for batch in table.batches(_positions(table.head, kind, columns)):
                first, second = (map(_cell, column.to_pylist()) for column in batch)
                rows.update(filter(all, zip(first, second, strict=True)))
                if len(rows) > 5 * MOST_TEXTS:
                    rows = set(sampled(rows))
    return sampled(rows)


def _cell(value: object) -> str:
    if isinstance(value, list):
        raise ValueError("it holds lists, where one text or one label is needed on each row.")
    cell = as_row(value)
    return "" if cell is None else str(cell).strip()


def _positions(head: Head, kind: TableKind, columns: Sequence[str]) -> list[int]:
    first, second = (role.name for role in kind.roles)
    if columns and len(columns) != 2:
        raise FormatError(
            f"Name two columns of {head.where}, the {first} and the {second}, not {listed(columns)}."
        )
    try:
        return list(choose_columns(head, kind, dict(zip((first, second), columns, strict=False))).values())
    except MissingColumn:
        found = listed(head.titles or [cells[0] for cells in head.columns if cells])
        raise FormatError(
            f"{head.where} needs columns titled {first} and {second}, and its first row is {found}. Name "
            f"those two by title or by number, from 0: --columns {first.upper()} {second.upper()} in a "
            "command, evaluation.columns in a run, and columns in Python."
        ) from None
