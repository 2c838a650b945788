"""Counting. Words are spread over buckets, and each bucket is summed and trimmed on its own, so no
process ever holds the untrimmed vocabulary."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config.settings import VocabSettings
from w2v.corpus.mappers import advance
from w2v.io.folder import Folder

BUCKETS = 256
ROWS_AT_ONCE = 1 << 21
"""Dictionary rows that a counting task gathers before it sums them."""
SCHEMA = pa.schema({"word": pa.large_string(), "count": pa.int64()})
_DICTIONARY = SCHEMA.append(pa.field("id", pa.int32()))


def write_dictionary(folder: Folder, part: str, words: pa.Array, counts: np.ndarray) -> None:
    """The offset of each bucket's record batch, then the batches. `id` is the word's place in `words`."""
    buckets = _buckets(words)
    order = np.argsort(buckets, kind="stable").astype(np.int32)
    batch = pa.record_batch([words.cast(pa.large_string()).take(order), counts[order], order], _DICTIONARY)
    edges = np.searchsorted(buckets[order], np.arange(BUCKETS + 1))
    messages = [batch[start:end].serialize() for start, end in pairwise(edges)]
    with folder.create(f"{part}.words") as file:
        file.write(np.cumsum([8 * (BUCKETS + 1), *map(len, messages)], dtype=np.int64).tobytes())
        file.writelines(messages)


def read_dictionary(folder: Folder, part: str, buckets: range = range(BUCKETS)) -> pa.Table:
    """In two reads. Arrow's own file format takes one for each batch, and on S3 each is a request."""
    with folder.open(f"{part}.words") as file:
        offsets = np.frombuffer(file.read_at(8 * (len(buckets) + 1), 8 * buckets.start), np.int64)
        file.seek(offsets[0])
        messages = pa.ipc.MessageReader.open_stream(file.read_buffer(offsets[-1] - offsets[0]))
    return pa.Table.from_batches(pa.ipc.read_record_batch(m, _DICTIONARY) for m in messages).combine_chunks()


def count_buckets(folder: Folder, parts: list[str], buckets: range, settings: VocabSettings) -> pa.Table:
    """The words of these buckets that could be in the vocabulary."""
    tables = [SCHEMA.empty_table()]
    for part in parts:
        advance()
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
