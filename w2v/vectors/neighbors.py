"""Every key's exact nearest neighbours, a block of keys at a time."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_info, threadpool_limits

from w2v.errors import SettingsError
from w2v.gpus import Case, self_test, visible_gpus
from w2v.io.atomic import new_file
from w2v.io.packing import format_suffix, packed
from w2v.io.text import as_cell
from w2v.vectors.strategies import pieces, unit
from w2v.vectors.table import KeyedTable

BLOCK_CELLS, GPU_BLOCK_CELLS = 1 << 25, 1 << 28
GROUP = 32
Block = tuple[np.ndarray, np.ndarray]
"""For each key of a block, its neighbours' rows and their cosines, the nearest first."""


def write_neighbors(
    vectors: KeyedTable,
    path: str | os.PathLike[str],
    n: int = 10,
    device: str = "auto",
    labels: Mapping[str, str] | None = None,
) -> int:
    """Write the columns `key`, `rank`, `neighbor` and `cosine` as Parquet or CSV. Returns the rows."""
    file, n = Path(path).expanduser(), min(n, len(vectors) - 1)
    is_parquet = file.suffix.lower() == ".parquet"
    if not is_parquet and format_suffix(file) != ".csv":
        raise SettingsError(f"End the name {file.name!r} in .parquet or .csv.")
    if n < 1:
        raise SettingsError("Neighbours need two keys, and an n of at least 1.")
    texts = {"": vectors.words} | (
        {"_label": [labels.get(word, "") for word in vectors.words]} if labels else {}
    )
    columns = {
        suffix: pa.array(own if is_parquet else list(map(as_cell, own))) for suffix, own in texts.items()
    }
    tables = _tables(nearest(vectors.matrix, n, device), columns)
    first = next(tables)
    if is_parquet:
        import pyarrow.parquet as pq

        with new_file(file) as new, pq.ParquetWriter(new, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    else:
        from pyarrow.csv import CSVWriter

        with packed(file) as stream, CSVWriter(stream, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
    return n * len(vectors)


def nearest(matrix: np.ndarray, n: int, device: str = "auto") -> Iterator[Block]:
    """Each row's `n` nearest other rows. `auto` uses the first GPU if that passes its self-test."""
    vectors = unit(matrix)
    gpus = [] if device == "cpu" else visible_gpus()[:1]
    problem = self_test(gpus, f"{__name__}:check_neighbors", [{}])
    if gpus and not problem:
        return by_torch(vectors, n, gpus[0].device)
    if device == "gpu":
        raise SettingsError(f"There is no GPU to use{f': {problem}' if problem else ''}. Use --device cpu.")
    if problem:
        warnings.warn(f"Using the CPUs, since {problem}.", stacklevel=2)
    return _by_numpy(vectors, n)


def check_neighbors(_case: Case, device: Any) -> None:
    """The self-test: raise unless the device finds the cosines that NumPy does."""
    vectors = unit(np.random.default_rng(0).standard_normal((200, 32), np.float32))
    (_, found), (_, expected) = next(by_torch(vectors, 5, device)), next(_by_numpy(vectors, 5))
    if not np.allclose(found, expected, atol=0.01):
        raise ArithmeticError("its cosines are wrong")


def by_torch(vectors: np.ndarray, n: int, device: Any) -> Iterator[Block]:
    import torch

    table = torch.from_numpy(vectors).to(device)
    for piece in pieces(len(table), len(table), GPU_BLOCK_CELLS):
        cosines = table[piece] @ table.T
        cosines.diagonal(piece.start).fill_(-torch.inf)
        best, rows = cosines.topk(n)
        yield rows.cpu().numpy(), best.cpu().numpy()


def _by_numpy(vectors: np.ndarray, n: int) -> Iterator[Block]:
    """Each thread takes whole blocks, so that choosing the best runs in parallel as the products do."""
    threads = max([1, *(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")])
    threads, keys = min(threads, 16), len(vectors)
    table = np.pad(vectors, ((0, -keys % GROUP), (0, 0)))
    size = min(keys, 1024, max(16, BLOCK_CELLS // len(table)))
    blocks, buffers = pieces(keys, 1, size), np.empty((threads, size, len(table)), np.float32)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        while turn := list(islice(blocks, threads)):
            yield from list(pool.map(partial(_block, table, keys, n), turn, buffers))


def _block(table: np.ndarray, keys: int, n: int, piece: slice, buffer: np.ndarray) -> Block:
    """The n best keys lie in the n groups with the highest maxima, and one pass finds those."""
    cosines = np.matmul(table[piece], table.T, out=buffer[: piece.stop - piece.start])
    cosines[:, keys:] = -np.inf
    np.fill_diagonal(cosines[:, piece], -np.inf)
    maxima = cosines.reshape(len(cosines), GROUP, -1).max(1)
    count = maxima.shape[1]
    groups = np.argpartition(maxima, -min(n, count))[:, -n:]
    rows = (np.sort(groups)[:, None] + count * np.arange(GROUP)[:, None]).reshape(len(cosines), -1)
    candidates = np.take_along_axis(cosines, rows, 1)
    best = np.argsort(-candidates, kind="stable")[:, :n]
    return np.take_along_axis(rows, best, 1), np.take_along_axis(candidates, best, 1)


def _tables(blocks: Iterator[Block], texts: dict[str, pa.Array]) -> Iterator[pa.Table]:
    done = 0
    while some := list(islice(blocks, 32)):
        rows, cosines = (np.concatenate(parts) for parts in zip(*some, strict=True))
        own, ranks = np.divmod(np.arange(rows.size), rows.shape[1])
        named = {
            side + suffix: text.take(places)
            for suffix, text in texts.items()
            for side, places in (("key", done + own), ("neighbor", rows.ravel()))
        }
        first = {"key": named["key"], "rank": (ranks + 1).astype(np.int32), "neighbor": named["neighbor"]}
        yield pa.table(first | {"cosine": cosines.ravel()} | named)
        done += len(rows)
