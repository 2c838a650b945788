"""Small models and benchmarks on the planted corpus, for the tests of verdicts."""

from itertools import combinations

import w2v
from tests.planted import CLASSES, WORDS, planted_text


def write_pairs(file, words=WORDS):
    """A similarity benchmark in which two words are alike if they are of one class."""
    pairs = combinations(range(words), 2)
    rows = [
        f"w{a},w{b},{int((a - b) % CLASSES == 0)}\n"
        for a, b in pairs
        if (a - b) % CLASSES == 0 or (a + b) % 9 == 0
    ]
    file.write_text("".join(rows))
    return file


def trained(**options):
    """A model that has learned the classes only in part, so that more training would show."""
    defaults = {"dim": 16, "epochs": 1, "lr": 0.012, "sample": 0, "threads": 1}
    return w2v.train(planted_text(150).splitlines(), **defaults | options)
