"""node2vec's walk. From v, having come from t, it goes to a neighbour x with a chance in proportion to

    weight(v, x) × (1/p if x is t, 1 if t has an edge to x, else 1/q)

Tables of those chances would grow with the square of the degrees. So x is drawn by weight alone, and
accepted with a chance in proportion to the second factor. With an extreme p or q most draws are rejected, and
the chances are then worked out: for all of v's neighbours or, at a hub, only for those that t has too.
"""

import numpy as np
from numba import njit

from w2v.io.numba_cache import cached

LEAST_TRIES = 8
"""A move is drawn at most this often, and once more for each neighbour, before its chances are computed."""
HUB_DEGREE = 64
"""A node with more neighbours than this, and than the previous node, is a hub."""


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


@njit(inline="always")
def _weight(sums: np.ndarray, place: int | np.integer) -> float:
    return sums[place] - (sums[place - 1] if place else 0.0)


@njit
def _by_all_chances(
    options: np.ndarray,
    sums: np.ndarray,
    previous: int,
    near_previous: np.ndarray,
    back: float,
    away: float,
    random: np.random.Generator,
) -> int:
    """Draw the next node, in time that grows with the number of `options`."""
    biased_sums = np.empty(len(options))
    total = 0.0
    for place in range(len(options)):
        total += _weight(sums, place) * _bias(options[place], previous, near_previous, back, away)
        biased_sums[place] = total
    return options[_drawn(biased_sums, random.random())]


@njit
def _from_hub(
    options: np.ndarray,
    sums: np.ndarray,
    previous: int,
    near_previous: np.ndarray,
    back: float,
    away: float,
    random: np.random.Generator,
) -> int:
    """Draw the next node, in time that grows with the previous node's neighbours instead.

    The moves back and to a shared neighbour are weighed one by one. All the others have the factor `away`, so
    one of them can be drawn by weight alone.
    """
    near_choice, near_chances, far_weight = -1, 0.0, sums[-1]
    for index in range(-1, len(near_previous)):
        node = previous if index < 0 else near_previous[index]
        place = np.searchsorted(options, node)
        if place == len(options) or options[place] != node or (index >= 0 and node == previous):
            continue
        weight = _weight(sums, place)
        chance = weight * back if index < 0 else weight
        far_weight -= weight
        near_chances += chance
        if random.random() * near_chances < chance:  # this keeps each with its share of the sum
            near_choice = node
    if far_weight * len(options) < sums[-1]:  # drawing a far node would take more tries than there are nodes
        return _by_all_chances(options, sums, previous, near_previous, back, away, random)
    if random.random() * (near_chances + far_weight * away) < near_chances:
        return near_choice
    while True:
        far = options[_drawn(sums, random.random())]
        if _bias(far, previous, near_previous, 1.0, 0.0) == 0:
            return far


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
    hub_degree: int,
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
            is_hub = len(options) > max(hub_degree, len(near_previous))
            for _ in range(1 + len(near_previous) if is_hub else LEAST_TRIES + len(options)):
                chosen = options[_drawn(option_sums, random.random())]
                if previous < 0 or back == away == 1:
                    break
                if random.random() * largest_bias < _bias(chosen, previous, near_previous, back, away):
                    break
            else:
                if is_hub:
                    chosen = _from_hub(options, option_sums, previous, near_previous, back, away, random)
                else:
                    chosen = _by_all_chances(
                        options, option_sums, previous, near_previous, back, away, random
                    )
            previous = node
            node = chosen
        size += 1
    return size
