"""A corpus with a known answer: each line draws its words from one class."""

import numpy as np

from w2v.config.limits import BREAK

CLASSES, CLASS_SIZE = 8, 10
WORDS = CLASSES * CLASS_SIZE


def planted_lines(lines=1500, length=10, seed=0):
    random = np.random.default_rng(seed)
    classes = random.integers(CLASSES, size=(lines, 1))
    return (random.integers(CLASS_SIZE, size=(lines, length)) * CLASSES + classes).astype(np.int32)


def planted_stream(lines=1500):
    """(ids, counts)"""
    rows = planted_lines(lines)
    ids = np.pad(rows, ((0, 0), (0, 1)), constant_values=BREAK).ravel()
    return ids, np.bincount(rows.ravel(), minlength=WORDS)


def planted_text(lines=1500):
    return "".join(" ".join(f"w{word}" for word in row) + "\n" for row in planted_lines(lines))


def purity(matrix, numbers=None):
    """The share of each word's nearest neighbours that are of its class. Chance is 0.11."""
    classes = (np.arange(WORDS) if numbers is None else np.array(numbers)) % CLASSES
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    nearest = np.argsort(-(unit @ unit.T), axis=1)[:, 1:CLASS_SIZE]
    return float((classes[nearest] == classes[:, None]).mean())


def model_purity(model):
    return purity(model.vectors("W").matrix, [int(word.lstrip("w")) for word in model.words])
