"""Files whose rows are grouped into hash buckets, by which the corpus stages shuffle data between tasks.

Each task of one stage writes a file with all the buckets. Each task of the next reads a range of buckets
from every file, and so gets all the rows of some words, pairs or users.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from w2v.io.folder import Folder

BUCKETS = 256
ROWS_AT_ONCE = 1 << 21
"""Roughly the most rows that one task should hold in memory."""


def write_buckets(folder: Folder, name: str, batch: pa.RecordBatch, buckets: np.ndarray) -> None:
    """Write each row into the bucket that `buckets` gives for it. The rows of one bucket keep their order.

    The file holds `BUCKETS + 1` int64 offsets, and then an Arrow record batch for each bucket.
    """
    batch = batch.take(np.argsort(buckets, kind="stable"))
    edges = np.append(0, np.cumsum(np.bincount(buckets, minlength=BUCKETS)))
    # Arrow would write an empty slice with all the buffers of the batch that it was cut from.
    empty = pa.RecordBatch.from_pylist([], batch.schema)
    messages = [(batch[start:end] if start < end else empty).serialize() for start, end in pairwise(edges)]
    with folder.create(name) as file:
        file.write(np.cumsum([8 * (BUCKETS + 1), *map(len, messages)], dtype=np.int64).tobytes())
        file.writelines(messages)


def read_buckets(folder: Folder, name: str, schema: pa.Schema, buckets: range = range(BUCKETS)) -> pa.Table:
    """The rows of a range of buckets."""
    return pa.Table.from_batches(read_each_bucket(folder, name, schema, buckets)).combine_chunks()


def read_each_bucket(folder: Folder, name: str, schema: pa.Schema, buckets: range) -> list[pa.RecordBatch]:
    """The rows of each bucket of a range.

    This takes two reads. Arrow's own file format would take one for each bucket, and on S3 each is a request.
    """
    with folder.open(name) as file:
        offsets = np.frombuffer(file.read_at(8 * (len(buckets) + 1), 8 * buckets.start), np.int64)
        file.seek(offsets[0])
        messages = pa.ipc.MessageReader.open_stream(file.read_buffer(offsets[-1] - offsets[0]))
    return [pa.ipc.read_record_batch(message, schema) for message in messages]


def bucket_ranges(rows: int) -> list[range]:
    """A range of buckets for each task, with as many tasks as this total of rows needs."""
    tasks = min(BUCKETS, 1 + rows // ROWS_AT_ONCE)
    return [range(i * BUCKETS // tasks, (i + 1) * BUCKETS // tasks) for i in range(tasks)]


def bucket_of(words: pa.Array) -> np.ndarray:
    """The bucket of each word. No word may be empty.

    The hash maps each byte to a scrambled one and sums those modulo 256, which needs no loop in Python.
    """
    if not len(words):
        return np.zeros(0, np.uint8)
    _, offsets, data = words.cast(pa.large_string()).buffers()
    starts = np.frombuffer(offsets, np.int64, len(words) + 1, 8 * words.offset)
    scramble = (np.arange(256, dtype=np.uint64) ** 3 * 0x9E3779B1 >> 20).astype(np.uint8)
    scrambled = scramble[np.frombuffer(data, np.uint8, starts[-1])]
    return np.add.reduceat(scrambled, starts[:-1], dtype=np.uint8)
