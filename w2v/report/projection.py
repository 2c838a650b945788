"""Placing words on a plane for the report's map, and choosing which of them get a label."""

import numpy as np
from threadpoolctl import threadpool_limits

_PERPLEXITY = 12
_ITERATIONS = 400
"""On 500 words, scikit-learn's default of 1,000 takes twice as long and keeps hardly more neighbours."""


def project(vectors: np.ndarray) -> np.ndarray:
    """Place unit vectors in the unit square by t-SNE. The same vectors always give the same points."""
    if len(vectors) < 2:
        return np.zeros((len(vectors), 2), np.float32)
    from sklearn.manifold import TSNE  # importing it is slow, and only the map needs it

    tsne = TSNE(
        perplexity=min(_PERPLEXITY, (len(vectors) - 1) / 2),
        max_iter=_ITERATIONS,
        learning_rate=min(len(vectors) / 4, 50),  # scikit-learn's least, 50, flings a few points apart
        init="random",  # a start from PCA fails for vectors that are all equal, or have one dimension
        random_state=0,
    )
    with threadpool_limits(1):  # several threads would sum in an order that depends on their number
        points = tsne.fit_transform(vectors)
    span = np.ptp(points, axis=0)
    return (points - points.min(axis=0)) / np.where(span > 0, span, 1)


def spaced_out(points: np.ndarray, widths: np.ndarray, height: float) -> np.ndarray:
    """Whether each point gets its label. No two labels overlap, and the earlier point wins a clash.

    `points` is [points, 2]. `widths` has each label's width and `height` is the height of all, in the units
    of `points`.
    """
    apart = np.abs(points[:, None] - points[None])
    clash = (apart[..., 0] < (widths[:, None] + widths) / 2) & (apart[..., 1] < height)
    labelled = np.zeros(len(points), bool)
    for point in range(len(points)):
        labelled[point] = not (clash[point] & labelled).any()
    return labelled
