"""A CPU thread's piece: the words that it has composed, in spare rows of W that it has to itself.

Composing and handing back wait on memory rather than on arithmetic, so both prefetch the rows that come next.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from w2v.config.limits import BREAK
from w2v.kernels.cpu.simd import LINE, Code, Column, Pointer, Shape, Value, compiled, vector_code
from w2v.kernels.pieces import Pieces

AHEAD = 8
"""How many rows lie between the prefetch of a row and its use."""
ABSENT = -1
"""The place of a word that is not in the piece."""


class Piece(NamedTuple):
    """One thread's piece. Its words have the places 0, 1, 2... in the order in which they were met."""

    tokens: int
    starts: np.ndarray
    rows: np.ndarray
    row_shares: np.ndarray
    word_shares: np.ndarray
    """These five come from `Pieces` and its composition, and are the same for all threads."""
    first_row: int
    """The row of W that holds the word in place 0."""
    size: np.ndarray
    """The number of words in the piece, as the array's only entry."""
    places: np.ndarray
    """The place of each word of the vocabulary, or `ABSENT`."""
    words: np.ndarray
    """The word in each place."""
    before: np.ndarray
    """The vector in each place, as it was composed."""
    edges: np.ndarray
    listed: np.ndarray
    """`listed[edges[i] : edges[i + 1]]` are the rows of the word in place i. One list allows prefetching."""

    @classmethod
    def allocate(cls, pieces: Pieces, first_row: int, places: int, stride: int) -> Piece:
        """An empty piece with room for `places` words, in the rows of W from `first_row` on."""
        composition = pieces.composition
        most_rows = np.sort(composition.sizes)[-places:].sum()
        return cls(
            pieces.tokens,
            composition.starts,
            composition.rows,
            pieces.row_shares,
            pieces.word_shares,
            first_row,
            size=np.zeros(1, np.int64),
            places=np.full(len(composition.sizes), ABSENT, np.int32),
            words=np.zeros(places, np.int32),
            before=np.zeros((places, stride), np.float32),
            edges=np.zeros(places + 1, np.int64),
            listed=np.zeros(most_rows + AHEAD, np.int32),
        )


@compiled
def compose(
    shape: Shape, W: np.ndarray, lr_factors: np.ndarray, piece: Piece, words: np.ndarray, rows: np.ndarray
) -> None:
    """Add those of `words` to the piece that it lacks, and fill `rows` with each one's row of W."""
    first_new = size = piece.size[0]
    for i, word in enumerate(words):
        if word != BREAK and piece.places[word] == ABSENT:
            _add_word(piece, word, size)
            size += 1
        rows[i] = BREAK if word == BREAK else piece.first_row + piece.places[word]
    piece.size[0] = size
    for place in range(first_new, size):
        row, count = piece.first_row + place, piece.edges[place + 1] - piece.edges[place]
        listed = piece.listed[piece.edges[place] :]
        _mean(shape, W, listed, count, np.float32(1 / count), W[row], piece.before[place])
        if len(lr_factors):
            lr_factors[row, 0] = lr_factors[piece.words[place], 0]


@compiled
def _add_word(piece: Piece, word: int, place: int) -> None:
    start, count = piece.starts[word], piece.starts[word + 1] - piece.starts[word]
    for k in range(count):
        piece.listed[piece.edges[place] + k] = piece.rows[start + k]
    piece.edges[place + 1] = piece.edges[place] + count
    piece.places[word] = place
    piece.words[place] = word


@compiled
def hand_back(shape: Shape, W: np.ndarray, W_updates: np.ndarray, piece: Piece) -> None:
    """Add each word's change to its rows, credit them with its updates, and empty the piece."""
    for place in range(piece.size[0]):
        word, row = piece.words[place], piece.first_row + place
        listed = piece.listed[piece.edges[place] : piece.edges[place + 1]]
        share = piece.word_shares[word]
        _add_change(shape, W, piece.row_shares, listed, len(listed), share, W[row], piece.before[place])
        if W_updates.size:
            for member in listed:
                W_updates[member] += W_updates[row] if piece.row_shares[member] else 0
            W_updates[row] = 0
        piece.places[word] = ABSENT
    piece.size[0] = 0


def _row(code: Code, table: Pointer, slot: Pointer, columns: list[Column]) -> Pointer:
    """The address of the row whose number is at `slot`. This also prefetches the row `AHEAD` slots on."""
    later = table + (slot + AHEAD).index() * code.shape.stride
    for column in columns[:: LINE // code.shape.lanes]:
        (later + column).prefetch(far=True)
    return table + slot.index() * code.shape.stride


@vector_code
def _mean(
    code: Code, table: Pointer, rows: Pointer, count: Value, weight: Value, composed: Pointer, copy: Pointer
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        sums = [code.accumulator() for _ in columns]
        for index in code.loop(count):
            row = _row(code, table, rows + index, columns)
            for total, column in zip(sums, columns, strict=True):
                total.add((row + column).load(lanes))
        for total, column in zip(sums, columns, strict=True):
            for target in (composed, copy):
                (target + column).store(total.load(lanes) * weight.spread(lanes))


@vector_code
def _add_change(
    code: Code,
    table: Pointer,
    shares: Pointer,
    rows: Pointer,
    count: Value,
    weight: Value,
    now: Pointer,
    before: Pointer,
) -> None:
    lanes = code.shape.lanes
    for columns in code.strips():
        changes = [(now + column).load(lanes) - (before + column).load(lanes) for column in columns]
        changes = [change * weight.spread(lanes) for change in changes]
        for index in code.loop(count):
            (shares + (rows + index + AHEAD).index()).prefetch(far=True)
            row = _row(code, table, rows + index, columns)
            share = (shares + (rows + index).index()).load()
            for change, column in zip(changes, columns, strict=True):
                (row + column).add(change * share.spread(lanes))
