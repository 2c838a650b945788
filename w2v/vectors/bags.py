"""Turns texts, or lists of tokens, into bags of words: how often each text has each token."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from w2v.config.limits import BREAK
from w2v.corpus.joining import with_phrases
from w2v.corpus.tokens import Tokens
from w2v.errors import SettingsError
from w2v.vectors.keys import Keys
from w2v.vectors.symbols import bare

if TYPE_CHECKING:
    from scipy.sparse import csr_array

UNKNOWN = -1
BATCH_CHARACTERS = 1 << 20
BATCH_TEXTS = 1 << 13
"""A batch ends at either limit. A token in a list counts as six characters."""
Text = str | list[Any]


class Bags(NamedTuple):
    counts: csr_array
    """How often each text has each token, [texts, tokens]. A token may have several entries in a row."""
    tokens: list[str]
    rows: np.ndarray
    """Each token's row in the vocabulary, or `UNKNOWN`."""

    @classmethod
    def of(cls, tokens: list[str], rows: np.ndarray, ids: np.ndarray, ends: np.ndarray) -> Bags:
        """The bags of texts that lie end to end in `ids`, as places in `tokens`, and stop at `ends`."""
        from scipy.sparse import csr_array

        entries = np.ones(len(ids), np.float32), ids, np.append(0, ends).astype(np.int32)
        return cls(csr_array(entries, (len(ends), len(tokens))), tokens, rows)


class BagMaker:
    """Cuts texts as a model's corpus was cut, and looks their tokens up."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def __call__(self, texts: Sequence[Text]) -> Bags:
        """The bags of a batch from `in_batches`, which holds either texts or lists."""
        are_lists = bool(texts) and isinstance(texts[0], list)
        if are_lists:
            tokens, lines = (
                Tokens.from_lists(pa.array(texts, pa.list_(pa.string()))),
                np.ones(len(texts), int),
            )
        else:
            tokens, lines = self._tokenized(texts)
        for first_words, second_words in self._phrases:
            tokens = with_phrases(tokens, first_words, second_words)
        is_break = tokens.ids == BREAK
        tokens_before_break = np.flatnonzero(is_break) - np.arange(np.count_nonzero(is_break))
        words = tokens.words.to_pylist()
        rows = self._rows(words, are_lists)
        return Bags.of(words, rows, tokens.ids[~is_break], tokens_before_break[np.cumsum(lines) - 1])

    def _tokenized(self, texts: Sequence[Any]) -> tuple[Tokens, np.ndarray]:
        """The tokens of all the texts, and each text's number of lines."""
        if self._keys.tokenizer.name == "keys" and any(
            " " in text and text in self._keys.rows for text in texts
        ):
            # A text that is one key, such as `whole milk`, stays whole.
            lists = [[text] if text in self._keys.rows else text.split() for text in texts]
            return Tokens.from_lists(pa.array(lists, pa.list_(pa.string()))), np.ones(len(texts), int)
        tokens = self._keys.tokenizer.tokenize("\n".join([*texts, ""]))
        lines = np.ones(len(texts), int)
        if np.count_nonzero(tokens.ids == BREAK) > len(texts):
            lines += [text.count("\n") + text.count("\r") for text in texts]
        return tokens, lines

    def _rows(self, tokens: list[str], are_lists: bool) -> np.ndarray:
        """The row of each token. One that no tokenizer of the model's has spelled gets a second try."""
        keys, row_of = self._keys, self._keys.rows.get
        rows = np.array([row_of(token, UNKNOWN) for token in tokens], np.intp)
        is_as_written = keys.tokenizer.name == "keys"
        if is_as_written == are_lists:
            return rows
        for place in np.flatnonzero(rows == UNKNOWN):
            token = tokens[place]
            if is_as_written:  # another tool's vectors: `King,` is `King`, or else `king`
                row = row_of(bare(token), row_of(bare(token).lower()))
            else:
                row = (
                    keys.find(token)
                    if keys.tokenizer.name in ("words", "cased") and not token.islower()
                    else None
                )
            rows[place] = UNKNOWN if row is None else row
        return rows

    @cached_property
    def _phrases(self) -> list[list[pa.Array]]:
        """The first and the second words of each pass's phrases."""
        passes = filter(None, self._keys.tokenizer.phrases)
        return [
            [pa.array(words, pa.large_string()) for words in zip(*pairs, strict=True)] for pairs in passes
        ]


def in_batches(texts: Iterable[Any]) -> Iterator[list[Text]]:
    """The texts in batches of bounded size, each of only texts or only lists. A missing text is empty."""
    batch: list[Text] = []
    size = 0
    for entry in _entries(texts):
        text = entry if type(entry) is str else _as_text(entry)
        if batch and (
            size >= BATCH_CHARACTERS or len(batch) >= BATCH_TEXTS or type(text) is not type(batch[0])
        ):
            yield batch
            batch, size = [], 0
        batch.append(text)
        size += len(text) if type(text) is str else 6 * len(text)
    if batch:
        yield batch


def _entries(texts: Any) -> Iterable[Any]:
    """The rows of a column. A table would give its titles, so it must have only one."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return (
            row
            for start in range(0, len(texts), BATCH_TEXTS)
            for row in texts[start : start + BATCH_TEXTS].to_pylist()
        )
    if isinstance(texts, np.ndarray) and texts.shape[1:] == (1,):
        return texts[:, 0]
    columns = getattr(texts, "column_names", getattr(texts, "columns", None))
    if columns is not None and len(columns) == 1:
        return _entries(texts[columns[0]])
    if columns is not None or isinstance(texts, dict | bytes) or not isinstance(texts, Iterable):
        raise SettingsError(f"Give a list, a column or a stream of texts, not a {type(texts).__name__}.")
    return texts


def _as_text(entry: Any) -> Text:
    """A text or a list of tokens, as the corpus's reader takes a row."""
    from w2v.corpus.sources.values import as_key, as_row, is_missing  # only for what is no plain text

    entry = as_row(entry)
    if isinstance(entry, str) or is_missing(entry):
        return str(entry) if isinstance(entry, str) else ""
    try:
        if isinstance(entry, bytes | dict):
            raise TypeError
        return [token if type(token) is str else as_key(token) for token in entry]
    except (TypeError, ValueError):
        raise SettingsError(f"Each text is a string or a list of tokens, and one is {entry!r:.60}.") from None
