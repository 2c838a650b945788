"""Node classification: can a linear classifier tell a key's classes from its vector?"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from w2v.errors import FormatError
from w2v.evaluation.delimited import read_rows
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space

FOLDS, RIDGE = 5, 0.1
MOST_KEYS, MOST_CLASSES = 20_000, 1000


@dataclass(frozen=True, eq=False, repr=False)
class Classes:
    """Each fold is predicted by ridge regression on the others. A key with n classes gets n guesses."""

    keys: list[str]
    members: np.ndarray
    """bool [keys, classes]"""
    name = "class_accuracy"
    score_names = (name,)

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str = "utf-8") -> Classes:
        """Lines of a key and its classes. A class with one key, as a header gives, cannot be learnt."""
        file, keys_of = Path(path).expanduser(), dict[str, set[str]]()
        for number, (key, *classes) in read_rows(file, encoding, lambda fields: len(fields) > 1):
            if not classes:
                raise FormatError(
                    f"{file}, line {number}: expected a key and its class, but found {key[:40]!r}."
                )
            for name in filter(None, classes):
                keys_of.setdefault(name, set()).add(key)
        groups = [keys for _, keys in sorted(keys_of.items()) if len(keys) > 1]
        if not 2 <= len(groups) <= MOST_CLASSES:
            raise FormatError(
                f"{file} has {len(groups):,} classes with several keys, and needs from 2 to {MOST_CLASSES:,}."
            )
        keys = sorted(set.union(*groups))
        keys = [keys[i] for i in np.random.default_rng(0).permutation(len(keys))[:MOST_KEYS]]
        return cls(keys, np.array([[key in group for group in groups] for key in keys]))

    @property
    def in_search(self) -> np.ndarray:
        return search_half(key.encode() for key in self.keys)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """The classifier learns only from the items that are asked, so each half keeps to its own classes."""
        rows = space.rows(self.keys)
        covered = asked & (rows != MISSING)
        covered &= covered.sum() >= 2 * FOLDS
        members, folds, values = self.members[covered], np.arange(covered.sum()) % FOLDS, {}
        for strategy in space.strategies:
            vectors, scores = space.unit(strategy, rows[covered]).astype(np.float64), np.zeros(members.shape)
            for fold in range(FOLDS if len(members) else 0):
                X, Y, mean = vectors[folds != fold], members[folds != fold], vectors[folds != fold].mean(0)
                gram = (X - mean).T @ (X - mean)
                ridge = (RIDGE * gram.trace() / len(gram) + 1e-12) * np.eye(len(gram))
                weights = np.linalg.solve(gram + ridge, (X - mean).T @ Y)
                scores[folds == fold] = (vectors[folds == fold] - mean) @ weights + Y.mean(0)
            guessed = np.argsort(np.argsort(-scores)) < members.sum(1, keepdims=True)
            values[strategy] = np.zeros(len(rows))
            values[strategy][covered] = (guessed & members).sum(1) / members.sum(1)
        return {self.name: Outcomes(values, covered, self.in_search, composed=rows >= space.size)}
