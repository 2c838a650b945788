"""Reading and writing Parquet, and writing the tab-separated files of TensorBoard's projector."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from w2v.config.limits import MAX_DIM
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError
from w2v.io.atomic import Output, new_folder
from w2v.io.text import as_cell
from w2v.vectors.chunks import chunks
from w2v.vectors.files.precision import quantized, rounded
from w2v.vectors.files.word2vec_writer import decimal_rows
from w2v.vectors.keys import Keys
from w2v.vectors.table import KeyedTable

PROJECTOR_CONFIG = "projector_config.pbtxt"

_PROJECTOR_SETTINGS = (
    'embeddings {\n  tensor_name: "w2v"\n  tensor_path: "vectors.tsv"\n  metadata_path: "metadata.tsv"\n}\n'
)
_ROW_GROUP_CELLS = 1 << 23
_TOKENIZER = b"w2v.tokenizer"


def write_parquet(table: KeyedTable, rows: np.ndarray, file: Path, dtype: str) -> None:
    """Write the columns `word`, `vector`, any `count` and int8's `scale`, and the tokenizer as metadata."""
    import pyarrow.parquet as pq

    fields = [("word", pa.string()), ("vector", pa.list_(pa.from_numpy_dtype(dtype), table.vector_size))]
    if table.counts is not None:
        fields.append(("count", pa.int64()))
    if dtype == "int8":
        fields.append(("scale", pa.float32()))
    schema = pa.schema(fields, {_TOKENIZER: json.dumps(asdict(table.tokenizer))})
    # Parquet has no integers of one byte, but its dictionary of their 255 values comes to the same.
    dictionary = ["vector.list.element"] if dtype == "int8" else False
    with pq.ParquetWriter(file, schema, use_dictionary=dictionary) as writer:
        for chunk in chunks(len(rows), table.vector_size, _ROW_GROUP_CELLS):
            chosen = rows[chunk]
            numbers, scales = quantized(table.matrix[chosen], dtype)
            columns = [
                pa.array([table.words[row] for row in chosen.tolist()], pa.string()),
                pa.FixedSizeListArray.from_arrays(pa.array(numbers.ravel()), table.vector_size),
            ]
            if table.counts is not None:
                columns.append(pa.array(table.counts[chosen], pa.int64()))
            if scales is not None:
                columns.append(pa.array(scales))
            writer.write_table(pa.table(columns, schema=schema))


def is_written_parquet(file: Path) -> bool:
    """Whether a Parquet file has the columns that `write_parquet` gives it, and no others."""
    import pyarrow.parquet as pq

    schema = pq.read_schema(file)
    if schema.names[:2] != ["word", "vector"] or not set(schema.names[2:]) <= {"count", "scale"}:
        return False
    return bool(pa.types.is_fixed_size_list(schema.field("vector").type))


def is_parquet(start: bytes) -> bool:
    """Whether a file's first bytes are Parquet's, and not those of GloVe text whose first key is `PAR1`."""
    return start.startswith(b"PAR1") and not re.match(rb"[!-~]+[ \t]-?[0-9]", start)


def read_parquet(file: IO[bytes], limit: int | None) -> tuple[Keys, np.ndarray, np.ndarray | None]:
    """Read the words with any tokenizer, their vectors and any counts, from up to `limit` rows."""
    import pyarrow.parquet as pq

    words: list[str] = []
    numbers = bytearray()
    counts = []
    dim = 0
    try:
        with pq.ParquetFile(file) as source:
            names = source.schema_arrow.names
            if not {"word", "vector"} <= set(names):
                raise FormatError(f"the columns `word` and `vector` are needed; it has {', '.join(names)}.")
            stored = (source.schema_arrow.metadata or {}).get(_TOKENIZER)
            tokenizer = Tokenizer(**json.loads(stored)) if stored else Tokenizer("keys")
            is_scaled = bool(stored) and "scale" in names
            columns = ["word", "vector", *["count"] * ("count" in names), *["scale"] * is_scaled]
            for batch in source.iter_batches(4096, columns=columns):
                if limit:
                    batch = batch.slice(0, limit - len(words))
                if any(column.null_count for column in batch.columns):
                    raise FormatError("some rows have an empty (null) word, vector or count.")
                vectors = batch["vector"].cast(pa.list_(pa.float32()))
                sizes = vectors.value_lengths().to_numpy()
                dim = dim or int(sizes.max(initial=0))
                if not 1 <= dim <= MAX_DIM or (sizes != dim).any():
                    raise FormatError(f"all vectors must have one length, from 1 to {MAX_DIM:,}.")
                words += batch["word"].cast(pa.string()).to_pylist()
                rows = vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, dim)
                numbers += (rows * batch["scale"].to_numpy()[:, None] if is_scaled else rows).tobytes()
                if "count" in names:
                    counts.append(batch["count"].cast(pa.int64()).to_numpy())
                if len(words) == limit:
                    break
    except (pa.ArrowException, UnicodeError, json.JSONDecodeError, TypeError) as error:
        raise FormatError(f"not readable as Parquet with words and vectors: {error}") from error
    if not words:
        raise FormatError("the file holds no vectors.")
    matrix = np.frombuffer(numbers, np.float32).reshape(len(words), dim)
    return Keys(words, tokenizer), matrix, np.concatenate(counts) if counts else None


def _is_written_projector(folder: Path) -> bool:
    return (folder / PROJECTOR_CONFIG).read_text() == _PROJECTOR_SETTINGS


PROJECTOR = Output(
    "a projector's folder", _is_written_projector, (PROJECTOR_CONFIG, "vectors.tsv", "metadata.tsv")
)


def write_projector(table: KeyedTable, folder: Path, force: bool, dtype: str) -> None:
    """Write a folder for `tensorboard --logdir`. The projector's web page also opens its .tsv files."""
    with new_folder(folder, PROJECTOR, force, table.sources) as new:
        with open(new / "vectors.tsv", "wb") as stream:
            for chunk in chunks(*table.matrix.shape):
                stream.write(b"\n".join(decimal_rows(rounded(table.matrix[chunk], dtype), "\t")) + b"\n")
        # With a second column no line is blank. The projector would skip one, and shift every later label.
        column = "rank" if table.counts is None else "count"
        values = range(1, len(table) + 1) if table.counts is None else table.counts.tolist()
        with open(new / "metadata.tsv", "w", encoding="utf-8", newline="\n") as labels:
            labels.write(f"word\t{column}\n")
            for word, value in zip(table.words, values, strict=True):
                labels.write(f"{as_cell(word)}\t{value}\n")
        (new / PROJECTOR_CONFIG).write_text(_PROJECTOR_SETTINGS)
