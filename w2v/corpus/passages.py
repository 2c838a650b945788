"""Passages, the units of which a holdout is made. A passage is a row, or a stretch of a very long row.

Each passage draws a lot from 0 to 1 when it is tokenized, and a holdout takes those whose lot is below its
share. So one tokenized corpus serves every holdout.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.corpus.sources.cells import is_token_list
from w2v.corpus.tokens import Tokens
from w2v.errors import CorpusError

PASSAGE_CHARACTERS = 1 << 12
"""The rough length of the passages into which a long text is cut."""
PASSAGE_TOKENS = 1 << 10
"""The length of the passages into which a long list of tokens is cut."""
LONG_ROW_PASSAGES = 16
"""A row that is longer than this many passages is cut."""
LOTS = pa.schema({"length": pa.int64(), "lot": pa.float64()})
"""The lots of some tokens, as consecutive runs of ids that belong to one passage."""
_SPACE = re.compile(r"\s")


class Passages(NamedTuple):
    """Some texts or lists of tokens, none of which is very long."""

    rows: pa.Array
    is_cut: np.ndarray
    """Whether each passage's row goes on in the next passage."""

    @classmethod
    def whole(cls, rows: pa.Array) -> "Passages":
        """Take each row for a passage, however long it is."""
        return cls(rows, np.zeros(len(rows), bool))

    @classmethod
    def of(cls, rows: pa.Array) -> "Passages":
        """Cut the very long rows, so that a share of them can be held out."""
        return _passages_of_lists(rows) if is_token_list(rows.type) else _passages_of_texts(rows)


class LineLots:
    """Follows the tokens of some passages line by line, and tells the lot of each line.

    The tokens must have a `BREAK` for every line of every passage, and may come in several stretches.
    """

    def __init__(self, lots: np.ndarray, is_cut: np.ndarray, lines: np.ndarray) -> None:
        """The arguments have each passage's lot, its `Passages.is_cut`, and its number of lines."""
        # The spare entry serves the empty rest after the last line.
        self._lots = np.append(np.repeat(lots, lines), 1.0)
        self._is_cut = np.zeros(lines.sum(), bool)
        self._is_cut[lines.cumsum() - 1] = is_cut
        self._line = 0

    def take(self, tokens: Tokens) -> tuple[Tokens, pa.Table]:
        """The next stretch of tokens, without the breaks that only a cut has made, and its `LOTS`."""
        breaks = np.flatnonzero(tokens.ids == limits.BREAK)
        first, self._line = self._line, self._line + len(breaks)
        is_cut = self._is_cut[first : self._line]
        lengths = np.diff(breaks, prepend=-1, append=len(tokens.ids) - 1)  # the last is of an unfinished line
        lengths[:-1] -= is_cut
        lots = pa.table([lengths, self._lots[first : self._line + 1]], schema=LOTS)
        return Tokens(tokens.words, np.delete(tokens.ids, breaks[is_cut])), lots


def split_by_lot(tokens: Tokens, lots: pa.Table, share: float) -> tuple[Tokens, Tokens]:
    """The tokens to train on, and those that a holdout of this share takes. Each passage ends a line."""
    lengths, lot = lots["length"].to_numpy(), lots["lot"].to_numpy()
    ends_passage = np.append(lot[1:] != lot[:-1], False)
    ids = np.insert(tokens.ids, lengths.cumsum()[ends_passage], limits.BREAK)
    is_heldout = np.repeat(lot < share, lengths + ends_passage)
    train, heldout = Tokens(tokens.words, ids[~is_heldout]), Tokens(tokens.words, ids[is_heldout])
    return train.compacted(), heldout.compacted()


def stretches(text: str, size: int, boundary: re.Pattern[str] = _SPACE) -> Iterator[str]:
    """The text, cut at the first boundary after every `size` characters. A cut adds no line break."""
    start = 0
    while start < len(text):
        match = boundary.search(text, start + size)
        end = match.end() if match else len(text)
        if boundary is _SPACE and end - start - size > limits.MAX_UNSPACED_CHARACTERS:
            raise CorpusError(
                f"The text at {text[start + size : start + size + 30]!r} has no white space for "
                f"{end - start - size:,} characters; the limit is {limits.MAX_UNSPACED_CHARACTERS:,}. "
                "Add line breaks."
            )
        yield text[start:end]
        start = end


def _passages_of_lists(rows: pa.Array) -> Passages:
    rows = rows.drop_null()
    lengths = rows.value_lengths().to_numpy()
    edges = np.append(0, np.cumsum(lengths, dtype=np.int64))
    long_rows = np.flatnonzero(lengths > LONG_ROW_PASSAGES * PASSAGE_TOKENS)
    if not len(long_rows):
        return Passages.whole(rows)
    cuts = np.concatenate(
        [np.arange(edges[row] + PASSAGE_TOKENS, edges[row + 1], PASSAGE_TOKENS) for row in long_rows]
    )
    edges = np.sort(np.append(edges, cuts))
    return Passages(pa.LargeListArray.from_arrays(edges, rows.flatten()), np.isin(edges[1:], cuts))


def _passages_of_texts(rows: pa.Array) -> Passages:
    longest_uncut = LONG_ROW_PASSAGES * PASSAGE_CHARACTERS
    if rows.null_count == len(rows) or pc.max(pc.utf8_length(rows)).as_py() <= longest_uncut:
        return Passages.whole(rows)
    passages: list[str | None] = []
    is_cut: list[bool] = []
    for text in rows.to_pylist():
        of_row = list(stretches(text, PASSAGE_CHARACTERS)) if text and len(text) > longest_uncut else [text]
        passages += of_row
        is_cut += [True] * (len(of_row) - 1) + [False]
    return Passages(pa.array(passages, pa.large_string()), np.array(is_cut))
