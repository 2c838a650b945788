"""Stores the tokenized parts, and counts their words into a vocabulary.

Words are spread over buckets, and each range of buckets is summed and trimmed on its own, so no process
ever holds the untrimmed vocabulary.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import VocabSettings
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_of, bucket_ranges, read_buckets, write_buckets
from w2v.corpus.encoded import read_vocabulary
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.tokens import Tokens
from w2v.io.folder import Folder

SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_DICTIONARY = SCHEMA.append(pa.field("id", pa.int32()))
"""A part's dictionary. Buckets reorder its rows, so `id` records the number that stands for each word."""


@dataclass(frozen=True)
class KnownWords:
    """The vocabulary of the earlier model, which training continues from."""

    table: pa.Table
    """Its words and counts, in the columns of `SCHEMA`."""
    digest: str
    """A hash that stands for the earlier model in the cache key."""
    in_place: bool
    """Whether its words keep their rows, with new words after them. Otherwise all are ordered by count."""


def write_part(folder: Folder, part: str, tokens: Tokens) -> np.ndarray:
    """Store a part as two files: its ids, and its dictionary with counts. Returns those counts."""
    counts = tokens.counts()
    ids = np.arange(len(tokens.words), dtype=np.int32)
    batch = pa.record_batch([tokens.words.cast(pa.large_string()), counts, ids], _DICTIONARY)
    write_buckets(folder, f"{part}.words", batch, bucket_of(tokens.words))
    with folder.create(f"{part}.ids") as file:
        file.write(tokens.ids.data)
    return counts


def read_part(folder: Folder, part: str) -> Tokens:
    """The tokens that `write_part` stored."""
    dictionary = read_buckets(folder, f"{part}.words", _DICTIONARY)
    words = dictionary["word"].combine_chunks().take(np.argsort(dictionary["id"].to_numpy()))
    with folder.open(f"{part}.ids") as file:
        return Tokens(words, np.frombuffer(file.read_buffer(), np.int32))


def count_words(
    folder: Folder,
    parts: list[str],
    dictionary_rows: int,
    settings: VocabSettings,
    mapper: Mapper,
    known: Folder | None = None,
) -> tuple[pa.Table, int]:
    """The vocabulary of these parts, and the number of distinct words before it was trimmed.

    `dictionary_rows`, roughly the size of all the parts' dictionaries, decides how many tasks count. The
    words of the vocabulary in the folder `known` are kept however rare they are.
    """
    count = partial(_count_buckets, folder, parts, settings, known)
    tasks = bucket_ranges(dictionary_rows)
    # A lone task is not worth the mapper's start.
    results = mapper("count", count, tasks) if len(tasks) > 1 else [count(tasks[0])]
    tables, distinct_words = zip(*results, strict=True)
    return _trimmed(pa.concat_tables(tables), settings, known), sum(distinct_words)


def combined(counted: pa.Table, known: KnownWords) -> pa.Table:
    """The union of the new text's vocabulary and the earlier model's.

    `count` is the sum over both, `seen` is the count in the new text, and `origin` is the word's row in the
    earlier model, or −1 for a new word.
    """
    old = known.table
    seen = counted["count"].take(pc.index_in(old["word"], counted["word"])).fill_null(0).to_numpy()
    old_counts = np.maximum(old["count"].to_numpy() + seen, 1)
    new = counted.filter(pc.invert(pc.is_in(counted["word"], old["word"])))
    table = pa.table(
        {
            "word": pa.chunked_array([*old["word"].chunks, *new["word"].chunks]),
            "count": np.append(old_counts, new["count"]).astype(np.int64),
            "seen": np.append(seen, new["count"]).astype(np.int64),
            "origin": np.append(np.arange(len(old)), np.full(len(new), -1)),
        }
    )
    return table if known.in_place else _by_count(table)


def _count_buckets(
    folder: Folder,
    parts: list[str],
    settings: VocabSettings,
    known: Folder | None,
    buckets: range,
) -> tuple[pa.Table, int]:
    """The trimmed vocabulary of some buckets, and the number of distinct words in them."""
    tables = [SCHEMA.empty_table()]
    for part in parts:
        advance()
        tables.append(read_buckets(folder, f"{part}.words", _DICTIONARY, buckets).select(SCHEMA.names))
        # Summing whenever the new rows outnumber the summed ones bounds both the memory and the work.
        if sum(map(len, tables[1:])) > max(ROWS_AT_ONCE, len(tables[0])):
            tables = [_summed(tables)]
    summed = _summed(tables)
    return _trimmed(summed, settings, known), len(summed)


def _trimmed(table: pa.Table, settings: VocabSettings, known: Folder | None) -> pa.Table:
    """The known words, and the others that `min_count` and `max_size` let through."""

    def frequent(words: pa.Table) -> pa.Table:
        often_enough = words.filter(words["count"].to_numpy() >= settings.min_count)
        return _by_count(often_enough)[: settings.max_size]

    if known is None:
        return frequent(table)
    is_old = pc.is_in(table["word"], read_vocabulary(known)["word"])
    return pa.concat_tables([table.filter(is_old), frequent(table.filter(pc.invert(is_old)))])


def _by_count(table: pa.Table) -> pa.Table:
    """Sort by falling count, and ties by spelling, so that the order follows from the text alone."""
    return table.sort_by([("count", "descending"), ("word", "ascending")])


def _summed(tables: list[pa.Table]) -> pa.Table:
    """One row for each word, with the sum of its counts."""
    table = pa.concat_tables(tables)
    encoded = table["word"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(encoded.dictionary), np.int64)
    np.add.at(counts, encoded.indices.to_numpy(), table["count"].to_numpy())
    return pa.table([encoded.dictionary, counts], schema=SCHEMA)
