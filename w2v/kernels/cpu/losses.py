"""From scores to gradients on the CPU: one small function for each loss. `nn/losses.py` has the formulas.

Each function is given the scores of one or two input rows, as `Rows`. It replaces each score by `step` ×
∂loss/∂score, and adds the loss to the lanes of `loss`. The functions run at compile time, and build vector
code as `simd.py` describes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from w2v.kernels.cpu.logistic import SCORES, across_lanes, exp, log, sigmoid_and_softplus
from w2v.kernels.cpu.simd import Code, Pointer, Value

_MASKED_SCORE = -1e30
"""A score that is too low to count in a softmax."""


@dataclass(frozen=True)
class Tile:
    """One vector of scores, with a lane for each pair of an input row and an output row."""

    scores: Pointer
    """The address of the scores. The loss's function stores its result there."""
    real: Value
    """1 where the lane holds a pair, else 0."""
    label: Value
    """1 for the centre word, 0 for a noise word."""
    distinct: Value
    """The same as `real`, except that it is 0 for a noise word that happens to be the centre word."""
    offset_or_side: Value
    """The offset to subtract from the score. For a tree, the side taken at the node: ±1, or 0 past the root.
    """


@dataclass(frozen=True)
class Rows:
    """The scores of one or two input rows against all the outputs of their window."""

    code: Code
    tiles: Callable[[], Iterator[Tile]]
    """Each call builds a loop over the tiles."""
    inputs: int
    """The number of input rows. Lane i belongs to input i mod this number."""
    step: Value
    """The negated learning rate, in every lane."""
    loss: Pointer
    """The address of a vector whose lanes add up to the loss so far."""

    def logistic(self, tile: Tile, score: Value, sign: Value, weight: Value) -> None:
        """Add the loss `weight` · log(1 + e^(sign · score)), and store its gradient times `step`."""
        sigmoid, softplus = sigmoid_and_softplus(self.code, score * sign)
        tile.scores.store(sigmoid * (sign * weight * self.step))
        self.loss.add(softplus * weight)


def _sign(tile: Tile) -> Value:
    """−1 for the centre word and 1 for a noise word."""
    return tile.label * -2.0 + 1.0


def negative_sampling(rows: Rows) -> None:
    """A logistic loss that tells the centre word from the noise words that differ from it."""
    for tile in rows.tiles():
        rows.logistic(tile, tile.scores.load(SCORES), _sign(tile), tile.distinct)


def nce(rows: Rows) -> None:
    """A logistic loss that tells the centre word from every noise word, by scores less their offsets."""
    for tile in rows.tiles():
        rows.logistic(tile, tile.scores.load(SCORES) - tile.offset_or_side, _sign(tile), tile.real)


def hierarchical_softmax(rows: Rows) -> None:
    """A logistic loss on the side taken at each node. The side's square gives no weight past the root."""
    for tile in rows.tiles():
        side = tile.offset_or_side
        rows.logistic(tile, tile.scores.load(SCORES), side * -1.0, tile.real * side * side)


def sampled_softmax(rows: Rows) -> None:
    """A softmax over a window's outputs, in three passes: the largest score, the sum, and the gradients."""
    tops = rows.code.accumulator(rows.code.floats([_MASKED_SCORE] * SCORES))
    sums = rows.code.accumulator(rows.code.floats([0] * SCORES))
    for tile in rows.tiles():
        corrected = tile.scores.load(SCORES) - tile.offset_or_side
        score = corrected.where(tile.distinct.compare(">", 0.0), _MASKED_SCORE)
        tile.scores.store(score)
        tops.store(score.maximum(tops.load(SCORES)))
    top = across_lanes(tops.load(SCORES), rows.inputs, Value.maximum)
    for tile in rows.tiles():
        score = tile.scores.load(SCORES) - top
        rows.loss.add(score * (tile.label * tile.real * -1.0))
        exponential = exp(score)
        tile.scores.store(exponential)
        sums.add(exponential)
    total = across_lanes(sums.load(SCORES), rows.inputs, Value.__add__)
    log_total = log(total)
    inverse = rows.code.floats([1] * SCORES) / total
    for tile in rows.tiles():
        tile.scores.store((tile.scores.load(SCORES) * inverse - tile.label) * (tile.distinct * rows.step))
        rows.loss.add(log_total * (tile.label * tile.real))


KERNELS = {loss.__name__: loss for loss in (negative_sampling, nce, hierarchical_softmax, sampled_softmax)}
"""Each loss's function, by its name in `config/losses.py`."""
