"""Where the labels of a picture's dots go, so that none covers another label or a dot."""

import numpy as np

DOT = 7.0
"""The width and the height that a dot takes, in points."""
_STEP, _RINGS, _DIRECTIONS = 3.0, 60, 24


def label_places(dots: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The centre of each label: the free place nearest to its dot. Earlier labels choose first.

    `dots` has each dot's x and y, and `sizes` each label's width and height, in points. Each is [labels, 2].
    """
    angles = np.pi / 2 + np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    centres, extents = dots, np.full(dots.shape, DOT)
    for dot, size in zip(dots, sizes, strict=True):
        for ring in range(_RINGS):
            places = dot + directions * ((size + DOT) / 2 + ring * _STEP)
            covers = (np.abs(places[:, None] - centres) < (size + extents) / 2).all(axis=2).any(axis=1)
            if not covers.all():
                break
        centres, extents = np.vstack([centres, places[covers.argmin()]]), np.vstack([extents, size])
    return centres[len(dots) :]
