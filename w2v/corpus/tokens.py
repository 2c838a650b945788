"""A stretch of tokens as ids into its own small dictionary, built without a Python loop over tokens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK

_MISSING = BREAK - 1
"""The id of a null or empty token, until it is dropped."""


@dataclass(frozen=True)
class Tokens:
    """Lines of tokens, as a dictionary and a stream of ids into it."""

    words: pa.Array
    """The distinct tokens."""
    ids: np.ndarray
    """int32 positions in `words`, with `BREAK` where a line ends."""

    @classmethod
    def from_lists(cls, rows: pa.Array) -> Tokens:
        """Make a line of each list. Integers become text, and nulls and empty strings are left out."""
        rows = rows.drop_null()
        words, ids = _numbered(rows.flatten())
        ends = np.cumsum(rows.value_lengths().to_numpy(), dtype=np.int64)
        ids = np.insert(ids, ends, BREAK)
        return cls(words, ids[ids != _MISSING])

    @classmethod
    def join(cls, stretches: Sequence[Tokens]) -> Tokens:
        """Concatenate several stretches under one dictionary."""
        encoded = pa.concat_arrays([stretch.words for stretch in stretches]).dictionary_encode()
        ends = np.cumsum([len(stretch.words) for stretch in stretches])
        new_ids = np.split(encoded.indices.to_numpy(), ends[:-1])
        ids = [renumber(stretch.ids, new) for stretch, new in zip(stretches, new_ids, strict=True)]
        return cls(encoded.dictionary, np.concatenate(ids))

    def counts(self) -> np.ndarray:
        """How often each of `words` occurs."""
        counts = np.zeros(len(self.words) + 1, np.int64)  # BREAK indexes the extra entry
        np.add.at(counts, self.ids, 1)
        return counts[:-1]

    def compacted(self) -> Tokens:
        """The same lines, with a dictionary of only the words that occur."""
        used = np.zeros(len(self.words) + 1, bool)
        used[self.ids] = True
        return Tokens(self.words.filter(used[:-1]), renumber(self.ids, np.cumsum(used[:-1]) - 1))

    def respelled(self, spell: Callable[[pa.Array], pa.Array]) -> Tokens:
        """The same lines with their words rewritten by `spell`, which maps `words` to as many new spellings.

        Words that become equal share one id, and words that become empty are dropped.
        """
        if not len(self.words):
            return self
        words, new_ids = _numbered(spell(self.words))
        ids = renumber(self.ids, new_ids)
        if _MISSING in new_ids:
            ids = ids[ids != _MISSING]
        return Tokens(words, ids)


def _numbered(tokens: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The distinct tokens as text, and each token's place among them, or `_MISSING` if it is empty."""
    import pyarrow.compute as pc

    if not pa.types.is_integer(tokens.type):
        tokens = tokens.cast(pa.string())
        tokens = pc.if_else(pc.equal(tokens, ""), None, tokens)
    encoded = tokens.dictionary_encode()
    return encoded.dictionary.cast(pa.string()), encoded.indices.fill_null(_MISSING).to_numpy()


def renumber(ids: np.ndarray, new_ids: np.ndarray) -> np.ndarray:
    """Return `new_ids[ids]`, with breaks kept: as an index, `BREAK` is the appended last entry."""
    return np.append(new_ids, BREAK).astype(np.int32).take(ids)


def character_runs(text: str, belongs: Callable[[str], bool]) -> Tokens:
    """Cut text into the longest runs of characters that `belongs` accepts. Each LF and CR ends a line."""
    data = text.encode("utf-8", "replace")
    raw = np.frombuffer(data, np.uint8)
    # `inside` tells for each byte whether it is in a token. An extra False stands at either end.
    inside = np.zeros(len(raw) + 2, bool)
    inside[1:-1] = np.frombuffer(data.translate(_ascii_table(belongs)), bool)
    if not text.isascii():
        wide = np.flatnonzero(raw >= 128)
        inside[wide + 1] = _classify_wide(raw[wide], belongs)

    # The text itself is the data of an Arrow array whose values are token, gap, token, gap...
    edges = np.flatnonzero(inside[1:] != inside[:-1]).astype(np.int32)
    tokens = pa.array([], pa.string())
    if len(edges):
        runs = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(data))
        tokens = runs.take(np.arange(0, len(edges), 2, dtype=np.int32))
    encoded = tokens.dictionary_encode()
    line_ends = np.flatnonzero((raw == ord("\n")) | (raw == ord("\r"))).astype(np.int32)
    # Each token has two edges, so half the edges before a line's end is the number of tokens before it.
    breaks = np.searchsorted(edges, line_ends, side="right") // 2
    return Tokens(encoded.dictionary, np.insert(encoded.indices.to_numpy(), breaks, BREAK))


@cache
def _ascii_table(belongs: Callable[[str], bool]) -> bytes:
    return bytes(byte < 128 and belongs(chr(byte)) for byte in range(256))


def _classify_wide(wide: np.ndarray, belongs: Callable[[str], bool]) -> np.ndarray:
    """Whether each of these bytes, which make up multi-byte characters, is of a character that belongs."""
    code_points = np.frombuffer(wide.tobytes().decode().encode("utf-32-le"), np.uint32)
    # `belongs` is asked only once for each distinct character.
    table = np.zeros(int(code_points.max(initial=0)) + 1, bool)
    table[code_points] = True
    distinct = np.flatnonzero(table)
    table[distinct] = [belongs(chr(code_point)) for code_point in distinct]
    utf8_lengths = 2 + (code_points >= 0x800) + (code_points >= 0x10000)
    return np.repeat(table[code_points], utf8_lengths)
