"""From what a user types to a row of the table."""

import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import W2VError

Key = str | int | np.integer
"""A word, or an item id. An integer stands for its decimal text, never for a row number."""

_SPELLING_WORDS = 200_000


class UnknownWordError(W2VError, KeyError):
    """A word is not in the vocabulary. Close spellings are looked for only when the message is read."""

    def __init__(self, word: str, vocabulary: Sequence[str] = (), tokens: Sequence[str] = ()) -> None:
        super().__init__(word)
        self.word, self.tokens, self._vocabulary = word, list(tokens), vocabulary

    @cached_property
    def suggestions(self) -> list[str]:
        return close_spellings(self.word, self._vocabulary)

    def __str__(self) -> str:
        message = f"{self.word!r} is not in the vocabulary."
        if len(self.tokens) > 1:
            message += f" The model's tokenizer cuts it into {', '.join(map(repr, self.tokens[:12]))}."
        if self.suggestions:
            message += f" Close spellings: {', '.join(map(repr, self.suggestions))}."
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.word, self.suggestions, self.tokens)


class Keys:
    """The vocabulary with the tokenizer that made it. All strategies of a model share one."""

    def __init__(self, words: list[str], tokenizer: Tokenizer) -> None:
        self.words, self.tokenizer = words, tokenizer

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def find(self, key: Key) -> int | None:
        """The row of the key as written, else of the one token that the tokenizer makes of it."""
        text = _text(key)
        row = self.rows.get(text)
        return self.find_as_token(text) if row is None else row

    def find_as_token(self, text: str) -> int | None:
        if self.tokenizer.name == "keys":
            return None
        tokens = self._split(text)
        return self.rows.get(tokens[0]) if len(tokens) == 1 else None

    def row(self, key: Key) -> int:
        row = self.find(key)
        if row is None:
            text = _text(key)
            tokens = [] if self.tokenizer.name == "keys" else self._split(text)
            raise UnknownWordError(text, self.words, tokens)
        return row

    def tokens(self, text: str) -> list[str]:
        """The tokens of a text, known or not. A text that is itself a key is one token."""
        return [text] if text in self.rows else self._split(text)

    def _split(self, text: str) -> list[str]:
        name = self.tokenizer.name
        if name == "keys":
            return text.split()
        if name == "words" and (word := unicodedata.normalize("NFC", text)).isalnum():
            # One plain word needs no Arrow arrays, the first of which takes longer than a whole query.
            return [unicodedata.normalize("NFC", word.lower())]
        if name == "huggingface":
            # Byte-level tokenizers spell a whole word with the space before it.
            spaced = self.tokenizer.split(" " + text)
            return min(spaced, self.tokenizer.split(text), key=len)
        return self.tokenizer.split(text)


def close_spellings(word: str, vocabulary: Sequence[str], n: int = 5) -> list[str]:
    """Frequent words spelled nearly like `word`, closest first. Hangul is compared letter by letter."""
    from difflib import SequenceMatcher

    wanted = _letters(word)
    if not 0 < len(wanted) <= 200:
        return []
    matcher = SequenceMatcher(b=wanted, autojunk=False)
    letters, size = set(wanted), len(wanted)
    close = []
    for rank, other in enumerate(vocabulary[:_SPELLING_WORDS]):
        spelled = _letters(other)
        if abs(len(spelled) - size) <= 2 and len(letters.symmetric_difference(spelled)) <= 3:
            matcher.set_seq1(spelled)
            if matcher.quick_ratio() >= 0.7 and (ratio := matcher.ratio()) >= 0.7:
                close.append((-ratio, rank, other))
    return [other for _, _, other in sorted(close)[:n]]


def _letters(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFD", word.casefold())


def _text(key: Key) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, int | np.integer):
        return str(key)
    raise TypeError(f"A key is a string or an integer id, not {type(key).__name__}: {key!r}")
