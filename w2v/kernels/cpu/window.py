"""One gradient step on one window, as three small matrix products held in registers.

With X the input rows and Y the output rows (the centre word, then its noise words):

    G = rate · (label − σ(X·Yᵀ))        Y += Gᵀ·X        X += G·Y

The scores are all taken before the step. A word that is in the window twice gets both of its changes.
Skip-gram's X is the context's W rows, taken two at a time. CBOW's X is their mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from w2v.kernels.cpu.logistic import SCORES, lane_sums, sigmoid_and_softplus
from w2v.kernels.cpu.simd import LINE, Code, Pointer, Shape, Value, piece

AHEAD = 3
"""The most windows between the prefetch of a row and its use."""
AHEAD_FLOATS = 2560
"""Past this much, prefetched rows push those in use out of the first-level cache."""


def ahead(shape: Shape) -> int:
    return max(1, min(AHEAD, AHEAD_FLOATS // ((1 + shape.fresh) * shape.stride)))


def groups(shape: Shape) -> int:
    """How many register tiles the outputs need."""
    return -(-shape.outputs // (8 if shape.registers == 32 else 6))


def group_size(shape: Shape) -> int:
    return -(-shape.outputs // groups(shape))


@dataclass
class _Step:
    code: Code
    inputs: Callable[[Value], Pointer]
    count: Value
    """Rows in X. Skip-gram repeats the last row of an odd count, with a zero gradient."""
    together: int
    """Rows of X in a register tile."""
    coming: Pointer
    """The row of W that joins the context a few windows on."""
    V: Pointer
    outputs: Pointer
    gradients: Pointer

    def groups(self) -> Iterator[tuple[Value, int]]:
        return self.code.tiles(self.code.shape.outputs, group_size(self.code.shape))

    def strips(self) -> Iterator[list[Value]]:
        """Runs of columns, as wide as the registers that are left allow."""
        shape = self.code.shape
        width = max(1, (shape.registers - 2) // (2 * group_size(shape) + 2))
        for start, length in self.code.tiles(shape.stride, min(width, 4) * shape.lanes):
            yield [start + column for column in range(0, length, shape.lanes)]

    def output(self, index: Value) -> Pointer:
        return self.V + (self.outputs + index).index() * self.code.shape.stride

    def upcoming(self, first: Value) -> list[Pointer]:
        """This group's share of the rows that a later window needs, and that are not in the cache."""
        shape = self.code.shape
        each = -(-(1 + shape.fresh) // groups(shape))
        start = first / group_size(shape) * each + ahead(shape) * shape.outputs
        return [self.coming, *(self.output(start + m) for m in range(each))]

    def tile(self, row: Value, first: Value) -> Pointer:
        """G from input `row` and output `first` on. Lane `together · m + i` is output m and input i."""
        shape = self.code.shape
        return self.gradients + (row * (groups(shape) * SCORES // 2) + first / group_size(shape) * SCORES)

    def gradient(self, row: Value, first: Value, i: int, m: int) -> Value:
        return (self.tile(row, first) + (self.together * m + i)).load().spread(self.code.shape.lanes)


def _score(step: _Step) -> None:
    """X·Yᵀ, into the place of G."""
    code, lanes = step.code, step.code.shape.lanes
    for row in code.loop(step.count, step.together):
        rows = [step.inputs(row + i) for i in range(step.together)]
        for first, size in step.groups():
            ys = [step.output(first + m) for m in range(size)]
            sums = [[code.accumulator() for _ in rows] for _ in ys]
            for column in code.loop(code.shape.stride, lanes):
                xs = [(x + column).load(lanes) for x in rows]
                for m in range(size):
                    y = (ys[m] + column).load(lanes)
                    for total, x in zip(sums[m], xs, strict=True):
                        total.add(x * y)
            step.tile(row, first).store(lane_sums(code, [t.load(lanes) for totals in sums for t in totals]))


def _gradients(step: _Step, rate: Value, loss: Pointer) -> None:
    """Turn the scores into G, and add each pair's loss to a lane of `loss`.

    A sigmoid is one long chain of dependent steps. In a loop of their own, several run at once.
    """
    code = step.code
    output_of = [lane // step.together for lane in range(SCORES)]
    centre = step.outputs.load().spread(SCORES)
    for row in code.loop(step.count, step.together):
        has_last = (row + (step.together - 1)).compare("<", step.count)
        real_inputs = code.floats([1] * SCORES).where(has_last, [1.0, 0.0] * (SCORES // 2))
        for first, size in step.groups():
            label = code.floats([m == 0 for m in output_of]).where(first.compare("==", 0), 0.0)
            words = (step.outputs + first).load(SCORES)
            # A noise word that happens to be the centre word is skipped.
            weight = real_inputs.where(words.shuffle(words, output_of).compare("!=", centre), label)
            weight = weight * real_inputs * [float(m < size) for m in output_of]
            sign = label * -2.0 + 1.0
            sigmoid, softplus = sigmoid_and_softplus(code, step.tile(row, first).load(SCORES) * sign)
            step.tile(row, first).store(sigmoid * (sign * weight * (rate * -1.0).spread(SCORES)))
            loss.add(softplus * weight)


def _update(step: _Step, targets: Callable[[Value], Pointer]) -> None:
    """Y += Gᵀ·X and targets += G·Y, with a strip of Y and of its change held in registers."""
    code, lanes = step.code, step.code.shape.lanes
    for first, size in step.groups():
        outputs = [step.output(first + m) for m in range(size)]
        upcoming = step.upcoming(first)
        for columns in step.strips():
            # A few lines at a time: whole rows at once would stall the loads in use.
            for later, column in product(upcoming, columns[:: LINE // lanes]):
                (later + column).prefetch()
            ys = [[(output + column).load(lanes) for column in columns] for output in outputs]
            changes = [[code.accumulator() for _ in columns] for _ in outputs]
            for row in code.loop(step.count, step.together):
                for i in range(step.together):
                    source, target = step.inputs(row + i), targets(row + i)
                    xs = [(source + column).load(lanes) for column in columns]
                    moved = [(target + column).load(lanes) for column in columns]
                    for m in range(size):
                        g = step.gradient(row, first, i, m)
                        moved = [x + g * y for x, y in zip(moved, ys[m], strict=True)]
                        for change, x in zip(changes[m], xs, strict=True):
                            change.add(g * x)
                    for x, column in zip(moved, columns, strict=True):
                        (target + column).store(x)
            for output, own in zip(outputs, changes, strict=True):
                for change, column in zip(own, columns, strict=True):
                    (output + column).add(change.load(lanes))


@piece
def train_window(
    code: Code,
    W: Pointer,
    V: Pointer,
    context: Pointer,
    count: Value,
    coming: Value,
    outputs: Pointer,
    rate: Value,
    mean_weight: Value,
    error_weight: Value,
    hidden: Pointer,
    gradients: Pointer,
    loss: Pointer,
) -> None:
    """CBOW scales its context's sum by `mean_weight`, and the error it hands back by `error_weight`."""
    stride, lanes = code.shape.stride, code.shape.lanes

    def context_row(index: Value) -> Pointer:
        return W + (context + index).index() * stride

    row = W + coming * stride

    def descend(step: _Step, targets: Callable[[Value], Pointer]) -> None:
        _score(step)
        _gradients(step, rate, loss)
        _update(step, targets)

    if not code.shape.cbow:
        descend(_Step(code, context_row, count, 2, row, V, outputs, gradients), context_row)
        return

    error = hidden + stride
    for start, length in code.tiles(stride, 8 * lanes):
        columns = [start + column for column in range(0, length, lanes)]
        sums = [code.accumulator() for _ in columns]
        for index in code.loop(count):
            source = context_row(index)
            for total, column in zip(sums, columns, strict=True):
                total.add((source + column).load(lanes))
        for total, column in zip(sums, columns, strict=True):
            (hidden + column).store(total.load(lanes) * mean_weight.spread(lanes))
            (error + column).store(code.floats([0] * lanes))
    descend(_Step(code, lambda _: hidden, code.integer(1), 1, row, V, outputs, gradients), lambda _: error)
    for start, length in code.tiles(stride, 8 * lanes):
        columns = [start + column for column in range(0, length, lanes)]
        changes = [(error + column).load(lanes) * error_weight.spread(lanes) for column in columns]
        for index in code.loop(count):
            target = context_row(index)
            for change, column in zip(changes, columns, strict=True):
                (target + column).add(change)


@piece
def prefetch(code: Code, array: Pointer, index: Value) -> None:
    (array + index).prefetch()


@piece
def copy_context(code: Code, context: Pointer, words: Pointer, size: Value, centre: Value) -> None:
    """`size` words, leaving out that at `centre`. The end of a loop by words would be mispredicted."""
    for start in code.loop(size, SCORES):
        before = (centre - start).narrowed().spread(SCORES).compare(">", range(SCORES))
        (context + start).store((words + start).load(SCORES).where(before, (words + start + 1).load(SCORES)))
