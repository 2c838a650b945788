"""Skip-gram beside gensim on planted classes, in many settings: `python -m benchmarks.windows`."""

from itertools import product
from typing import Any

import numpy as np
from gensim.models import Word2Vec

import w2v

CLASS_SIZE = 10
LINE = 200
EPOCHS = 3


def planted_lines(words: int, window: int) -> list[list[int]]:
    """Generate lines in which seven in ten items are of one class, enough for gensim to find the classes."""
    classes = words // CLASS_SIZE
    lines = max(3 * classes, max(3000, 300 * words) // (LINE * min(window, 50)) + 20)
    random = np.random.default_rng(0)
    in_class = random.integers(CLASS_SIZE, size=(lines, LINE)) * classes + np.arange(lines)[:, None] % classes
    return np.where(
        random.random(in_class.shape) < 0.7, in_class, random.integers(words, size=in_class.shape)
    ).tolist()


def purity(vectors: np.ndarray) -> float:
    """The share of each item's nearest five that are of its class."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argpartition(np.eye(len(unit)) * 3 - unit @ unit.T, 5)[:, :5]
    return float(((nearest - np.arange(len(unit))[:, None]) % (len(unit) // CLASS_SIZE) == 0).mean())


def main() -> None:
    # Each setting is the number of words, the window, the negatives and the learning rate.
    grid = [
        *product((20, 200), (2, 10, 100, 1000), (5, 50), (0.025, 0.1)),
        *product((5000,), (2, 30), (5,), (0.025, 0.1)),
        (5000, 2, 50, 0.1),
    ]
    for words, window, negatives, lr in grid:
        lines = planted_lines(words, window)
        keys = list(range(words))
        shared_options: dict[str, Any] = {"window": window, "sample": 0, "epochs": EPOCHS, "min_count": 1}
        theirs = Word2Vec(
            lines, sg=1, vector_size=32, negative=negatives, alpha=lr, workers=1, **shared_options
        )
        ours = w2v.train(
            lines, dim=32, negatives=negatives, lr=lr, threads=1, progress=False, **shared_options
        )
        scores = f"w2v={purity(ours.wv[keys]):.3f} gensim={purity(theirs.wv[keys]):.3f}"
        print(f"{words=} {window=} {negatives=} {lr=} {scores}", flush=True)


if __name__ == "__main__":
    main()
