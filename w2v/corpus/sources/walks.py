"""node2vec's walk. From v, having come from t, it goes to a neighbour x with a chance in proportion to

    weight(v, x) × (1/p if x is t, 1 if t has an edge to x, else 1/q)

Tables of those chances would grow with the square of the degrees. So x is drawn by weight alone, and
accepted with a chance in proportion to the second factor.
"""

import numpy as np
from numba import njit

from w2v.io.numba_cache import cached

LEAST_TRIES = 8
"""A move is drawn at most this often, and once more for each neighbour, before its chances are computed."""


@cached
@njit(nogil=True)
def running_sums(starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The cumulative sums of the edges' weights, starting anew at each node."""
    sums = weights.copy()
    for node in range(len(starts) - 1):
        for edge in range(starts[node] + 1, starts[node + 1]):
            sums[edge] += sums[edge - 1]
    return sums


@njit(inline="always")
def _drawn(sums: np.ndarray, uniform: float) -> int:
    """Draw a place by its weight, given the weights' running sums and a uniform number in [0, 1)."""
    level = uniform * sums[-1]
    guess = int(uniform * len(sums))
    # Where the weights are equal, the guess is right and saves a search.
    if level < sums[guess] and (guess == 0 or sums[guess - 1] <= level):
        return guess
    return min(int(np.searchsorted(sums, level, "right")), len(sums) - 1)


@njit(inline="always")
def _bias(node: int, previous: int, near_previous: np.ndarray, back: float, away: float) -> float:
    """The factor on a move to `node`. `near_previous` holds the previous node's neighbours, sorted."""
    if node == previous:
        return back
    if away == 1:
        return 1.0
    place = np.searchsorted(near_previous, node)
    if place < len(near_previous) and near_previous[place] == node:
        return 1.0
    return away


@cached
@njit(nogil=True)
def walk(
    starts: np.ndarray,
    neighbours: np.ndarray,
    sums: np.ndarray,
    origins: np.ndarray,
    length: int,
    back: float,
    away: float,
    random: np.random.Generator,
    out: np.ndarray,
) -> int:
    """Write a walk from each origin into `out`, and return the number of places used.

    Node v's edges are `starts[v]:starts[v + 1]` of `neighbours` and of `sums`, which come from
    `running_sums`. `back` is 1/p and `away` is 1/q. The place after each walk is left for its line break.
    """
    size = 0
    largest_bias = max(back, 1.0, away)
    for origin in origins:
        previous = -1
        node = origin
        for _ in range(length):
            out[size] = node
            size += 1
            first, end = starts[node], starts[node + 1]
            if first == end:
                break
            options = neighbours[first:end]
            option_sums = sums[first:end]
            row = max(previous, 0)  # the first move has no previous node, and ignores `near_previous`
            near_previous = neighbours[starts[row] : starts[row + 1]]
            for _ in range(LEAST_TRIES + len(options)):
                chosen = options[_drawn(option_sums, random.random())]
                if previous < 0 or back == away == 1:
                    break
                if random.random() * largest_bias < _bias(chosen, previous, near_previous, back, away):
                    break
            else:
                # With an extreme p or q most draws are rejected, so computing all the chances is cheaper.
                biased_sums = np.empty(len(options))
                total = 0.0
                for i in range(len(options)):
                    weight = option_sums[i] - (option_sums[i - 1] if i else 0.0)
                    total += weight * _bias(options[i], previous, near_previous, back, away)
                    biased_sums[i] = total
                chosen = options[_drawn(biased_sums, random.random())]
            previous = node
            node = chosen
        size += 1
    return size
