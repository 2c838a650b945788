"""Telling a query's symbols, which are part of what it means, from the sentence punctuation around it.

A tokenizer that drops punctuation makes `king` of `King,` and `c` of `C++`. Only the first is the same word.
"""

import json
import re
import unicodedata
from functools import cached_property
from typing import Any

from w2v.corpus.tokenizers import Tokenizer

_QUOTES_AND_BRACKETS = "\"'‘’‚“”„«»‹›()[]{}（）「」『』〈〉《》【】"
_BEFORE_A_WORD = _QUOTES_AND_BRACKETS + "¿¡"
_AFTER_A_WORD = _QUOTES_AND_BRACKETS + ".,;:!?…—。、．，；：！？،؛؟۔।॥։።"
_JOINER = re.compile(r"(?<=\w)[-‐‑'’._](?=[^\W\d])|(?<=[^\W\d])[-‐‑_](?=\w)")
"""What joins the words of `new-york`, `don't` or `covid-19`. Between two digits it has a meaning."""


def bare(word: str) -> str:
    """The word without the sentence punctuation around it."""
    return word.lstrip(_BEFORE_A_WORD).rstrip(_AFTER_A_WORD)


def symbols(text: str) -> set[str]:
    """The characters of a text that are neither letters, digits, spaces, joiners nor sentence punctuation."""
    words = [_JOINER.sub("", bare(word)) for word in text.split()]
    return {character for character in "".join(words) if _is_symbol(character)}


def _is_symbol(character: str) -> bool:
    """Unassigned characters count as symbols, since an emoji may be newer than Python's tables."""
    category = unicodedata.category(character)
    return category[0] not in "LMN" and category != "Cf"


class QueryCheck:
    """Finds out whether a tokenizer has lost a part of a query."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._definition = tokenizer.definition or ""

    def loses(self, text: str, tokens: list[str]) -> bool:
        """Whether the tokens of a text lack one of its symbols, or have the token for what is unknown."""
        return self._unknown_token in tokens or self.drops_symbol(text, tokens)

    def drops_symbol(self, text: str, tokens: list[str]) -> bool:
        """Whether a symbol of the text is in none of the tokens."""
        if self._spells_bytes:
            return False
        kept = "".join(tokens)
        return any(symbol not in kept for symbol in symbols(text))

    @cached_property
    def _model(self) -> dict[str, Any]:
        """The `model` entry of a HuggingFace tokenizer. Other tokenizers give an empty dict."""
        return json.loads(self._definition).get("model", {}) if self._definition else {}

    @cached_property
    def _spells_bytes(self) -> bool:
        """Whether the tokenizer can spell any character by its bytes, and so loses none."""
        return bool(self._model.get("byte_fallback")) or '"ByteLevel"' in self._definition

    @cached_property
    def _unknown_token(self) -> str | None:
        """The token, such as `[UNK]`, that a HuggingFace tokenizer gives for what it does not know."""
        row = self._model.get("unk_id")  # a Unigram model gives its place in the vocabulary
        if row is None:
            return self._model.get("unk_token")
        return self._model["vocab"][row][0]
