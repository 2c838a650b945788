"""The entries of a cache of corpora, as `w2v cache` lists and removes them."""

import re
from dataclasses import dataclass
from datetime import datetime

from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.encoding import can_hold_out_again
from w2v.corpus.manifest import MALFORMED, MANIFEST
from w2v.corpus.tokenized import KEY_PREFIX
from w2v.io.atomic import DRAFT_SUFFIX
from w2v.io.folder import Folder

_ENTRY = re.compile(f"({KEY_PREFIX})?[0-9a-f]{{32}}")
_IN_ENTRY = re.compile(f"[0-9a-f]{{12}}|{re.escape(MANIFEST)}|.*{re.escape(DRAFT_SUFFIX)}")


@dataclass(frozen=True)
class Entry:
    """One folder of the cache. An unfinished or damaged entry has no corpus, tokenizer or tokens."""

    key: str
    bytes: int
    written: datetime
    corpus: str | None = None
    tokenizer: str | None = None
    tokens: int | None = None
    words: int | None = None
    """The size of the vocabulary, which only an encoded corpus has."""
    has_holdout: bool = False
    has_phrases: bool = False
    is_irreplaceable: bool = False
    """Whether a stopped run that uses it might not be able to make it again."""


def entries(cache: Folder) -> list[Entry]:
    """The cache's entries, the oldest first. Other folders, and those that cannot be read, are left out."""
    found = [_entry(cache / name) for name in cache.names() if _ENTRY.fullmatch(name)]
    return sorted(filter(None, found), key=lambda entry: entry.written)


def _entry(folder: Folder) -> Entry | None:
    try:
        return _read_entry(folder)
    except OSError:
        return None


def _read_entry(folder: Folder) -> Entry | None:
    names, files = folder.names(), folder.all_files()
    # Other tools also name folders by a hash, as MLflow does its runs, and those must never be removed.
    if not files or not all(map(_IN_ENTRY.fullmatch, names)):
        return None
    on_disk = folder.name, sum(file.size for file in files), max(file.mtime for file in files)
    try:
        manifest = folder.read_json(MANIFEST)
        if folder.name.startswith(KEY_PREFIX):
            return Entry(*on_disk, manifest["name"], manifest["tokenizer"], manifest["scan"]["tokens"])
        manifest.pop("digest", None)
        corpus = EncodedCorpus.from_json(manifest)
    except MALFORMED:
        has_build = any(name != MANIFEST for name in names)
        return Entry(*on_disk) if has_build else None
    return Entry(
        *on_disk,
        corpus.name,
        corpus.tokenizer.name,
        corpus.tokens,
        corpus.vocab_size,
        has_holdout=bool(corpus.heldout_parts),
        has_phrases=bool(corpus.tokenizer.phrases),
        is_irreplaceable=_is_irreplaceable(corpus),
    )


def _is_irreplaceable(corpus: EncodedCorpus) -> bool:
    if corpus.heldout_parts and not can_hold_out_again(corpus.tokenizer):
        return True
    # Earlier rules cut a large shard into parts at other places, and a cut may drop a line break or a phrase.
    has_cut_shard = any(not part.endswith("-00000") for part in corpus.parts)
    return has_cut_shard and corpus.tokenizer.version < 3
