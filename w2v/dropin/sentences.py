"""Reading gensim's sentences: counting them, and encoding them as ids no more often than they change."""

from __future__ import annotations

import itertools
import os
import struct
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

import numpy as np
from gensim.models.word2vec import LineSentence, PathLineSentences, Text8Corpus

from w2v.config.limits import BREAK

Sentences = Iterable[Iterable[Any]]
BLOCK = 1 << 20
"""The ids that are handled at once."""
BATCH = 1 << 12
"""The tokens that are looked up at once. They stay in the CPU's cache meanwhile."""
BYTES_IN_MEMORY = 1 << 23
"""A stream that is longer than this moves to a temporary file."""
UNKNOWN = BREAK - 1
"""The id of a token outside the vocabulary, until it is dropped."""
_FILES_OF: dict[type, Callable[[Any], list[Any]]] = {
    LineSentence: lambda reader: [reader.source],
    PathLineSentences: lambda reader: reader.input_files,
    Text8Corpus: lambda reader: [reader.fname],
}


class Stream:
    """Sentences as ids, with a `BREAK` after each. gensim's corpora may be larger than memory."""

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self.length = 0
        """The number of ids stored, including breaks."""
        self._counts = np.zeros(-UNKNOWN, np.int64)
        """The occurrences of `UNKNOWN`, of `BREAK`, and then of each word."""
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for ids in blocks:
            self._append(ids)
        self.lines = int(self._counts[BREAK - UNKNOWN])
        self.tokens = int(self._counts.sum()) - self.lines
        """The number of tokens read, including unknown ones."""

    def occurrences(self, words: int) -> np.ndarray:
        """How often each of the first `words` ids occurs."""
        known = self._counts[-UNKNOWN:][:words]
        return np.pad(known, (0, words - len(known)))

    def read_into(self, start: int, out: np.ndarray) -> None:
        self._file.seek(4 * start)
        out[:] = np.frombuffer(self._file.read(out.nbytes), np.int32)

    def blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, self.length, BLOCK):
            ids = np.empty(min(BLOCK, self.length - start), np.int32)
            self.read_into(start, ids)
            yield ids

    def _append(self, ids: np.ndarray) -> None:
        counts = np.bincount(ids - UNKNOWN, minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        self.length += self._file.write(ids[ids != UNKNOWN].data) // 4


class _Counted(NamedTuple):
    """A corpus as counting has encoded it, before there was a vocabulary."""

    fingerprint: Hashable
    stream: Stream
    tokens: list[Any]
    """The token of each id in the stream."""

    def renumbered(self, rows: dict[Any, int]) -> Iterator[np.ndarray]:
        known = map(rows.get, self.tokens, itertools.repeat(UNKNOWN))
        row_of = np.fromiter(itertools.chain(known, [BREAK]), np.int32)  # `BREAK` is −1, the last entry
        return (row_of[ids] for ids in self.stream.blocks())


class _Encoded(NamedTuple):
    """A corpus as it was last trained."""

    fingerprint: Hashable
    """The fingerprint of the corpus and the vocabulary together."""
    stream: Stream
    corpus_id: int


class Reader:
    """One model's reading. It keeps the latest stream while the corpus and the vocabulary stay the same."""

    def __init__(self) -> None:
        self._counted: _Counted | None = None
        self._encoded: _Encoded | None = None

    def count(self, corpus: Sentences, sentences: Sentences) -> tuple[dict[Any, int], int]:
        """Each token's count, and the number of sentences. `sentences` is a pass over `corpus`.

        A corpus that can be recognized again is encoded in the same pass, with ids in order of appearance.
        """
        self._counted = None
        of_corpus = fingerprint(corpus)
        if of_corpus is None:
            lines = itertools.count()
            numbered = zip(sentences, lines, strict=False)
            counted = Counter(itertools.chain.from_iterable(sentence for sentence, _ in numbered))
            return defaultdict(int, counted), next(lines)
        numbers: dict[Any, int] = defaultdict(itertools.count().__next__)
        stream = Stream(_id_blocks(sentences, partial(_values, numbers)))
        tokens = list(numbers)
        numbers.clear()
        self._counted = _Counted(of_corpus, stream, tokens)
        counts = zip(tokens, stream.occurrences(len(tokens)).tolist(), strict=True)
        return defaultdict(int, counts), stream.lines

    def encode(
        self, corpus: Sentences, sentences: Sentences, rows: dict[Any, int], words: int, may_be_new: bool
    ) -> Stream:
        """The corpus as the ids in `rows` that are under `words`. `sentences` is read only if need be.

        `may_be_new` is false if none of the user's code has run since the last epoch on this corpus.
        """
        counted, encoded = self._counted, self._encoded
        if encoded and encoded.corpus_id == id(corpus) and not may_be_new:
            return encoded.stream
        self._counted = self._encoded = None
        of_corpus = fingerprint(corpus)
        with_vocabulary = None if of_corpus is None else (of_corpus, hash(tuple(rows)), words)
        if encoded and encoded.fingerprint == with_vocabulary:
            stream = encoded.stream
        else:
            if counted and counted.fingerprint == of_corpus:
                blocks = counted.renumbered(rows)
            else:
                unknowns = itertools.repeat(UNKNOWN)
                blocks = _id_blocks(sentences, lambda tokens: map(rows.get, tokens, unknowns))
            stream = Stream(np.where(ids < words, ids, UNKNOWN) for ids in blocks)
        if with_vocabulary:
            self._encoded = _Encoded(with_vocabulary, stream, id(corpus))
        return stream


def fingerprint(corpus: Any) -> Hashable | None:
    """A value that changes with the corpus, at a fraction of the cost of encoding it.

    It is None if each pass may give other sentences, as random walks do. Any subclass may be such a corpus.
    """
    plain = {list, tuple, np.ndarray}
    if type(corpus) in plain and set(map(type, corpus)) <= plain:
        return hash(tuple(map(hash, map(tuple, corpus))))
    if type(corpus) not in _FILES_OF:
        return None
    paths = _FILES_OF[type(corpus)](corpus)
    if not all(isinstance(path, str | os.PathLike) and os.path.isfile(path) for path in paths):
        return None
    versions = [(file.st_ino, file.st_size, file.st_mtime_ns) for file in map(os.stat, paths)]
    return type(corpus).__name__, repr(vars(corpus)), tuple(versions)


def read_ahead(sentences: Iterator[Iterable[Any]], tokens: float) -> tuple[list[list[Any]], bool]:
    """Copy sentences until they hold this many tokens. Also returns whether the corpus ended before that."""
    head = []
    for sentence in sentences:
        head.append(list(sentence))
        tokens -= len(head[-1])
        if tokens <= 0:
            return head, False
    return head, True


def _id_blocks(sentences: Sentences, ids_of: Callable[[list[Any]], Iterable[int]]) -> Iterator[np.ndarray]:
    """Sentences as arrays of about `BLOCK` ids, with a `BREAK` after each. `ids_of` looks tokens up."""

    def encoded(tokens: list[Any], ends: list[int]) -> np.ndarray:
        packed = struct.pack(f"{len(tokens)}i", *ids_of(tokens))  # twice as fast as `np.fromiter`
        return np.insert(np.frombuffer(packed, np.int32), ends, BREAK)

    batches = itertools.starmap(encoded, _batches(sentences))
    while block := list(itertools.islice(batches, BLOCK // BATCH)):
        yield np.concatenate(block)


def _batches(sentences: Sentences) -> Iterator[tuple[list[Any], list[int]]]:
    """The tokens of whole sentences, about `BATCH` at a time, and the place at which each sentence ends."""
    tokens: list[Any] = []
    ends: list[int] = []
    for sentence in sentences:
        tokens.extend(sentence)
        ends.append(len(tokens))
        if len(tokens) + len(ends) >= BATCH:
            yield tokens, ends
            tokens, ends = [], []
    if ends:
        yield tokens, ends


def _values(mapping: dict[Any, int], keys: list[Any]) -> Iterable[int]:
    """The value of each key. `itemgetter` is the fastest loop, but needs two keys to give a tuple."""
    return itemgetter(*keys)(mapping) if len(keys) > 1 else [mapping[key] for key in keys]
