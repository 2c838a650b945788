"""Tokenizers. The same rules cut the corpus and, later, the queries."""

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from w2v.config import limits
from w2v.corpus.tokens import Tokens, character_runs
from w2v.errors import CorpusError, FormatError, SettingsError

NAMES = ("words", "cased", "icu", "whitespace", "korean", "huggingface")
LIBRARIES = {"korean": ("kiwipiepy", "kiwipiepy_model"), "icu": ("icu4py",), "huggingface": ("tokenizers",)}
"""The packages of the tokenizers that have any. How these cut a word may depend on its neighbours."""
RULES_VERSION = 3
"""The version of the rules by which text is cut and encoded. Models and cache keys record it."""
JOINER = "_"
"""The character between the words of a phrase."""
CONTENT_TAGS = frozenset({"NNG", "NNP", "VV", "VA", "MAG", "XR", "SL", "SH"})
"""Kiwi's tags for nouns, names, verbs, adjectives, adverbs, roots, and words in Latin or Chinese letters."""
_SPELLING_MARKS = "\u200c\u200d\u180e"
"""Characters that are invisible, but part of the spelling in Persian, Indic scripts and Mongolian."""
_STRAY_MARKS = r"(^| )[\pM\p{Cf}]+|[\x{FE00}-\x{FE0F}\x{E0100}-\x{E01EF}]"
"""A pattern for marks that follow no letter, as those of an emoji do, and for variation selectors."""
_CLAUSE = r"[\p{Han}\p{Hiragana}]{5}|[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{16}"
"""A pattern for more letters than most words have, in the scripts that put no space between words."""


class KoreanOptions(NamedTuple):
    tags: bool = False
    """Whether a morpheme keeps its part of speech, as in `가/JKS` and `가/VV`."""
    content_only: bool = False
    """Whether only the parts of speech in `CONTENT_TAGS` are kept."""


@dataclass(frozen=True)
class Tokenizer:
    """A tokenizer as plain data, so that it travels to Ray tasks and is saved with a model."""

    name: str = "words"
    """One of `NAMES`, or `keys` for corpora of token lists and for other tools' vectors.

    `keys` cuts a text as `whitespace` does.
    """
    definition: str | None = None
    """For `huggingface`, the content of `tokenizer.json`. For `korean`, any `KoreanOptions` as JSON."""
    version: int = RULES_VERSION
    """In version 1 of the rules, `words` ends a word at an invisible character, such as a soft hyphen.
    Before version 3 it keeps variation selectors, and marks that follow no letter."""
    phrases: tuple[tuple[tuple[str, str], ...], ...] = field(default=(), repr=False)
    """The pairs of neighbouring tokens that each pass of phrases joins."""

    def __post_init__(self) -> None:
        """Turn the lists that JSON gives into tuples, so that tokenizers can be compared and hashed."""
        object.__setattr__(self, "phrases", tuple(tuple((a, b) for a, b in pairs) for pairs in self.phrases))

    def joined(self, tokens: list[str]) -> list[str]:
        """The tokens with their phrases joined from left to right, as `phrases.py` does to a corpus."""
        for pairs in self._pairs:
            joined: list[str] = []
            last_can_join = False  # a phrase is not joined again in the pass that made it
            for token in tokens:
                if last_can_join and (joined[-1], token) in pairs:
                    joined[-1] = f"{joined[-1]}{JOINER}{token}"
                    last_can_join = False
                else:
                    joined.append(token)
                    last_can_join = True
            tokens = joined
        return tokens

    def with_phrases_for(self, words: list[str]) -> "Tokenizer":
        """A copy that joins only the pairs which lead to one of these words."""
        wanted = set(words)
        passes = []
        for pairs in reversed(self.phrases):
            passes.append(tuple(pair for pair in pairs if JOINER.join(pair) in wanted))
            wanted.update(word for pair in passes[-1] for word in pair)
        return replace(self, phrases=tuple(reversed(passes)))

    @cached_property
    def _pairs(self) -> list[frozenset[tuple[str, str]]]:
        return list(map(frozenset, self.phrases))

    @cached_property
    def korean_options(self) -> KoreanOptions:
        return (
            KoreanOptions(**json.loads(self.definition))
            if self.name == "korean" and self.definition
            else KoreanOptions()
        )

    def tokenize(self, text: str) -> Tokens:
        """Cut a text of any number of lines into tokens. Phrases are not joined here.

        The ids have one `BREAK` for each LF and each CR of the text.
        """
        if self.name in ("words", "cased", "icu"):
            text = _composed(text)
            if self.name == "icu":
                text = " ".join(_extra("icu4py.breakers", "icu").WordBreaker(text, ""))
            belongs = _is_letter_mark_or_number if self.version == 1 else _in_word
            return character_runs(text, belongs).respelled(self._spelled)
        if self.name in ("whitespace", "keys"):
            return character_runs(text, _not_space)
        lines = text.replace("\r", "\n").replace("\ufeff", "").split("\n")
        cut = (
            partial(_morphemes, self.korean_options)
            if self.name == "korean"
            else _huggingface(self.definition)
        )
        tokens = Tokens.from_lists(pa.array(cut(lines), pa.list_(pa.string())))
        return Tokens(tokens.words, tokens.ids[:-1])  # the last line has no break after it

    def split(self, text: str) -> list[str]:
        """The tokens of a short text as strings, without line breaks. Phrases are not joined here."""
        tokens = self.tokenize(text)
        return tokens.words.take(tokens.ids[tokens.ids >= 0]).to_pylist()

    def _spelled(self, words: pa.Array) -> pa.Array:
        """The words in NFC, without invisible characters, and in lower case unless the tokenizer is `cased`.

        They pass through Python as one text, because Arrow's own `lower` misses the Greek final sigma.
        """
        import pyarrow.compute as pc

        joined = pc.binary_join(pa.ListArray.from_arrays(np.array([0, len(words)], np.int32), words), " ")
        text = joined[0].as_py()
        if self.version >= 3 and not text.isascii():  # compiling the pattern takes longer than a short text
            text = pc.replace_substring_regex(joined, _STRAY_MARKS, r"\1")[0].as_py()
        if not text.isprintable():
            text = " ".join([word if word.isprintable() else _visible(word) for word in text.split(" ")])
        text = text if self.name == "cased" else text.lower()
        return pc.split_pattern(pa.array([_composed_line(text)]), " ").flatten()


def load_tokenizer(
    name: str, path: str | None = None, tags: bool = False, content_only: bool = False
) -> Tokenizer:
    """The tokenizer of this name, after checking that it can run here.

    `path` is for `huggingface`, and is a Hub id, a `tokenizer.json` or its folder. `tags` and `content_only`
    are the `KoreanOptions`.
    """
    if name == "korean":
        _extra("kiwipiepy", "korean")
        options = KoreanOptions(tags, content_only)
        return Tokenizer(name, json.dumps(options._asdict()) if any(options) else None)
    if name == "icu":
        _extra("icu4py.breakers", "icu")
    if name != "huggingface":
        return Tokenizer(name)
    library = _extra("tokenizers", "huggingface").Tokenizer
    file = Path(str(path)).expanduser()
    if file.is_dir():
        file = file / "tokenizer.json"
    try:
        if not file.exists():
            file = Path(import_module("huggingface_hub").hf_hub_download(str(path), "tokenizer.json"))
        library.from_file(str(file))
    except Exception as error:
        raise SettingsError(
            f"tokenizer.path={path} is neither a readable tokenizer.json nor a Hub model with one: {error}"
        ) from error
    return Tokenizer(name, file.read_text(encoding="utf-8"))


def are_clauses(words: pa.Array) -> np.ndarray:
    """Whether each token looks like several words of Chinese, Japanese, Thai or a script like them."""
    import pyarrow.compute as pc

    return pc.match_substring_regex(words, _CLAUSE).to_numpy(zero_copy_only=False)


def _composed(text: str) -> str:
    """The text in NFC. It is normalized by line, because one that is already composed is far quicker."""
    return "\n".join(map(_composed_line, text.split("\n")))


def _composed_line(line: str) -> str:
    if unicodedata.is_normalized("NFC", line):
        return line
    if match := _too_many_marks().search(line):
        raise CorpusError(
            f"The text {line[max(0, match.start() - 30) : match.start()]!r} is followed by over "
            f"{limits.MAX_MARKS} combining marks, which is the limit. Remove them."
        )
    return unicodedata.normalize("NFC", line)


@cache
def _too_many_marks() -> re.Pattern[str]:
    """A pattern for a run of too many marks. All that need ordering are in Unicode's first two planes."""
    marks = "".join(c for c in map(chr, range(0x20000)) if unicodedata.category(c).startswith("M"))
    return re.compile(f"[{marks}]{{{limits.MAX_MARKS + 1}}}")


def _is_letter_mark_or_number(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def _in_word(character: str) -> bool:
    """Invisible format characters do not end a word, except the two that are spaces of no width."""
    if unicodedata.category(character) == "Cf":
        return character not in "\u200b\ufeff"
    return _is_letter_mark_or_number(character)


def _not_space(character: str) -> bool:
    return not character.isspace() and character != "\ufeff"


def _visible(word: str) -> str:
    """The word without soft hyphens, direction marks and the like. Spelling marks inside it stay."""
    return "".join(c for c in word if c.isprintable() or c in _SPELLING_MARKS).strip(_SPELLING_MARKS)


def _extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of the package's optional extras."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise SettingsError(f"tokenizer={extra} needs the `{extra}` extra: pip install {package}") from error


@cache
def _kiwi() -> Any:
    return _extra("kiwipiepy", "korean").Kiwi(num_workers=1)


def _morphemes(options: KoreanOptions, lines: list[str]) -> list[list[str]]:
    """Kiwi's morphemes in lower case, without punctuation and symbols."""
    tokens = []
    for morphemes in _kiwi().tokenize(list(map(_composed_line, lines))):
        line = []
        for morpheme in morphemes:
            tag = morpheme.tag.partition("-")[0]  # VV-I and VV-R tell only how a verb conjugates
            if not any(map(str.isalnum, morpheme.form)) or (options.content_only and tag not in CONTENT_TAGS):
                continue
            # A name that Kiwi knows as one morpheme may hold spaces, which the word2vec formats cannot.
            form = "_".join(morpheme.form.lower().split())
            line.append(f"{form}/{tag}" if options.tags else form)
        tokens.append(line)
    return tokens


@cache
def _huggingface(definition: str) -> Callable[[list[str]], list[list[str]]]:
    """A function that cuts lines into tokens, without special tokens, padding or truncation.

    The library changed its interface in 1.0, and both are needed: transformers refuses 1.0, and only 1.0
    reads the files that it writes.
    """
    library = _extra("tokenizers", "huggingface")
    try:
        tokenizer = library.Tokenizer.from_str(definition)
    except Exception as error:
        raise FormatError(
            f"tokenizers {library.__version__} cannot read this model's tokenizer ({error}). "
            "If a newer release wrote it: pip install --upgrade tokenizers"
        ) from error
    if library.__version__.startswith("0."):
        return partial(_cut_with_tokenizers_0, tokenizer)
    return partial(_cut_with_tokenizers_1, tokenizer.compile())


def _cut_with_tokenizers_0(tokenizer: Any, lines: list[str]) -> list[list[str]]:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encodings = tokenizer.encode_batch_fast(lines, add_special_tokens=False)
    # `encoding.tokens` may spell an unknown or added token as the text did, and not as the vocabulary does.
    return [list(map(tokenizer.id_to_token, encoding.ids)) for encoding in encodings]


def _cut_with_tokenizers_1(tokenizer: Any, lines: list[str]) -> list[list[str]]:
    encodings = tokenizer.encode_batch(lines, add_special_tokens=False, padding=None, truncation=None)
    return [tokenizer.decode_tokens(encoding) for encoding in encodings]
