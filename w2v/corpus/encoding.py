"""From a source to a cached, encoded corpus, in parallel stages: scan, join phrases, count, encode."""

import hashlib
import json
import uuid
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus, read_vocabulary, write_vocabulary
from w2v.corpus.manifest import cached_corpus, write_manifest
from w2v.corpus.mappers import Mapper, map_here
from w2v.corpus.phrases import find_phrases, join_phrases
from w2v.corpus.scan import Scan, scan_shard
from w2v.corpus.sources.columns import OTHER_KINDS, MadeSource, Source
from w2v.corpus.tokenizers import RULES_VERSION, Tokenizer
from w2v.corpus.tokens import Tokens, renumber
from w2v.corpus.vocabulary import KnownWords, combined, count_words, read_part
from w2v.errors import CorpusError
from w2v.io.folder import Folder


def corpus_key(
    source: Source | MadeSource, tokenizer: Tokenizer, settings: Settings, known: KnownWords | None = None
) -> str:
    """A digest of the corpus's content and of all that decides how it is encoded.

    Caches and stopped runs are found by their keys, so the digest of the same input must never change.
    """
    cutting = {"name": tokenizer.name, "definition": tokenizer.definition}
    facts = [
        tokenizer.version,
        source.fingerprint,
        settings.cache_key_values("corpus") | {"path": None, "cache": None},
        cutting | ({"phrases": tokenizer.phrases} if tokenizer.phrases else {}),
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
    """The cached corpus, encoded now if need be."""
    key = corpus_key(source, tokenizer, settings, known)
    if corpus := cached_corpus(cache, key, source.name):
        return corpus
    if tokenizer.version != RULES_VERSION and settings.corpus.holdout:
        raise CorpusError(
            f"Cannot resume: {cache / key} is gone, and this w2v would hold out other rows than the one that "
            "wrote it. Put that folder back, or start a new run."
        )
    # Runs that race each build their own folder. The manifest, written last, names a finished one.
    folder = cache / key / uuid.uuid4().hex[:12]
    try:
        corpus = _build(source, tokenizer, settings, key, folder, mapper, warn, known)
    except BaseException:
        folder.delete()
        raise
    (folder / "scratch").delete()
    folder.remove_drafts()
    write_manifest(cache, corpus)
    return corpus


def _build(
    source: Source | MadeSource,
    tokenizer: Tokenizer,
    settings: Settings,
    key: str,
    folder: Folder,
    mapper: Mapper,
    warn: Callable[[str], None],
    known: KnownWords | None,
) -> EncodedCorpus:
    scratch = folder / "scratch"
    made = isinstance(source, MadeSource)
    shards = (
        source.prepare(scratch, mapper, settings.seed, warn)
        if isinstance(source, MadeSource)
        else source.shards()
    )
    scan = partial(scan_shard, tokenizer, settings.corpus, scratch)
    scans: list[Scan] = mapper("tokenize", scan, list(enumerate(shards)))
    if _are_lists(scans, source.name, warn):
        tokenizer = replace(tokenizer, name="keys", definition=None)
    rows, tokens = sum(s.rows for s in scans), sum(s.tokens for s in scans)
    parts = [part for s in scans for part in s.parts]
    heldout = [part for s in scans for part in s.heldout_parts]
    dictionary_rows = sum(s.dictionary_rows for s in scans)
    hint = "" if made or tokens > 5 * rows else f" {OTHER_KINDS}"

    phrases = [*tokenizer.phrases, *[()] * (settings.phrases.passes - len(tokenizer.phrases))]
    for number, pairs in enumerate(phrases):
        if number < settings.phrases.passes:
            found = find_phrases(scratch, parts, dictionary_rows, settings.phrases, mapper)
            phrases[number] = tuple(sorted({*pairs, *found}))
        before, scratch = scratch, folder / "scratch" / f"pass-{number}"
        tokens = sum(join_phrases(before, scratch, parts + heldout, phrases[number], mapper)[: len(parts)])
    tokenizer = replace(tokenizer, phrases=tuple(phrases))

    if known:
        write_vocabulary(scratch / "known", known.table)
    vocabulary, _ = count_words(
        scratch, parts, dictionary_rows, settings.vocab, mapper, scratch / "known" if known else None
    )
    if not 2 <= len(vocabulary) <= limits.MAX_VOCABULARY:
        raise CorpusError(
            f"{source.name} leaves {len(vocabulary):,} words to train: {rows:,} rows and {tokens:,} tokens "
            f"were read, and vocab.min_count={settings.vocab.min_count}. Training needs from 2 to "
            f"{limits.MAX_VOCABULARY:,} words.{hint}"
        )
    write_vocabulary(folder, vocabulary := combined(vocabulary, known) if known else vocabulary)

    encode = partial(_encode, scratch, folder, set(heldout if settings.corpus.kind == "events" else ()))
    encoded = dict(zip(parts + heldout, mapper("encode", encode, parts + heldout), strict=True))
    if not any(encoded[part][1] for part in parts):
        advice = "A context ends at a line break, so put a whole sentence on each line."
        advice = "Each session or walk needs two, apart from any that are held out." if made else advice
        raise CorpusError(
            f"No line of {source.name} holds two words of the vocabulary ({rows:,} rows and {tokens:,} "
            f"tokens were read). {advice}{hint}"
        )
    if settings.corpus.column and any(s.texts for s in scans) and tokens < 2.5 * rows:
        warn(f"The rows of {source.name} have {tokens / rows:.1f} words each. {OTHER_KINDS}")
    lengths = [{part: encoded[part][0] for part in names if encoded[part][0]} for names in (parts, heldout)]
    return EncodedCorpus(folder, key, source.name, tokenizer, rows, tokens, len(vocabulary), *lengths)


def _are_lists(scans: list[Scan], name: str, warn: Callable[[str], None]) -> bool:
    if any(s.lists for s in scans) and any(s.texts for s in scans):
        raise CorpusError(f"{name} mixes texts with lists of tokens. Give all its rows in one form.")
    if sentence := next((s.sentence for s in scans if s.sentence), None):
        warn(
            f"The lists in {name} look like sentences, and each item, such as {sentence[:60]!r}, "
            "becomes one key. To train words, join each list into one text."
        )
    return any(s.lists for s in scans)


def _encode(scratch: Folder, folder: Folder, histories: set[str], part: str) -> tuple[int, bool]:
    """Rewrite a part in the vocabulary's ids. Returns its length, and whether any word has a neighbour."""
    if folder.has(part):  # Ray runs a task again if its node dies, even after the work was done
        with folder.open(part) as file:
            ids = np.frombuffer(file.read_buffer(), np.int32)
    else:
        ids = _in_vocabulary(read_part(scratch, part), read_vocabulary(folder)["word"], part in histories)
        with folder.create(part) as file:
            file.write(ids.data)
    scratch.remove(f"{part}.ids")
    is_word = ids != limits.BREAK
    return len(ids), bool((is_word[1:] & is_word[:-1]).any())


def _in_vocabulary(tokens: Tokens, words: pa.ChunkedArray, histories: bool) -> np.ndarray:
    """The ids, without rare words and empty lines.

    Of held-out `histories` only the last item was not trained on, so one that loses it is left out.
    """
    rare = limits.BREAK - 1
    # Arrow builds its hash table on the second argument, and a part's dictionary is the one of bounded size.
    places = pc.index_in(words, tokens.words).fill_null(-1).to_numpy()
    new_ids = np.full(len(tokens.words), rare, np.int32)
    new_ids[places[places >= 0]] = np.flatnonzero(places >= 0)
    ids = renumber(tokens.ids, new_ids)
    if histories:
        ends = np.flatnonzero(ids == limits.BREAK)
        ids = ids[np.repeat(ids[ends - 1] != rare, np.diff(ends, prepend=-1))]
    ids = ids[ids != rare]
    is_word = ids != limits.BREAK
    after_word = np.append(False, is_word[:-1])[: len(ids)]
    return ids[is_word | after_word]
