import numpy as np
import pytest

from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.vectors.model import Model


@pytest.fixture(scope="session")
def builtin():
    return load_benchmarks()


@pytest.fixture(scope="session")
def make_model():
    def make(words, W, V=None, tokenizer="keys"):
        W, V = np.asarray(W, np.float32), None if V is None else np.asarray(V, np.float32)
        return Model(list(words), np.arange(len(words), 0, -1), W, V, Tokenizer(tokenizer), {})

    return make


@pytest.fixture(scope="session")
def planted(builtin, make_model):
    """Most of the benchmarks' words. W knows some of the answers, and V is noise."""
    random = np.random.default_rng(0)
    wordsim, simlex, analogy = builtin
    items = wordsim.pairs + simlex.pairs + analogy.questions
    words = random.permutation(sorted({word.lower() for item in items for word in item})).tolist()
    row = {word: number for number, word in enumerate(words)}
    W, V = random.standard_normal((2, len(words), 24))
    for benchmark in (wordsim, simlex):
        for (a, b), rating in zip(benchmark.pairs, benchmark.ratings / 10, strict=True):
            W[row[b.lower()]] = rating * W[row[a.lower()]] + (1 - rating**2) ** 0.5 * W[row[b.lower()]]
    offsets = {category: random.standard_normal(24) for category in dict.fromkeys(analogy.categories)}
    for (a, b, _, _), category in zip(analogy.questions, analogy.categories, strict=True):
        W[row[b.lower()]] = W[row[a.lower()]] + offsets[category] + 0.8 * random.standard_normal(24)
    return make_model(words[:-100], W[:-100] + 0.3, V[:-100], "words")
