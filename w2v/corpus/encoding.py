"""From a source to a cached, encoded corpus, in three parallel stages: scan, count, encode."""

import hashlib
import json
import uuid
import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.config import limits
from w2v.config.settings import CORPUS_VERSION, CorpusSettings, Settings, VocabSettings
from w2v.corpus.encoded import EncodedCorpus, read_vocabulary, write_vocabulary
from w2v.corpus.manifest import cached_corpus, write_manifest
from w2v.corpus.mappers import Mapper, map_here
from w2v.corpus.scan import Scan, scan_shard
from w2v.corpus.sources.columns import Source
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.tokens import renumber
from w2v.corpus.vocabulary import BUCKETS, ROWS_AT_ONCE, SCHEMA, count_buckets, read_dictionary, trimmed
from w2v.errors import CorpusError
from w2v.io.folder import Folder

_FIRST_KEYS = {
    CorpusSettings: (
        *("source", "path", "column", "config", "split"),
        *("format", "encoding", "delimiter", "holdout", "cache"),
    ),
    Tokenizer: ("name", "definition"),
    VocabSettings: ("min_count", "max_size"),
}
"""The fields that every key holds. Never add to these: caches and stopped runs are found by their keys."""


def corpus_key(source: Source, tokenizer: Tokenizer, settings: Settings) -> str:
    # The fingerprint stands for where the content is, and the version has its own place.
    reading = replace(settings.corpus, revision=None, version=CORPUS_VERSION)
    facts = [
        settings.corpus.version,
        source.fingerprint,
        _key_fields(reading) | {"path": None, "cache": None},
        _key_fields(replace(tokenizer, version=CORPUS_VERSION)),
        _key_fields(settings.vocab),
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def _key_fields(group: Any) -> dict[str, Any]:
    """A later field counts only where it differs from its default, so adding one changes no old key."""
    first = next(names for kind, names in _FIRST_KEYS.items() if isinstance(group, kind))
    values = {field: getattr(group, field.name) for field in fields(group)}
    return {f.name: value for f, value in values.items() if f.name in first or value != f.default}


def encode_corpus(
    source: Source,
    tokenizer: Tokenizer,
    settings: Settings,
    cache: Folder,
    mapper: Mapper = map_here,
    warn: Callable[[str], None] = warnings.warn,
) -> EncodedCorpus:
    """The cached corpus, encoded now if need be."""
    key = corpus_key(source, tokenizer, settings)
    if corpus := cached_corpus(cache, key, source.name):
        return corpus
    tokenizer = replace(tokenizer, version=settings.corpus.version)
    # Runs that race each build their own folder. The manifest, written last, names a finished one.
    folder = cache / key / uuid.uuid4().hex[:12]
    try:
        corpus = _build(source, tokenizer, settings, key, folder, mapper, warn)
    except BaseException:
        folder.delete()
        raise
    (folder / "scratch").delete()
    folder.remove_drafts()
    write_manifest(cache, corpus)
    return corpus


def _build(
    source: Source,
    tokenizer: Tokenizer,
    settings: Settings,
    key: str,
    folder: Folder,
    mapper: Mapper,
    warn: Callable[[str], None],
) -> EncodedCorpus:
    scratch = folder / "scratch"
    scan = partial(scan_shard, tokenizer, settings.corpus, scratch)
    scans: list[Scan] = mapper("tokenize", scan, list(enumerate(source.shards())))
    if any(s.lists for s in scans) and any(s.texts for s in scans):
        raise CorpusError(f"{source.name} mixes texts with lists of tokens. Give all its rows in one form.")
    if any(s.lists for s in scans):
        tokenizer = Tokenizer("keys", version=tokenizer.version)
    if sentence := next((s.sentence for s in scans if s.sentence), None):
        warn(
            f"The lists in {source.name} look like sentences, and each item, such as {sentence[:60]!r}, "
            "becomes one key. To train words, join each list into one text."
        )
    rows, tokens = sum(s.rows for s in scans), sum(s.tokens for s in scans)
    parts = [part for s in scans for part in s.parts]
    heldout = [part for s in scans for part in s.heldout_parts]

    tasks = min(BUCKETS, 1 + sum(s.dictionary_rows for s in scans) // ROWS_AT_ONCE)
    count = partial(count_buckets, scratch, parts, settings=settings.vocab)
    buckets = [range(i * BUCKETS // tasks, (i + 1) * BUCKETS // tasks) for i in range(tasks)]
    counted = mapper("count", count, buckets) if tasks > 1 else [count(buckets[0])]
    vocabulary = trimmed(pa.concat_tables([SCHEMA.empty_table(), *counted]), settings.vocab)
    if not 2 <= len(vocabulary) <= limits.MAX_VOCABULARY:
        raise CorpusError(
            f"{source.name} leaves {len(vocabulary):,} words to train: {rows:,} rows and {tokens:,} tokens "
            f"were read, and vocab.min_count={settings.vocab.min_count}. Training needs from 2 to "
            f"{limits.MAX_VOCABULARY:,} words."
        )
    write_vocabulary(folder, vocabulary)

    results = mapper("encode", partial(_encode, folder), parts + heldout)
    encoded = dict(zip(parts + heldout, results, strict=True))
    if not any(encoded[part][1] for part in parts):
        raise CorpusError(
            f"No line of {source.name} holds two words of the vocabulary ({rows:,} rows and {tokens:,} "
            "tokens were read). A context ends at a line break, so put a whole sentence on each line."
        )
    lengths = [{part: encoded[part][0] for part in names if encoded[part][0]} for names in (parts, heldout)]
    return EncodedCorpus(folder, key, source.name, tokenizer, rows, tokens, len(vocabulary), *lengths)


def _encode(folder: Folder, part: str) -> tuple[int, bool]:
    """Rewrite a part in the vocabulary's ids. Returns its length, and whether any word has a neighbour."""
    if folder.has(part):  # Ray runs a task again if its node dies, even after the work was done
        with folder.open(part) as file:
            ids = np.frombuffer(file.read_buffer(), np.int32)
    else:
        ids = _in_vocabulary(folder, part)
        with folder.create(part) as file:
            file.write(ids.data)
    (folder / "scratch").remove(f"{part}.ids")
    is_word = ids != limits.BREAK
    return len(ids), bool((is_word[1:] & is_word[:-1]).any())


def _in_vocabulary(folder: Folder, part: str) -> np.ndarray:
    """A part's ids, without rare words and empty lines."""
    scratch, rare = folder / "scratch", limits.BREAK - 1
    dictionary = read_dictionary(scratch, part)
    # Arrow builds its hash table on the second argument, and a part's dictionary is the one of bounded size.
    places = pc.index_in(read_vocabulary(folder)["word"], dictionary["word"]).fill_null(-1).to_numpy()
    new_ids = np.full(len(dictionary), rare, np.int32)
    new_ids[dictionary["id"].to_numpy()[places[places >= 0]]] = np.flatnonzero(places >= 0)
    with scratch.open(f"{part}.ids") as file:
        ids = renumber(np.frombuffer(file.read_buffer(), np.int32), new_ids)
    ids = ids[ids != rare]
    is_word = ids != limits.BREAK
    after_word = np.append(False, is_word[:-1])[: len(ids)]
    return ids[is_word | after_word]
