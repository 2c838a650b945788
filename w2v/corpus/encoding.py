"""Encodes a source and caches the result. The stages are: tokenize, hold out, join phrases, count, encode.

Each stage is a function that a `Mapper` calls on many shards or parts, in threads or through Ray Data.
"""

import hashlib
import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.groups import VocabSettings
from w2v.config.settings import Settings
from w2v.corpus.account import Account
from w2v.corpus.encoded import EncodedCorpus, read_vocabulary, write_vocabulary
from w2v.corpus.manifest import cached_corpus, new_build, write_manifest
from w2v.corpus.mappers import Mapper, map_here
from w2v.corpus.phrases import find_phrases, join_phrases
from w2v.corpus.sources.columns import MadeSource, Source
from w2v.corpus.sources.kinds import OTHER_KINDS
from w2v.corpus.tokenized import Tokenized, tokenize_corpus
from w2v.corpus.tokenizers import LIBRARIES, Tokenizer
from w2v.corpus.tokens import Tokens, renumber
from w2v.corpus.vocabulary import KnownWords, combined, count_words, read_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder
from w2v.io.text import name_keys

LEAST_KEPT = 0.75
"""The share of the tokens under which the default `vocab.min_count` gets a warning."""


class NothingToTrain(CorpusError):
    """The corpus was read, and leaves no vocabulary or no pair of words to train on."""


def corpus_key(
    source: Source | MadeSource, tokenizer: Tokenizer, settings: Settings, known: KnownWords | None = None
) -> str:
    """A digest of the corpus's content and of all that decides how it is encoded.

    Caches and stopped runs are found by their keys, so the digest of the same input must never change.
    """
    tokenizing: dict[str, Any] = {"name": tokenizer.name, "definition": tokenizer.definition}
    if tokenizer.phrases:
        tokenizing["phrases"] = tokenizer.phrases
    facts = [
        tokenizer.version,
        source.fingerprint,
        settings.cache_key_values("corpus") | {"path": None, "cache": None},
        tokenizing,
        settings.cache_key_values("vocab"),
    ]
    if settings.phrases.passes:
        facts.append(["phrases", list(settings.cache_key_values("phrases").values())])
    if known:
        facts.append(["known", [known.digest, known.in_place]])
    if settings.corpus.kind == "graph":
        facts.append(["seed", settings.seed])
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def encode_corpus(
    source: Source | MadeSource,
    tokenizer: Tokenizer,
    settings: Settings,
    cache: Folder,
    mapper: Mapper = map_here,
    warn: Callable[[str], None] = warnings.warn,
    known: KnownWords | None = None,
) -> EncodedCorpus:
    """Return the corpus from the cache, and encode it first if it is not there.

    `mapper` runs the tasks of each stage. `warn` is called with a message about any suspicious input, also
    when the corpus comes from the cache. `known` holds the words of an earlier model, which stay in the
    vocabulary however rare they are.
    """
    if source.listing.warning:  # at once, since reading the wrong files may take hours
        warn(source.listing.warning)
    key = corpus_key(source, tokenizer, settings, known)
    corpus = cached_corpus(cache, key, source.name)
    if corpus is None:
        corpus = _encode_anew(source, tokenizer, settings, cache, key, mapper, known)
    if corpus.account is None:
        return corpus
    for warning in corpus.account.warnings:
        warn(warning)
    # The stray files are named anew, since the key does not cover them.
    passed_over = name_keys(list(source.listing.passed_over))
    return replace(corpus, account=replace(corpus.account, passed_over=passed_over))


def can_hold_out_again(tokenizer: Tokenizer) -> bool:
    """Whether a corpus with a holdout comes out the same if it is encoded again by this tokenizer's rules.

    Version 1 drew other rows. Version 2 tokenized after holding out, which showed a library other neighbours.
    """
    return tokenizer.version >= (3 if tokenizer.name in LIBRARIES else 2)


def _encode_anew(
    source: Source | MadeSource,
    tokenizer: Tokenizer,
    settings: Settings,
    cache: Folder,
    key: str,
    mapper: Mapper,
    known: KnownWords | None,
) -> EncodedCorpus:
    """Encode the corpus, and enter it in the cache under `key`."""
    if settings.corpus.heldout_share and not can_hold_out_again(tokenizer):
        raise CorpusError(
            f"Cannot resume: {cache / key} is gone, and this w2v would hold out other rows or tokens than "
            "the one that wrote it. Put that folder back, or start a new run."
        )
    tokenized = tokenize_corpus(source, tokenizer, settings, cache, mapper)
    with new_build(cache / key) as folder:
        corpus = _build(source, tokenized, tokenizer, settings, key, folder, mapper, known)
    write_manifest(cache, corpus)
    return corpus


def _build(
    source: Source | MadeSource,
    tokenized: Tokenized,
    tokenizer: Tokenizer,
    settings: Settings,
    key: str,
    folder: Folder,
    mapper: Mapper,
    known: KnownWords | None,
) -> EncodedCorpus:
    """Run the stages after tokenizing, and leave the vocabulary and the encoded parts in `folder`."""
    scratch = folder / "scratch"
    if settings.corpus.heldout_share and not isinstance(source, MadeSource):
        tokenized = tokenized.with_holdout(settings.corpus.heldout_share, scratch / "split", mapper)
    scan = tokenized.scan
    found_warnings = list(tokenized.warnings)
    warn = found_warnings.append
    if scan.has_lists:
        tokenizer = replace(tokenizer, name="keys", definition=None)
    # Rows of very few tokens suggest a log or an edge list that was read as text.
    hint = ""
    if not isinstance(source, MadeSource) and scan.tokens <= 5 * scan.rows:
        hint = f" {OTHER_KINDS}"

    tokenizer, parts_folder, tokens = _join_all_phrases(tokenized, tokenizer, settings, scratch, mapper)

    known_folder = None
    if known:
        known_folder = scratch / "known"
        write_vocabulary(known_folder, known.table)
    vocabulary, distinct_words = count_words(
        parts_folder, scan.parts, scan.dictionary_rows, settings.vocab, mapper, known_folder
    )
    if not 2 <= len(vocabulary) <= limits.MAX_VOCABULARY:
        words = "1 word" if len(vocabulary) == 1 else f"{len(vocabulary):,} words"
        raise NothingToTrain(
            f"{source.name} leaves {words} to train: {scan.rows:,} rows and {tokens:,} "
            f"tokens were read, and vocab.min_count={settings.vocab.min_count}. Training needs from 2 to "
            f"{limits.MAX_VOCABULARY:,} words.{hint}"
        )
    kept_tokens, kept_words = pc.sum(vocabulary["count"]).as_py(), len(vocabulary)
    if known:
        vocabulary = combined(vocabulary, known)
    write_vocabulary(folder, vocabulary)

    history_parts = set(scan.heldout_parts) if settings.corpus.kind == "events" else set()
    all_parts = scan.parts + scan.heldout_parts
    results = mapper("encode", partial(_encode, parts_folder, folder, history_parts), all_parts)
    encoded: dict[str, _EncodedPart] = dict(zip(all_parts, results, strict=True))
    if not any(encoded[part].has_context for part in scan.parts):
        if isinstance(source, MadeSource):
            advice = "Each session or walk needs two, apart from any that are held out."
        else:
            advice = "A context ends at a line break, so put a whole sentence on each line."
        raise NothingToTrain(
            f"No line of {source.name} holds two words of the vocabulary ({scan.rows:,} rows and {tokens:,} "
            f"tokens were read). {advice}{hint}"
        )
    if settings.corpus.column and scan.has_texts and tokens < 2.5 * scan.rows:
        warn(f"The rows of {source.name} have {tokens / scan.rows:.1f} words each. {OTHER_KINDS}")
    if kept_tokens < LEAST_KEPT * tokens and dict(settings.vocab) == dict(VocabSettings()):
        warn(
            f"{1 - kept_tokens / tokens:.0%} of the tokens of {source.name} are dropped, because their words "
            f"occur fewer than {settings.vocab.min_count} times. To keep them, set vocab.min_count=1."
        )
    account = Account(
        files=len(source.listing.files) + source.listing.remote_files,
        passed_over="",
        rows=scan.rows,
        empty_rows=scan.empty_rows,
        tokens=tokens,
        kept_tokens=kept_tokens,
        words=distinct_words,
        kept_words=kept_words,
        first_line=scan.first_line,
        warnings=found_warnings,
        columns=source.listing.columns,
    )

    def lengths(parts: list[str]) -> dict[str, int]:
        return {part: encoded[part].length for part in parts if encoded[part].length}

    return EncodedCorpus(
        folder=folder,
        key=key,
        name=source.name,
        tokenizer=tokenizer,
        rows=scan.rows,
        tokens=tokens,
        vocab_size=len(vocabulary),
        parts=lengths(scan.parts),
        heldout_parts=lengths(scan.heldout_parts),
        account=account,
    )


def _join_all_phrases(
    tokenized: Tokenized, tokenizer: Tokenizer, settings: Settings, scratch: Folder, mapper: Mapper
) -> tuple[Tokenizer, Folder, int]:
    """Run the passes of phrases: those that the settings ask for, and any that the tokenizer already has.

    Returns the tokenizer with all the phrases, the folder that now holds the parts, and the number of
    training tokens that are left.
    """
    phrases = list(tokenizer.phrases)
    while len(phrases) < settings.phrases.passes:
        phrases.append(())
    scan = tokenized.scan
    current, tokens = tokenized.folder, scan.tokens
    for number, earlier_pairs in enumerate(phrases):
        target = scratch / f"pass-{number}"
        if number < settings.phrases.passes:
            new_pairs = find_phrases(
                current, target, scan.parts, scan.dictionary_rows, settings.phrases, mapper
            )
            phrases[number] = tuple(sorted({*earlier_pairs, *new_pairs}))
        part_tokens = join_phrases(current, target, scan.parts + scan.heldout_parts, phrases[number], mapper)
        tokens = sum(part_tokens[: len(scan.parts)])
        current = target
    return replace(tokenizer, phrases=tuple(phrases)), current, tokens


class _EncodedPart(NamedTuple):
    length: int
    has_context: bool
    """Whether any line has two words, and so something to train on."""


def _encode(parts_folder: Folder, folder: Folder, history_parts: set[str], part: str) -> _EncodedPart:
    """Write a tokenized part anew in `folder`, in the vocabulary's ids."""
    words = read_vocabulary(folder)["word"]
    ids = _in_vocabulary(read_part(parts_folder, part), words, are_histories=part in history_parts)
    with folder.create(part) as file:
        file.write(ids.data)
    is_word = ids != limits.BREAK
    return _EncodedPart(len(ids), has_context=bool((is_word[1:] & is_word[:-1]).any()))


def _in_vocabulary(tokens: Tokens, words: pa.ChunkedArray, are_histories: bool) -> np.ndarray:
    """The tokens as ids into `words`, without rare words and empty lines.

    A history is a user's held-out line, of which only the last item was not trained on. If that item is
    rare, the whole history is left out, or else an item that was trained on would be scored.
    """
    rare = limits.BREAK - 1
    # Arrow builds its hash table on the second argument, and a part's dictionary is the one of bounded size.
    places = pc.index_in(words, tokens.words).fill_null(-1).to_numpy()
    new_ids = np.full(len(tokens.words), rare, np.int32)
    new_ids[places[places >= 0]] = np.flatnonzero(places >= 0)
    ids = renumber(tokens.ids, new_ids)
    if are_histories:
        ends = np.flatnonzero(ids == limits.BREAK)
        line_is_kept = ids[ends - 1] != rare
        ids = ids[np.repeat(line_is_kept, np.diff(ends, prepend=-1))]
    ids = ids[ids != rare]
    is_word = ids != limits.BREAK
    after_word = np.append(False, is_word[:-1])[: len(ids)]
    return ids[is_word | after_word]
