"""Writes a folder that model2vec and sentence-transformers load without w2v."""

import json
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from w2v.io.atomic import Output, new_folder
from w2v.vectors.chunks import chunks
from w2v.vectors.files.fast_tokenizer import NO_ROW, fast_tokenizer
from w2v.vectors.files.model_card import model_card
from w2v.vectors.files.precision import quantized
from w2v.vectors.table import KeyedTable
from w2v.version import __version__

_CONFIG, _TABLES = "config.json", "model.safetensors"
_MODULES = [
    {"idx": 0, "name": "0", "path": ".", "type": "sentence_transformers.models.StaticEmbedding"},
    {"idx": 1, "name": "1", "path": "1_Normalize", "type": "sentence_transformers.models.Normalize"},
]
FOLDER = Output(
    "a model2vec folder",
    lambda folder: "w2v_version" in json.loads((folder / _CONFIG).read_bytes()),
    (_CONFIG, _TABLES, "tokenizer.json", "modules.json", "README.md"),
)


def write_folder(
    table: KeyedTable,
    rows: np.ndarray,
    folder: Path,
    force: bool,
    dtype: str,
    pooling: str | None,
    info: Mapping[str, Any],
) -> None:
    """Write these rows of the table, pooled as in the whole of it. A warning names what the folder lacks.

    Both libraries take the mean of a text's rows and scale it to length 1, which is what `encode` does.
    """
    from safetensors.numpy import save_file

    pooled = table.pooled(pooling)
    tokenizer = fast_tokenizer(table.tokenizer, [table.words[row] for row in rows])
    matrix = np.zeros((len(rows) + 1, table.vector_size), np.float32)  # the last row is for unknown tokens
    for chunk in chunks(len(rows), table.vector_size):
        matrix[chunk] = pooled.of_known(rows[chunk])
    embeddings, scales = quantized(matrix, dtype)
    places = np.where(tokenizer.rows == NO_ROW, len(rows), tokenizer.rows)
    tensors = {"embeddings": embeddings}
    if scales is not None:
        tensors["weights"] = scales[places]
    elif dtype == "float16":
        # With weights, sentence-transformers computes in float32. In float16 an empty text would give NaN.
        tensors["weights"] = np.ones(len(places), np.float32)
    if not np.array_equal(places, np.arange(len(embeddings))):
        tensors["mapping"] = places

    limits = tokenizer.limits
    if table.subwords:
        limits = ["It has no n-grams, so it skips the unseen words that w2v composes.", *limits]
    config = {
        "model_type": "model2vec",
        "architectures": ["StaticModel"],
        "hidden_dim": table.vector_size,
        "normalize": True,
        "max_length": None,
        "embedding_dtype": dtype,
        "w2v_version": __version__,
    }
    facts = {
        "words": len(rows),
        "dim": table.vector_size,
        "dtype": dtype,
        "tokenizer": table.tokenizer.name,
        "pooling": pooled.name,
    }
    is_whole = len(rows) == len(table) and dtype == "float32"
    with new_folder(folder, FOLDER, force, table.sources) as new:
        for name, data in (
            (_CONFIG, config),
            ("modules.json", _MODULES),
            ("tokenizer.json", tokenizer.definition),
        ):
            (new / name).write_bytes(json.dumps(data, ensure_ascii=False).encode())
        (new / "README.md").write_bytes(model_card(folder.name, facts, info, limits, is_whole).encode())
        save_file(tensors, new / _TABLES)
        shutil.copymode(new / _CONFIG, new / _TABLES)  # safetensors makes its file private
    if limits:
        warnings.warn(f"the folder differs from the model. {' '.join(limits)}", stacklevel=3)
