"""The manifest names a finished corpus in the cache, and tells whether that is still as it was written."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import xxhash

from w2v.corpus.encoded import VOCABULARY, EncodedCorpus, read_vocabulary
from w2v.io.folder import Folder

MANIFEST = "manifest.json"
CHECKED_BYTES = 1 << 27
"""Of the stream. Of a longer one the end of each part is checked, which is what a power cut loses first."""


def write_manifest(cache: Folder, corpus: EncodedCorpus) -> None:
    (cache / corpus.key).write_json(MANIFEST, corpus.to_json() | {"digest": _digest(corpus)})


def cached_corpus(cache: Folder, key: str, name: str) -> EncodedCorpus | None:
    """None if it is absent, or damaged in any part."""
    try:
        if (manifest := (cache / key).read_json(MANIFEST)) is None:
            return None
        digest = manifest.pop("digest", None)
        corpus = EncodedCorpus.from_json(manifest)
        corpus = replace(corpus, name=name, folder=cache / key / corpus.folder.inner.rpartition("/")[2])
        sizes, parts = corpus.folder.sizes(), corpus.parts | corpus.heldout_parts
        if any(sizes[part] != 4 * length for part, length in parts.items()):
            return None
        return corpus if (digest == _digest(corpus) if digest else _looks_whole(corpus)) else None
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return None


def _digest(corpus: EncodedCorpus) -> str:
    """Of the description, the vocabulary and the parts. A cache may be moved, and its source renamed."""
    digest = xxhash.xxh3_64(json.dumps(corpus.to_json() | {"folder": None, "name": None}).encode())
    with corpus.folder.open(VOCABULARY) as file:
        digest.update(file.read_buffer())
    for end in _ends(corpus):
        digest.update(end)
    return digest.hexdigest()


def _looks_whole(corpus: EncodedCorpus) -> bool:
    """For a manifest from before there were digests. Blocks that a disk lost read as zeros."""
    vocabulary = read_vocabulary(corpus.folder)
    vocabulary.validate(full=True)
    lost = any(bytes(min(4096, len(end))) in end for end in _ends(corpus))
    return not lost and len(vocabulary) == corpus.vocab_size and vocabulary["count"].to_numpy().all()


def _ends(corpus: EncodedCorpus) -> Iterator[bytes]:
    """The end of each part, each in proportion to its length."""
    parts = corpus.parts | corpus.heldout_parts
    share = min(1, CHECKED_BYTES / (4 * sum(parts.values()) or 1))

    def end(part: str) -> bytes:
        size = min(4 * parts[part], max(4096, int(4 * parts[part] * share)))
        with corpus.folder.open(part) as file:
            return file.read_at(size, 4 * parts[part] - size)

    with ThreadPoolExecutor(16) as pool:  # in an object store, each is a request
        yield from pool.map(end, parts)
