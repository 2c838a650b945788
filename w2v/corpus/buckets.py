"""Files whose rows are grouped in buckets. Many tasks write one each, and others read some buckets of all."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from w2v.io.folder import Folder

BUCKETS = 256
ROWS_AT_ONCE = 1 << 21
"""About as many as a task should hold."""


def write_buckets(folder: Folder, name: str, batch: pa.RecordBatch, buckets: np.ndarray) -> None:
    """The offset of each bucket's record batch, then the batches. Rows of one bucket keep their order."""
    batch = batch.take(np.argsort(buckets, kind="stable"))
    edges = np.append(0, np.cumsum(np.bincount(buckets, minlength=BUCKETS)))
    messages = [batch[start:end].serialize() for start, end in pairwise(edges)]
    with folder.create(name) as file:
        file.write(np.cumsum([8 * (BUCKETS + 1), *map(len, messages)], dtype=np.int64).tobytes())
        file.writelines(messages)


def read_buckets(folder: Folder, name: str, schema: pa.Schema, buckets: range = range(BUCKETS)) -> pa.Table:
    """In two reads. Arrow's own file format takes one for each batch, and on S3 each is a request."""
    with folder.open(name) as file:
        offsets = np.frombuffer(file.read_at(8 * (len(buckets) + 1), 8 * buckets.start), np.int64)
        file.seek(offsets[0])
        messages = pa.ipc.MessageReader.open_stream(file.read_buffer(offsets[-1] - offsets[0]))
    return pa.Table.from_batches(pa.ipc.read_record_batch(m, schema) for m in messages).combine_chunks()


def shared_out(rows: int) -> list[range]:
    """The buckets of each task that is to read this many rows in all."""
    tasks = min(BUCKETS, 1 + rows // ROWS_AT_ONCE)
    return [range(i * BUCKETS // tasks, (i + 1) * BUCKETS // tasks) for i in range(tasks)]


def bucket_of(words: pa.Array) -> np.ndarray:
    """A hash of each word, none of them empty: the sum of a random byte for each of its bytes."""
    if not len(words):
        return np.zeros(0, np.uint8)
    _, offsets, data = words.cast(pa.large_string()).buffers()
    starts = np.frombuffer(offsets, np.int64, len(words) + 1, 8 * words.offset)
    scramble = (np.arange(256, dtype=np.uint64) ** 3 * 0x9E3779B1 >> 20).astype(np.uint8)
    return np.add.reduceat(scramble[np.frombuffer(data, np.uint8, starts[-1])], starts[:-1], dtype=np.uint8)
