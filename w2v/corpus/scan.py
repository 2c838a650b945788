"""The one pass over the raw rows, which tokenizes a shard.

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
from w2v.corpus.passages import LineLots, Passages, split_by_lot, stretches
from w2v.corpus.sources.cells import is_text, is_token_list
from w2v.corpus.sources.columns import KeyShard, Shard, batched
from w2v.corpus.tokenizers import Tokenizer, are_clauses
from w2v.corpus.tokens import Tokens
from w2v.corpus.vocabulary import read_part, write_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder

CHUNK_BYTES = 1 << 20
"""The text that is tokenized at once. It is little enough that its arrays stay in the CPU's cache."""
PART_TOKENS = 1 << 23
"""The tokens that a task holds before it writes them out. This bounds its memory."""
CHARACTERS_A_REPORT = {"korean": 1 << 12, "huggingface": 1 << 18}
"""How much text a slow tokenizer is given between two reports of progress. It gets whole lines."""
_LINE_END = re.compile(r"[\n\r]")
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\d+)""")
_LIST = re.compile(rf"\[({_ITEM.pattern})((, ?| )({_ITEM.pattern}))*\]$")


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
    """The names of the training parts, in order, as `read_part` takes them."""
    heldout_parts: list[str] = field(default_factory=list)
    """The names of the held-out parts. Texts and lists have none until `hold_out` splits their parts."""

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
    tokenizer: Tokenizer, settings: CorpusSettings, folder: Folder, numbered: tuple[int, Shard | KeyShard]
) -> Scan:
    """Tokenize a shard, which comes with its index, and write its parts into `folder`."""
    index, shard = numbered
    scan = Scan()
    train = _PartWriter(folder, f"train-{index:05}")
    heldout = _PartWriter(folder, f"heldout-{index:05}")
    if isinstance(shard, KeyShard):
        scan.has_lists = True
        for lines in shard.lines(settings.heldout_share):
            (heldout if lines.heldout else train).add(lines.tokens)
            scan.rows += lines.rows + lines.empty_rows
            scan.empty_rows += lines.empty_rows
    else:
        for tokens, lots in _tokenized(shard, index, tokenizer, cuts_long_rows(tokenizer, settings), scan):
            train.add(tokens, lots)
    train.flush()
    heldout.flush()
    scan.first_line = train.first_line
    scan.tokens = train.tokens
    scan.dictionary_rows = train.dictionary_rows
    scan.token_bytes = train.token_bytes
    scan.clause_bytes = train.clause_bytes
    scan.parts = train.parts
    scan.heldout_parts = heldout.parts
    return scan


def cuts_long_rows(tokenizer: Tokenizer, settings: CorpusSettings) -> bool:
    """Whether a long row is tokenized passage by passage. Before version 3, only a holdout asked for that."""
    return tokenizer.version >= 3 or settings.heldout_share > 0


def hold_out(folder: Folder, target: Folder, share: float, part: str) -> Scan:
    """Write a part of texts or lists anew in `target`, as a training part and a held-out one.

    The result has only the parts' names and sizes.
    """
    train, heldout = split_by_lot(read_part(folder, part), folder.read_table(f"{part}.lots"), share)
    tokens = int(write_part(target, part, train).sum())
    scan = Scan(tokens=tokens, dictionary_rows=len(train.words), parts=[part])
    if len(heldout.ids):
        scan.heldout_parts = [part.replace("train", "heldout")]
        write_part(target, scan.heldout_parts[0], heldout)
    return scan


def _tokenized(
    shard: Shard, index: int, tokenizer: Tokenizer, cut_long_rows: bool, scan: Scan
) -> Iterator[tuple[Tokens, pa.Table]]:
    """Stretches of the shard's tokens, with their lots. The number and form of its rows go into `scan`."""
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
            if not scan.has_texts and tokenizer.version >= 3:
                _refuse_lists_as_text(rows, tokenizer)
            scan.has_texts = True
            _check_lengths(rows)
        passages = Passages.of(rows) if cut_long_rows else Passages.whole(rows)
        yield from _tokenize(passages, random.random(len(passages.rows)), tokenizer)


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


def _refuse_lists_as_text(texts: pa.Array, tokenizer: Tokenizer) -> None:
    """Refuse lists that were saved as text, as in a CSV file, if tokenizing would change their items."""
    first_texts = list(filter(None, texts[:100].to_pylist()))
    lists = [text for text in first_texts if _LIST.match(text)]
    if 2 * len(lists) <= len(first_texts):
        return
    for text in lists:
        items = [single or double or number for single, double, number in _ITEM.findall(text[:10_000])]
        if tokenizer.split(text[:10_000])[: len(items)] != items:
            raise CorpusError(
                f"The rows are lists that were saved as text, such as {text[:60]}, and the tokenizer would "
                "cut or change their items. Turn them into lists again with ast.literal_eval, and train on "
                "those, or save them as Parquet or JSON Lines."
            )


def _check_lengths(texts: pa.Array) -> None:
    longest = pc.max(pc.binary_length(texts)).as_py()
    if longest > limits.MAX_ROW_BYTES:
        raise CorpusError(
            f"A row has {longest:,} bytes; the limit is {limits.MAX_ROW_BYTES:,}. Add line breaks."
        )


def _tokenize(
    passages: Passages, lots: np.ndarray, tokenizer: Tokenizer
) -> Iterator[tuple[Tokens, pa.Table]]:
    """Stretches of the tokens of some passages, with their lots. Progress is reported on the way."""
    is_valid = passages.rows.is_valid().to_numpy(zero_copy_only=False)
    rows, lots, is_cut = passages.rows.drop_null(), lots[is_valid], passages.is_cut[is_valid]
    if not len(rows):
        return
    if is_token_list(rows.type):
        yield LineLots(lots, is_cut, np.ones(len(rows), int)).take(Tokens.from_lists(rows))
        advance(rows.nbytes)
        return
    texts = rows.to_pylist()
    line_lots = LineLots(lots, is_cut, np.array([1 + text.count("\n") + text.count("\r") for text in texts]))
    text = "\n".join([*texts, ""])
    del texts  # a row may be a whole corpus
    bytes_a_character = (pc.sum(pc.binary_length(rows)).as_py() + len(rows)) / len(text)
    for chunk in stretches(text, CHUNK_BYTES):
        characters = CHARACTERS_A_REPORT.get(tokenizer.name, len(chunk))
        tokenized = []
        for lines in stretches(chunk, characters, _LINE_END):
            tokenized.append(tokenizer.tokenize(lines))
            advance(round(len(lines) * bytes_a_character))
        yield line_lots.take(Tokens.join(tokenized) if len(tokenized) > 1 else tokenized[0])


class _PartWriter:
    """Collects tokens, and writes them out as a part whenever there are `PART_TOKENS` of them."""

    def __init__(self, folder: Folder, prefix: str) -> None:
        self.folder = folder
        self.prefix = prefix
        self.parts: list[str] = []
        self.first_line: list[str] = []
        self.tokens = 0
        self.dictionary_rows = 0
        self.token_bytes = 0
        self.clause_bytes = 0
        self._waiting: list[Tokens] = []
        self._lots: list[pa.Table] = []

    def add(self, tokens: Tokens, lots: pa.Table | None = None) -> None:
        self.first_line = self.first_line or _first_line(tokens)
        self._waiting.append(tokens)
        if lots is not None:
            self._lots.append(lots)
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
        counts = write_part(self.folder, self.parts[-1], tokens)
        if self._lots:
            self.folder.write_table(f"{self.parts[-1]}.lots", pa.concat_tables(self._lots))
            self._lots = []
        self.tokens += int(counts.sum())
        self.token_bytes += int(counts @ lengths)
        self.clause_bytes += int(counts @ (lengths * are_clauses(tokens.words)))
        self.dictionary_rows += len(tokens.words)
