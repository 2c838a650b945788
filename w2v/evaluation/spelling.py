"""Benchmarks without the items that spelling gives away, so that untrained n-grams score as by chance."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np

from w2v.config.groups import ModelSettings
from w2v.config.limits import BREAK
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.similarity import Similarity
from w2v.tables.ngrams import to_jamo

Alike = Callable[[str, str], bool]
"""Whether two words share an n-gram."""


def without_giveaways(
    benchmarks: list[Benchmark], model: ModelSettings, words: Sequence[str]
) -> list[Benchmark]:
    """The benchmarks without each item whose answer shares an n-gram with a word that leads to it.

    `words` is the vocabulary. A benchmark with no item left is dropped.
    """
    length = max(2, model.min_n)  # nearly any two words share a letter

    @cache
    def shortest_ngrams(word: str) -> set[str]:
        spelled = f"<{to_jamo(word) if model.jamo else word}>".lower()
        return {spelled[start : start + length] for start in range(len(spelled) - length + 1)}

    def alike(first: str, second: str) -> bool:
        return not shortest_ngrams(first).isdisjoint(shortest_ngrams(second))

    thinned = [_thinned(benchmark, alike, words) for benchmark in benchmarks]
    return [benchmark for benchmark in thinned if len(benchmark.in_search)]


def _thinned(benchmark: Benchmark, alike: Alike, words: Sequence[str]) -> Benchmark:
    if isinstance(benchmark, Similarity):
        keep = [not alike(*pair) for pair in benchmark.pairs]
        return replace(
            benchmark, pairs=list(compress(benchmark.pairs, keep)), ratings=benchmark.ratings[keep]
        )
    if isinstance(benchmark, Analogies):
        keep = [not (alike(b, answer) or alike(c, answer)) for _, b, c, answer in benchmark.questions]
        questions, categories = compress(benchmark.questions, keep), compress(benchmark.categories, keep)
        return replace(benchmark, questions=list(questions), categories=list(categories))
    if isinstance(benchmark, HeldOut):
        return _thinned_heldout(benchmark, alike, words)
    return benchmark


def _thinned_heldout(heldout: HeldOut, alike: Alike, words: Sequence[str]) -> HeldOut:
    contexts = heldout.contexts.copy()
    for item, place in np.argwhere(contexts != BREAK):
        if alike(words[heldout.queries[item]], words[contexts[item, place]]):
            contexts[item, place] = BREAK
    keep = (contexts != BREAK).any(axis=1)
    thinned = copy(heldout)
    thinned.queries, thinned.contexts = heldout.queries[keep], contexts[keep]
    thinned.in_search = heldout.in_search[keep]
    return thinned
