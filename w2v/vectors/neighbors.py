"""Finding every key's exact nearest neighbours, a block of keys at a time, and writing them to a file."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_info, threadpool_limits

from w2v.errors import SettingsError
from w2v.gpus import Case, self_test, visible_gpus
from w2v.io.atomic import Output, new_file
from w2v.io.packing import format_suffix, packed, unpacked
from w2v.io.text import as_cell, name_keys
from w2v.vectors.chunks import chunks, chunks_of
from w2v.vectors.strategies import unit
from w2v.vectors.table import KeyedTable

BLOCK_CELLS = 1 << 25
"""A CPU thread computes about this many cosines at once."""
GPU_BLOCK_CELLS = 1 << 28
GROUP = 32
"""The keys in each of the groups that `_nearest_in_block` compares by their maxima."""
_BLOCKS_A_TABLE = 32
_COLUMNS = ["key", "rank", "neighbor", "cosine"]
_LABEL_COLUMNS = ["key_label", "neighbor_label"]

Block = tuple[np.ndarray, np.ndarray]
"""The neighbours of some consecutive keys: their rows and their cosines, each [keys, n], nearest first."""


def write_neighbors(
    vectors: KeyedTable,
    path: str | os.PathLike[str],
    n: int = 10,
    device: str = "auto",
    labels: Mapping[str, str] | None = None,
    *,
    force: bool = False,
) -> int:
    """Write each key's `n` nearest neighbours as Parquet or CSV, and return the number of rows written.

    The columns are `key`, `rank`, `neighbor` and `cosine`. `labels` adds `key_label` and `neighbor_label`.
    An existing file that is not such a table raises FormatError, unless `force` replaces it.
    """
    file = Path(path).expanduser()
    check_output(file, force)
    is_parquet = _is_parquet(file)
    words, matrix = _without_zero_rows(vectors)
    n = min(n, len(words) - 1)
    if n < 1:
        raise SettingsError("Neighbours need two keys, and an n of at least 1.")

    def column(texts: list[str]) -> pa.Array:
        return pa.array(texts if is_parquet else list(map(as_cell, texts)))

    names = column([labels.get(word, "") for word in words]) if labels else None
    tables = _tables(nearest(matrix, n, device), column(words), names)
    first = next(tables)
    with new_file(file, vectors.sources) as new:
        if is_parquet:
            import pyarrow.parquet as pq

            with pq.ParquetWriter(new, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        else:
            from pyarrow.csv import CSVWriter

            with packed(new) as stream, CSVWriter(stream, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
    return n * len(words)


def _without_zero_rows(vectors: KeyedTable) -> tuple[list[str], np.ndarray]:
    """The keys whose vectors are not zero, and those vectors. A warning names the other keys."""
    has_direction = np.asarray(vectors.matrix.any(axis=1))
    if has_direction.all():
        return vectors.words, vectors.matrix
    zero_keys = list(compress(vectors.words, ~has_direction))
    warnings.warn(f"zero vectors have no neighbours, and are left out: {name_keys(zero_keys)}.", stacklevel=3)
    return list(compress(vectors.words, has_direction)), vectors.matrix[has_direction]


def check_output(file: Path, force: bool) -> None:
    """Raise if a table of neighbours cannot have this name, or must not replace what has it."""
    if not _is_parquet(file) and format_suffix(file) != ".csv":
        raise SettingsError(f"End the name {file.name!r} in .parquet or .csv.")
    Output("a table of neighbours", _has_our_columns).check(file, force)


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def _has_our_columns(file: Path) -> bool:
    if _is_parquet(file):
        import pyarrow.parquet as pq

        columns = pq.read_schema(file).names
    else:
        with unpacked(file) as (stream, _):
            header = stream.readline(1000).decode()
        columns = [title.strip('"') for title in header.rstrip().split(",")]
    return columns in (_COLUMNS, _COLUMNS + _LABEL_COLUMNS)


def nearest(matrix: np.ndarray, n: int, device: str = "auto") -> Iterator[Block]:
    """Find each row's `n` nearest other rows by cosine, and yield them in blocks, in the order of the rows.

    `device` is `cpu`, `gpu` or `auto`. The first GPU is used if it passes its self-test. Otherwise `auto`
    uses the CPUs, and `gpu` raises SettingsError.
    """
    vectors = unit(matrix)
    gpus = [] if device == "cpu" else visible_gpus()[:1]
    problem = self_test(gpus, f"{__name__}:check_neighbors", [{}])
    if gpus and not problem:
        return by_torch(vectors, n, gpus[0].device)
    if device == "gpu":
        reason = f": {problem}" if problem else ""
        raise SettingsError(f"There is no GPU to use{reason}. Use --device cpu.")
    if problem:
        warnings.warn(f"Using the CPUs, since {problem}.", stacklevel=2)
    return _by_numpy(vectors, n)


def check_neighbors(_case: Case, device: Any) -> None:
    """The self-test: raise unless the device finds the cosines that NumPy does."""
    vectors = unit(np.random.default_rng(0).standard_normal((200, 32), np.float32))
    _, cosines = next(by_torch(vectors, 5, device))
    _, expected = next(_by_numpy(vectors, 5))
    if not np.allclose(cosines, expected, atol=0.01):
        raise ArithmeticError("its cosines are wrong")


def by_torch(vectors: np.ndarray, n: int, device: Any) -> Iterator[Block]:
    """Find the `n` nearest neighbours of each unit vector, on a torch device."""
    import torch

    table = torch.from_numpy(vectors).to(device)
    for chunk in chunks(len(table), len(table), GPU_BLOCK_CELLS):
        cosines = table[chunk] @ table.T
        cosines.diagonal(chunk.start).fill_(-torch.inf)
        best, rows = cosines.topk(n)
        yield rows.cpu().numpy(), best.cpu().numpy()


def _by_numpy(vectors: np.ndarray, n: int) -> Iterator[Block]:
    """Find the `n` nearest neighbours of each unit vector, on as many threads as BLAS may use.

    Each thread takes whole blocks, so that choosing the best runs in parallel as the products do.
    """
    blas_threads = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
    threads = min(16, max([1, *blas_threads]))
    keys = len(vectors)
    padded = np.pad(vectors, ((0, -keys % GROUP), (0, 0)))
    block_size = min(keys, 1024, max(16, BLOCK_CELLS // len(padded)))
    blocks = chunks_of(keys, block_size)
    buffers = np.empty((threads, block_size, len(padded)), np.float32)
    search = partial(_nearest_in_block, padded, keys, n)
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        while one_for_each_thread := list(islice(blocks, threads)):
            yield from list(pool.map(search, one_for_each_thread, buffers))


def _nearest_in_block(padded: np.ndarray, keys: int, n: int, block: slice, buffer: np.ndarray) -> Block:
    """Find the neighbours of the rows in `block`. The rows of `padded` from `keys` on are only padding.

    The n best keys lie in the n groups with the highest maxima. One pass finds those groups, and only their
    members are sorted. Group g has the rows g, g + groups, g + 2·groups and so on.
    """
    cosines = np.matmul(padded[block], padded.T, out=buffer[: block.stop - block.start])
    cosines[:, keys:] = -np.inf
    np.fill_diagonal(cosines[:, block], -np.inf)
    maxima = cosines.reshape(len(cosines), GROUP, -1).max(1)
    groups = maxima.shape[1]
    best_groups = np.sort(np.argpartition(maxima, -min(n, groups))[:, -n:])
    members = best_groups[:, None] + groups * np.arange(GROUP)[:, None]
    rows = members.reshape(len(cosines), -1)
    candidates = np.take_along_axis(cosines, rows, 1)
    best = np.argsort(-candidates, kind="stable")[:, :n]
    return np.take_along_axis(rows, best, 1), np.take_along_axis(candidates, best, 1)


def _tables(blocks: Iterator[Block], keys: pa.Array, labels: pa.Array | None) -> Iterator[pa.Table]:
    """Turn blocks into tables that have a row for each key and neighbour."""
    keys_done = 0
    while batch := list(islice(blocks, _BLOCKS_A_TABLE)):
        neighbours = np.concatenate([rows for rows, _ in batch])
        cosines = np.concatenate([cosines for _, cosines in batch])
        key_rows, ranks = np.divmod(np.arange(neighbours.size), neighbours.shape[1])
        key_rows += keys_done
        neighbour_rows = neighbours.ravel()
        columns = [
            keys.take(key_rows),
            (ranks + 1).astype(np.int32),
            keys.take(neighbour_rows),
            cosines.ravel(),
        ]
        if labels is None:
            yield pa.table(columns, _COLUMNS)
        else:
            columns += [labels.take(key_rows), labels.take(neighbour_rows)]
            yield pa.table(columns, _COLUMNS + _LABEL_COLUMNS)
        keys_done += len(neighbours)
