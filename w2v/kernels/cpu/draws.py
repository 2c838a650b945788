"""The random choices of the CPU kernel: which tokens stay, how far windows reach, which rows are outputs."""

from __future__ import annotations

import numpy as np
from numba import njit

from w2v.config.limits import BREAK
from w2v.io.numba_cache import cached
from w2v.kernels.cpu.simd import compiled
from w2v.nn.huffman import ABOVE_ROOT

_HALF = np.uint64(32)
_LOW = np.uint64(0xFFFFFFFF)


def thresholds(chances: np.ndarray) -> np.ndarray:
    """Turn chances into uint32 thresholds, so that `32 random bits <= threshold` has that chance."""
    return np.clip(np.ceil(chances * 2.0**32) - 1, 0, 2**32 - 1).astype(np.uint32)


def alias_table(distribution: np.ndarray) -> np.ndarray:
    """Build the table of Walker's alias method, with which a draw takes constant time.

    An entry holds a threshold in its low 32 bits and an alias in its high 32. A draw picks an entry i
    uniformly, and gives i if 32 random bits are at most the threshold, or else the alias.
    """
    shares = distribution * (len(distribution) / distribution.sum())
    aliases = np.arange(len(shares), dtype=np.uint32)
    _pair_up(shares, aliases, np.flatnonzero(shares < 1), np.flatnonzero(shares >= 1))
    return aliases.astype(np.uint64) << _HALF | thresholds(shares)


@cached
@njit
def _pair_up(shares: np.ndarray, aliases: np.ndarray, light: np.ndarray, heavy: np.ndarray) -> None:
    """Fill each light row from a heavy one. A heavy row that falls under 1 is the next to be filled."""
    donor = 0
    for row in light:
        while donor < len(heavy):
            aliases[row] = heavy[donor]
            shares[heavy[donor]] -= 1 - shares[row]
            if shares[heavy[donor]] >= 1:
                break
            row = heavy[donor]
            donor += 1


@njit(inline="always")
def random_bits(seed: np.uint64, index: int) -> np.uint64:
    """The 64 bits of SplitMix64 at `index`. No draw depends on another, so loops of draws vectorize."""
    z = seed + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def subsample(
    tokens: np.ndarray, keep: np.ndarray, seed: np.uint64, kept: np.ndarray, stays: np.ndarray
) -> int:
    """Fill `kept` with the tokens that stay, and return their number.

    `keep` has the threshold of `BREAK`, and then that of each word. `stays` is scratch memory.
    """
    # In separate loops, the drawing vectorizes and the look-ups of the deciding overlap.
    for i in range(len(tokens)):
        stays[i] = random_bits(seed, i) & _LOW
    for i in range(len(tokens)):
        stays[i] = np.uint32(stays[i]) <= keep[np.uint32(tokens[i] - BREAK)]
    count = np.uint64(0)
    for i in range(len(tokens)):
        # Always write, and advance or not: a branch here would be mispredicted half of the time.
        kept[count] = tokens[i]
        count += np.uint64(stays[i])
    return int(np.int64(count))


@compiled
def draw_reach(window: int, seed: np.uint64, reach: np.ndarray) -> None:
    """Fill `reach` with uniform integers from 1 to `window`."""
    for i in range(len(reach)):
        reach[i] = np.uint64(1) + (((random_bits(seed, i) >> _HALF) * np.uint64(window)) >> _HALF)


@compiled
def draw_noise(alias: np.ndarray, seed: np.uint64, noise: np.ndarray) -> None:
    """Fill `noise` with words drawn from an `alias_table`."""
    for i in range(len(noise)):
        bits = random_bits(seed, i)
        row = ((bits >> _HALF) * np.uint64(len(alias))) >> _HALF
        alias_row = alias[row] >> _HALF
        # This mask is all ones past the threshold. LLVM would turn an `if` into a mispredicted branch.
        use_alias = np.uint64(np.int64((alias[row] & _LOW) - (bits & _LOW)) >> 32)
        noise[i] = row ^ ((row ^ alias_row) & use_alias)


@compiled
def share_noise(drawn: np.ndarray, new_noise: int, gap: int, width: int, outputs: np.ndarray) -> None:
    """Fill the noise slots of `outputs`, `width` slots to a window, from the noise pool `drawn`.

    Each window takes `new_noise` new words, and then the words that earlier windows took, `gap` windows
    apart. Every slot still follows the noise distribution, but a row of V is fetched once for several
    windows.
    """
    windows = len(outputs) // width
    for slot in range(1, width):
        age, place = divmod(slot - 1, new_noise)
        source = drawn[((width - 2) // new_noise - age) * gap * new_noise + place :]
        target = outputs[slot:]
        for i in range(windows):
            target[np.uint64(i * width)] = source[np.uint64(i * new_noise)]


@compiled
def walk_paths(
    links: np.ndarray,
    kept: np.ndarray,
    width: int,
    outputs: np.ndarray,
    sides: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Fill each kept word's `width` slots with the tree's nodes above it, the lowest first.

    `sides` gets the side (±1) taken at each node, and `lengths` the length of each path. The slots past the
    root repeat the lowest node with side 0, so they change nothing.
    """
    words = np.uint64((len(links) + 1) // 2)
    for i in range(len(kept)):
        link, first = links[np.uint32(max(kept[i], 0))], np.uint64(i * width)
        for spare in range(first, first + np.uint64(width)):
            outputs[spare], sides[spare] = link >> 1, 0
        slot = first
        while link != ABOVE_ROOT:
            outputs[slot], sides[slot] = link >> 1, 2 * (link & 1) - 1
            link, slot = links[words + np.uint64(link >> 1)], slot + np.uint64(1)
        lengths[i] = slot - first


@compiled
def look_up(values: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to `values[rows]`, unless `values` is empty."""
    for i in range(len(rows) if len(values) else 0):
        out[i] = values[np.uint32(rows[i])]


@compiled
def chunk_start(tokens: np.ndarray, position: int, slack: int) -> int:
    """The index at which to cut `tokens` near `position`, so that the cut splits no window if possible.

    It is the first `BREAK` within `slack` tokens after `position`, or else `position`. A cut at 0 stays
    there, and any other within `slack` of the end moves to the end.
    """
    if position == 0 or position + slack >= len(tokens):
        return 0 if position == 0 else len(tokens)
    for i in range(position, position + slack):
        if tokens[i] == BREAK:
            return i
    return position


@compiled
def longest_line(tokens: np.ndarray) -> int:
    """The most tokens between two breaks."""
    longest = length = 0
    for token in tokens:
        length = 0 if token == BREAK else length + 1
        longest = max(longest, length)
    return longest
