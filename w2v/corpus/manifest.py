"""The manifest names the finished build in an entry of the cache, and tells whether that is still intact."""

import json
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import xxhash

from w2v.corpus.encoded import VOCABULARY, EncodedCorpus, read_vocabulary
from w2v.io.folder import Folder

MANIFEST = "manifest.json"
CHECKED_BYTES = 1 << 27
"""The most bytes of an entry that are checked. They are the ends of its files, which a power cut loses."""
MALFORMED = ValueError, TypeError, LookupError, AttributeError
"""The errors that the content of a damaged entry can raise."""


@contextmanager
def new_build(entry: Folder) -> Iterator[Folder]:
    """Yield a new folder within an entry. It is removed after an error, and its `scratch` in any case.

    Runs that race each build in a folder of their own. The manifest, written last, names a finished one.
    """
    folder = entry / uuid.uuid4().hex[:12]
    try:
        yield folder
    except BaseException:
        folder.delete()
        raise
    (folder / "scratch").delete()
    folder.remove_drafts()


def digest_of(description: bytes, folder: Folder, sizes: dict[str, int]) -> str:
    """A hash of a description, and of the ends of the files in `folder` whose names and sizes are given."""
    digest = xxhash.xxh3_64(description)
    for end in _ends(folder, sizes):
        digest.update(end)
    return digest.hexdigest()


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
        folder = cache / key / corpus.folder.name
        corpus = replace(corpus, name=name, folder=folder)
        return corpus if _is_intact(corpus, digest) else None
    except (OSError, *MALFORMED):
        return None


def _is_intact(corpus: EncodedCorpus, digest: str | None) -> bool:
    if not _part_sizes(corpus).items() <= corpus.folder.sizes().items():
        return False
    if digest:
        return digest == _digest(corpus)
    return _looks_whole(corpus)


def _digest(corpus: EncodedCorpus) -> str:
    """A hash of the description, the vocabulary and the parts, but not of the folder or the name."""
    description = json.dumps(corpus.to_json() | {"folder": None, "name": None}).encode()
    with corpus.folder.open(VOCABULARY) as file:
        return digest_of(description + file.read(), corpus.folder, _part_sizes(corpus))


def _looks_whole(corpus: EncodedCorpus) -> bool:
    """The check for a manifest of the first release, which has no digest."""
    vocabulary = read_vocabulary(corpus.folder)
    vocabulary.validate(full=True)
    # Blocks that a disk lost read as zeros.
    lost = any(bytes(min(4096, len(end))) in end for end in _ends(corpus.folder, _part_sizes(corpus)))
    return not lost and len(vocabulary) == corpus.vocab_size and vocabulary["count"].to_numpy().all()


def _part_sizes(corpus: EncodedCorpus) -> dict[str, int]:
    return {part: 4 * length for part, length in (corpus.parts | corpus.heldout_parts).items()}


def _ends(folder: Folder, sizes: dict[str, int]) -> Iterator[bytes]:
    """The last bytes of each file. Each gets a share of `CHECKED_BYTES` in proportion to its size."""
    share = min(1, CHECKED_BYTES / (sum(sizes.values()) or 1))

    def end(name: str) -> bytes:
        size = min(sizes[name], max(4096, int(sizes[name] * share)))
        with folder.open(name) as file:
            return file.read_at(size, sizes[name] - size)

    with ThreadPoolExecutor(16) as pool:  # in an object store, each read is a request
        yield from pool.map(end, sizes)
