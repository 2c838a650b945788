"""One gradient step on one window, as three small matrix products held in registers.

With X the input rows and Y the output rows (the centre word and its noise words, or the nodes above it):

    P = X·Yᵀ        G = −rate · ∂loss/∂P        Y += Gᵀ·X        X += G·Y

The scores are all taken before the step. A word that is in the window twice gets both of its changes.
Skip-gram's X is the context's W rows, taken two at a time. CBOW's X is their mean.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

from w2v.config.losses import LOSSES
from w2v.kernels.cpu.logistic import SCORES, lane_sums
from w2v.kernels.cpu.losses import KERNELS, Rows, Tile
from w2v.kernels.cpu.simd import LINE, Code, Pointer, Shape, Value, vector_code

AHEAD = 3
"""The most windows between the prefetch of a row and its use."""
AHEAD_FLOATS = 2560
"""Past this much, prefetched rows push those in use out of the first-level cache."""
Row = Callable[[Value], Pointer]
Factor = Callable[[Value], Value] | None
"""On the learning rate of a row, in every lane. None is 1."""


def ahead(shape: Shape) -> int:
    return max(1, min(AHEAD, AHEAD_FLOATS // ((1 + shape.new_noise) * shape.stride)))


def groups(shape: Shape) -> int:
    """How many register tiles the outputs need."""
    return -(-shape.outputs // (8 if shape.registers == 32 else 6))


def group_size(shape: Shape) -> int:
    return -(-shape.outputs // groups(shape))


@dataclass
class _Step:
    code: Code
    inputs: Row
    count: Value
    """Rows in X. Skip-gram repeats the last row of an odd count, with a zero gradient."""
    together: int
    """Rows of X in a register tile."""
    coming: Pointer
    """The row of W that joins the context a few windows on."""
    V: Pointer
    outputs: Pointer
    offsets_or_sides: Pointer
    later: Pointer
    """The outputs of a window a few on, those that are not in the cache first."""
    gradients: Pointer

    def groups(self) -> Iterator[tuple[Value, int]]:
        return self.code.tiles(self.code.shape.outputs, group_size(self.code.shape))

    def strips(self) -> Iterator[list[Value]]:
        """Runs of columns, as wide as the registers that are left allow."""
        shape = self.code.shape
        width = max(1, (shape.registers - 2) // (2 * group_size(shape) + 2))
        return self.code.strips(min(width, 4))

    def output(self, index: Value) -> Pointer:
        return self._row(self.outputs + index)

    def _row(self, slot: Pointer) -> Pointer:
        return self.V + slot.index() * self.code.shape.stride

    def upcoming(self, first: Value) -> list[Pointer]:
        """This group's share of the rows that a later window needs, and that are not in the cache."""
        shape = self.code.shape
        each = -(-(1 + shape.new_noise) // groups(shape))
        start = self.later + first / group_size(shape) * each
        return [self.coming, *(self._row(start + m) for m in range(each))]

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


def _gradients(step: _Step, lr: Value, loss: Pointer) -> None:
    """Turn the scores into G, and add each pair's loss to a lane of `loss`.

    A sigmoid is one long chain of dependent steps. In a loop of their own, several run at once.
    """
    code = step.code
    output_of = [lane // step.together for lane in range(SCORES)]
    centre = step.outputs.load().spread(SCORES)

    def tiles(row: Value) -> Iterator[Tile]:
        has_last = (row + (step.together - 1)).compare("<", step.count)
        real_inputs = code.floats([1] * SCORES).where(has_last, [1.0, 0.0] * (SCORES // 2))
        for first, size in step.groups():
            label = code.floats([m == 0 for m in output_of]).where(first.compare("==", 0), 0.0)
            words, offsets_or_sides = (
                (slots + first).load(SCORES) for slots in (step.outputs, step.offsets_or_sides)
            )
            real = real_inputs * [float(m < size) for m in output_of]
            distinct = real.where(words.shuffle(words, output_of).compare("!=", centre), label * real)
            yield Tile(
                step.tile(row, first),
                real,
                label,
                distinct,
                offsets_or_sides.shuffle(offsets_or_sides, output_of),
            )

    downhill = (lr * -1.0).spread(SCORES)
    for row in code.loop(step.count, step.together):
        KERNELS[code.shape.loss](Rows(code, partial(tiles, row), step.together, downhill, loss))


def _update(step: _Step, targets: Row, of_target: Factor, of_output: Factor) -> None:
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
                    moved = old = [(target + column).load(lanes) for column in columns]
                    if of_target:
                        moved = [
                            code.floats([-0.0] * lanes) for _ in columns
                        ]  # adding to −0 compiles to nothing
                    for m in range(size):
                        g = step.gradient(row, first, i, m)
                        moved = [x + g * y for x, y in zip(moved, ys[m], strict=True)]
                        for change, x in zip(changes[m], xs, strict=True):
                            change.add(g * x)
                    if of_target:
                        factor = of_target(row + i)
                        moved = [x + change * factor for x, change in zip(old, moved, strict=True)]
                    for x, column in zip(moved, columns, strict=True):
                        (target + column).store(x)
            for m, (output, own) in enumerate(zip(outputs, changes, strict=True)):
                _add(
                    output,
                    columns,
                    [change.load(lanes) for change in own],
                    of_output and of_output(first + m),
                )


def _add(row: Pointer, columns: list[Value], changes: list[Value], factor: Value | None) -> None:
    for change, column in zip(changes, columns, strict=True):
        (row + column).add(change * factor if factor else change)


@vector_code
def train_window(
    code: Code,
    W: Pointer,
    V: Pointer,
    lr_factors: Pointer,
    context: Pointer,
    count: Value,
    coming: Value,
    outputs: Pointer,
    offsets_or_sides: Pointer,
    length: Value,
    width: Value,
    lr: Value,
    mean_weight: Value,
    error_weight: Value,
    hidden: Pointer,
    gradients: Pointer,
    loss: Pointer,
) -> None:
    """The window has `length` outputs, and the next one's lie `width` further on.

    CBOW scales its context's sum by `mean_weight`, and the error it hands back by `error_weight`.
    """
    shape, stride, lanes = code.shape, code.shape.stride, code.shape.lanes

    def context_row(index: Value) -> Pointer:
        return W + (context + index).index() * stride

    def factor_of(rows: Pointer, table: int) -> Factor:
        if not shape.scaled:
            return None
        return lambda index: (lr_factors + (rows + index).index() * 2 + table).load().spread(lanes)

    row, of_context = W + coming * stride, factor_of(context, 0)

    def descend(inputs: Row, count: Value, targets: Row) -> None:
        """Paths differ in length. Their nodes are separate predictions, so they go a few at a time."""
        on_path = LOSSES[shape.loss].has_tree
        for start in code.loop(length, shape.outputs) if on_path else [code.integer(0)]:
            later = outputs + (width * ahead(shape) + start / 2)
            step = _Step(
                code,
                inputs,
                count,
                2 - shape.cbow,
                row,
                V,
                outputs + start,
                offsets_or_sides + start,
                later,
                gradients,
            )
            _score(step)
            _gradients(step, lr, loss)
            _update(step, targets, None if shape.cbow else of_context, factor_of(outputs + start, 1))

    if not code.shape.cbow:
        descend(context_row, count, context_row)
        return

    error = hidden + stride
    for columns in code.strips():
        sums = [code.accumulator() for _ in columns]
        for index in code.loop(count):
            source = context_row(index)
            for total, column in zip(sums, columns, strict=True):
                total.add((source + column).load(lanes))
        for total, column in zip(sums, columns, strict=True):
            (hidden + column).store(total.load(lanes) * mean_weight.spread(lanes))
            (error + column).store(code.floats([0] * lanes))
    descend(lambda _: hidden, code.integer(1), lambda _: error)
    for columns in code.strips():
        changes = [(error + column).load(lanes) * error_weight.spread(lanes) for column in columns]
        for index in code.loop(count):
            _add(context_row(index), columns, changes, of_context and of_context(index))


@vector_code
def prefetch(code: Code, array: Pointer, index: Value) -> None:
    (array + index).prefetch()


@vector_code
def copy_context(code: Code, context: Pointer, words: Pointer, size: Value, centre: Value) -> None:
    """`size` words, leaving out that at `centre`. The end of a loop by words would be mispredicted."""
    for start in code.loop(size, SCORES):
        before = (centre - start).narrowed().spread(SCORES).compare(">", range(SCORES))
        (context + start).store((words + start).load(SCORES).where(before, (words + start + 1).load(SCORES)))
