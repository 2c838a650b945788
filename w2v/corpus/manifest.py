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
"""The most bytes of a stream that are checked. They are the ends of its parts, which a power cut loses."""


def write_manifest(cache: Folder, corpus: EncodedCorpus) -> None:
    """Record the corpus as the finished one for its key."""
    (cache / corpus.key).write_json(MANIFEST, corpus.to_json() | {"digest": _digest(corpus)})


def cached_corpus(cache: Folder, key: str, name: str) -> EncodedCorpus | None:
    """The corpus that is cached under `key`, renamed to `name`, or None if it is absent or damaged."""
    try:
        manifest = (cache / key).read_json(MANIFEST)
        if manifest is None:
            return None
        digest = manifest.pop("digest", None)
        corpus = EncodedCorpus.from_json(manifest)
        # The cache may have been moved, so only the last part of the recorded folder is used.
        folder = cache / key / corpus.folder.inner.rpartition("/")[2]
        corpus = replace(corpus, name=name, folder=folder)
        return corpus if _is_intact(corpus, digest) else None
    except (OSError, ValueError, TypeError, LookupError, AttributeError):
        return None


def _is_intact(corpus: EncodedCorpus, digest: str | None) -> bool:
    sizes = corpus.folder.sizes()
    parts = corpus.parts | corpus.heldout_parts
    if any(sizes[part] != 4 * length for part, length in parts.items()):
        return False
    if digest:
        return digest == _digest(corpus)
    return _looks_whole(corpus)


def _digest(corpus: EncodedCorpus) -> str:
    """A hash of the description, the vocabulary and the parts, but not of the folder or the name."""
    digest = xxhash.xxh3_64(json.dumps(corpus.to_json() | {"folder": None, "name": None}).encode())
    with corpus.folder.open(VOCABULARY) as file:
        digest.update(file.read_buffer())
    for end in _ends(corpus):
        digest.update(end)
    return digest.hexdigest()


def _looks_whole(corpus: EncodedCorpus) -> bool:
    """The check for a manifest of the first release, which has no digest."""
    vocabulary = read_vocabulary(corpus.folder)
    vocabulary.validate(full=True)
    # Blocks that a disk lost read as zeros.
    lost = any(bytes(min(4096, len(end))) in end for end in _ends(corpus))
    return not lost and len(vocabulary) == corpus.vocab_size and vocabulary["count"].to_numpy().all()


def _ends(corpus: EncodedCorpus) -> Iterator[bytes]:
    """The last bytes of each part. Each gets a share of `CHECKED_BYTES` in proportion to its length."""
    parts = corpus.parts | corpus.heldout_parts
    share = min(1, CHECKED_BYTES / (4 * sum(parts.values()) or 1))

    def end(part: str) -> bytes:
        size = min(4 * parts[part], max(4096, int(4 * parts[part] * share)))
        with corpus.folder.open(part) as file:
            return file.read_at(size, 4 * parts[part] - size)

    with ThreadPoolExecutor(16) as pool:  # in an object store, each read is a request
        yield from pool.map(end, parts)
