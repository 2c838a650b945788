"""The training kernel. Each program walks its own stretch of windows, one tile at a time.

A tile is a run of output slots, with their rows Y of V, and the rows X of W around their windows.
Neighbouring windows share most of X, so it is read once and changed once for all of them:

    P = X·Yᵀ        G = −lr · ∂loss/∂P        X += G·Y        Y += Gᵀ·X

Skip-gram scores every entry of P whose row is in the context of its column. CBOW scores their mean
down each column, which equals the mean context row times the output row. Only G differs between them.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl

from w2v.kernels.gpu.draws import SKIP, Windows
from w2v.kernels.gpu.losses import KERNELS
from w2v.kernels.gpu.tuning import OPTIONS, TileShape, Tuning
from w2v.kernels.step import StepSpec

Pair: TypeAlias = tl.tuple
"""Two tensors: one for the inputs (W or X), and one for the outputs (V or Y)."""


@triton.jit
def _cells(rows: tl.tensor, column: tl.tensor, STRIDE: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tuple:
    """The offsets of a strip of the rows, and whether each exists. 64 bits allow for 2³¹ cells and more."""
    columns = column + tl.arange(0, COLUMNS)
    return rows.to(tl.int64)[:, None] * STRIDE + columns[None, :], (rows != SKIP)[:, None] & (
        columns < STRIDE
    )


@triton.jit
def _read(
    table: tl.tensor, rows: tl.tensor, column: tl.tensor, STRIDE: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    offsets, real = _cells(rows, column, STRIDE, COLUMNS)
    # L1 never learns of other multiprocessors' changes, so a frequent row would stay stale there. Read L2.
    return tl.load(table + offsets, real, other=0.0, cache_modifier=".cg")


@triton.jit
def _add(
    table: tl.tensor, rows: tl.tensor, column: tl.tensor, change: tl.tensor, STRIDE: tl.constexpr
) -> None:
    offsets, real = _cells(rows, column, STRIDE, change.shape[1])
    # The atomics are relaxed, so that no fence holds the program up. From sm_90 on, each adds four floats.
    tl.atomic_add(table + offsets, change, real, sem="relaxed")


@triton.jit
def _products(
    tables: Pair, inputs: tl.tensor, outputs: tl.tensor,
    STRIDE: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """Return P, and the first strips of X and Y, which stay on chip for `_descend`."""
    X, Y = _read(tables[0], inputs, 0, STRIDE, COLUMNS), _read(tables[1], outputs, 0, STRIDE, COLUMNS)
    P = tl.dot(X, tl.trans(Y), input_precision=PRECISION)
    if STRIDE > COLUMNS:
        for column in tl.range(COLUMNS, STRIDE, COLUMNS, num_stages=1):
            x = _read(tables[0], inputs, column, STRIDE, COLUMNS)
            y = _read(tables[1], outputs, column, STRIDE, COLUMNS)
            P = tl.dot(x, tl.trans(y), P, input_precision=PRECISION)
    return P, (X, Y)


@triton.jit
def _descend_strip(
    targets: Pair, rows: Pair, column: tl.tensor, strips: Pair, G: Pair,
    STRIDE: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    _add(targets[1], rows[1], column, tl.dot(tl.trans(G[1]), strips[0], input_precision=PRECISION), STRIDE)
    _add(targets[0], rows[0], column, tl.dot(G[0], strips[1], input_precision=PRECISION), STRIDE)


@triton.jit
def _descend(
    tables: Pair, targets: Pair, rows: Pair, first_strips: Pair, G: Pair,
    STRIDE: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """X += G[0]·Y and Y += G[1]ᵀ·X."""
    _descend_strip(targets, rows, 0, first_strips, G, STRIDE, PRECISION)
    if STRIDE > COLUMNS:
        for column in tl.range(COLUMNS, STRIDE, COLUMNS, num_stages=1):
            x = _read(tables[0], rows[0], column, STRIDE, COLUMNS)
            y = _read(tables[1], rows[1], column, STRIDE, COLUMNS)
            _descend_strip(targets, rows, column, (x, y), G, STRIDE, PRECISION)


@triton.jit
def _context(
    words: tl.tensor, start: tl.tensor, end: tl.tensor, spans: tl.tuple, ROWS: tl.constexpr
) -> tl.tuple:
    """The words from `start` on, and [ROWS, SLOTS]: whether each is in the context of each slot."""
    first, centre, last = spans
    place = start + tl.arange(0, ROWS)
    inputs = tl.load(words + place, (place >= 0) & (place < end), other=SKIP)
    place = place[:, None]
    return inputs, (first[None, :] <= place) & (place <= last[None, :]) & (place != centre[None, :])


@triton.jit
def _train_part(
    tables: Pair, targets: Pair, inputs: tl.tensor, outputs: tl.tensor, paired: tl.tensor,
    slots: tl.tuple, lr_factors: tl.tensor, size: tl.tensor, scores: tl.tensor, lr: tl.tensor,
    STRIDE: tl.constexpr, COLUMNS: tl.constexpr, CBOW: tl.constexpr, EXACT: tl.constexpr,
    PRECISION: tl.constexpr, LOSS: tl.constexpr, WIDTH: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Take one step on ROWS context words. CBOW passes `scores` if its context has other parts too.

    Returns the loss of each pair for skip-gram, and of each slot for CBOW.
    """
    P, strips = _products(tables, inputs, outputs, STRIDE, COLUMNS, PRECISION)
    if CBOW:
        if scores is None:
            scores = tl.sum(tl.where(paired, P, 0.0), 0) / size
        loss, slope = LOSS(scores[None, :], slots, WIDTH)
        loss = tl.where(slots[1], loss, 0.0)
        to_outputs = tl.where(paired, lr * slope / size[None, :], 0.0)
        to_inputs = to_outputs if EXACT else tl.where(paired, lr * slope, 0.0)
    else:
        loss, slope = LOSS(P, slots, WIDTH)
        loss = tl.where(paired, loss, 0.0)
        to_outputs = tl.where(paired, lr * slope, 0.0)
        to_inputs = to_outputs
    if lr_factors is not None:
        to_inputs *= tl.load(lr_factors + 2 * inputs, inputs != SKIP, other=0.0)[:, None]
        to_outputs *= tl.load(lr_factors + 2 * outputs + 1, outputs != SKIP, other=0.0)[None, :]
    # Atomics are the scarce resource, so none is spent on a word that no window reached.
    reached = tl.where(tl.max(paired.to(tl.int32), 1) > 0, inputs, SKIP)
    _descend(tables, targets, (reached, outputs), strips, (to_inputs, to_outputs), STRIDE, COLUMNS, PRECISION)
    return loss.to(tl.float64)


@triton.jit
def _mean_products(
    tables: Pair, words: tl.tensor, start: tl.tensor, end: tl.tensor, spans: tl.tuple,
    outputs: tl.tensor, size: tl.tensor,
    STRIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, PRECISION: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """CBOW's scores, over a context of several parts."""
    total = tl.zeros(outputs.shape, tl.float32)
    while start < end:
        inputs, paired = _context(words, start, end, spans, ROWS)
        P, _ = _products(tables, inputs, outputs, STRIDE, COLUMNS, PRECISION)
        total += tl.sum(tl.where(paired, P, 0.0), 0)
        start += ROWS
    return total / size


@triton.jit
def train_kernel(
    W: tl.tensor, V: tl.tensor, W_target: tl.tensor, V_target: tl.tensor,
    count: tl.tensor, words: tl.tensor, firsts: tl.tensor, lasts: tl.tensor, slot_words: tl.tensor,
    slot_offsets_or_sides: tl.tensor, lr_factors: tl.tensor,
    first_lr: tl.tensor, last_lr: tl.tensor, totals: tl.tensor,
    WIDTH: tl.constexpr, WINDOW: tl.constexpr, STRIDE: tl.constexpr,
    SLOTS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, WHOLE_CONTEXT: tl.constexpr,
    CBOW: tl.constexpr, EXACT: tl.constexpr, PRECISION: tl.constexpr, LOSS: tl.constexpr,
    OFFSETS_OR_SIDES: tl.constexpr,
) -> None:  # fmt: skip
    """Train on the drawn windows. `train_windows` describes the arguments, and `TileShape` the sizes."""
    tables, targets = (W, V), (W_target, V_target)
    windows = tl.load(count)
    tiles = tl.cdiv(windows * WIDTH, SLOTS)
    # Each program takes consecutive tiles, so windows in flight lie far apart and share fewer words.
    steps = tl.cdiv(tiles, tl.num_programs(0))
    first_tile = tl.program_id(0) * steps
    tile, end_tile = first_tile, tl.minimum(first_tile + steps, tiles)
    loss = tl.zeros((1 if CBOW else ROWS, SLOTS), tl.float64)
    while tile < end_tile:  # not `range`: Triton 3.6's interpreter cannot take a run-time bound there
        lr = first_lr + (last_lr - first_lr) * (tile - first_tile + 0.5) / steps
        slot = tile * SLOTS + tl.arange(0, SLOTS)
        centre, is_centre = slot // WIDTH, slot % WIDTH == 0
        real = centre < windows
        outputs = tl.load(slot_words + slot, real, other=SKIP)
        offsets_or_sides = tl.load(slot_offsets_or_sides + slot, real & OFFSETS_OR_SIDES, other=0.0)
        slots = is_centre[None, :], (outputs != SKIP)[None, :], offsets_or_sides[None, :]
        first, last = tl.load(firsts + centre, real, other=0), tl.load(lasts + centre, real, other=0)
        size = tl.maximum(last - first, 1).to(tl.float32)
        first, last = tl.where(outputs != SKIP, first, windows), tl.where(outputs != SKIP, last, -1)
        spans = first, centre, last
        if WHOLE_CONTEXT:
            # This start waits for no load, so the ids of X and of Y are fetched together.
            inputs, paired = _context(words, tile * SLOTS // WIDTH - WINDOW, windows, spans, ROWS)
            loss += _train_part(
                tables, targets, inputs, outputs, paired, slots, lr_factors, size, None, lr,
                STRIDE, COLUMNS, CBOW, EXACT, PRECISION, LOSS, WIDTH,
            )  # fmt: skip
        else:
            start, end = tl.min(first), tl.max(last) + 1
            scores = None
            if CBOW:
                scores = _mean_products(
                    tables, words, start, end, spans, outputs, size, STRIDE, ROWS, COLUMNS, PRECISION
                )
            while start < end:
                inputs, paired = _context(words, start, end, spans, ROWS)
                part = _train_part(
                    tables, targets, inputs, outputs, paired, slots, lr_factors, size, scores, lr,
                    STRIDE, COLUMNS, CBOW, EXACT, PRECISION, LOSS, WIDTH,
                )  # fmt: skip
                start += ROWS
                loss += tl.where(start >= end, part, 0.0) if CBOW else part  # CBOW's parts share one loss
        tile += 1
    tl.atomic_add(totals, tl.sum(loss), sem="relaxed")


def kernel_constants(shape: TileShape, spec: StepSpec, tuning: Tuning) -> dict[str, Any]:
    """The compile-time arguments of `train_kernel`, by name."""
    sizes = {name.upper(): value for name, value in vars(shape).items()}
    return sizes | {
        "CBOW": spec.cbow,
        "EXACT": spec.exact_cbow,
        "LOSS": spec.loss.among(KERNELS, "w2v/kernels/gpu/losses.py"),
        "OFFSETS_OR_SIDES": spec.has_offsets_or_sides,
        "PRECISION": tuning.precision,
    }


def train_windows(
    tables: tuple[torch.Tensor, torch.Tensor],
    targets: tuple[torch.Tensor, torch.Tensor],
    windows: Windows,
    lr_range: tuple[float, float],
    totals: torch.Tensor,
    spec: StepSpec,
    tuning: Tuning,
    programs: int,
) -> Any:
    """Read `tables`, add the changes to `targets` and the loss to `totals[0]`. Returns the compiled kernel.

    In training, `targets` is `tables`. Tests pass separate targets, which get the exact step of all the
    windows, in whatever order the programs run.
    """
    shape = TileShape.choose(tables[0].stride(0), spec, tuning)
    constants = kernel_constants(shape, spec, tuning)
    return train_kernel[(programs,)](
        *tables,
        *targets,
        *windows,
        *lr_range,
        totals,
        **constants,
        num_warps=tuning.warps * shape.scale,
        **OPTIONS,
    )
