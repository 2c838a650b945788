"""Saving vectors as an MLflow model, and opening that model again.

The model's folder carries a copy of this file as its loader, and the w2v package as a zip file, so it opens
where w2v is not installed. That is why w2v is imported only inside functions here.
"""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from w2v.vectors.queries import Vectors

LOADER = "w2v_pyfunc"

_REQUIREMENTS = ("mlflow", "numpy", "pyarrow", "safetensors")  # MLflow brings SciPy, which `encode` needs
_TOKENIZER_REQUIREMENTS = {"korean": ("kiwipiepy",), "icu": ("icu4py",), "huggingface": ("tokenizers",)}
_FILES = ("MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt", "code", "data")
_CENTER = "center"
"""The name of an empty file, whose presence says that the mean vector is to be subtracted."""
_TEXT_COLUMNS = ("text", "word")


def save_pyfunc(
    vectors: Vectors,
    folder: str | os.PathLike[str],
    saved: Path | None = None,
    center: bool = False,
    *,
    force: bool = False,
) -> None:
    """Write a folder that `mlflow.pyfunc.load_model` opens. It holds no pickle.

    `saved` is a model folder whose default strategy, with `center`, gives these vectors. Its files are then
    linked, and no table is written again. Without `saved`, `vectors` are stored as they are, and `center` has
    no effect. `force` replaces another MLflow model in that folder.
    """
    import mlflow.pyfunc

    from w2v.io.atomic import Output, link_or_copy, new_folder
    from w2v.vectors.model import Model

    packages = _REQUIREMENTS + _TOKENIZER_REQUIREMENTS.get(vectors.tokenizer.name, ())
    kind = Output("an MLflow model", _is_our_model, _FILES)
    with (
        new_folder(Path(folder), kind, force, vectors.sources) as new,
        tempfile.TemporaryDirectory() as scratch,
    ):
        data = Path(scratch, "vectors")
        loader = Path(scratch, f"{LOADER}.py")
        shutil.copyfile(__file__, loader)
        # The whole package is copied, so that no list of the modules that a query imports has to be kept.
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).parents[1], Path(scratch, "w2v"), ignore=skipped)
        shutil.make_archive(str(data / "source"), "zip", scratch, "w2v")
        if saved and center:
            (data / _CENTER).touch()
        mlflow.pyfunc.save_model(
            str(new),
            loader_module=LOADER,
            data_path=str(data),
            code_paths=[str(loader)],
            pip_requirements=[f"{package}=={version(package)}" for package in packages],
            metadata={"words": len(vectors), "dim": vectors.vector_size, "tokenizer": vectors.tokenizer.name},
        )
        # The tables are added last, since MLflow would copy them if they were in `data`.
        if saved:
            shutil.copytree(saved, new / "data/vectors/model", copy_function=link_or_copy)
        else:
            Model.from_vectors(vectors).save(new / "data/vectors/model")


def _is_our_model(folder: Path) -> bool:
    """Whether a folder is an MLflow model that this module's loader opens."""
    return f"loader_module: {LOADER}\n" in (folder / "MLmodel").read_text(encoding="utf-8")


class Embedder:
    """The object that `mlflow.pyfunc.load_model` wraps. It turns words and texts into vectors."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors

    def get_raw_model(self) -> Vectors:
        """The vectors themselves, for MLflow's method of this name."""
        return self.vectors

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> np.ndarray:
        """One row for each word, text, item id or list of keys: its text vector.

        If the run chose a pooling, that is `Vectors.encode`. Otherwise it is the mean of the known tokens.
        The row is zero if the input is missing or has no known token. MLflow's `params` are ignored.
        """
        entries = _entries(model_input)
        if self.vectors.pooling:
            return self.vectors.encode(entries)
        matrix = np.zeros((len(entries), self.vectors.vector_size), np.float32)
        for row, entry in enumerate(entries):
            keys_or_text: list[str] | str | None
            if isinstance(entry, list | tuple | np.ndarray):
                keys_or_text = [key for key in map(_as_text, entry) if key is not None]
            else:
                keys_or_text = _as_text(entry)
            if keys_or_text:
                matrix[row] = self.vectors.get_mean_vector(keys_or_text, pre_normalize=False)
        return matrix


def _load_pyfunc(data_path: str) -> Embedder:
    """MLflow's entry point. An installed w2v is used before the copy."""
    if find_spec("w2v") is None:
        sys.path.append(str(Path(data_path, "source.zip")))
    from w2v.vectors.model import load

    return Embedder(load(data_path).vectors(center=Path(data_path, _CENTER).exists() or None))


def _entries(model_input: Any) -> list[Any]:
    """The inputs as a list, whether they came alone, in a list or an array, or as a column of a table."""
    if isinstance(model_input, dict) or hasattr(model_input, "columns"):
        columns = list(model_input)
        chosen = columns if len(columns) == 1 else [name for name in columns if name in _TEXT_COLUMNS]
        if len(chosen) != 1:
            raise ValueError(f"Give one column, or one named text or word. These were given: {columns}.")
        model_input = model_input[chosen[0]]
    if isinstance(model_input, np.ndarray):
        model_input = model_input.tolist()
    return [model_input] if isinstance(model_input, str | int | np.integer) else list(model_input)


def _as_text(entry: Any) -> str | None:
    """An input as text, or None if it is missing.

    A whole float loses its point, since one missing value turns a pandas column of ids into floats.
    """
    import pandas as pd

    if pd.isna(entry):
        return None
    if isinstance(entry, float | np.floating) and entry.is_integer():
        return str(int(entry))
    return str(entry)
