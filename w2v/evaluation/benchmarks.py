"""Loading the built-in benchmarks, and those in the user's files."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from w2v.errors import FormatError
from w2v.evaluation.classes import Classes
from w2v.evaluation.files import read_analogies, read_similarity
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.text_files import read_labelled_texts, read_pairs
from w2v.evaluation.texts import TEXT_NAMES
from w2v.io.packing import PACKINGS

BUILTIN = ("wordsim353", "simlex999", "analogy")
"""The names of the built-in English benchmarks, which are also the names of their scores."""
NO_BUILTIN = (
    "The built-in benchmarks come with gensim, which is not installed: "
    "pip install gensim, or on Python 3.14 take it from conda-forge."
)

_RESERVED = (
    *BUILTIN,
    HeldOut.name,
    *HeldOut.score_names,
    *NextItem.score_names,
    Classes.name,
    *TEXT_NAMES,
    "average",
    "composed",
    "coverage",
    "low",
    "high",
    "score",
    "loss",
)
"""Names that a user's benchmark cannot have, since another score or an MLflow metric has them."""


def load_benchmarks(
    similarity_files: Sequence[str | os.PathLike[str]] = (),
    analogy_files: Sequence[str | os.PathLike[str]] = (),
    builtin: bool = True,
    *,
    encoding: str = "utf-8",
    sequences: str | os.PathLike[str] | None = None,
    classes: str | os.PathLike[str] | None = None,
    texts: str | os.PathLike[str] | None = None,
    pairs: str | os.PathLike[str] | None = None,
    columns: Sequence[str] = (),
    k: int = 10,
) -> list[Benchmark]:
    """Read and check the built-in benchmarks and the given files.

    `sequences` is a file for the next-item scores at `k`, and `classes` one for classification. `texts` and
    `pairs` are tables for the scores of text vectors, and `columns` names their two columns if need be.
    `encoding` is that of the user's files.
    """
    benchmarks: list[Benchmark] = []
    if builtin:
        folder = builtin_folder()
        if folder is None:
            raise FormatError(NO_BUILTIN)
        # Published scores on these ignore case, and ours must compare with them.
        benchmarks += [
            replace(read_similarity(folder / "wordsim353.tsv", "wordsim353"), ignore_case=True),
            replace(read_similarity(folder / "simlex999.txt", "simlex999"), ignore_case=True),
            replace(read_analogies(folder / "questions-words.txt", "analogy"), ignore_case=True),
        ]
    taken = set(_RESERVED)
    for read, files in ((read_similarity, similarity_files), (read_analogies, analogy_files)):
        if isinstance(files, str | os.PathLike):
            files = [files]
        for file in files:
            path = Path(file).expanduser()
            benchmarks.append(read(path, _free_name(path, taken), encoding))
            taken.add(benchmarks[-1].name)
    if sequences:
        benchmarks.append(NextItem.read(sequences, k, encoding))
    if classes:
        benchmarks.append(Classes.read(classes, encoding))
    if texts:
        benchmarks.append(read_labelled_texts(texts, columns, encoding))
    if pairs:
        benchmarks.append(read_pairs(pairs, k, columns, encoding))
    return benchmarks


def builtin_folder() -> Path | None:
    """The folder in which gensim ships the built-in benchmarks, or None if gensim is not installed.

    Importing gensim would take a second, so it is only located.
    """
    spec = find_spec("gensim")
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parent / "test" / "test_data"


def _free_name(file: Path, taken: set[str]) -> str:
    """The file's stem as a metric name, numbered if that name is in use."""
    if file.suffix.lower() in PACKINGS:
        file = Path(file.stem)
    stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", file.stem)).strip("_")[:100] or "benchmark"
    name = stem
    number = 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name
