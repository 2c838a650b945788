import numpy as np


def lines(corpus, ids=None):
    """An encoded corpus, or these ids of it, as lists of words."""
    words, ids = corpus.words(), corpus.ids() if ids is None else ids
    return [[words[i] for i in line if i >= 0] for line in np.split(ids, np.flatnonzero(ids < 0)[:-1])]
