"""The encoded corpus: a vocabulary, and one long stream of word ids kept in parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK
from w2v.corpus.account import Account
from w2v.corpus.tokenizers import Tokenizer
from w2v.io.arrays import fill
from w2v.io.folder import Folder

VOCABULARY = "vocabulary.arrow"
HELDOUT_TOKENS = 1 << 22
"""Scoring needs no more held-out tokens than this."""


@dataclass(frozen=True)
class EncodedCorpus:
    """A description of an encoded corpus, whose data stay in `folder` until they are read."""

    folder: Folder
    key: str
    """A digest of the content and of the settings that encoded it."""
    name: str
    """The source's name, for messages and reports. It is not part of `key`."""
    tokenizer: Tokenizer
    """The tokenizer that cut the corpus, with the phrases that were joined."""
    rows: int
    """The number of rows that were read from the source."""
    tokens: int
    """The number of tokens in an epoch, before rare words are dropped and frequent ones subsampled.

    A phrase counts as one token, and the holdout is not counted.
    """
    vocab_size: int
    parts: dict[str, int]
    """The training stream's files of little-endian int32 ids, in order, with the number of ids in each."""
    heldout_parts: dict[str, int]
    """The files of the holdout, in the same form."""
    account: Account | None = None
    """What was read and kept. A corpus that an earlier release cached has none."""

    def to_json(self) -> dict[str, Any]:
        # A missing account is left out, since an earlier release's digest covers only the other fields.
        return {name: value for name, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        # The first release stored no version.
        tokenizer = Tokenizer(**{"version": 1} | data["tokenizer"])
        account = Account(**data["account"]) if "account" in data else None
        return replace(cls(**data), folder=Folder(**data["folder"]), tokenizer=tokenizer, account=account)

    def sentences(self, noun: str = "word") -> list[str]:
        """A description for the terminal."""
        if self.account:
            return self.account.sentences(noun)
        return [f"Corpus: {self.rows:,} rows, {self.tokens:,} tokens, {self.vocab_size:,} {noun}s"]

    @property
    def length(self) -> int:
        """The number of ids in the stream: one for each token of the vocabulary, and for each line break."""
        return sum(self.parts.values())

    def words(self) -> list[str]:
        """Read the vocabulary's words from `folder`, in order of id."""
        return read_vocabulary(self.folder)["word"].to_pylist()

    def counts(self) -> np.ndarray:
        """Read each word's count in the training text, in order of id.

        In continued training, the counts of the earlier model are included.
        """
        return read_vocabulary(self.folder)["count"].to_numpy().copy()

    def read_into(self, start: int, out: np.ndarray) -> None:
        """Fill the int32 array `out` with the stream's ids from position `start` on. Enough must remain."""
        names, edges = self._layout
        part = int(np.searchsorted(edges, start, "right")) - 1
        while len(out):
            size = min(len(out), edges[part + 1] - start)
            with _in_use(self.folder), self.folder.open_unchanging(names[part]) as file:
                fill(out[:size], file, 4 * int(start - edges[part]))
            start += size
            out = out[size:]
            part += 1

    def ids(self) -> np.ndarray:
        """The whole stream, for corpora that fit in memory."""
        ids = np.empty(self.length, np.int32)
        self.read_into(0, ids)
        return ids

    def heldout_ids(self, whole_lines: bool = False) -> np.ndarray:
        """Up to `HELDOUT_TOKENS` ids of the holdout, taken equally from the start of each part.

        With `whole_lines`, a line that this limit would cut short is left out.
        """
        starts = [np.zeros(0, np.int32)]
        for name in self.heldout_parts:
            share = HELDOUT_TOKENS // len(self.heldout_parts)
            with _in_use(self.folder), self.folder.open(name) as file:
                ids = np.frombuffer(file.read(4 * share), np.int32)
            if whole_lines:
                last_break = np.flatnonzero(ids == BREAK).max(initial=-1)
                ids = ids[: last_break + 1]
            starts.append(ids)
        return np.concatenate(starts)

    @cached_property
    def _layout(self) -> tuple[list[str], np.ndarray]:
        """The parts' names, and the positions in the stream at which they start and end."""
        return list(self.parts), np.cumsum([0, *self.parts.values()])


def write_vocabulary(folder: Folder, table: pa.Table) -> None:
    """Store a table with the columns `word` and `count` as the folder's vocabulary."""
    folder.write_table(VOCABULARY, table)


def read_vocabulary(folder: Folder) -> pa.Table:
    """The folder's vocabulary. A word's id is its row."""
    with _in_use(folder):
        return folder.read_table(VOCABULARY)


@contextmanager
def _in_use(folder: Folder) -> Iterator[None]:
    """Name the cause if a file of this encoded corpus is missing or too short."""
    try:
        yield
    except EOFError as error:
        raise OSError(f"A file of the encoded corpus {folder} was cut short") from error
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"The encoded corpus {folder} was removed from the cache while it was in use. "
            "The next run encodes it again"
        ) from error
