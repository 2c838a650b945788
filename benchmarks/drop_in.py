"""One `train` call of the drop-in beside gensim's, by its size: `python -m benchmarks.drop_in`.

It prints a Markdown table of gensim's time over ours. The calls are those of a long online loop: the process
is warm, the model has been trained before, and each call has new text and one epoch.
"""

import argparse
import copy
import logging
import time
from statistics import median
from typing import Any

import gensim.models
import numpy as np

import w2v.gensim

SENTENCE = 20
"""The tokens in a sentence."""
SECONDS = 2.0
"""A pair of calls is repeated for about this long, and the median ratio is taken."""


def zipf_counts(words: int) -> dict[str, int]:
    """Distinct random words of seven letters, whose counts follow Zipf's law."""
    numbers = np.random.default_rng(0).choice(26**7, words, replace=False)
    letters = (numbers[:, None] // 26 ** np.arange(7) % 26 + ord("a")).astype(np.uint8)
    spelled = letters.view("S7").ravel().astype(str).tolist()
    return {word: 5 * words // rank for rank, word in enumerate(spelled, 1)}


def sentences_of(model: Any, tokens: int, random: np.random.Generator) -> list[list[str]]:
    """Sentences of words that are drawn by their counts."""
    ends = np.cumsum(model.wv.expandos["count"])
    rows = np.searchsorted(ends, random.integers(ends[-1], size=tokens), "right")
    drawn = [model.wv.index_to_key[row] for row in rows.tolist()]
    return [drawn[start : start + SENTENCE] for start in range(0, tokens, SENTENCE)]


def speed_up(ours: Any, theirs: Any, tokens: int, random: np.random.Generator) -> float:
    """gensim's time for a call of this many tokens, over ours."""
    ratios: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while not ratios or time.perf_counter() < deadline:
        sentences = sentences_of(ours, tokens, random)
        seconds = {}
        for model in (ours, theirs) if len(ratios) % 2 else (theirs, ours):
            started = time.perf_counter()
            model.train(sentences, total_examples=len(sentences), epochs=1)
            seconds[model] = time.perf_counter() - started
        ratios.append(seconds[theirs] / seconds[ours])
    return median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", nargs="+", default=["Word2Vec", "FastText"])
    parser.add_argument("--words", nargs="+", type=int, default=[10**4, 10**6])
    parser.add_argument("--tokens", nargs="+", type=int, default=[10**power for power in range(2, 8)])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--hs", action="store_true", help="train by hierarchical softmax")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # gensim remarks on each call's learning rate
    loss = {"hs": 1, "negative": 0} if arguments.hs else {}
    random = np.random.default_rng(1)

    print("| Model | Words | " + " | ".join(f"{tokens:,}" for tokens in arguments.tokens) + " |")
    print("| --- " * (2 + len(arguments.tokens)) + "|")
    for name in arguments.classes:
        for words in arguments.words:
            ours = getattr(w2v.gensim, name)(workers=arguments.workers, **loss)
            ours.build_vocab_from_freq(zipf_counts(words))
            ours.train_count = 1000
            theirs = copy.copy(ours)  # both train the same tables
            theirs.__class__ = getattr(gensim.models, name)
            for sg, architecture in enumerate(("CBOW", "skip-gram")):
                ours.sg = theirs.sg = sg
                ours.train(sentences_of(ours, 10**6, random), total_words=10**6, epochs=1)  # loads the kernel
                cells = [f"{speed_up(ours, theirs, tokens, random):.2f}" for tokens in arguments.tokens]
                print(f"| `{name}`, {architecture} | {words:,} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
