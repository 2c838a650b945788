"""Every choice that changes the GPU step's speed, and the tile shape that follows from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from w2v.errors import SettingsError
from w2v.kernels.step import StepSpec

SMALLEST_SIDE = 16
"""Tensor cores take no smaller matrix."""

OPTIONS = {"enable_fp_fusion": True}
"""The compiler options of every kernel. They are explicit because Triton's default depends on its version."""

MOST_LAUNCH_TOKENS = 1 << 21
MOST_LAUNCH_SLOTS = 1 << 24
"""These two bound the tokens and the output slots in one launch. A slot holds one row number of V."""


@dataclass(frozen=True)
class Tuning:
    """The settings of the GPU step's speed. `workflows/gpu_check.py` tries others for all but `overlap`."""

    slots: int = 32
    """The number of output slots in a tile. Each window takes `window_slots` of them."""
    most_rows: int = 32
    """The most context words in a tile. A wider context is walked in several parts."""
    most_columns: int = 128
    """The most columns on chip at once. Longer rows are walked in strips, and read twice."""
    warps: int = 4
    programs_per_multiprocessor: int = 2
    """This and `warps` hold for a small tile. A large one gets twice the warps and half the programs."""
    precision: str = "tf32"
    """How products round their inputs: `tf32`, `tf32x3` or `ieee`. Tables and sums are always float32."""
    overlap: float = 0.5
    """The bound on the overlap that `launches.py` defines. It trades speed against staleness."""

    def __post_init__(self) -> None:
        for name in ("slots", "most_rows", "most_columns"):
            side = getattr(self, name)
            if side < SMALLEST_SIDE or side & (side - 1):
                raise SettingsError(f"{name} must be a power of two from {SMALLEST_SIDE} up, not {side}.")


@dataclass(frozen=True)
class TileShape:
    """The compile-time constants of the training kernel."""

    width: int
    """The number of slots that one window takes."""
    window: int
    stride: int
    """The number of floats in a table row, padding included."""
    slots: int
    """The number of output rows, from V, in a tile."""
    rows: int
    """The number of context rows, from W, in a tile."""
    columns: int
    """The number of columns of those rows that are on chip at once."""
    whole_context: bool
    """Whether `rows` holds the context of every window that has a slot in the tile."""

    @classmethod
    def choose(cls, stride: int, spec: StepSpec, tuning: Tuning) -> TileShape:
        """The smallest tile that serves these windows and rows of `stride` floats, within `tuning`."""
        width = window_slots(spec)
        slots = max(tuning.slots, width) if spec.loss.softmax_over_noise else tuning.slots
        latest_start = width - math.gcd(width, slots)
        context = -(-(latest_start + slots) // width) + 2 * spec.window
        # A tile that had to grow in slots gives up as much in its other sides.
        rows = _side(context, max(SMALLEST_SIDE, tuning.most_rows * tuning.slots // slots))
        columns = _side(stride, max(SMALLEST_SIDE, tuning.most_columns * tuning.slots // slots))
        return cls(width, spec.window, stride, slots, rows, columns, whole_context=context <= rows)

    @property
    def scale(self) -> int:
        """The factor on a program's warps. A large tile gets twice as many, or its registers would spill."""
        return 2 if self.rows > SMALLEST_SIDE or self.stride > self.columns else 1


def window_slots(spec: StepSpec) -> int:
    """The output slots that each window takes.

    Sampled softmax needs a window's scores together. Padded to a power of two, they lie in one tile.
    """
    return 1 << (spec.width - 1).bit_length() if spec.loss.softmax_over_noise else spec.width


def launch_tokens(spec: StepSpec) -> int:
    """The most tokens in one launch. This bounds the memory of the draws, however long a call is."""
    return min(MOST_LAUNCH_TOKENS, MOST_LAUNCH_SLOTS // window_slots(spec))


def _side(wanted: int, most: int) -> int:
    return min(most, max(SMALLEST_SIDE, 1 << (wanted - 1).bit_length()))
