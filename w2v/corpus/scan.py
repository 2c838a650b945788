"""The one pass over the raw rows: tokenizes a shard into parts, each with its own dictionary."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.corpus.sources.columns import Shard, is_text, is_token_list
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.tokens import Tokens
from w2v.corpus.vocabulary import write_dictionary
from w2v.errors import CorpusError
from w2v.io.folder import Folder

PIECE_BYTES = 1 << 20
"""Text tokenized at once: little enough that its arrays stay in the cache."""
PART_TOKENS = 1 << 23
"""Tokens that a task holds before it writes them out. This bounds its memory."""
_SPACE = re.compile(r"\s")


@dataclass
class Scan:
    """What was found in one shard."""

    rows: int = 0
    tokens: int = 0
    """For training, without those held out."""
    dictionary_rows: int = 0
    lists: bool = False
    parts: list[str] = field(default_factory=list)
    heldout_parts: list[str] = field(default_factory=list)


def scan_shard(index: int, shard: Shard, tokenizer: Tokenizer, holdout: float, scratch: Folder) -> Scan:
    scan = Scan()
    train, heldout = (_PartWriter(scratch, f"{name}-{index:05}") for name in ("train", "heldout"))
    random = np.random.default_rng(index)  # not the run's seed: every run is scored on the same rows
    for rows in _pieces(shard):
        scan.rows += len(rows)
        scan.lists |= is_token_list(rows.type)
        held = random.random(len(rows)) < holdout
        for writer, chosen in ((train, ~held), (heldout, held)):
            if chosen.any():
                for tokens in _tokenize(rows if chosen.all() else rows.filter(chosen), tokenizer):
                    writer.add(tokens)
    train.flush()
    heldout.flush()
    scan.tokens, scan.dictionary_rows = train.tokens, train.dictionary_rows
    scan.parts, scan.heldout_parts = train.parts, heldout.parts
    return scan


def _pieces(shard: Shard) -> Iterator[pa.Array]:
    """The shard's rows, in arrays of about `PIECE_BYTES` or one batch."""
    waiting: list[pa.Array] = []
    size = 0
    for rows in shard.rows():
        if is_text(rows.type):
            rows = rows.cast(pa.large_string())
        if waiting and (size >= PIECE_BYTES or rows.type != waiting[0].type):
            yield pa.concat_arrays(waiting)
            waiting, size = [], 0
        waiting.append(rows)
        size += rows.nbytes
    if waiting:
        yield pa.concat_arrays(waiting)


def _tokenize(rows: pa.Array, tokenizer: Tokenizer) -> Iterator[Tokens]:
    if is_token_list(rows.type):
        yield Tokens.from_lists(rows)
    elif len(rows := rows.drop_null()):
        longest = pc.max(pc.binary_length(rows)).as_py()
        if longest > limits.MAX_ROW_BYTES:
            raise CorpusError(
                f"A row has {longest:,} bytes; the limit is {limits.MAX_ROW_BYTES:,}. Add line breaks."
            )
        for stretch in _stretches(rows.to_pylist()):
            yield tokenizer.tokenize(stretch)


def _stretches(rows: list[str]) -> Iterator[str]:
    """The rows as lines of text, cut at white space. A cut adds no line break."""
    text, start = "\n".join([*rows, ""]), 0
    while start < len(text):
        space = _SPACE.search(text, start + PIECE_BYTES)
        end = space.end() if space else len(text)
        yield text[start:end]
        start = end


class _PartWriter:
    def __init__(self, scratch: Folder, prefix: str) -> None:
        self.scratch, self.prefix = scratch, prefix
        self.parts: list[str] = []
        self.tokens = self.dictionary_rows = 0
        self._waiting: list[Tokens] = []

    def add(self, tokens: Tokens) -> None:
        self._waiting.append(tokens)
        if sum(len(waiting.ids) for waiting in self._waiting) >= PART_TOKENS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        tokens, self._waiting = Tokens.join(self._waiting), []
        lengths = pc.binary_length(tokens.words).to_numpy()
        if lengths.max(initial=0) > limits.MAX_TOKEN_BYTES:
            start = tokens.words[int(lengths.argmax())].as_py()[:30]
            raise CorpusError(
                f"The token that starts {start!r} has {lengths.max():,} bytes; the limit is "
                f"{limits.MAX_TOKEN_BYTES:,}. Remove it, or choose a tokenizer that cuts this text."
            )
        name, counts = f"{self.prefix}-{len(self.parts):05}", tokens.counts()
        write_dictionary(self.scratch, name, tokens.words, counts)
        with self.scratch.create(f"{name}.ids") as file:
            file.write(tokens.ids.data)
        self.parts.append(name)
        self.tokens += int(counts.sum())
        self.dictionary_rows += len(counts)
