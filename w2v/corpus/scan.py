"""The one pass over the raw rows: tokenizes a shard into parts, each with its own dictionary."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.groups import CorpusSettings
from w2v.corpus.mappers import advance
from w2v.corpus.sources.columns import KeyShard, Lines, Shard, batched, is_text, is_token_list
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.tokens import Tokens
from w2v.corpus.vocabulary import write_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder

PIECE_BYTES = 1 << 20
"""Text tokenized at once: little enough that its arrays stay in the cache."""
PART_TOKENS = 1 << 23
"""Tokens that a task holds before it writes them out. This bounds its memory."""
STEP_CHARACTERS = {"korean": 1 << 12, "huggingface": 1 << 18}
"""What a slow tokenizer is given between two reports of progress, in whole lines."""
PASSAGE_CHARACTERS, PASSAGE_TOKENS, LONG = 1 << 12, 1 << 10, 16
"""A row that is longer than `LONG` passages is held out passage by passage."""
_SPACE, _LINE_END = re.compile(r"\s"), re.compile(r"[\n\r]")


@dataclass
class Scan:
    """What was found in one shard."""

    rows: int = 0
    tokens: int = 0
    """For training, without those held out."""
    dictionary_rows: int = 0
    texts: bool = False
    lists: bool = False
    sentence: str | None = None
    """A token of the lists, if they look like lists of sentences."""
    parts: list[str] = field(default_factory=list)
    heldout_parts: list[str] = field(default_factory=list)


def scan_shard(
    tokenizer: Tokenizer, settings: CorpusSettings, scratch: Folder, numbered: tuple[int, Shard | KeyShard]
) -> Scan:
    index, shard = numbered
    scan = Scan(lists=isinstance(shard, KeyShard))
    train, heldout = (_PartWriter(scratch, f"{name}-{index:05}") for name in ("train", "heldout"))
    found = (
        shard.lines() if isinstance(shard, KeyShard) else _tokenized(shard, index, tokenizer, settings, scan)
    )
    for tokens, held, rows in found:
        (heldout if held else train).add(tokens)
        scan.rows += rows
    train.flush()
    heldout.flush()
    scan.tokens, scan.dictionary_rows = train.tokens, train.dictionary_rows
    scan.parts, scan.heldout_parts = train.parts, heldout.parts
    return scan


def _tokenized(
    shard: Shard, index: int, tokenizer: Tokenizer, settings: CorpusSettings, scan: Scan
) -> Iterator[Lines]:
    """Notes in `scan` what the rows are."""
    random = np.random.default_rng(index)  # not the run's seed: every run is scored on the same rows
    for rows in _pieces(shard):
        scan.rows += len(rows)
        if is_token_list(rows.type):
            scan.lists, scan.sentence = True, scan.sentence if scan.lists else _sentence_among(rows)
        elif rows.null_count < len(rows):
            scan.texts = True
        if settings.holdout:
            rows = _passages(rows)
        held = random.random(len(rows)) < settings.holdout
        for is_held, chosen in ((False, ~held), (True, held)):
            if chosen.any():
                for tokens in _tokenize(rows if chosen.all() else rows.filter(chosen), tokenizer):
                    yield Lines(tokens, is_held)


def _pieces(shard: Shard) -> Iterator[pa.Array]:
    """The shard's rows, in arrays of about `PIECE_BYTES` or one batch."""
    waiting: list[pa.Array] = []
    size = 0
    for rows in batched(shard.rows()):
        if is_text(rows.type):
            rows = rows.cast(pa.large_string())
        if waiting and (size >= PIECE_BYTES or rows.type != waiting[0].type):
            yield pa.concat_arrays(waiting)
            waiting, size = [], 0
        waiting.append(rows)
        size += rows.nbytes
    if waiting:
        yield pa.concat_arrays(waiting)


def _sentence_among(rows: pa.Array) -> str | None:
    """One of the first tokens of these lists, if most of them hold several words."""
    tokens = rows.flatten()[:1000].drop_null().to_pylist()
    sentences = [token for token in tokens if " " in str(token).strip()]
    return sentences[0] if 2 * len(sentences) > len(tokens) else None


def _passages(rows: pa.Array) -> pa.Array:
    """Very long rows become many short ones, so that a share of them can be held out."""
    if is_token_list(rows.type):
        rows, size = rows.drop_null(), PASSAGE_TOKENS
        lengths = rows.value_lengths().to_numpy()
        edges = np.append(0, np.cumsum(lengths, dtype=np.int64))
        cuts = [np.arange(edges[i] + size, edges[i + 1], size) for i in np.flatnonzero(lengths > LONG * size)]
        return pa.LargeListArray.from_arrays(np.sort(np.concatenate([edges, *cuts])), rows.flatten())
    size = PASSAGE_CHARACTERS
    if rows.null_count == len(rows) or pc.max(pc.utf8_length(rows)).as_py() <= LONG * size:
        return rows
    cut = (_stretches(row, size) if row and len(row) > LONG * size else [row] for row in rows.to_pylist())
    return pa.array([passage for passages in cut for passage in passages], pa.large_string())


def _tokenize(rows: pa.Array, tokenizer: Tokenizer) -> Iterator[Tokens]:
    if is_token_list(rows.type):
        yield Tokens.from_lists(rows)
        advance(rows.nbytes)
    elif len(rows := rows.drop_null()):
        lengths = pc.binary_length(rows).to_numpy()
        if lengths.max() > limits.MAX_ROW_BYTES:
            raise CorpusError(
                f"A row has {lengths.max():,} bytes; the limit is {limits.MAX_ROW_BYTES:,}. Add line breaks."
            )
        text = "\n".join([*rows.to_pylist(), ""])
        bytes_a_character = (int(lengths.sum()) + len(rows)) / len(text)
        for stretch in _stretches(text, PIECE_BYTES):
            steps = []
            for lines in _stretches(stretch, STEP_CHARACTERS.get(tokenizer.name, len(stretch)), _LINE_END):
                steps.append(tokenizer.tokenize(lines))
                advance(round(len(lines) * bytes_a_character))
            yield Tokens.join(steps) if len(steps) > 1 else steps[0]


def _stretches(text: str, size: int, boundary: re.Pattern[str] = _SPACE) -> Iterator[str]:
    """The text, cut at the first boundary after every `size` characters. A cut adds no line break."""
    start = 0
    while start < len(text):
        found = boundary.search(text, start + size)
        end = found.end() if found else len(text)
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
        self.parts.append(f"{self.prefix}-{len(self.parts):05}")
        self.tokens += write_part(self.scratch, self.parts[-1], tokens)
        self.dictionary_rows += len(tokens.words)
