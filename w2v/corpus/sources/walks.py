"""node2vec's walk. From v, having come from t, it goes to a neighbour x with a chance in proportion to

    weight(v, x) × (1/p if x is t, 1 if t has an edge to x, else 1/q)

Tables of those chances would grow with the square of the degrees. So x is drawn by weight alone, and
accepted with a chance in proportion to the second factor.
"""

import numpy as np
from numba import njit

LEAST_TRIES = 8


@njit(cache=True, nogil=True)
def running_sums(starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each node's own weights."""
    sums = weights.copy()
    for node in range(len(starts) - 1):
        for edge in range(starts[node] + 1, starts[node + 1]):
            sums[edge] += sums[edge - 1]
    return sums


@njit(inline="always")
def _drawn(sums: np.ndarray, chance: float) -> int:
    """The first place at which these running sums pass a share of their total."""
    level, guess = chance * sums[-1], int(chance * len(sums))
    if level < sums[guess] and (guess == 0 or sums[guess - 1] <= level):  # always, where weights are equal
        return guess
    return min(int(np.searchsorted(sums, level, "right")), len(sums) - 1)


@njit(inline="always")
def _bias(node: int, before: int, near: np.ndarray, back: float, away: float) -> float:
    if node == before:
        return back
    place = np.searchsorted(near, node) if away != 1 else len(near)
    return 1.0 if place < len(near) and near[place] == node else away


@njit(cache=True, nogil=True)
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
    """Write a walk from each origin, skipping a place after each. Returns the places used."""
    size, top = 0, max(back, 1.0, away)
    for origin in origins:
        before, node = -1, origin
        for _ in range(length):
            out[size] = node
            size += 1
            first, end = starts[node], starts[node + 1]
            if first == end:
                break
            options, own, near = (
                neighbours[first:end],
                sums[first:end],
                neighbours[starts[max(before, 0)] : starts[max(before, 0) + 1]],
            )
            for _ in range(LEAST_TRIES + len(options)):
                chosen = options[_drawn(own, random.random())]
                if (
                    before < 0
                    or back == away == 1
                    or random.random() * top < _bias(chosen, before, near, back, away)
                ):
                    break
            else:  # with extreme p or q it is now cheaper to work out all the chances
                exact, total = np.empty(len(options)), 0.0
                for i in range(len(options)):
                    total += (own[i] - (own[i - 1] if i else 0.0)) * _bias(
                        options[i], before, near, back, away
                    )
                    exact[i] = total
                chosen = options[_drawn(exact, random.random())]
            before, node = node, chosen
        size += 1
    return size
