"""Words on a plane, by exact t-SNE (van der Maaten and Hinton, 2008) on a few hundred of them."""

import numpy as np

_PERPLEXITY = 12
_STEPS = 220
_EARLY_STEPS = 50


def project(vectors: np.ndarray) -> np.ndarray:
    """Points in the unit square for unit vectors. The same vectors always give the same points."""
    points = _principal_plane(vectors)
    if len(vectors) > 5:
        points = _descend(_affinities(vectors), points * np.float32(1e-2 / (points.std() or 1)))
    span = np.ptp(points, axis=0)
    return (points - points.min(axis=0)) / np.where(span > 0, span, 1)


def spaced_out(points: np.ndarray, widths: np.ndarray, height: float) -> np.ndarray:
    """Which points get a label, earlier ones first, so that no two labels overlap."""
    apart = np.abs(points[:, None] - points[None])
    clash = (apart[..., 0] < (widths[:, None] + widths) / 2) & (apart[..., 1] < height)
    labelled = np.zeros(len(points), bool)
    for point in range(len(points)):
        labelled[point] = not (clash[point] & labelled).any()
    return labelled


def _principal_plane(vectors: np.ndarray) -> np.ndarray:
    """The first two principal components, roughly, by power iteration."""
    centred = vectors - vectors.mean(axis=0)
    plane = np.random.default_rng(0).standard_normal((len(vectors), 2), np.float32)
    for _ in range(10 if len(vectors) > 1 else 0):
        plane = np.linalg.qr(centred @ (centred.T @ plane))[0]
    return plane


def _affinities(vectors: np.ndarray) -> np.ndarray:
    """Gaussian weights on each word's nearest words, as wide as the perplexity asks, made symmetric."""
    n = len(vectors)
    near, perplexity = min(3 * _PERPLEXITY, n - 1), min(_PERPLEXITY, (n - 1) / 2)
    distances = 1 - vectors @ vectors.T
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, near - 1, axis=1)[:, :near]
    gaps = np.take_along_axis(distances, nearest, axis=1).astype(np.float64)
    gaps -= gaps.min(axis=1, keepdims=True)
    log_precision = np.full((n, 1), 4.0)
    for step in 6.0 * 0.5 ** np.arange(14):
        weights = np.exp(-gaps * np.exp(log_precision))
        weights /= weights.sum(axis=1, keepdims=True)
        entropy = -(weights * np.log(weights + 1e-30)).sum(axis=1, keepdims=True)
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    affinities = np.zeros((n, n), np.float32)
    np.put_along_axis(affinities, nearest, np.where(weights > 1e-9, weights, 0), axis=1)
    return (affinities + affinities.T) / (2 * n)


def _descend(affinities: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Gradient descent on KL(P‖Q), with P exaggerated at first so that clusters form."""
    n = len(points)
    ones = np.ones((n, 1), np.float32)
    kernel, force = np.empty_like(affinities), np.empty_like(affinities)
    velocity = np.zeros_like(points)
    for step in range(_STEPS):
        exaggeration, momentum = (6, 0.5) if step < _EARLY_STEPS else (1, 0.85)
        # 1 + |y_i − y_j|² as one matrix product.
        square = (points * points).sum(axis=1, keepdims=True)
        np.matmul(np.hstack([points, square + 1, ones]), np.hstack([-2 * points, ones, square]).T, out=kernel)
        np.reciprocal(kernel, out=kernel)
        np.fill_diagonal(kernel, 0)
        np.multiply(kernel, -1 / (exaggeration * kernel.sum()), out=force)
        force += affinities
        force *= kernel
        pull = force @ np.hstack([points, ones])
        velocity = momentum * velocity - 0.7 * n * (pull[:, 2:] * points - pull[:, :2])
        points = points + velocity
    return points
