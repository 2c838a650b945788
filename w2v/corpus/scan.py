"""The one pass over the raw rows, which tokenizes a shard and splits off the holdout.

The tokens are written in parts. A part is a stretch of ids with its own dictionary, since the vocabulary is
not known yet.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice, takewhile
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.groups import CorpusSettings
from w2v.corpus.account import FIRST_TOKENS
from w2v.corpus.mappers import advance
from w2v.corpus.sources.columns import KeyShard, Lines, Shard, batched, is_text, is_token_list
from w2v.corpus.tokenizers import Tokenizer, are_clauses
from w2v.corpus.tokens import Tokens
from w2v.corpus.vocabulary import write_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder

CHUNK_BYTES = 1 << 20
"""The text that is tokenized at once. It is little enough that its arrays stay in the CPU's cache."""
PART_TOKENS = 1 << 23
"""The tokens that a task holds before it writes them out. This bounds its memory."""
CHARACTERS_A_REPORT = {"korean": 1 << 12, "huggingface": 1 << 18}
"""How much text a slow tokenizer is given between two reports of progress. It gets whole lines."""
PASSAGE_CHARACTERS = 1 << 12
"""The rough length of the passages into which a long text is cut for the holdout."""
PASSAGE_TOKENS = 1 << 10
"""The length of the passages into which a long list of tokens is cut for the holdout."""
LONG_ROW_PASSAGES = 16
"""A row that is longer than this many passages is held out passage by passage."""
_SPACE = re.compile(r"\s")
_LINE_END = re.compile(r"[\n\r]")


@dataclass
class Scan:
    """What tokenizing found in one shard, or in all of them."""

    rows: int = 0
    empty_rows: int = 0
    first_line: list[str] = field(default_factory=list)
    tokens: int = 0
    """The number of training tokens, without those held out."""
    dictionary_rows: int = 0
    """The sum of the sizes of the training parts' dictionaries."""
    has_texts: bool = False
    """Whether any row was a text."""
    has_lists: bool = False
    """Whether any row was a list of tokens. Sessions and walks count as lists."""
    sentence: str | None = None
    """An item of the lists, if those look like lists of sentences instead of tokens."""
    token_bytes: int = 0
    clause_bytes: int = 0
    """The size of all the training tokens, and of those that `are_clauses`."""
    parts: list[str] = field(default_factory=list)
    """The names of the training parts in the scratch folder, in order, as `read_part` takes them."""
    heldout_parts: list[str] = field(default_factory=list)

    @classmethod
    def total(cls, scans: Sequence[Self]) -> Self:
        """The scans of several shards as one."""
        return cls(
            rows=sum(scan.rows for scan in scans),
            empty_rows=sum(scan.empty_rows for scan in scans),
            first_line=next((scan.first_line for scan in scans if scan.first_line), []),
            tokens=sum(scan.tokens for scan in scans),
            dictionary_rows=sum(scan.dictionary_rows for scan in scans),
            has_texts=any(scan.has_texts for scan in scans),
            has_lists=any(scan.has_lists for scan in scans),
            sentence=next((scan.sentence for scan in scans if scan.sentence), None),
            token_bytes=sum(scan.token_bytes for scan in scans),
            clause_bytes=sum(scan.clause_bytes for scan in scans),
            parts=[part for scan in scans for part in scan.parts],
            heldout_parts=[part for scan in scans for part in scan.heldout_parts],
        )


def scan_shard(
    tokenizer: Tokenizer, settings: CorpusSettings, scratch: Folder, numbered: tuple[int, Shard | KeyShard]
) -> Scan:
    """Tokenize a shard, which comes with its index, and write its parts into `scratch`."""
    index, shard = numbered
    scan = Scan()
    if isinstance(shard, KeyShard):
        scan.has_lists = True
        all_lines = shard.lines(settings.heldout_share)
    else:
        all_lines = _tokenized(shard, index, tokenizer, settings, scan)
    train = _PartWriter(scratch, f"train-{index:05}")
    heldout = _PartWriter(scratch, f"heldout-{index:05}")
    for lines in all_lines:
        writer = heldout if lines.heldout else train
        writer.add(lines.tokens)
        scan.rows += lines.rows + lines.empty_rows
        scan.empty_rows += lines.empty_rows
        scan.first_line = scan.first_line or _first_line(lines.tokens)
    train.flush()
    heldout.flush()
    scan.tokens = train.tokens
    scan.dictionary_rows = train.dictionary_rows
    scan.token_bytes = train.token_bytes
    scan.clause_bytes = train.clause_bytes
    scan.parts = train.parts
    scan.heldout_parts = heldout.parts
    return scan


def _tokenized(
    shard: Shard, index: int, tokenizer: Tokenizer, settings: CorpusSettings, scan: Scan
) -> Iterator[Lines]:
    """The shard's training lines and held-out lines. The number and form of its rows are noted in `scan`."""
    # The run's seed is not used, so that every run is scored on the same rows.
    random = np.random.default_rng(index)
    for rows in _chunks(shard):
        scan.rows += len(rows)
        scan.empty_rows += _count_empty(rows)
        if is_token_list(rows.type):
            if not scan.has_lists:
                scan.sentence = _sentence_among(rows)
            scan.has_lists = True
        elif rows.null_count < len(rows):
            scan.has_texts = True
        if settings.heldout_share:
            rows = _passages_of_lists(rows) if is_token_list(rows.type) else _passages_of_texts(rows)
        in_holdout = random.random(len(rows)) < settings.heldout_share
        for heldout, chosen in ((False, ~in_holdout), (True, in_holdout)):
            if chosen.any():
                chosen_rows = rows if chosen.all() else rows.filter(chosen)
                for tokens in _tokenize(chosen_rows, tokenizer):
                    yield Lines(tokens, heldout)


def _first_line(tokens: Tokens) -> list[str]:
    """The start of the first line that has a token, with each long token cut short."""
    from_first_token = dropwhile(lambda number: number == limits.BREAK, tokens.ids)
    line = takewhile(lambda number: number != limits.BREAK, from_first_token)
    return [tokens.words[number].as_py()[:60] for number in islice(line, FIRST_TOKENS)]


def _count_empty(rows: pa.Array) -> int:
    """The number of rows that are null, an empty list, or a text of nothing but white space."""
    if rows.null_count == len(rows):
        return len(rows)
    if is_token_list(rows.type):
        is_empty = pc.equal(rows.value_lengths(), 0)
    else:
        is_empty = pc.or_(pc.equal(rows, ""), pc.utf8_is_space(rows))
    return rows.null_count + is_empty.true_count


def _chunks(shard: Shard) -> Iterator[pa.Array]:
    """The shard's rows, in arrays of one type and of about `CHUNK_BYTES`, or of one batch if that is more."""
    waiting: list[pa.Array] = []
    size = 0
    for rows in batched(shard.rows()):
        if is_text(rows.type):
            rows = rows.cast(pa.large_string())
        if waiting and (size >= CHUNK_BYTES or rows.type != waiting[0].type):
            yield pa.concat_arrays(waiting)
            waiting = []
            size = 0
        waiting.append(rows)
        size += rows.nbytes
    if waiting:
        yield pa.concat_arrays(waiting)


def _sentence_among(rows: pa.Array) -> str | None:
    """One of the first tokens of these lists, if most of them hold several words."""
    tokens = rows.flatten()[:1000].drop_null().to_pylist()
    sentences = [token for token in tokens if " " in str(token).strip()]
    return sentences[0] if 2 * len(sentences) > len(tokens) else None


def _passages_of_lists(rows: pa.Array) -> pa.Array:
    """Cut very long lists of tokens into many short ones, so that a share of them can be held out."""
    rows = rows.drop_null()
    lengths = rows.value_lengths().to_numpy()
    edges = np.append(0, np.cumsum(lengths, dtype=np.int64))
    long_rows = np.flatnonzero(lengths > LONG_ROW_PASSAGES * PASSAGE_TOKENS)
    cuts = [np.arange(edges[row] + PASSAGE_TOKENS, edges[row + 1], PASSAGE_TOKENS) for row in long_rows]
    return pa.LargeListArray.from_arrays(np.sort(np.concatenate([edges, *cuts])), rows.flatten())


def _passages_of_texts(rows: pa.Array) -> pa.Array:
    """Cut very long texts into many short ones, so that a share of them can be held out."""
    longest_uncut = LONG_ROW_PASSAGES * PASSAGE_CHARACTERS
    if rows.null_count == len(rows) or pc.max(pc.utf8_length(rows)).as_py() <= longest_uncut:
        return rows
    passages: list[str | None] = []
    for text in rows.to_pylist():
        if text and len(text) > longest_uncut:
            passages += _stretches(text, PASSAGE_CHARACTERS)
        else:
            passages.append(text)
    return pa.array(passages, pa.large_string())


def _tokenize(rows: pa.Array, tokenizer: Tokenizer) -> Iterator[Tokens]:
    """The tokens of some texts or lists, with a line for each row. Progress is reported on the way."""
    if is_token_list(rows.type):
        yield Tokens.from_lists(rows)
        advance(rows.nbytes)
        return
    rows = rows.drop_null()
    if not len(rows):
        return
    lengths = pc.binary_length(rows).to_numpy()
    if lengths.max() > limits.MAX_ROW_BYTES:
        raise CorpusError(
            f"A row has {lengths.max():,} bytes; the limit is {limits.MAX_ROW_BYTES:,}. Add line breaks."
        )
    text = "\n".join([*rows.to_pylist(), ""])
    bytes_a_character = (int(lengths.sum()) + len(rows)) / len(text)
    for chunk in _stretches(text, CHUNK_BYTES):
        characters = CHARACTERS_A_REPORT.get(tokenizer.name, len(chunk))
        tokenized = []
        for lines in _stretches(chunk, characters, _LINE_END):
            tokenized.append(tokenizer.tokenize(lines))
            advance(round(len(lines) * bytes_a_character))
        yield Tokens.join(tokenized) if len(tokenized) > 1 else tokenized[0]


def _stretches(text: str, size: int, boundary: re.Pattern[str] = _SPACE) -> Iterator[str]:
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


class _PartWriter:
    """Collects tokens, and writes them out as a part whenever there are `PART_TOKENS` of them."""

    def __init__(self, scratch: Folder, prefix: str) -> None:
        self.scratch = scratch
        self.prefix = prefix
        self.parts: list[str] = []
        self.tokens = 0
        self.dictionary_rows = 0
        self.token_bytes = 0
        self.clause_bytes = 0
        self._waiting: list[Tokens] = []

    def add(self, tokens: Tokens) -> None:
        self._waiting.append(tokens)
        if sum(len(waiting.ids) for waiting in self._waiting) >= PART_TOKENS:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        tokens = Tokens.join(self._waiting)
        self._waiting = []
        lengths = pc.binary_length(tokens.words).to_numpy()
        if lengths.max(initial=0) > limits.MAX_TOKEN_BYTES:
            start = tokens.words[int(lengths.argmax())].as_py()[:30]
            raise CorpusError(
                f"The token that starts {start!r} has {lengths.max():,} bytes; the limit is "
                f"{limits.MAX_TOKEN_BYTES:,}. Remove it, or choose a tokenizer that cuts this text."
            )
        self.parts.append(f"{self.prefix}-{len(self.parts):05}")
        counts = write_part(self.scratch, self.parts[-1], tokens)
        self.tokens += int(counts.sum())
        self.token_bytes += int(counts @ lengths)
        self.clause_bytes += int(counts @ (lengths * are_clauses(tokens.words)))
        self.dictionary_rows += len(tokens.words)
