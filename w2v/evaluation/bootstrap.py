"""Computing scores and their bootstrap intervals from outcomes.

A resample is a weight for each item: how often it was drawn. Each score is written as a function of those
weights, so that one matrix product scores many resamples.
"""

import numpy as np

from w2v.evaluation.outcomes import Outcomes
from w2v.vectors.chunks import chunks

RESAMPLES = 1000
MIN_PAIRS = 3
"""A correlation needs at least this many pairs."""
MIN_GROUPS = 5
"""With fewer independent items than this, resampling says nothing about the noise."""


def point_scores(items: Outcomes) -> dict[str, float | None]:
    """Each strategy's score on the covered items, or None where it has none."""
    items = items.subset(items.covered)
    fewest_items = 1 if items.gold is None else MIN_PAIRS
    if len(items.covered) < fewest_items:
        return dict.fromkeys(items.values)
    groups = _groups(items)
    each_once = np.ones((1, groups.max() + 1))
    scores = _weighted_scores(items, groups, each_once)
    return {name: None if np.isnan(score[0]) else float(score[0]) for name, score in scores.items()}


def resampled_scores(items: Outcomes) -> dict[str, np.ndarray]:
    """Each scorer's score on each of `RESAMPLES` resamples of the covered items.

    All scorers get the same resamples, so their differences are paired. The arrays are empty if there are
    fewer than `MIN_GROUPS` groups. A correlation that is undefined on a resample is NaN.
    """
    items = items.subset(items.covered)
    groups = _groups(items)
    n = int(groups.max(initial=-1)) + 1
    if n < MIN_GROUPS:
        return {name: np.empty(0) for name in items.values}
    random = np.random.default_rng(0)
    parts = []
    for chunk in chunks(RESAMPLES, n, 1 << 17):
        count = chunk.stop - chunk.start
        # Each resample's draws are moved into a range of their own, so that one bincount counts them all.
        draws = random.integers(n, size=(count, n)) + n * np.arange(count)[:, None]
        weights = np.bincount(draws.ravel(), minlength=count * n).reshape(count, n).astype(np.float64)
        parts.append(_weighted_scores(items, groups, weights))
    return {name: np.concatenate([part[name] for part in parts]) for name in items.values}


def interval(scores: np.ndarray) -> tuple[float, float] | None:
    """The middle 95% of the resampled scores, as (low, high). NaN is ignored, and no scores give None."""
    scores = scores[~np.isnan(scores)]
    if not len(scores):
        return None
    low, high = np.percentile(scores, [2.5, 97.5])
    return float(low), float(high)


def _groups(items: Outcomes) -> np.ndarray:
    """The group of each item, numbered from 0. Without groups, each item is its own."""
    if items.groups is None:
        return np.arange(len(items.covered))
    return np.unique(items.groups, return_inverse=True)[1]


def _weighted_scores(items: Outcomes, groups: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each strategy's score on each resample. `weights` is [resamples, groups]: how often each was drawn.

    The score is the weighted mean of the values, or their Spearman correlation with the gold ratings.
    """
    if items.gold is None:
        drawn = weights @ np.bincount(groups)
        return {name: weights @ np.bincount(groups, values) / drawn for name, values in items.values.items()}
    weights = np.ascontiguousarray(weights.T[groups])
    gold = _centred_ranks(items.gold, weights)
    weighted_gold = weights * gold
    gold_square = np.einsum("nb,nb->b", weighted_gold, gold)

    def correlation(cosines: np.ndarray) -> np.ndarray:
        ranks = _centred_ranks(cosines, weights)
        spread = np.sqrt(gold_square * np.einsum("nb,nb,nb->b", weights, ranks, ranks))
        return np.einsum("nb,nb->b", weighted_gold, ranks) / np.where(spread > 0, spread, np.nan)

    return {
        name: np.mean([correlation(of_draw) for of_draw in np.atleast_2d(cosines.T)], axis=0)
        for name, cosines in items.values.items()
    }


def _centred_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each item's rank in each resample (items × resamples), less the mean rank. Ties share their rank."""
    order = np.argsort(values)
    below = np.zeros((len(values) + 1, weights.shape[1]))
    np.cumsum(weights[order], axis=0, out=below[1:])
    first = np.searchsorted(values[order], values, "left")
    last = np.searchsorted(values[order], values, "right")
    return (below[first] + below[last] - below[-1]) / 2
