"""Counting. Words are spread over buckets, and each bucket is summed and trimmed on its own, so no
process ever holds the untrimmed vocabulary."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.folder import Folder
from w2v.settings import VocabSettings

BUCKETS = 256
ROWS_AT_ONCE = 1 << 21
"""Dictionary rows that a counting task gathers before it sums them."""
SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})


def write_dictionary(folder: Folder, part: str, words: pa.Array, counts: np.ndarray) -> None:
    """A record batch for each bucket. `id` is the word's place in `words`."""
    buckets = _buckets(words)
    order = np.argsort(buckets, kind="stable").astype(np.int32)
    batch = pa.record_batch(
        {"word": words.cast(pa.large_string()).take(order), "count": counts[order], "id": order}
    )
    edges = np.searchsorted(buckets[order], np.arange(BUCKETS + 1))
    with folder.create(f"{part}.words") as file, pa.ipc.new_file(file, batch.schema) as writer:
        for bucket in range(BUCKETS):
            writer.write_batch(batch[edges[bucket] : edges[bucket + 1]])


def read_dictionary(folder: Folder, part: str, buckets: Iterable[int] = range(BUCKETS)) -> pa.Table:
    with folder.open(f"{part}.words") as file:
        reader = pa.ipc.open_file(file)
        return pa.Table.from_batches([reader.get_batch(bucket) for bucket in buckets]).combine_chunks()


def count_buckets(folder: Folder, parts: list[str], buckets: range, settings: VocabSettings) -> pa.Table:
    """The words of these buckets that could be in the vocabulary."""
    tables = [SCHEMA.empty_table()]
    for part in parts:
        tables.append(read_dictionary(folder, part, buckets).select(SCHEMA.names))
        if sum(map(len, tables[1:])) > max(ROWS_AT_ONCE, len(tables[0])):
            tables = [_summed(tables)]
    return trimmed(_summed(tables), settings)


def trimmed(table: pa.Table, settings: VocabSettings) -> pa.Table:
    """By falling count, and ties by spelling, so that the order follows from the text alone."""
    table = table.filter(table["count"].to_numpy() >= settings.min_count)
    order = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
    return table.take(order[: settings.max_size])


def _summed(tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    encoded = table["word"].combine_chunks().dictionary_encode()
    counts = np.zeros(len(encoded.dictionary), np.int64)
    np.add.at(counts, encoded.indices.to_numpy(), table["count"].to_numpy())
    return pa.table([encoded.dictionary, counts], schema=SCHEMA)


def _buckets(words: pa.Array) -> np.ndarray:
    """A hash of each word: the sum of a random byte for each of its bytes."""
    if not len(words):
        return np.zeros(0, np.uint8)
    _, offsets, data = words.cast(pa.large_string()).buffers()
    starts = np.frombuffer(offsets, np.int64, len(words) + 1, 8 * words.offset)
    scramble = (np.arange(256, dtype=np.uint64) ** 3 * 0x9E3779B1 >> 20).astype(np.uint8)
    return np.add.reduceat(scramble[np.frombuffer(data, np.uint8, starts[-1])], starts[:-1], dtype=np.uint8)
