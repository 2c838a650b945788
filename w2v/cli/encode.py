"""The command `w2v encode`, which writes a vector for each row of a corpus, in bounded memory."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from w2v.cli.sources import open_source
from w2v.config.groups import CorpusSettings
from w2v.corpus.sources.local import FileShard, LocalSource
from w2v.corpus.sources.shares import Share
from w2v.errors import SettingsError
from w2v.io.atomic import Output, new_file
from w2v.io.terminal import Terminal
from w2v.io.text import visible
from w2v.vectors.pooling import checked_pooling

_MARK = b"w2v.encoded"
_OUTPUTS = {
    ".npy": Output("known to be an array", lambda _: False),  # nothing in such a file tells who wrote it
    ".parquet": Output(
        "a table of text vectors", lambda file: _MARK in (pq.read_schema(file).metadata or {})
    ),
}


def encode(arguments: Namespace) -> tuple[dict[str, Any], str]:
    """Write the vectors in the order of the rows. A row with no known word gets zeros."""
    output = Path(arguments.output).expanduser()
    if output.suffix.lower() not in _OUTPUTS:
        raise SettingsError(f"{output.name} must end in .npy or .parquet.")
    _OUTPUTS[output.suffix.lower()].check(output, arguments.force)
    if arguments.pooling:
        checked_pooling(arguments.pooling)
    source = LocalSource(_corpus_settings(arguments))
    if output.exists() and any(map(output.samefile, source.listing.paths)):
        raise SettingsError(f"{output} is the input. Choose another name for the output.")
    vectors = open_source(arguments.source, arguments).vectors(arguments.strategy, arguments.center or None)

    # The files are read whole and in order, since cutting one for several tasks may cut a long row in two.
    shard = FileShard(Share(source.settings, source.listing.format, source.listing.files))
    texts = (text for batch in shard.rows() for text in batch.to_pylist())
    totals = {"rows": 0, "zero_rows": 0}
    batches = _counted(vectors.encode_batches(texts, arguments.pooling), totals)
    write = _write_npy if output.suffix.lower() == ".npy" else _write_parquet
    with new_file(output, (*vectors.sources, *source.listing.paths)) as new:
        write(new, batches, vectors.vector_size)
    data = {"path": str(output), "dim": vectors.vector_size, **totals}
    return data, visible(f"Wrote {totals['rows']:,} vectors of dim {vectors.vector_size} to {output}.")


def _corpus_settings(arguments: Namespace) -> CorpusSettings:
    given: dict[str, Any] = {"source": "local", "path": arguments.input, "column": arguments.column}
    for setting in arguments.settings:
        key, is_assigned, value = setting.partition("=")
        if not is_assigned or not key.startswith("corpus."):
            raise SettingsError(
                f"{setting!r} is not of the form corpus.KEY=VALUE. For several files, quote a glob."
            )
        given[key.removeprefix("corpus.")] = {"true": True, "false": False}.get(value, value)
    return CorpusSettings.checked(given, "corpus.")


def _counted(batches: Iterable[np.ndarray], totals: dict[str, int]) -> Iterator[np.ndarray]:
    """Pass the batches on, add them to `totals`, and show the progress."""
    with Terminal(sys.stderr).bar("Encoding: {n:,} texts, {rate_fmt}", 0, unit=" texts") as bar:
        for batch in batches:
            totals["rows"] += len(batch)
            totals["zero_rows"] += int((~batch.any(axis=1)).sum())
            bar.update(len(batch))
            yield batch


def _write_npy(file: Path, batches: Iterable[np.ndarray], dim: int) -> None:
    """Write the header again at the end. NumPy pads it so that the number of rows can grow in place."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, dim)}
    rows = 0
    with file.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, header)
        for batch in batches:
            stream.write(batch.data)
            rows += len(batch)
        stream.seek(0)
        np.lib.format.write_array_header_1_0(stream, header | {"shape": (rows, dim)})


def _write_parquet(file: Path, batches: Iterable[np.ndarray], dim: int) -> None:
    schema = pa.schema({"vector": pa.list_(pa.float32(), dim)}, {_MARK: b""})
    with pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
        for batch in batches:
            writer.write_table(
                pa.table([pa.FixedSizeListArray.from_arrays(batch.ravel(), dim)], schema=schema)
            )
