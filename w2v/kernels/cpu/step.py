"""The fused CPU step: threads claim chunks of tokens and update the shared tables without locks."""

from __future__ import annotations

import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from w2v.config.limits import BREAK
from w2v.io.numba_cache import cached
from w2v.kernels.cpu.compose import Piece, compose, hand_back
from w2v.kernels.cpu.draws import (
    alias_table,
    chunk_start,
    draw_noise,
    draw_reach,
    longest_line,
    look_up,
    random_bits,
    share_noise,
    subsample,
    thresholds,
    walk_paths,
)
from w2v.kernels.cpu.logistic import SCORES
from w2v.kernels.cpu.losses import KERNELS
from w2v.kernels.cpu.simd import Shape, claim, compiled, native_lanes, prefetch
from w2v.kernels.cpu.window import AHEAD, copy_context, groups, train_window
from w2v.kernels.pieces import Pieces
from w2v.kernels.step import NOISE_USES, Step, StepSpec, update_counts
from w2v.nn.bands import Band
from w2v.tables.allocation import padded

CHUNK = 4096
"""The number of tokens that a thread claims at once. Their draws fit in its cache."""
LONGEST_GAP = 21
"""The most windows between two uses of a noise word. Up to this limit the gap is a window's span, so that no
context word meets the same draw twice."""
NODES = {16: 8, 8: 6}
"""How many nodes of a path fit in the registers at once, by the CPU's number of lanes."""


class Lookups(NamedTuple):
    """The arrays that the draws read. `offsets` and `links` are empty if the loss has no use for them."""

    keep: np.ndarray
    """The subsampling `thresholds`: that of `BREAK`, and then that of each word."""
    alias: np.ndarray
    """The `alias_table` of the noise distribution."""
    offsets: np.ndarray
    """`StepSpec.offsets`, which sampled softmax and NCE subtract from their scores."""
    links: np.ndarray
    """`Tree.links`, from which hierarchical softmax finds each word's path."""


class Scratch(NamedTuple):
    """One thread's working memory."""

    words: np.ndarray
    """The tokens of a chunk that subsampling has kept."""
    kept: np.ndarray
    """The row of W that each kept token trains: its word's, or this thread's copy of it."""
    reach: np.ndarray
    """For each kept token, how far its window extends to each side."""
    outputs: np.ndarray
    """For each kept token, a slot for itself and then its noise words, or slots for the nodes above it."""
    offsets_or_sides: np.ndarray
    """For each slot, the offset of its score or the side of its node."""
    lengths: np.ndarray
    """For each kept token, the number of slots in use."""
    noise: np.ndarray
    """The noise pool: words that are drawn ahead, for several windows to share."""
    context: np.ndarray
    """The context words of the current window."""
    hidden: np.ndarray
    """CBOW's mean row and its error, or skip-gram's pending change to each output."""
    gradients: np.ndarray
    """The current window's tiles of scores, which the loss overwrites with their gradients."""
    loss: np.ndarray
    """One partial sum of the loss for each lane. `train_windows` moves them to `totals`."""
    totals: np.ndarray
    """The loss and the number of predictions so far in this call."""

    @classmethod
    def allocate(cls, shape: Shape, window: int, width: int) -> Scratch:
        """Allocate for windows of `width` slots. The spare entries keep whole-vector loads in bounds."""
        tokens = 2 * CHUNK
        slots = (tokens + AHEAD + 1) * width + SCORES
        scratch = cls(
            words=_isolated_zeros(tokens, np.int32),
            kept=_isolated_zeros(tokens + SCORES, np.int32),
            reach=_isolated_zeros(tokens, np.int32),
            outputs=_isolated_zeros(slots, np.int32),
            offsets_or_sides=_isolated_zeros(slots, np.float32),
            lengths=_isolated_zeros(tokens, np.int32),
            noise=_isolated_zeros(
                max(1 << 16, tokens * shape.new_noise + shape.outputs * LONGEST_GAP), np.int32
            ),
            context=_isolated_zeros(2 * window + SCORES, np.int32),
            hidden=_isolated_zeros(max(2, shape.outputs) * shape.stride, np.float32),
            gradients=_isolated_zeros((window + 1) * groups(shape) * SCORES, np.float32),
            loss=_isolated_zeros(SCORES, np.float32),
            totals=_isolated_zeros(2, np.float64),
        )
        scratch.lengths[:] = width
        return scratch


def _isolated_zeros(size: int, dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, a page away from anything that another thread writes."""
    margin = 4096
    length = size * np.dtype(dtype).itemsize
    memory = np.zeros(length + 2 * margin, np.uint8)
    start = margin - memory.ctypes.data % 64
    return memory[start : start + length].view(dtype)


@compiled
def _lr_factor(lr_factors: np.ndarray, row: int, table: int) -> np.float32:
    return lr_factors[np.uint32(row), table] if len(lr_factors) else np.float32(1)


@compiled
def train_windows(
    shape: Shape,
    W: np.ndarray,
    V: np.ndarray,
    W_updates: np.ndarray,
    V_updates: np.ndarray,
    lr_factors: np.ndarray,
    count: int,
    width: int,
    band: Band,
    lr: float,
    cbow: bool,
    divides: tuple[bool, bool],
    scratch: Scratch,
) -> None:
    """Train one band of the first `count` kept tokens' windows, with the draws that `scratch` holds.

    Each window has `width` output slots. `divides` says whether CBOW divides the sum of its context, and the
    error that it hands back, by the context's size. The loss and the predictions are added to
    `scratch.totals`.
    """
    _, kept, reach, outputs, offsets_or_sides, lengths, _, context, hidden, gradients, loss, totals = scratch
    line_start = line_end = predictions = 0
    for i in range(count):
        if kept[i] == BREAK:
            continue
        if i >= line_end:
            line_start = line_end = i
            while line_end < count and kept[line_end] != BREAK:
                line_end += 1
        first = max(line_start, i + max(band[0], -reach[i]))
        last = min(line_end - 1, i + min(band[1], reach[i]))
        has_centre = first <= i <= last
        size = last - first + 1 - has_centre
        if size <= 0:
            continue
        copy_context(shape, context, kept[first:], size, i - first if has_centre else size)
        context[size] = context[size - 1]  # skip-gram reads its rows in pairs, so an odd count needs one more

        upcoming_word = np.int64(kept[min(i + band[1] + AHEAD, count - 1)])

        share = np.float32(1) / np.float32(size)
        mean_weight = share if divides[0] else np.float32(1)
        error_weight = share if cbow and divides[1] else np.float32(1)
        window_outputs = outputs[i * width :]
        length = np.int64(lengths[i])
        train_window(
            shape, W, V, lr_factors, context, size, upcoming_word,
            window_outputs, offsets_or_sides[i * width :], length, width,
            np.float32(lr), mean_weight, error_weight, hidden, gradients, loss,
        )  # fmt: skip
        predictions += 1 if cbow else size
        if W_updates.size:  # `Step.updates` says what is counted
            prefetch(W_updates, upcoming_word)
            for m in range(2):
                prefetch(V_updates, np.int64(window_outputs[AHEAD * width + m]))
            update_per_row = np.float32(lr if cbow else lr * size)
            word = kept[i] if band[0] < 0 < band[1] else context[size - 1 if band[0] < 0 else 0]
            W_updates[np.uint32(word)] += (
                np.float32(length) * error_weight * update_per_row * _lr_factor(lr_factors, word, 0)
            )
            for m in range(length):
                V_updates[np.uint32(window_outputs[m])] += update_per_row * _lr_factor(
                    lr_factors, window_outputs[m], 1
                )
    for lane in range(SCORES):
        totals[0] += loss[lane]
        loss[lane] = 0
    totals[1] += predictions


@compiled
def _redirect(ids: np.ndarray, private_rows: int, first_copy: int, rows: np.ndarray) -> None:
    """Fill `rows` with the ids. Those below `private_rows` become their copies, from row `first_copy` on."""
    for i in range(len(ids)):
        rows[i] = ids[i] + np.int32(first_copy if 0 <= ids[i] < private_rows else 0)


@cached
@compiled
def _train_chunks(
    shape: Shape,
    W: np.ndarray,
    V: np.ndarray,
    W_updates: np.ndarray,
    V_updates: np.ndarray,
    lr_factors: np.ndarray,
    tokens: np.ndarray,
    next_chunk: np.ndarray,
    chunk_tokens: int,
    lookups: Lookups,
    working_set: tuple[int, int, int],
    piece: Piece | None,
    new_noise: int,
    width: int,
    window: int,
    bands: np.ndarray,
    lr_range: tuple[float, float],
    cbow: bool,
    divides: tuple[bool, bool],
    seed: np.uint64,
    scratch: Scratch,
) -> None:
    """One thread's work: claim a chunk, make its draws and train its bands, until no chunk is left.

    `working_set` is the number of rows that the thread has to itself, and where its copies of them start in W
    and in V. `piece` is None without subwords. `window` is `StepSpec.reach`, and `new_noise` is the number of
    noise words that a window draws.
    """
    words, outputs = scratch.words, scratch.outputs
    private_rows, first_W_copy, first_V_copy = working_set
    tokens_in_piece = 0
    gap = min(2 * window + 1, LONGEST_GAP)
    keep, alias, offsets, links = lookups
    noise_pool = scratch.noise[:0]
    while True:
        chunk = claim(next_chunk)
        start = chunk_start(tokens, chunk * chunk_tokens, chunk_tokens // 2)
        end = chunk_start(tokens, (chunk + 1) * chunk_tokens, chunk_tokens // 2)
        if piece is not None:  # noqa: SIM102  (numba compiles no branch that `is None` alone rules out)
            if start == end or tokens_in_piece + chunk_tokens > piece.tokens:
                hand_back(shape, W, W_updates, piece)
                tokens_in_piece = 0
        if start == end:
            return
        count = subsample(tokens[start:end], keep, random_bits(seed, 3 * chunk), words, scratch.reach)
        if piece is None:
            _redirect(words[:count], private_rows, first_W_copy, scratch.kept)
        else:
            compose(shape, W, lr_factors, piece, words[:count], scratch.kept)
            tokens_in_piece += chunk_tokens
        draw_reach(window, random_bits(seed, 3 * chunk + 1), scratch.reach[:count])
        lr = lr_range[0] + (lr_range[1] - lr_range[0]) * (start + end) / (2 * len(tokens))
        longest = longest_line(words[:count]) if len(bands) > 1 else 1
        noise_seed = random_bits(seed, 3 * chunk + 2)
        for band in range(len(bands)):
            low, high = bands[band, 0], bands[band, 1]
            if max(low, -high) >= longest:  # no line reaches this band, or any later one
                break
            if len(links):
                walk_paths(links, words[:count], width, outputs, scratch.offsets_or_sides, scratch.lengths)
            elif new_noise == width - 1:  # no draw is shared
                draw_noise(alias, noise_seed, outputs[: count * width])
            else:
                needed = count * new_noise + width * gap
                if len(noise_pool) < needed:
                    # Draw for many chunks at once, while the alias table is in the cache.
                    noise_pool = scratch.noise[: needed + (len(tokens) - end) * new_noise]
                    draw_noise(alias, noise_seed, noise_pool)
                share_noise(noise_pool, new_noise, gap, width, outputs[: count * width])
                noise_pool = noise_pool[needed:]
            noise_seed = random_bits(noise_seed, -1)
            # Unless the outputs are a path, the centre word takes each window's first slot.
            for i in range(0 if len(links) else count):
                outputs[i * width] = max(words[i], 0)
            look_up(offsets, outputs[: count * width], scratch.offsets_or_sides)
            if private_rows:
                _redirect(outputs[: count * width], private_rows, first_V_copy, outputs)
            train_windows(
                shape,
                W,
                V,
                W_updates,
                V_updates,
                lr_factors,
                count,
                width,
                (low, high),
                lr,
                cbow,
                divides,
                scratch,
            )


def piece_rows(pieces: Pieces) -> int:
    """The rows of W in which a thread composes. Each of its chunks may grow by half, to end a line."""
    return min(len(pieces.word_shares), pieces.tokens * 3 // 2 + 1)


class CpuStep(Step):
    """The `Step` for CPUs. With one thread, the same seed gives bit-identical results.

    The rows of W and V must have one stride, and any padding must be zero. With `track`, the step counts
    `Step.updates`. With `pieces`, W holds the rows of words and n-grams, and ends in `piece_rows` spare ones
    for each thread.
    """

    def __init__(
        self,
        W: torch.Tensor,
        V: torch.Tensor,
        spec: StepSpec,
        threads: int,
        track: bool,
        pieces: Pieces | None = None,
    ) -> None:
        spec.loss.among(KERNELS, "w2v/kernels/cpu/losses.py")  # refuse it here, not deep within numba
        self.spec = spec
        threads = pieces.threads if pieces else threads
        lanes = native_lanes()
        if spec.tree:
            outputs = NODES[lanes]
            new_noise = outputs // 2 - 1  # only the lower half of a path is likely to miss the cache
        else:
            outputs = spec.width
            new_noise = -(-spec.negatives // NOISE_USES)
        scaled = len(spec.lr_factors) > 0
        self.shape = Shape(W.stride(0), outputs, spec.cbow, lanes, new_noise, spec.loss.name, scaled)
        self._new_noise = -(-spec.negatives // spec.noise_uses)
        self._width = -(-spec.width // outputs) * outputs
        self.updates = update_counts(W, V, track)
        factor_rows = max(len(W), len(V)) if scaled else 0  # this includes the working sets
        self._lr_factors = np.resize(spec.lr_factors, (factor_rows, 2))
        self.lr_factors = torch.from_numpy(self._lr_factors[: len(spec.lr_factors)])
        self._tables = padded(W), padded(V), *(counts.numpy() for counts in self.updates), self._lr_factors
        links = spec.tree.links if spec.tree else np.zeros(0, np.int32)
        self._lookups = Lookups(
            thresholds(np.append(1.0, spec.keep)), alias_table(spec.noise), spec.offsets, links
        )
        self._bands = np.array(spec.bands, np.int64)
        self._scratch = [Scratch.allocate(self.shape, spec.window, self._width) for _ in range(threads)]
        self._chunk_tokens = CHUNK
        self._pieces: list[Piece | None] = [None] * threads
        if pieces:
            self._chunk_tokens = pieces.tokens // math.ceil(pieces.tokens / CHUNK)  # equal parts of a piece
            rows = piece_rows(pieces)
            first_rows = range(len(W) - threads * rows, len(W), rows)
            self._pieces = [Piece.allocate(pieces, first, rows, W.stride(0)) for first in first_rows]
            self.updates = self.updates[0][: first_rows.start], self.updates[1]
        self(np.zeros(0, np.int32), (0.0, 0.0), 0)  # compiles, or loads from numba's cache

    @property
    def predictions(self) -> list[float]:
        """The number of predictions that each thread made, in the last call that used all threads."""
        return [float(scratch.totals[1]) for scratch in self._scratch]

    def __call__(
        self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int, private_rows: int = 0
    ) -> torch.Tensor:
        """Train as `Step` describes.

        Each thread trains its own copy of the first `private_rows` rows. The caller keeps those copies in the
        last rows of the tables, one thread after another.
        """
        tokens = np.ascontiguousarray(tokens, np.int32).view()
        # Ray's blocks are read-only. If all tokens are, numba sees one array type and compiles only once.
        tokens.flags.writeable = False
        next_chunk = np.zeros(1, np.int64)
        spec = self.spec
        threads = len(self._scratch)
        if private_rows and len(self._lr_factors):  # each copy of a row has that row's factor
            for column, table in zip(self._lr_factors.T, self._tables[:2], strict=True):
                first_copy = len(table) - threads * private_rows
                column[first_copy : len(table)] = np.tile(column[:private_rows], threads)

        def work(thread: int) -> np.ndarray:
            scratch = self._scratch[thread]
            scratch.totals[:] = 0
            copy_starts = (len(table) - (threads - thread) * private_rows for table in self._tables[:2])
            _train_chunks(
                self.shape, *self._tables, tokens, next_chunk, self._chunk_tokens, self._lookups,
                (private_rows, *copy_starts), self._pieces[thread], self._new_noise, self._width,
                spec.reach, self._bands, (float(lr_range[0]), float(lr_range[1])),
                spec.cbow, spec.cbow_divides, np.uint64(seed), scratch,
            )  # fmt: skip
            return scratch.totals

        if len(tokens) <= self._chunk_tokens:
            return torch.tensor(work(0))
        # The caller's thread only waits, since Ctrl-C cannot interrupt compiled code.
        with ThreadPoolExecutor(threads, "w2v-kernel") as pool:
            try:
                return torch.from_numpy(np.sum(list(pool.map(work, range(threads))), axis=0))
            finally:
                next_chunk[0] = len(tokens)  # past the last chunk, so the threads stop at their next claim
