"""Turns a model's tokenizer into a `tokenizer.json` for HuggingFace's `tokenizers`, as far as it can."""

import json
from typing import Any, NamedTuple

import numpy as np

from w2v.corpus.tokenizers import JOINER, Tokenizer

NO_ROW = -1
_SPELLING_MARKS = "\u200c\u200d\u180e"
_LETTER = rf"\p{{L}}\p{{M}}\p{{N}}{_SPELLING_MARKS}"
_DROPPED = f"[\\p{{Cf}}&&[^{_SPELLING_MARKS}\u200b\ufeff]]|[\ufe00-\ufe0f]"
"""The invisible characters that `words` drops from within a word."""


class FastTokenizer(NamedTuple):
    definition: dict[str, Any]
    rows: np.ndarray
    """The place among the given words of each of its ids, or `NO_ROW`."""
    limits: list[str]
    """Sentences on what it cannot do as the model's tokenizer does."""


def fast_tokenizer(tokenizer: Tokenizer, words: list[str]) -> FastTokenizer:
    """The tokenizer for a table of these words."""
    if tokenizer.name == "huggingface":
        return _own_definition(tokenizer, words)
    unknown = "[UNK]"
    while unknown in words:
        unknown += "_"
    vocabulary = {word: place for place, word in enumerate([*words, unknown])}
    cuts_words = tokenizer.name in ("words", "cased", "icu")
    phrases = [word for word in words if JOINER in word] if cuts_words and tokenizer.phrases else []
    added_tokens = []
    for phrase in phrases:
        # An added token is found in the normalized text before that is cut, the leftmost and longest first.
        spaced = phrase.replace(JOINER, " ")
        vocabulary[spaced] = vocabulary.pop(phrase)
        flags = {"single_word": True, "lstrip": False, "rstrip": False, "normalized": True, "special": False}
        added_tokens.append({"id": vocabulary[spaced], "content": spaced, **flags})
    definition = {
        "version": "1.0",
        "added_tokens": added_tokens,
        "normalizer": {"type": "Sequence", "normalizers": _normalizers(tokenizer.name)},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": unknown},
    }
    return FastTokenizer(
        definition, np.append(np.arange(len(words)), NO_ROW), _limits(tokenizer, words, bool(phrases))
    )


def _normalizers(name: str) -> list[dict[str, Any]]:
    """The steps after which white space alone separates the tokens, each spelled as a key is."""

    def replaced(pattern: str, content: str) -> dict[str, Any]:
        return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}

    if name not in ("words", "cased", "icu"):
        return []
    steps = [
        replaced(_DROPPED, ""),
        {"type": "NFC"},
        replaced(f"[^{_LETTER}\\n\\r]{{2,}}|[^{_LETTER}\\n\\r ]", " "),
    ]
    if name == "cased":
        return steps
    final_sigma = replaced(r"(?<=\p{L})Σ(?!\p{L})", "ς")
    return [*steps, final_sigma, {"type": "Lowercase"}]


def _limits(tokenizer: Tokenizer, words: list[str], has_phrases: bool) -> list[str]:
    limits = []
    if tokenizer.name in ("korean", "icu"):
        limits.append(
            f"It cannot hold the {tokenizer.name} tokenizer, and cuts at spaces instead. Give it texts that "
            "are already cut, with a space between the tokens, as `' '.join(model.wv.tokens(text))` makes "
            "them."
        )
    if tokenizer.name == "keys":
        limits.append(
            "It cuts a text at spaces and takes each piece as written, so `King,` does not find `king`."
        )
        if any(len(word.split()) > 1 for word in words):
            limits.append("No text finds a key that holds a space.")
    if has_phrases:
        limits.append("Where phrases overlap, it may join other words than w2v does.")
    elif any(tokenizer.phrases):
        limits.append(f"It joins no phrases, so write those with `{JOINER}` yourself.")
    return limits


def _own_definition(tokenizer: Tokenizer, words: list[str]) -> FastTokenizer:
    from tokenizers import Tokenizer as Library

    definition = json.loads(str(tokenizer.definition)) | {"truncation": None, "padding": None}
    ids = Library.from_str(str(tokenizer.definition)).get_vocab()
    rows = np.full(max(ids.values()) + 1, NO_ROW)
    for place, word in enumerate(words):
        if word in ids:
            rows[ids[word]] = place
    return FastTokenizer(definition, rows, _limits(tokenizer, words, has_phrases=False))
