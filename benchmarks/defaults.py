"""The defaults beside gensim's skip-gram at its defaults: `python -m benchmarks.defaults [CORPUS]`.

Both train on the same lists of tokens, in a process in which each has already trained once.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from gensim.models import Word2Vec

import w2v
from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.scores import evaluate

Lines = list[list[str]]
Scorer = Callable[[w2v.Vectors], dict[str, float]]
CLASS_SIZE = 10
LINE = 20


def planted_lines(keys: int, tokens: int, zipf: bool) -> Lines:
    """Generate lines in which seven in ten keys are of one class. Key k is of class k mod (keys / 10)."""
    random = np.random.default_rng(0)
    classes = keys // CLASS_SIZE
    weights = 1 / np.arange(1, keys + 1) if zipf else np.ones(keys)
    anywhere = random.choice(keys, (tokens // LINE, LINE), p=weights / weights.sum())
    line_classes = random.choice(keys, len(anywhere), p=weights / weights.sum()) % classes
    by_class = weights.reshape(CLASS_SIZE, classes).T
    thresholds = (by_class.cumsum(1) / by_class.sum(1, keepdims=True))[line_classes]
    members = (random.random(anywhere.shape)[:, :, None] > thresholds[:, None, :-1]).sum(2)
    in_class = members * classes + line_classes[:, None]
    names = np.array(list(map(str, range(keys))), object)
    return names[np.where(random.random(anywhere.shape) < 0.7, in_class, anywhere)].tolist()


def class_scorer(keys: int) -> Scorer:
    """A scorer of the share of keys whose nearest neighbour is of their class, over up to 2,000 keys."""

    def score(vectors: w2v.Vectors) -> dict[str, float]:
        asked = sorted(vectors.words, key=int)[:: 1 + len(vectors) // 2000]
        nearest = [answer[0][0] for answer in vectors.most_similar_batch(asked, topn=1)]
        same_class = (np.array(asked, int) - np.array(nearest, int)) % (keys // CLASS_SIZE) == 0
        return {"class": float(same_class.mean())}

    return score


def text_lines(folder: Path, tokens: int) -> Lines:
    """The first so many tokens of a folder of Parquet files with the column `text`."""
    lines: Lines = []
    for text in pq.read_table(folder, columns=["text"])["text"].to_pylist():
        for line in filter(None, map(Tokenizer().split, text.splitlines())):
            lines.append(line)
            tokens -= len(line)
            if tokens <= 0:
                return lines
    return lines


def text_scorer(similarity: list[str], analogy: list[str]) -> Scorer:
    """A scorer on these benchmark files, or else on the built-in ones."""
    benchmarks = load_benchmarks(similarity, analogy, builtin=not (similarity or analogy))

    def score(vectors: w2v.Vectors) -> dict[str, float]:
        scores = evaluate(vectors, benchmarks, intervals=False).scores["W"]
        return {name: value for name, value in scores.items() if value is not None}

    return score


def compared(lines: Lines, score: Scorer, epochs: list[int]) -> Iterator[str]:
    """A line for our defaults, for gensim's, for untrained vectors and for each of `epochs`."""

    def ours(**options: Any) -> tuple[w2v.Vectors, str]:
        model = w2v.train(lines, progress=False, **options)
        settings = model.info["settings"]
        return model.wv, f"w2v sample={settings['model']['sample']} epochs={settings['train']['epochs']}"

    def theirs() -> tuple[w2v.Vectors, str]:
        return w2v.Model.from_gensim(Word2Vec(lines, sg=1)).wv, "gensim"

    for train in (ours, theirs, *(lambda number=number: ours(epochs=number) for number in epochs)):
        started = time.perf_counter()
        vectors, name = train()
        yield f"{name}: {time.perf_counter() - started:.2f} s, {_shown(score(vectors))}"
    noise = np.random.default_rng(0).standard_normal(vectors.matrix.shape, np.float32)
    yield f"untrained: {_shown(score(w2v.Vectors(vectors.words, noise)))}"


def _shown(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


def _corpora(arguments: argparse.Namespace) -> Iterator[tuple[str, Lines, Scorer]]:
    if arguments.corpus:
        score = text_scorer(arguments.similarity, arguments.analogy)
        for tokens in arguments.tokens or (200_000, 500_000, 2_000_000):
            yield f"{tokens:,} tokens", text_lines(arguments.corpus, tokens), score
        return
    sizes = arguments.tokens or (10_000, 100_000, 1_000_000, 10_000_000)
    for keys, tokens, zipf in product((20, 200, 2000, 50_000), sizes, (False, True)):
        if tokens >= 5 * keys:
            title = f"{keys:,} keys, {tokens:,} tokens, {'Zipf' if zipf else 'even'}"
            yield title, planted_lines(keys, tokens, zipf), class_scorer(keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="a folder of Parquet files (default: planted)")
    parser.add_argument("--tokens", nargs="+", type=int, help="the sizes of the corpora")
    parser.add_argument("--epochs", nargs="+", type=int, default=[], help="other epochs to try")
    parser.add_argument("--similarity", action="append", default=[], metavar="FILE")
    parser.add_argument("--analogy", action="append", default=[], metavar="FILE")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    list(compared(planted_lines(20, 1000, False), class_scorer(20), []))  # to warm both up
    for title, lines, score in _corpora(arguments):
        print(title, *compared(lines, score, arguments.epochs), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
