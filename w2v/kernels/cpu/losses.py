"""From scores to gradients: one small function for each loss. `nn/losses.py` has the formulas.

Each is given the tiles of one or two inputs. It replaces their scores by `step` × ∂loss/∂score, and adds the
loss to the lanes of `loss`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from w2v.kernels.cpu.logistic import SCORES, across_lanes, exp, log, sigmoid_and_softplus
from w2v.kernels.cpu.simd import Code, Pointer, Value

_NEVER = -1e30


@dataclass(frozen=True)
class Tile:
    """A lane for each pair of an input and an output."""

    scores: Pointer
    real: Value
    """1 where the lane holds a pair, else 0."""
    label: Value
    """1 for the centre word, 0 for a noise word."""
    distinct: Value
    """Like `real`, but 0 for a noise word that happens to be the centre word."""
    offset_or_side: Value
    """The output's offset, or the side that the path takes at it: ±1, and 0 past the root."""


@dataclass(frozen=True)
class Rows:
    code: Code
    tiles: Callable[[], Iterator[Tile]]
    """Each call builds a loop over the tiles."""
    inputs: int
    """Lane i belongs to input i mod this."""
    step: Value
    loss: Pointer

    def logistic(self, tile: Tile, score: Value, sign: Value, weight: Value) -> None:
        """log(1 + e^(sign · score))"""
        sigmoid, softplus = sigmoid_and_softplus(self.code, score * sign)
        tile.scores.store(sigmoid * (sign * weight * self.step))
        self.loss.add(softplus * weight)


def negative_sampling(rows: Rows) -> None:
    for tile in rows.tiles():
        rows.logistic(tile, tile.scores.load(SCORES), tile.label * -2.0 + 1.0, tile.distinct)


def nce(rows: Rows) -> None:
    for tile in rows.tiles():
        rows.logistic(
            tile, tile.scores.load(SCORES) - tile.offset_or_side, tile.label * -2.0 + 1.0, tile.real
        )


def hierarchical_softmax(rows: Rows) -> None:
    for tile in rows.tiles():
        rows.logistic(
            tile,
            tile.scores.load(SCORES),
            tile.offset_or_side * -1.0,
            tile.real * tile.offset_or_side * tile.offset_or_side,
        )


def sampled_softmax(rows: Rows) -> None:
    tops, sums = (rows.code.accumulator(rows.code.floats([start] * SCORES)) for start in (_NEVER, 0))
    for tile in rows.tiles():
        score = (tile.scores.load(SCORES) - tile.offset_or_side).where(
            tile.distinct.compare(">", 0.0), _NEVER
        )
        tile.scores.store(score)
        tops.store(score.maximum(tops.load(SCORES)))
    top = across_lanes(tops.load(SCORES), rows.inputs, Value.maximum)
    for tile in rows.tiles():
        score = tile.scores.load(SCORES) - top
        rows.loss.add(score * (tile.label * tile.real * -1.0))
        tile.scores.store(share := exp(score))
        sums.add(share)
    total = across_lanes(sums.load(SCORES), rows.inputs, Value.__add__)
    log_total, inverse = log(total), rows.code.floats([1] * SCORES) / total
    for tile in rows.tiles():
        tile.scores.store((tile.scores.load(SCORES) * inverse - tile.label) * (tile.distinct * rows.step))
        rows.loss.add(log_total * (tile.label * tile.real))


KERNELS = {loss.__name__: loss for loss in (negative_sampling, nce, hierarchical_softmax, sampled_softmax)}
