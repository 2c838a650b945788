"""Finding the row of a key that a user typed, and explaining why there is none."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import W2VError
from w2v.io.text import name_keys
from w2v.vectors.symbols import QueryCheck, bare

Key = str | int | np.integer
"""A word, or an item id. An integer stands for its decimal text, never for a row number."""

_SPELLING_WORDS = 200_000
"""Close spellings are looked for among this many of the most frequent words."""
_LONGEST_MISSPELLING = 200
_LONG_RUN_OF_MARKS = re.compile(r"(?<![^\w\s])[^\w\s]{200}")
"""A run of marks or symbols. A query with one is never normalized, which would take quadratic time."""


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
        shown = self.word if len(self.word) <= _LONGEST_MISSPELLING else self.word[:60] + "…"
        message = f"{shown!r} is not in the vocabulary. {self._note}".strip()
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
        self._check = QueryCheck(tokenizer)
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

    @cached_property
    def _tagged(self) -> dict[str, str]:
        """The most frequent key of each form, such as `가/JKS` for `가`, if keys have their part of speech.

        Out of its sentence, the tokenizer could only guess a word's part of speech.
        """
        if not self.tokenizer.korean_options.tags:
            return {}
        return {word.rpartition("/")[0]: word for word in reversed(self.words)}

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
        if _LONG_RUN_OF_MARKS.search(text):
            return []
        tokens = self._tokens_of_key(text) or [text]
        parts: list[int | str] = [self.rows.get(token, token) for token in tokens]
        if ngrams:
            return parts
        all_known = all(token in self.rows for token in tokens)
        if all_known and (len(parts) == 1 or self.tokenizer.name == "korean"):
            return parts
        return []

    def _tokens_of_key(self, text: str) -> list[str]:
        """The tokens of one key. A model that takes its keys as written can only join a phrase.

        A key of which the tokenizer would lose a symbol, such as `C++`, stays one token with its symbols.
        """
        as_written = self.tokenizer.name == "keys"
        if _LONG_RUN_OF_MARKS.search(text) or (as_written and not self.tokenizer.phrases):
            return []
        if tagged := self._tagged.get(unicodedata.normalize("NFC", text).lower()):
            return [tagged]
        tokens = self._split(text)
        if as_written:
            return tokens if len(tokens) == 1 else []
        is_unknown_key = bool(self._tagged) and re.search(r"/[A-Z_]+$", text)
        if is_unknown_key:
            return [text]
        if self._check.loses(text, tokens):
            return [_with_symbols(text, tokens)]
        return tokens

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
        """The tokens of a text, known or not, with phrases joined.

        A text that is a key is one token, and so is a single word whose symbols the tokenizer would drop.
        """
        if text in self.rows:
            return [text]
        if _LONG_RUN_OF_MARKS.search(text):
            text = " ".join(word for word in text.split() if not _LONG_RUN_OF_MARKS.search(word))
        tokens = self._split(text)
        is_one_word = len(tokens) <= 1 and len(text.split()) == 1
        if is_one_word and self._check.loses(text, tokens):
            return [_with_symbols(text, tokens)]
        return tokens

    def lost_words(self, text: str) -> list[str]:
        """The words of a text that `tokens` does not keep whole, such as `C++` in `I like C++`."""
        tokens = self.tokens(text)
        return [word for word in text.split() if self._check.drops_symbol(word, tokens)]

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
            # Earlier rules made a word of marks alone, such as the U+FE0F that follows many emoji.
            return [token for token in self.tokenizer.split(text) if not _is_marks(token)]
        if name == "huggingface":
            # Byte-level tokenizers spell a whole word with the space before it.
            spaced = self.tokenizer.split(" " + text)
            return min(spaced, self.tokenizer.split(text), key=len)
        return self.tokenizer.split(text)


def warn_left_out(unknown: Sequence[Key], note: str = "", stacklevel: int = 3) -> None:
    """Warn that an answer does without these keys, if there are any. `note` is added to the message."""
    if unknown:
        named = name_keys(list(dict.fromkeys(map(str, unknown))))
        warnings.warn(f"not in the vocabulary, and left out: {named}. {note}".strip(), stacklevel=stacklevel)


def close_spellings(word: str, vocabulary: Sequence[str], n: int = 5) -> list[str]:
    """Up to `n` frequent words that are spelled nearly like `word`, closest first.

    A word with different digits is never suggested: that is another id, however close its spelling.
    """
    from difflib import SequenceMatcher

    if len(word) > _LONGEST_MISSPELLING:
        return []
    wanted = _letters(word)
    digits = re.findall(r"\d", wanted)
    is_number = bool(digits) and not any(map(str.isalpha, wanted))
    if is_number or not wanted:
        return []
    matcher = SequenceMatcher(b=wanted, autojunk=False)
    letters = set(wanted)
    close = []
    for rank, candidate in enumerate(vocabulary[:_SPELLING_WORDS]):
        if len(candidate) > len(wanted) + 2:  # decomposing it could only make it longer
            continue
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


def _with_symbols(text: str, tokens: list[str]) -> str:
    """A key with its symbols, in NFC and in the case of its tokens, without the punctuation around it."""
    word = bare(text.strip())
    if all(token == token.lower() for token in tokens):
        word = word.lower()
    return unicodedata.normalize("NFC", word)


def _is_marks(token: str) -> bool:
    return all(unicodedata.category(character)[0] == "M" for character in token)


def _text(key: Key) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, int | np.integer):
        return str(key)
    raise TypeError(f"A key is a string or an integer id, not {type(key).__name__}: {key!r}")
