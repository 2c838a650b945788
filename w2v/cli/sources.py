"""Opening the SOURCE of a command: a run folder, a model folder or a vector file."""

import warnings
from argparse import Namespace
from pathlib import Path

from w2v.vectors.formats import load_vectors
from w2v.vectors.model import Model, load


def open_source(source: str, arguments: Namespace) -> Model:
    """Open a source as a model. A vector file is read with the command's options, and gives only W."""
    path = Path(source).expanduser()
    if path.is_dir() or not path.exists():
        if arguments.limit and arguments.command != "export":
            warnings.warn(f"--limit is for vector files: all of {source} is used.", stacklevel=1)
        return load(path)
    vectors = load_vectors(
        path,
        arguments.input_format,
        limit=arguments.limit,
        encoding=arguments.encoding,
        unicode_errors=arguments.unicode_errors,
    )
    return Model.from_vectors(vectors)
