"""The random choices of the GPU step: which tokens stay, how far windows reach, which rows are outputs.

They are made ahead of training, by kernels that fill the GPU. The training kernel runs only a few programs,
which would sit idle through each of these dependent look-ups.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from w2v.config import limits
from w2v.config.losses import Loss
from w2v.kernels.cpu.draws import alias_table, thresholds
from w2v.kernels.gpu.tuning import OPTIONS, launch_tokens, window_slots
from w2v.kernels.step import Pair, StepSpec
from w2v.nn import huffman
from w2v.nn.bands import Band

BREAK = tl.constexpr(limits.BREAK)
ABOVE_ROOT = tl.constexpr(huffman.ABOVE_ROOT)
SKIP = tl.constexpr(-1)
"""The marker for an output slot that takes no part in training."""
BLOCK = tl.constexpr(1024)
"""The number of tokens, or of output slots, that one program of these kernels handles."""


class Windows(NamedTuple):
    """One window for each kept token, in tensors that may be longer than `length`."""

    length: torch.Tensor
    """The number of windows, as a tensor of one element. It stays on the device, so the host never waits."""
    words: torch.Tensor
    """The kept tokens, without the breaks."""
    first: torch.Tensor
    last: torch.Tensor
    """The context of window i is `words[first[i] : last[i] + 1]`, less `words[i]` if it lies within."""
    outputs: torch.Tensor
    """Each window's `window_slots`: its centre word and then its noise words, or the nodes above it."""
    offsets_or_sides: torch.Tensor
    """float32, for each slot: the offset of its score, or the side of its node."""
    lr_factors: torch.Tensor | None
    """`StepSpec.lr_factors`. With None, Triton compiles their use away."""


@triton.jit
def _random_halves(seed: tl.tensor, index: tl.tensor) -> tl.tuple:
    """The high and low 32 bits of SplitMix64, as in `random_bits` of `cpu/draws.py`."""
    z = seed.to(tl.uint64) + index.to(tl.uint64) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    z = z ^ (z >> 31)
    return (z >> 32).to(tl.uint32), z.to(tl.uint32)


@triton.jit
def _below(bits: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """A uniform integer from 0 to `limit` − 1."""
    return ((bits.to(tl.uint64) * limit.to(tl.uint64)) >> 32).to(tl.int32)


@triton.jit
def _subsample(tokens: tl.tensor, length: tl.tensor, keep: tl.tensor, seed: tl.tensor) -> tl.tuple:
    """This program's tokens, whether each stays, whether each ends a line, and 32 spare random bits.

    The last line ends too, although no `BREAK` follows it.
    """
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    word = tl.load(tokens + index, index < length, other=BREAK)
    spare, bits = _random_halves(seed, index)
    threshold = tl.load(keep + word, word != BREAK, other=0).to(tl.uint32, bitcast=True)
    return word, (word != BREAK) & (bits <= threshold), (word == BREAK) & (index <= length), spare


@triton.jit
def _count_before(flags: tl.tensor, through: tl.tensor) -> tl.tensor:
    """How many flags are set before each place. `through` is their number up to this block's end."""
    ones = flags.to(tl.int32)
    return through - tl.sum(ones) + tl.cumsum(ones, 0) - ones


@triton.jit(do_not_specialize=["start", "length", "seed"])
def count_kernel(
    tokens: tl.tensor, start: tl.tensor, length: tl.tensor, keep: tl.tensor, seed: tl.tensor, sums: tl.tensor
) -> None:
    """Count each block's kept tokens and line ends, into the two rows of `sums`."""
    _, stays, ends, _ = _subsample(tokens + start, length, keep, seed)
    tl.store(sums + tl.program_id(0), tl.sum(stays.to(tl.int32)))
    tl.store(sums + tl.num_programs(0) + tl.program_id(0), tl.sum(ends.to(tl.int32)))


@triton.jit(do_not_specialize=["start", "length", "seed", "window"])
def pack_kernel(
    tokens: tl.tensor,
    start: tl.tensor,
    length: tl.tensor,
    keep: tl.tensor,
    seed: tl.tensor,
    running_sums: tl.tensor,
    window: tl.tensor,
    count: tl.tensor,
    words: tl.tensor,
    lines: tl.tensor,
    reaches: tl.tensor,
    line_ends: tl.tensor,
) -> None:
    """Write the kept tokens to `words` without gaps, and the line number and the reach of each beside them.

    `running_sums` is the cumulative sum of `count_kernel`'s result, for the same seed. `count` gets the
    number of kept tokens, and `line_ends` the index in `words` just past each line.
    """
    block, blocks = tl.program_id(0), tl.num_programs(0)
    word, stays, ends, spare = _subsample(tokens + start, length, keep, seed)
    kept_through = tl.load(running_sums + block)
    place = _count_before(stays, kept_through)
    line = _count_before(ends, tl.load(running_sums + blocks + block))
    tl.store(words + place, word, stays)
    tl.store(lines + place, line, stays)
    tl.store(reaches + place, 1 + _below(spare, window), stays)
    tl.store(line_ends + line, place, ends)
    tl.store(count, kept_through, block == blocks - 1)


@triton.jit(do_not_specialize=["low", "high"])
def context_kernel(
    count: tl.tensor,
    lines: tl.tensor,
    reaches: tl.tensor,
    line_ends: tl.tensor,
    low: tl.tensor,
    high: tl.tensor,
    firsts: tl.tensor,
    lasts: tl.tensor,
    totals: tl.tensor,
    CBOW: tl.constexpr,
) -> None:
    """Cut each window to its line and to the offsets from `low` to `high`, and count the predictions."""
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = index < tl.load(count)
    line, reach = tl.load(lines + index, real, other=0), tl.load(reaches + index, real, other=0)
    first = tl.maximum(index - reach, tl.load(line_ends + line - 1, real & (line > 0), other=0))
    last = tl.minimum(index + reach, tl.load(line_ends + line, real, other=0) - 1)
    first, last = tl.maximum(first, index + low), tl.minimum(last, index + high)
    empty = first > last
    first, last = tl.where(empty, index, first), tl.where(empty, index, last)
    tl.store(firsts + index, first, real)
    tl.store(lasts + index, last, real)
    predictions = tl.where(real, last - first + ((index < first) | (last < index)).to(tl.int32), 0)
    if CBOW:
        predictions = tl.minimum(predictions, 1)
    tl.atomic_add(totals + 1, tl.sum(predictions).to(tl.float64), sem="relaxed")


@triton.jit
def _noise(
    alias: tl.tensor, rows: tl.tensor, seed: tl.tensor, slot: tl.tensor, wanted: tl.tensor
) -> tl.tensor:
    """Draw a noise word for each wanted slot, by Walker's alias method."""
    high, low = _random_halves(seed, slot)
    row = _below(high, rows)
    entry = tl.load(alias + row, wanted, other=0)  # threshold and alias in one load
    return tl.where(low <= entry.to(tl.uint32), row, (entry >> 32).to(tl.int32))


@triton.jit
def _link_above(
    links: tl.tensor, words: tl.tensor, word: tl.tensor, height: tl.tensor, DEPTH: tl.constexpr
) -> tl.tensor:
    """The link that is `height` steps above the word's link, or `ABOVE_ROOT`."""
    link = tl.load(links + word)
    for step in range(DEPTH - 1):
        link = tl.load(links + words + (link >> 1), (step < height) & (link != ABOVE_ROOT), other=link)
    return link


@triton.jit(do_not_specialize=["vocabulary", "seed", "side"])
def outputs_kernel(
    count: tl.tensor, words: tl.tensor, firsts: tl.tensor, lasts: tl.tensor, outputs: tl.tensor,
    offsets_or_sides: tl.tensor, lr_factors: tl.tensor, alias: tl.tensor, offsets: tl.tensor,
    links: tl.tensor, vocabulary: tl.tensor, seed: tl.tensor, W_updates: tl.tensor, V_updates: tl.tensor,
    lr: tl.tensor, side: tl.tensor, WIDTH: tl.constexpr, OUTPUTS: tl.constexpr,
    TREE: tl.constexpr, SKIP_TARGET: tl.constexpr, OFFSETS: tl.constexpr,
    CBOW: tl.constexpr, EXACT: tl.constexpr, TRACK: tl.constexpr,
) -> None:  # fmt: skip
    """Fill the first `OUTPUTS` of each window's slots, and count the updates that training will make.

    `side` is −1 or 1 where the context lies on one side only, else 0.
    """
    slot = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    window, place = slot // WIDTH, slot % WIDTH
    real = window < tl.load(count)
    centre = tl.load(words + window, real, other=0)
    first, last = tl.load(firsts + window, real, other=0), tl.load(lasts + window, real, other=0)
    used = real & ((first != window) | (last != window)) & (place < OUTPUTS)
    if TREE:
        link = _link_above(links, vocabulary, centre, place, OUTPUTS)
        row, used = link >> 1, used & (link != ABOVE_ROOT)
        tl.store(offsets_or_sides + slot, (2 * (link & 1) - 1).to(tl.float32), real)
        counts_W, scores = used, 1.0
    else:
        row = tl.where(place == 0, centre, _noise(alias, vocabulary, seed, slot, used & (place > 0)))
        if SKIP_TARGET:
            used &= (place == 0) | (row != centre)
        if OFFSETS:
            tl.store(offsets_or_sides + slot, tl.load(offsets + row, used, other=0.0), real)
        counts_W, scores = used & (place == 0), OUTPUTS
    tl.store(outputs + slot, tl.where(used, row, SKIP), real)
    if TRACK:
        size = tl.maximum(last - first + ((window < first) | (last < window)).to(tl.int32), 1).to(tl.float32)
        to_V = lr * (tl.full(size.shape, 1.0, tl.float32) if CBOW else size)
        to_W = scores * (to_V / size if CBOW and EXACT else to_V)
        nearest = tl.where(side < 0, tl.minimum(last, window - 1), tl.maximum(first, window + 1))
        word = tl.load(words + tl.where(side == 0, window, nearest), used, other=0)
        if lr_factors is not None:
            to_W *= tl.load(lr_factors + 2 * word, used, other=0.0)
            to_V *= tl.load(lr_factors + 2 * row + 1, used, other=0.0)
        tl.atomic_add(W_updates + word, to_W, counts_W, sem="relaxed")
        tl.atomic_add(V_updates + row, to_V, used, sem="relaxed")


def loss_constants(loss: Loss) -> dict[str, bool]:
    """What `outputs_kernel` needs to know about a loss."""
    return {
        "TREE": loss.has_tree,
        "SKIP_TARGET": loss.skips_target_as_noise,
        "OFFSETS": loss.corrects_for_noise,
    }


class WindowDrawer:
    """Launches the kernels above. Each call overwrites the `Windows` that the last one returned."""

    def __init__(self, spec: StepSpec, device: torch.device) -> None:
        def integers(size: int) -> torch.Tensor:
            return torch.empty(size, dtype=torch.int32, device=device)

        self._spec = spec
        self._keep = torch.from_numpy(thresholds(spec.keep).view(np.int32)).to(device)
        links = spec.tree.links if spec.tree else np.zeros(0, np.int32)
        lookups = alias_table(spec.noise).view(np.int64), spec.offsets, links
        self._lookups = [torch.from_numpy(array).to(device) for array in lookups]
        most_tokens = launch_tokens(spec)
        slots = most_tokens * window_slots(spec)
        self._lines = integers(most_tokens)
        self._reaches = integers(most_tokens)
        self._line_ends = integers(most_tokens + 1)
        offsets_or_sides = torch.empty(
            slots if spec.has_offsets_or_sides else 1, dtype=torch.float32, device=device
        )
        self.lr_factors = torch.tensor(spec.lr_factors, device=device)
        self._windows = Windows(
            length=integers(1),
            words=integers(most_tokens),
            first=integers(most_tokens),
            last=integers(most_tokens),
            outputs=integers(slots),
            offsets_or_sides=offsets_or_sides,
            lr_factors=self.lr_factors if len(spec.lr_factors) else None,
        )

    def __call__(
        self,
        tokens: torch.Tensor,
        start: int,
        end: int,
        seeds: tuple[int, int],
        band: Band,
        totals: torch.Tensor,
        updates: Pair,
        lr: float,
    ) -> Windows:
        """Draw one band of the windows of `tokens[start:end]`, with the `seeds` of a `Launch`.

        Their number of predictions is added to `totals[1]`. Unless `updates` is empty, it gets the
        `Step.updates` that training them at the learning rate `lr` will make.
        """
        spec = self._spec
        count, words, first, last, *_ = self._windows
        length = end - start
        width = window_slots(spec)
        blocks = length // BLOCK.value + 1
        source = tokens, start, length, self._keep, seeds[0]
        side = int(band[1] > 0) - int(band[0] < 0)  # −1 is the left only, 1 the right only, and 0 both
        lines = self._lines, self._reaches, self._line_ends
        sums = torch.empty((2, blocks), dtype=torch.int32, device=tokens.device)
        count_kernel[(blocks,)](*source, sums, **OPTIONS)
        pack_kernel[(blocks,)](
            *source, sums.cumsum(1, dtype=torch.int32), spec.reach, count, words, *lines, **OPTIONS
        )
        context_kernel[(blocks,)](count, *lines, *band, first, last, totals, CBOW=spec.cbow, **OPTIONS)
        outputs_kernel[(length * width // BLOCK.value + 1,)](
            *self._windows, *self._lookups, len(spec.noise), seeds[1], *updates, lr, side,
            WIDTH=width, OUTPUTS=spec.width, **loss_constants(spec.loss),
            CBOW=spec.cbow, EXACT=spec.exact_cbow, TRACK=updates[0].numel() > 0, **OPTIONS,
        )  # fmt: skip
        return self._windows
