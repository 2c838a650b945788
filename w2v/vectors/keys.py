"""From what a user types to a row of the table."""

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


class UnknownWordError(W2VError, KeyError):
    """A word is not in the vocabulary. Close spellings are looked for only when the message is read."""

    def __init__(
        self, word: str, vocabulary: Sequence[str] = (), tokens: Sequence[str] = (), note: str = ""
    ) -> None:
        super().__init__(word)
        self.word, self.tokens, self._vocabulary, self._note = word, list(tokens), vocabulary, note

    @cached_property
    def suggestions(self) -> list[str]:
        return close_spellings(self.word, self._vocabulary)

    def __str__(self) -> str:
        message = f"{self.word!r} is not in the vocabulary. {self._note}".strip()
        if len(self.tokens) > 1:
            message += f" The model's tokenizer cuts it into {', '.join(map(repr, self.tokens[:12]))}."
        if self.suggestions:
            message += f" Close spellings: {', '.join(map(repr, self.suggestions))}."
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.word, self.suggestions, self.tokens, self._note)


class Keys:
    """The vocabulary with the tokenizer that made it. All strategies of a model share one."""

    def __init__(self, words: list[str], tokenizer: Tokenizer) -> None:
        self.words, self.tokenizer, self._note = words, tokenizer, ""

    def with_note(self, note: str) -> "Keys":
        """A copy whose errors about unknown words say this too."""
        noted = copy(self)
        noted._note = note
        return noted

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def find(self, key: Key) -> int | None:
        """The row of the key as written, else of the one token that the tokenizer makes of it."""
        text = _text(key)
        row = self.rows.get(text)
        return self.find_as_token(text) if row is None else row

    def find_as_token(self, text: str) -> int | None:
        tokens = self._pieces(text)
        return self.rows.get(tokens[0]) if len(tokens) == 1 else None

    def parts(self, key: Key, ngrams: bool) -> list[int | str]:
        """What a key's vector is the mean of: rows, and with `ngrams` unseen tokens. Empty if it has none."""
        text = _text(key)
        if text in self.rows:
            return [self.rows[text]]
        parts: list[int | str] = [self.rows.get(token, token) for token in self._pieces(text) or [text]]
        known = not any(isinstance(part, str) for part in parts)
        return parts if ngrams or (known and (len(parts) == 1 or self.tokenizer.name == "korean")) else []

    def _pieces(self, text: str) -> list[str]:
        """None, where keys are taken as written."""
        if self.tokenizer.name != "keys":
            return self._split(text)
        tokens = self._split(text) if self.tokenizer.phrases else []
        return tokens if len(tokens) == 1 else []

    def row(self, key: Key) -> int:
        row = self.find(key)
        if row is None:
            raise UnknownWordError(_text(key), self.words, self._pieces(_text(key)), self._note)
        return row

    def tokens(self, text: str) -> list[str]:
        """The tokens of a text, known or not. A text that is itself a key is one token."""
        return [text] if text in self.rows else self._split(text)

    def _split(self, text: str) -> list[str]:
        return self.tokenizer.joined(self._cut(text))

    def _cut(self, text: str) -> list[str]:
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
    """Frequent words spelled nearly like `word`, closest first. Hangul is compared letter by letter.

    Ids with other digits are other things, however close their spelling.
    """
    from difflib import SequenceMatcher

    wanted = _letters(word)
    digits = re.findall(r"\d", wanted)
    if not 0 < len(wanted) <= 200 or (digits and not any(map(str.isalpha, wanted))):
        return []
    matcher = SequenceMatcher(b=wanted, autojunk=False)
    letters, size = set(wanted), len(wanted)
    close = []
    for rank, other in enumerate(vocabulary[:_SPELLING_WORDS]):
        spelled = _letters(other)
        if abs(len(spelled) - size) <= 2 and len(letters.symmetric_difference(spelled)) <= 3:
            if digits and re.findall(r"\d", spelled) not in (digits, []):
                continue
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
