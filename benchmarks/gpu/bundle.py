"""One file with an encoded corpus and its benchmarks, which numpy alone can read."""

from __future__ import annotations

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from w2v.errors import FormatError


@dataclass(frozen=True)
class Bundle:
    ids: np.ndarray
    """int32 word ids with `BREAK`s."""
    counts: np.ndarray
    tokens: int
    """Per epoch, before any were dropped."""
    similarities: dict[str, np.ndarray]
    """For each benchmark, the pairs that the vocabulary covers: float64 rows of two word ids and a rating."""
    analogies: np.ndarray
    """The covered questions: rows of four word ids."""

    def save(self, path: Path) -> None:
        # Word ids fall with frequency, so their high bytes are mostly zero. Apart, they compress well.
        planes = np.ascontiguousarray((self.ids + 1).astype("<u4").view(np.uint8).reshape(-1, 4).T)
        arrays = {"planes": planes, "counts": self.counts, "tokens": np.array(self.tokens)}
        arrays |= {f"similarity.{name}": pairs for name, pairs in self.similarities.items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, analogies=self.analogies, **arrays)

    @classmethod
    def load(cls, path: Path) -> Bundle:
        try:
            with np.load(path) as file:
                ids = np.ascontiguousarray(file["planes"].T).view("<i4").ravel() - 1
                similarities = {
                    name.removeprefix("similarity."): file[name]
                    for name in file
                    if name.startswith("similarity.")
                }
                bundle = cls(ids, file["counts"], int(file["tokens"]), similarities, file["analogies"])
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is damaged, or of another kind"
            raise FormatError(
                f"Cannot read {path} as a file from workflows/gpu_prepare.py: {reason}."
            ) from error
        if not len(ids) or ids.min() < -1 or ids.max() >= len(bundle.counts):
            raise FormatError(f"{path} holds no tokens, or word ids outside its vocabulary.")
        return bundle
