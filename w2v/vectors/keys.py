"""Finding the row of a key that a user typed, and explaining why there is none."""

import re
import unicodedata
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import W2VError

Key = str | int | np.integer
"""A word, or an item id. An integer stands for its decimal text, never for a row number."""

_SPELLING_WORDS = 200_000
"""Close spellings are looked for among this many of the most frequent words."""


class UnknownWordError(W2VError, KeyError):
    """A word is not in the vocabulary. Close spellings are looked for only when the message is read."""

    def __init__(
        self, word: str, vocabulary: Sequence[str] = (), tokens: Sequence[str] = (), note: str = ""
    ) -> None:
        super().__init__(word)
        self.word = word
        self.tokens = list(tokens)
        """The tokens into which the model's tokenizer cuts the word."""
        self._vocabulary = vocabulary
        self._note = note

    @cached_property
    def suggestions(self) -> list[str]:
        """Up to five words of the vocabulary that are spelled nearly like the word, closest first."""
        return close_spellings(self.word, self._vocabulary)

    def __str__(self) -> str:
        message = f"{self.word!r} is not in the vocabulary. {self._note}".strip()
        if len(self.tokens) > 1:
            message += f" The model's tokenizer cuts it into {', '.join(map(repr, self.tokens[:12]))}."
        if self.suggestions:
            message += f" Close spellings: {', '.join(map(repr, self.suggestions))}."
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the suggestions in place of the whole vocabulary."""
        return type(self), (self.word, self.suggestions, self.tokens, self._note)


class Keys:
    """The vocabulary with the tokenizer that made it. All strategies of a model share one."""

    def __init__(self, words: list[str], tokenizer: Tokenizer) -> None:
        self.words = words
        self.tokenizer = tokenizer
        self._note = ""

    def with_note(self, note: str) -> "Keys":
        """A copy that adds this note to its errors about unknown words."""
        noted = copy(self)
        noted._note = note
        return noted

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each word."""
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def find(self, key: Key) -> int | None:
        """The row of the key as written, else of the one token that the tokenizer makes of it, else None."""
        text = _text(key)
        row = self.rows.get(text)
        return self.find_as_token(text) if row is None else row

    def find_as_token(self, text: str) -> int | None:
        """The row of the token that the tokenizer makes of the text, or None unless it is one known token."""
        tokens = self._tokens_of_key(text)
        return self.rows.get(tokens[0]) if len(tokens) == 1 else None

    def parts(self, key: Key, ngrams: bool) -> list[int | str]:
        """The parts whose mean is the key's vector, or an empty list if the key has no vector.

        A part is the row of a known token, or the text of an unseen one. Unseen tokens have vectors only if
        the model has `ngrams`. Without them, only the morphemes of a Korean word may be averaged.
        """
        text = _text(key)
        if text in self.rows:
            return [self.rows[text]]
        tokens = self._tokens_of_key(text) or [text]
        parts: list[int | str] = [self.rows.get(token, token) for token in tokens]
        if ngrams:
            return parts
        all_known = all(token in self.rows for token in tokens)
        if all_known and (len(parts) == 1 or self.tokenizer.name == "korean"):
            return parts
        return []

    def _tokens_of_key(self, text: str) -> list[str]:
        """The tokens of one key. A model that takes its keys as written can only join a phrase."""
        if self.tokenizer.name != "keys":
            return self._split(text)
        if not self.tokenizer.phrases:
            return []
        tokens = self._split(text)
        return tokens if len(tokens) == 1 else []

    def row(self, key: Key) -> int:
        """The row that `find` gives. Raises UnknownWordError if there is none."""
        row = self.find(key)
        if row is None:
            raise self.unknown(key)
        return row

    def unknown(self, key: Key) -> UnknownWordError:
        """The error to raise for a key that is not in the vocabulary."""
        text = _text(key)
        return UnknownWordError(text, self.words, self._tokens_of_key(text), self._note)

    def tokens(self, text: str) -> list[str]:
        """The tokens of a text, known or not, with phrases joined. A text that is a key is one token."""
        return [text] if text in self.rows else self._split(text)

    def _split(self, text: str) -> list[str]:
        """Tokenize a text and join its phrases."""
        return self.tokenizer.joined(self._cut(text))

    def _cut(self, text: str) -> list[str]:
        """Tokenize a text, without joining phrases."""
        name = self.tokenizer.name
        if name == "keys":
            return text.split()
        if name == "words":
            word = unicodedata.normalize("NFC", text)
            if word.isalnum():
                # One plain word needs no Arrow arrays, the first of which takes longer than a whole query.
                return [unicodedata.normalize("NFC", word.lower())]
        if name == "huggingface":
            # Byte-level tokenizers spell a whole word with the space before it.
            spaced = self.tokenizer.split(" " + text)
            return min(spaced, self.tokenizer.split(text), key=len)
        return self.tokenizer.split(text)


def close_spellings(word: str, vocabulary: Sequence[str], n: int = 5) -> list[str]:
    """Up to `n` frequent words that are spelled nearly like `word`, closest first.

    A word with different digits is never suggested: that is another id, however close its spelling.
    """
    from difflib import SequenceMatcher

    wanted = _letters(word)
    digits = re.findall(r"\d", wanted)
    is_number = bool(digits) and not any(map(str.isalpha, wanted))
    if is_number or not 0 < len(wanted) <= 200:
        return []
    matcher = SequenceMatcher(b=wanted, autojunk=False)
    letters = set(wanted)
    close = []
    for rank, candidate in enumerate(vocabulary[:_SPELLING_WORDS]):
        spelled = _letters(candidate)
        # The cheap tests come first, since the matcher is slow.
        if abs(len(spelled) - len(wanted)) > 2 or len(letters.symmetric_difference(spelled)) > 3:
            continue
        if digits and re.findall(r"\d", spelled) not in (digits, []):
            continue
        matcher.set_seq1(spelled)
        if matcher.quick_ratio() >= 0.7 and matcher.ratio() >= 0.7:
            close.append((-matcher.ratio(), rank, candidate))
    return [candidate for _, _, candidate in sorted(close)[:n]]


def _letters(word: str) -> str:
    """The word without case, and decomposed, so that Hangul is compared letter by letter."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFD", word.casefold())


def _text(key: Key) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, int | np.integer):
        return str(key)
    raise TypeError(f"A key is a string or an integer id, not {type(key).__name__}: {key!r}")
