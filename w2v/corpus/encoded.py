"""The encoded corpus: a vocabulary, and one long stream of word ids kept in parts."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK
from w2v.corpus.tokenizers import Tokenizer
from w2v.io.folder import Folder

VOCABULARY = "vocabulary.arrow"
HELDOUT_TOKENS = 1 << 22
"""Scoring needs no more held-out tokens than this."""


@dataclass(frozen=True)
class EncodedCorpus:
    folder: Folder
    key: str
    """A digest of the content and of the settings that encoded it."""
    name: str
    tokenizer: Tokenizer
    rows: int
    tokens: int
    """In an epoch, before any are dropped."""
    vocab_size: int
    parts: dict[str, int]
    """The files of little-endian int32 ids, in order, with their lengths."""
    heldout_parts: dict[str, int]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        tokenizer = Tokenizer(**{"version": 1} | data["tokenizer"])
        return replace(cls(**data), folder=Folder(**data["folder"]), tokenizer=tokenizer)

    @property
    def length(self) -> int:
        """Of the stream: the tokens in the vocabulary, and the line breaks."""
        return sum(self.parts.values())

    def words(self) -> list[str]:
        return read_vocabulary(self.folder)["word"].to_pylist()

    def counts(self) -> np.ndarray:
        return read_vocabulary(self.folder)["count"].to_numpy().copy()

    def read_into(self, start: int, out: np.ndarray) -> None:
        """Fill `out` from the stream, from `start` on."""
        names, edges = self._layout
        part = int(np.searchsorted(edges, start, "right")) - 1
        while len(out):
            size = min(len(out), edges[part + 1] - start)
            with self.folder.open(names[part]) as file:
                file.seek(4 * (start - edges[part]))
                if file.readinto(out[:size].view(np.uint8)) != 4 * size:
                    raise OSError(f"{self.folder}/{names[part]} was cut short")
            start, out, part = start + size, out[size:], part + 1

    def ids(self) -> np.ndarray:
        """The whole stream, for corpora that fit in memory."""
        ids = np.empty(self.length, np.int32)
        self.read_into(0, ids)
        return ids

    def heldout_ids(self, whole_lines: bool = False) -> np.ndarray:
        """The start of each held-out part."""
        ids = [np.zeros(0, np.int32)]
        for name in self.heldout_parts:
            share = HELDOUT_TOKENS // len(self.heldout_parts)
            with self.folder.open(name) as file:
                ids.append(np.frombuffer(file.read(4 * share), np.int32))
            if whole_lines:
                ids[-1] = ids[-1][: np.flatnonzero(ids[-1] == BREAK).max(initial=-1) + 1]
        return np.concatenate(ids)

    @cached_property
    def _layout(self) -> tuple[list[str], np.ndarray]:
        return list(self.parts), np.cumsum([0, *self.parts.values()])


def write_vocabulary(folder: Folder, table: pa.Table) -> None:
    """Store a table with the columns `word` and `count` as the folder's vocabulary."""
    folder.write_table(VOCABULARY, table)


def read_vocabulary(folder: Folder) -> pa.Table:
    """The folder's vocabulary. A word's id is its row."""
    return folder.read_table(VOCABULARY)
