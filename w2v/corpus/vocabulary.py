"""Counting. Words are spread over buckets, and each bucket is summed and trimmed on its own, so no
process ever holds the untrimmed vocabulary."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.groups import VocabSettings
from w2v.corpus.buckets import ROWS_AT_ONCE, bucket_of, read_buckets, shared_out, write_buckets
from w2v.corpus.encoded import read_vocabulary
from w2v.corpus.mappers import Mapper, advance
from w2v.corpus.tokens import Tokens
from w2v.io.folder import Folder

SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_DICTIONARY = SCHEMA.append(pa.field("id", pa.int32()))


@dataclass(frozen=True)
class KnownWords:
    """Those of the model that training continues from."""

    table: pa.Table
    digest: str
    in_place: bool
    """They keep their rows, and new words follow them."""


def write_part(folder: Folder, part: str, tokens: Tokens) -> int:
    """Its ids, and its dictionary, in which `id` is a word's place in `tokens.words`. Returns its tokens."""
    counts, ids = tokens.counts(), np.arange(len(tokens.words), dtype=np.int32)
    batch = pa.record_batch([tokens.words.cast(pa.large_string()), counts, ids], _DICTIONARY)
    write_buckets(folder, f"{part}.words", batch, bucket_of(tokens.words))
    with folder.create(f"{part}.ids") as file:
        file.write(tokens.ids.data)
    return int(counts.sum())


def read_part(folder: Folder, part: str) -> Tokens:
    dictionary = read_buckets(folder, f"{part}.words", _DICTIONARY)
    words = dictionary["word"].combine_chunks().take(np.argsort(dictionary["id"].to_numpy()))
    with folder.open(f"{part}.ids") as file:
        return Tokens(words, np.frombuffer(file.read_buffer(), np.int32))


def count_words(
    folder: Folder,
    parts: list[str],
    rows: int,
    settings: VocabSettings,
    mapper: Mapper,
    known: Folder | None = None,
) -> tuple[pa.Table, int]:
    """The words to keep, and the number of distinct ones. The parts' dictionaries have about `rows` in all.

    The words of the vocabulary in `known` are kept however rare they are.
    """
    count, tasks = partial(_count_buckets, folder, parts, settings, known), shared_out(rows)
    counted = mapper("count", count, tasks) if len(tasks) > 1 else [count(tasks[0])]
    return _trimmed(pa.concat_tables(table for table, _ in counted), settings, known), sum(
        n for _, n in counted
    )


def combined(counted: pa.Table, known: KnownWords) -> pa.Table:
    """Both vocabularies, with each word's count in the new text as `seen`, and its old row as `origin`."""
    old = known.table
    seen = counted["count"].take(pc.index_in(old["word"], counted["word"])).fill_null(0).to_numpy()
    new = counted.filter(pc.invert(pc.is_in(counted["word"], old["word"])))
    table = pa.table(
        {
            "word": pa.chunked_array([*old["word"].chunks, *new["word"].chunks]),
            "count": np.append(np.maximum(old["count"].to_numpy() + seen, 1), new["count"]).astype(np.int64),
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
    tables = [SCHEMA.empty_table()]
    for part in parts:
        advance()
        tables.append(read_buckets(folder, f"{part}.words", _DICTIONARY, buckets).select(SCHEMA.names))
        if sum(map(len, tables[1:])) > max(ROWS_AT_ONCE, len(tables[0])):
            tables = [_summed(tables)]
    summed = _summed(tables)
    return _trimmed(summed, settings, known), len(summed)


def _trimmed(table: pa.Table, settings: VocabSettings, known: Folder | None) -> pa.Table:
    def frequent(table: pa.Table) -> pa.Table:
        return _by_count(table.filter(table["count"].to_numpy() >= settings.min_count))[: settings.max_size]

    if known is None:
        return frequent(table)
    is_old = pc.is_in(table["word"], read_vocabulary(known)["word"])
    return pa.concat_tables([table.filter(is_old), frequent(table.filter(pc.invert(is_old)))])


def _by_count(table: pa.Table) -> pa.Table:
    """Falling, and ties by spelling, so that the order follows from the text alone."""
    return table.sort_by([("count", "descending"), ("word", "ascending")])


def _summed(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    encoded = table["word"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(encoded.dictionary), np.int64)
    np.add.at(counts, encoded.indices.to_numpy(), table["count"].to_numpy())
    return pa.table([encoded.dictionary, counts], schema=SCHEMA)
