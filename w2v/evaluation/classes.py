"""The classification benchmark: can a linear classifier tell a key's classes from its vector?"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from w2v.corpus.sources.cells import MISSING as MISSING_CELLS
from w2v.corpus.sources.roles import Head, Role, TableKind
from w2v.errors import FormatError
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.small_tables import COMMENTS, KEY, SmallTable, as_keys, key_and_values, read_table
from w2v.evaluation.space import MISSING, Space

FOLDS = 5
RIDGE = 0.1
"""The ridge penalty, as a share of the mean diagonal entry of the Gram matrix."""
MOST_KEYS = 20_000
"""A file with more keys is scored on a fixed random sample of this many."""
MOST_CLASSES = 1000
"""A file with more classes is refused."""
_CLASS = Role(
    "class", (r"\w*(class(es)?|category|group|community|cluster|genres?)(id)?\d*", r"labels?\d*|\w*target")
)
_CLASSES = TableKind((KEY, _CLASS), rewrites=COMMENTS)


@dataclass(frozen=True, eq=False, repr=False)
class Classes:
    """A `Benchmark` of keys with known classes, scored by cross-validation.

    Each fold is predicted by ridge regression on the others. A key with n classes gets n guesses, and its
    value is the share of them that are right.
    """

    keys: list[str]
    members: np.ndarray
    """Whether each key is in each class, [keys, classes]."""
    name = "class_accuracy"
    score_names = (name,)

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str = "utf-8") -> Classes:
        """Read lines of a key and its classes: those in the columns titled as classes are, or else all.

        A class that only one key has, or that every key has, teaches nothing and is dropped.
        """
        file = Path(path).expanduser()
        table = read_table(file, _CLASSES, encoding)
        key_column, titled = key_and_values(table.head, _CLASS)
        _refuse_row_numbers(table, key_column)
        keys, names = [], []
        for key, (line, fields) in zip(table.keys(key_column), table.rows, strict=True):
            if len(fields) < 2 and not table.head.titles:
                raise FormatError(
                    f"{file}, line {line}: expected a key and its class, but found {key[:40]!r}."
                )
            found = _classes_in(fields, table.head, key_column, titled) if key else []
            keys += [key] * len(found)
            names += found
        keys_of: dict[str, set[str]] = {}
        for key, name in zip(keys, as_keys(names), strict=True):
            keys_of.setdefault(name, set()).add(key)
        all_keys = set().union(*keys_of.values())
        groups = [keys for _, keys in sorted(keys_of.items()) if 1 < len(keys) < len(all_keys)]
        if not 2 <= len(groups) <= MOST_CLASSES:
            raise FormatError(
                f"{file} has {len(groups):,} classes with several keys, and needs from 2 to "
                f"{MOST_CLASSES:,}. Each line should hold a key and the names of its classes."
            )
        keys = sorted(set.union(*groups))
        keys = [keys[i] for i in np.random.default_rng(0).permutation(len(keys))[:MOST_KEYS]]
        return cls(keys, np.array([[key in group for group in groups] for key in keys]))

    @property
    def in_search(self) -> np.ndarray:
        return search_half(key.encode() for key in self.keys)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """Classify the keys that are asked. Only they train the classifier, so no half sees the other."""
        rows = space.rows(self.keys)
        covered = asked & (rows != MISSING)
        if covered.sum() < 2 * FOLDS:
            covered[:] = False
        values = {strategy: np.zeros(len(rows)) for strategy in space.strategies}
        if covered.any():
            for strategy in space.strategies:
                vectors = space.unit(strategy, rows[covered]).astype(np.float64)
                values[strategy][covered] = share_guessed(vectors, self.members[covered])
        return {self.name: Outcomes(values, covered, self.in_search, composed=rows >= space.size)}


def _classes_in(fields: list[str], head: Head, key_column: int, titled: list[int]) -> list[str]:
    """The classes in one row. A cell may hold several, as `a|b` or as a list that pandas saved."""
    names = []
    for column, cell in enumerate(fields):
        has_other_title = titled and column < len(head.columns) and head.title(column)
        if column in titled or (column > key_column and not has_other_title):
            is_list = cell.startswith("[") and cell.endswith("]")
            names += [name.strip(" '\"") for name in cell[1:-1].split(",")] if is_list else cell.split("|")
    return [name for name in names if name not in MISSING_CELLS]


def _refuse_row_numbers(table: SmallTable, key_column: int) -> None:
    """Refuse untitled keys that count the rows, if the next column never repeats and so holds no class."""
    if table.head.titles or min(len(row.fields) for row in table.rows) < key_column + 3:
        return
    keys, following = table.cells(key_column), table.cells(key_column + 1)
    counts_rows = any(keys == list(map(str, range(start, start + len(keys)))) for start in (0, 1))
    if counts_rows and len(set(following)) == len(following):
        raise FormatError(
            f"The first column of {table.head.where} seems to number its rows. Remove it, or add a header."
        )


def share_guessed(vectors: Any, members: np.ndarray) -> np.ndarray:
    """The share of each key's classes that a classifier trained on the other folds guesses."""
    folds = np.arange(len(members)) % FOLDS
    scores = np.zeros(members.shape)
    for fold in range(FOLDS):
        is_test = folds == fold
        scores[is_test] = _ridge_predictions(vectors[~is_test], members[~is_test], vectors[is_test])
    ranks = np.argsort(np.argsort(-scores))
    guessed = ranks < members.sum(1, keepdims=True)
    return (guessed & members).sum(1) / members.sum(1)


def _ridge_predictions(X: Any, Y: np.ndarray, X_test: Any) -> np.ndarray:
    """Fit Y to X by ridge regression with an intercept, and predict for `X_test`. X may be sparse."""
    if not isinstance(X, np.ndarray):
        from sklearn.linear_model import Ridge

        return Ridge(solver="sparse_cg", tol=1e-3).fit(X, Y.astype(np.float64)).predict(X_test)
    mean = X.mean(0)
    X = X - mean
    gram = (X.T @ X).astype(np.float64)
    ridge = (RIDGE * gram.trace() / len(gram) + 1e-12) * np.eye(len(gram))
    weights = np.linalg.solve(gram + ridge, X.T @ Y)
    return (X_test - mean) @ weights + Y.mean(0)
