"""The defaults beside gensim's skip-gram at its defaults: `python -m benchmarks.defaults [CORPUS]`.

Both train on the same lists of tokens, in a process in which each has already trained once.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from gensim.models import Word2Vec

import w2v
from w2v.config.limits import BREAK
from w2v.corpus.tokenizers import Tokenizer
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.scores import evaluate

Lines = list[list[str]]
Scorer = Callable[[w2v.Model], dict[str, float]]
CLASS_SIZE = 10
LINE = 20
HELDOUT_TOKENS = 100_000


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

    def score(model: w2v.Model) -> dict[str, float]:
        asked = sorted(model.words, key=int)[:: 1 + len(model.words) // 2000]
        nearest = [answer[0][0] for answer in model.wv.most_similar_batch(asked, topn=1)]
        same_class = (np.array(asked, int) - np.array(nearest, int)) % (keys // CLASS_SIZE) == 0
        return {"class": float(same_class.mean())}

    return score


def text_lines(folder: Path, tokens: int) -> tuple[Lines, Lines]:
    """The first so many tokens of a folder of Parquet files with the column `text`, and some that follow."""
    lines: Lines = []
    heldout: Lines = []
    for text in pq.read_table(folder, columns=["text"])["text"].to_pylist():
        for line in filter(None, map(Tokenizer().split, text.splitlines())):
            (lines if tokens > 0 else heldout).append(line)
            tokens -= len(line)
            if tokens <= -HELDOUT_TOKENS:
                return lines, heldout
    return lines, heldout


def text_scorer(heldout: Lines) -> Scorer:
    """A scorer of the hit rate@100 on these lines, and on the English benchmarks that are well covered."""
    benchmarks = load_benchmarks()

    def score(model: w2v.Model) -> dict[str, float]:
        rows = model.keys.rows
        ids = [row for line in heldout for row in (*(rows[word] for word in line if word in rows), BREAK)]
        evaluation = evaluate(
            model, [*benchmarks, HeldOut(np.array(ids), model.counts, 100)], intervals=False
        )
        names = evaluation.covered_names(at_least=0.05)
        return {name: evaluation.scores["W"][name] or 0.0 for name in names if name != "mrr"}

    return score


def compared(lines: Lines, score: Scorer, epochs: list[int]) -> Iterator[str]:
    """A line for our defaults, for gensim's, for each of `epochs` and for untrained vectors."""
    trainers: dict[str, Callable[[], Any]] = {
        "w2v": partial(w2v.train, lines, progress=False),
        "gensim": partial(Word2Vec, lines, sg=1),
        **{f"w2v epochs={number}": partial(w2v.train, lines, epochs=number) for number in epochs},
    }
    for name, train in trainers.items():
        seconds: list[float] = []
        while len(seconds) < 5 and sum(seconds) < 2:  # a short training is repeated, and its median taken
            started = time.perf_counter()
            trained = train()
            seconds.append(time.perf_counter() - started)
        model = w2v.Model.from_gensim(trained) if name == "gensim" else trained
        chosen = model.info["settings"]
        defaults = (
            f" (sample {chosen['model']['sample']}, epochs {chosen['train']['epochs']})"
            if name == "w2v"
            else ""
        )
        yield f"{name}{defaults}: {np.median(seconds):.2f} s, {_shown(score(model))}"
    noise = np.random.default_rng(0).standard_normal(model.W.shape, np.float32)
    yield f"untrained: {_shown(score(replace(model, W=noise)))}"


def _shown(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


def _corpora(arguments: argparse.Namespace) -> Iterator[tuple[str, Lines, Scorer]]:
    if arguments.corpus:
        for tokens in arguments.tokens or (200_000, 500_000, 2_000_000):
            lines, heldout = text_lines(arguments.corpus, tokens)
            yield f"{sum(map(len, lines)):,} tokens", lines, text_scorer(heldout)
        return
    sizes = arguments.tokens or (10_000, 100_000, 1_000_000, 10_000_000)
    for keys, tokens, zipf in product((20, 200, 2000, 50_000), sizes, (False, True)):
        if tokens >= 2 * keys:
            title = f"{keys:,} keys, {tokens:,} tokens, {'Zipf' if zipf else 'even'}"
            yield title, planted_lines(keys, tokens, zipf), class_scorer(keys)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="a folder of Parquet files (default: planted)")
    parser.add_argument("--tokens", nargs="+", type=int, help="the sizes of the corpora")
    parser.add_argument("--epochs", nargs="+", type=int, default=[], help="other epochs to try")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    list(compared(planted_lines(20, 1000, False), class_scorer(20), []))  # to warm both up
    for title, lines, score in _corpora(arguments):
        print(title, *compared(lines, score, arguments.epochs), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
