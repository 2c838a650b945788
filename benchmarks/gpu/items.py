"""Turn the built-in benchmarks into word ids, for a bundle. Only preparing a bundle needs this."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.scores import ANALOGY_VOCABULARY
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.similarity import Similarity
from w2v.evaluation.space import fold


def with_benchmarks(ids: np.ndarray, words: Sequence[str], counts: np.ndarray, tokens: int) -> Bundle:
    row_of = {fold(word): row for row, word in reversed(list(enumerate(words)))}

    def rows(items: Sequence[Sequence[str]]) -> np.ndarray:
        return np.array([[row_of.get(fold(word), -1) for word in item] for item in items])

    similarities, analogies = {}, np.zeros((0, 4), np.int32)
    for benchmark in load_benchmarks():
        if isinstance(benchmark, Similarity):
            pairs = rows(benchmark.pairs)
            similarities[benchmark.name] = np.column_stack([pairs, benchmark.ratings])[pairs.min(1) >= 0]
        elif isinstance(benchmark, Analogies):
            questions = rows(benchmark.questions)
            analogies = questions[(questions.min(1) >= 0) & (questions.max(1) < ANALOGY_VOCABULARY)]
    return Bundle(ids, counts, tokens, similarities, analogies)
