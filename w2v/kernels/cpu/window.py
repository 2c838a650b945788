"""One gradient step on one window, as three small matrix products held in registers.

With X the input rows and Y the output rows (the centre word and its noise words, or the nodes above it):

    P = X·Yᵀ        G = −lr · ∂loss/∂P        Y += Gᵀ·X        X += G·Y

The scores are all taken before the step, and the updates follow for a few rows of X at a time. A word that is
in the window twice gets both of its changes. Skip-gram's X is the context's W rows, and CBOW's is their mean.

Y changes only with the last rows of X. If later rows met a Y that earlier ones had moved, every window would
pull its context words together, and on many workers that drift costs 0.04 to 0.15 in word similarity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

from w2v.config.losses import LOSSES
from w2v.kernels.cpu.logistic import SCORES, lane_sums
from w2v.kernels.cpu.losses import KERNELS, Rows, Tile
from w2v.kernels.cpu.simd import LINE, Block, Code, Column, Pointer, Shape, Value, vector_code

AHEAD = 3
"""The most windows between the prefetch of a row and its use."""
AHEAD_FLOATS = 2560
"""The most floats to prefetch. More would push the rows in use out of the first-level cache."""
Row = Callable[[Value], Pointer]
"""A function from an index to the address of a row."""
Factor = Callable[[Value], Value] | None
"""A function from an index to the factor on that row's learning rate, in every lane. None stands for 1."""


def prefetch_distance(shape: Shape) -> int:
    """How many windows ahead the rows of V are prefetched."""
    return max(1, min(AHEAD, AHEAD_FLOATS // ((1 + shape.new_noise) * shape.stride)))


def groups(shape: Shape) -> int:
    """The number of tiles that the outputs are split into, so that each fits in the registers."""
    return -(-shape.outputs // (8 if shape.registers == 32 else 6))


def group_size(shape: Shape) -> int:
    """The number of outputs in a register tile."""
    return -(-shape.outputs // groups(shape))


@dataclass
class _Operands:
    """Where one gradient step finds X, Y and G."""

    code: Code
    inputs: Row
    count: Value
    """The number of rows in X. If it is odd, skip-gram scores the last row twice, and counts it once."""
    together: int
    """The number of rows of X that are scored at once."""
    upcoming_input: Pointer
    """The row of W that joins the context a few windows later."""
    V: Pointer
    outputs: Pointer
    offsets_or_sides: Pointer
    next_outputs: Pointer
    """The outputs of the next window."""
    later_outputs: Pointer
    """The outputs of a later window. Those that are not yet in the cache come first."""
    gradients: Pointer
    pending: Pointer
    """A row for each output, which sums its change until the last block of X."""

    def groups(self) -> Iterator[tuple[Value, int]]:
        """The first output and the number of outputs of each register tile."""
        return self.code.tiles(self.code.shape.outputs, group_size(self.code.shape))

    def blocks(self) -> Iterable[Block]:
        """The blocks of rows of X that are updated at once.

        A block and its change take half of the registers. With more, the compiler spills them to memory.
        """
        if self.code.shape.cbow:
            return [Block(self.code.integer(0), 1, is_first=True, is_last=True)]
        return self.code.blocks(self.count, self.code.shape.registers // 4)

    def output(self, index: Value) -> Pointer:
        return self._row(self.outputs + index)

    def _row(self, slot: Pointer) -> Pointer:
        return self.V + slot.index() * self.code.shape.stride

    def upcoming(self, first: Value) -> list[Pointer]:
        """The rows to prefetch for a later window, while the group from output `first` is updated."""
        shape = self.code.shape
        each = -(-(1 + shape.new_noise) // groups(shape))
        start = self.later_outputs + first / group_size(shape) * each
        rows = [self.upcoming_input, *(self._row(start + m) for m in range(each))]
        if shape.cbow and groups(shape) == 1 and not LOSSES[shape.loss].has_tree:
            # CBOW's windows are so quick that it would wait even for noise words in the second-level cache.
            rows += [self._row(self.next_outputs + m) for m in range(each, shape.outputs)]
        return rows

    def tile(self, row: Value, first: Value) -> Pointer:
        """The address of G's tile for input `row` and output `first`.

        Its lane `together · m + i` belongs to output `first + m` and input `row + i`.
        """
        shape = self.code.shape
        return self.gradients + (row * (groups(shape) * SCORES // 2) + first / group_size(shape) * SCORES)

    def gradient(self, row: Value, first: Value, i: int, m: int) -> Value:
        """The entry of G for input `row + i` and output `first + m`, in every lane."""
        in_tile = i % self.together
        entry = self.tile(row + (i - in_tile), first) + (self.together * m + in_tile)
        return entry.load().spread(self.code.shape.lanes)


def _score(operands: _Operands) -> None:
    """Compute the scores X·Yᵀ, and store them where G will be."""
    code, lanes = operands.code, operands.code.shape.lanes
    for row in code.loop(operands.count, operands.together):
        rows = [operands.inputs(row + i) for i in range(operands.together)]
        for first, size in operands.groups():
            ys = [operands.output(first + m) for m in range(size)]
            sums = [[code.accumulator() for _ in rows] for _ in ys]
            for (column,) in code.strips(1):
                xs = [(x + column).load(lanes) for x in rows]
                for m in range(size):
                    y = (ys[m] + column).load(lanes)
                    for total, x in zip(sums[m], xs, strict=True):
                        total.add(x * y)
            operands.tile(row, first).store(
                lane_sums(code, [t.load(lanes) for totals in sums for t in totals])
            )


def _gradients(operands: _Operands, lr: Value, loss: Pointer) -> None:
    """Turn the scores into G, and add each pair's loss to a lane of `loss`.

    A sigmoid is one long chain of dependent instructions. In a separate loop, several run at once.
    """
    code = operands.code
    output_of = [lane // operands.together for lane in range(SCORES)]
    centre = operands.outputs.load().spread(SCORES)

    def tiles(row: Value) -> Iterator[Tile]:
        has_last = (row + (operands.together - 1)).compare("<", operands.count)
        real_inputs = code.floats([1] * SCORES).where(has_last, [1.0, 0.0] * (SCORES // 2))
        for first, size in operands.groups():
            label = code.floats([m == 0 for m in output_of]).where(first.compare("==", 0), 0.0)
            words = (operands.outputs + first).load(SCORES)
            offsets_or_sides = (operands.offsets_or_sides + first).load(SCORES)
            real = real_inputs * [float(m < size) for m in output_of]
            distinct = real.where(words.shuffle(words, output_of).compare("!=", centre), label * real)
            yield Tile(
                operands.tile(row, first),
                real,
                label,
                distinct,
                offsets_or_sides.shuffle(offsets_or_sides, output_of),
            )

    downhill = (lr * -1.0).spread(SCORES)
    for row in code.loop(operands.count, operands.together):
        KERNELS[code.shape.loss](Rows(code, partial(tiles, row), operands.together, downhill, loss))


def _update(operands: _Operands, targets: Row, target_factor: Factor, output_factor: Factor) -> None:
    """Do Y += Gᵀ·X and targets += G·Y, in one pass along the rows for each block of X."""
    code, shape = operands.code, operands.code.shape
    for block in operands.blocks():
        row, count = block.start, block.length
        inputs = [operands.inputs(row + i) for i in range(count)]
        moving = [_Moving.of(targets, target_factor, row + i) for i in range(count)]
        for first, size in operands.groups():
            outputs = [_Moving.of(operands.output, output_factor, first + m) for m in range(size)]
            pending = [operands.pending + (first + m) * shape.stride for m in range(size)]
            upcoming = operands.upcoming(first)
            gradient = partial(operands.gradient, row, first)
            # As many entries of G as the block leaves registers for are loaded once. The rest are read again.
            entries = list(product(range(count), range(size)))
            loaded = {entry: gradient(*entry) for entry in entries[: max(0, shape.registers - 4 * count)]}
            for line in code.strips(LINE // shape.lanes):
                # Prefetch a cache line at a time, since whole rows would stall the loads in use.
                for upcoming_row in upcoming:
                    (upcoming_row + line[0]).prefetch()
                for column in line:
                    _update_vector(code, block, inputs, moving, outputs, pending, gradient, loaded, column)


class _Moving(NamedTuple):
    """A row that is updated, with the factor on its learning rate."""

    row: Pointer
    factor: Value | None

    @classmethod
    def of(cls, rows: Row, factors: Factor, index: Value) -> _Moving:
        return cls(rows(index), factors(index) if factors else None)


def _update_vector(
    code: Code,
    block: Block,
    inputs: list[Pointer],
    targets: list[_Moving],
    outputs: list[_Moving],
    pending: list[Pointer],
    gradient: Callable[[int, int], Value],
    loaded: dict[tuple[int, int], Value],
    column: Column,
) -> None:
    """Update one vector of each row. Outputs are stored one by one, since two may be the same row."""
    lanes = code.shape.lanes
    zero = code.floats([-0.0] * lanes)  # adding to −0 compiles to nothing
    xs = [(row + column).load(lanes) for row in inputs]
    changes = [zero for _ in inputs]
    for m, (output, factor) in enumerate(outputs):
        y = (output + column).load(lanes)
        is_summed_apart = bool(factor) or not (block.is_first and block.is_last)
        moved = zero if is_summed_apart else y
        if not block.is_first:
            moved = (pending[m] + column).load(lanes)
        for i, x in enumerate(xs):
            g = loaded.get((i, m)) or gradient(i, m)
            changes[i] += g * y
            moved += g * x
        if not block.is_last:
            (pending[m] + column).store(moved)
        elif is_summed_apart:
            (output + column).store(y + (moved * factor if factor else moved))
        else:
            (output + column).store(moved)
    for (target, factor), change in zip(targets, changes, strict=True):
        _add(target, [column], [change], factor)


def _add(row: Pointer, columns: list[Column], changes: list[Value], factor: Value | None) -> None:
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
    upcoming_word: Value,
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
    """Take one gradient step on the `count` words of `context`.

    The window has `length` outputs, and those of the next window lie `width` slots further on. The row of
    `upcoming_word` is prefetched. CBOW scales the sum of its context by `mean_weight`, and the error that it
    hands back by `error_weight`. `hidden` and `gradients` are scratch memory.

    `context` holds rows of W, and `outputs` rows of V. The window's loss is added to the lanes of `loss`.
    """
    shape, stride, lanes = code.shape, code.shape.stride, code.shape.lanes

    def context_row(index: Value) -> Pointer:
        return W + (context + index).index() * stride

    def factor_of(rows: Pointer, table: int) -> Factor:
        if not shape.scaled:
            return None
        return lambda index: (lr_factors + (rows + index).index() * 2 + table).load().spread(lanes)

    upcoming_input = W + upcoming_word * stride
    context_factor = factor_of(context, 0)
    rows_together = 1 if shape.cbow else 2

    def descend(inputs: Row, count: Value, targets: Row) -> None:
        """Score `inputs` against the outputs, then update the outputs and `targets`.

        Paths differ in length. Their nodes are separate predictions, so they are trained a few at a time.
        """
        has_tree = LOSSES[shape.loss].has_tree
        starts = code.loop(length, shape.outputs) if has_tree else [code.integer(0)]
        for start in starts:
            later_outputs = outputs + (width * prefetch_distance(shape) + start / 2)
            operands = _Operands(
                code,
                inputs,
                count,
                rows_together,
                upcoming_input,
                V,
                outputs + start,
                offsets_or_sides + start,
                outputs + width,
                later_outputs,
                gradients,
                hidden,
            )
            _score(operands)
            _gradients(operands, lr, loss)
            _update(operands, targets, None if shape.cbow else context_factor, factor_of(outputs + start, 1))

    if not code.shape.cbow:
        descend(context_row, count, context_row)
        return

    # CBOW averages the context, trains that one row, and adds its error to every context row.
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
            _add(context_row(index), columns, changes, context_factor(index) if context_factor else None)


@vector_code
def copy_context(code: Code, context: Pointer, words: Pointer, size: Value, centre: Value) -> None:
    """Copy `size` words to `context`, leaving out the one at `centre`.

    It copies whole vectors, because the end of a word-by-word loop would be mispredicted.
    """
    for start in code.loop(size, SCORES):
        before = (centre - start).narrowed().spread(SCORES).compare(">", range(SCORES))
        (context + start).store((words + start).load(SCORES).where(before, (words + start + 1).load(SCORES)))
