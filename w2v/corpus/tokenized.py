"""The tokenized corpus: every token of a source, before any vocabulary is chosen.

Reading and tokenizing are the slow part of encoding, so the cache keeps their result as an entry of its own.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib import metadata
from typing import Any, Self

from w2v.config.settings import Settings
from w2v.corpus.manifest import MALFORMED, MANIFEST, digest_of, new_build
from w2v.corpus.mappers import Mapper
from w2v.corpus.scan import Scan, cuts_long_rows, hold_out, scan_shard
from w2v.corpus.sources.columns import KeyShard, MadeSource, Shard, Source
from w2v.corpus.tokenizers import LIBRARIES, Tokenizer
from w2v.errors import CorpusError
from w2v.io.folder import Folder

KEY_PREFIX = "tokens-"
FORMAT = 1
"""The version of an entry's layout. It is part of the key, so an entry in another layout is never read."""
SHARED_BUILD = "0" * 12
"""The folder of a build that a failure leaves in place, for the next attempt to finish."""
MOST_CLAUSES = 0.1
"""The share of a text that may be in uncut clauses, as the names and quotations of an encyclopedia are."""


@dataclass(frozen=True)
class Tokenized:
    """A description of a tokenized corpus, whose parts are in `folder`."""

    folder: Folder
    scan: Scan
    warnings: list[str]
    """The messages about suspicious input that reading gave."""

    def with_holdout(self, share: float, target: Folder, mapper: Mapper) -> Self:
        """The same texts or lists in `target`, with this share of their passages held out."""
        split = Scan.total(mapper("hold out", partial(hold_out, self.folder, target, share), self.scan.parts))
        scan = replace(
            self.scan,
            tokens=split.tokens,
            dictionary_rows=split.dictionary_rows,
            heldout_parts=split.heldout_parts,
        )
        return replace(self, folder=target, scan=scan)


def tokens_key(source: Source | MadeSource, tokenizer: Tokenizer, settings: Settings) -> str:
    """A digest of the corpus's content and of all that decides its tokens."""
    reading = settings.cache_key_values("corpus")
    if not isinstance(source, MadeSource):  # a log or a graph holds out its own lines, as it makes them
        del reading["holdout"]
        reading["cuts_long_rows"] = cuts_long_rows(tokenizer, settings.corpus)
    libraries = [metadata.version(package) for package in LIBRARIES.get(tokenizer.name, ())]
    facts = [
        FORMAT,
        source.fingerprint,
        reading,
        [tokenizer.name, tokenizer.definition, tokenizer.version, libraries],
        settings.seed if settings.corpus.kind == "graph" else None,
    ]
    return KEY_PREFIX + hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def tokenize_corpus(
    source: Source | MadeSource, tokenizer: Tokenizer, settings: Settings, cache: Folder, mapper: Mapper
) -> Tokenized:
    """Return the tokenized corpus from the cache, and tokenize it first if it is not there."""
    entry = cache / tokens_key(source, tokenizer, settings)
    if cached := _cached(entry):
        return cached
    # A commit on the Hub never changes. So all attempts write the same files, and may share one folder.
    # If a run that races with this one fails in mid-write on S3, a part goes missing, and this one stops too.
    build = nullcontext(entry / SHARED_BUILD) if source.listing.remote_files else new_build(entry)
    with build as folder:
        warnings: list[str] = []
        scan = _scan_source(source, tokenizer, settings, folder, mapper, warnings)
    description: dict[str, Any] = {
        "name": source.name,
        "tokenizer": "keys" if scan.has_lists else tokenizer.name,
        "build": folder.name,
        "scan": asdict(scan),
        "warnings": warnings,
    }
    _write_checked(entry, MANIFEST, description, folder.sizes())
    return Tokenized(folder, scan, warnings)


def _cached(entry: Folder) -> Tokenized | None:
    """The tokenized corpus in this entry of the cache, or None if it is absent or damaged."""
    description = _read_checked(entry, MANIFEST)
    if description is None:
        return None
    return Tokenized(entry / description["build"], Scan(**description["scan"]), description["warnings"])


def _scan_unless_finished(
    scan_one: Callable[[Any], Scan], folder: Folder, numbered: tuple[int, Shard]
) -> Scan:
    """Tokenize a shard into `folder`, unless an earlier attempt has."""
    entry, name = folder.parent, f"{folder.name}/shard-{numbered[0]:05}.json"
    if description := _read_checked(entry, name):
        return Scan(**description["scan"])
    scan = scan_one(numbered)
    sizes = {file: size for file, size in folder.sizes().items() if file.startswith(tuple(scan.parts))}
    _write_checked(entry, name, {"build": folder.name, "scan": asdict(scan)}, sizes)
    return scan


def _write_checked(entry: Folder, name: str, description: dict[str, Any], sizes: dict[str, int]) -> None:
    """Store a description of some files of its `build`, with their sizes and a digest."""
    description = description | {"sizes": sizes}
    entry.write_json(name, description | {"digest": _digest(entry / description["build"], description)})


def _read_checked(entry: Folder, name: str) -> dict[str, Any] | None:
    """What `_write_checked` stored, or None if it or any of its files is absent or damaged."""
    try:
        description = entry.read_json(name)
        if description is None:
            return None
        folder = entry / description["build"]
        digest = description.pop("digest")
        has_all_files = description["sizes"].items() <= folder.sizes().items()
        return description if has_all_files and digest == _digest(folder, description) else None
    except (OSError, *MALFORMED):
        return None


def _digest(folder: Folder, description: dict[str, Any]) -> str:
    return digest_of(json.dumps(description).encode(), folder, description["sizes"])


def _scan_source(
    source: Source | MadeSource,
    tokenizer: Tokenizer,
    settings: Settings,
    folder: Folder,
    mapper: Mapper,
    warnings: list[str],
) -> Scan:
    """Tokenize all the shards into parts in `folder`, and add to `warnings`."""
    shards: Sequence[Shard | KeyShard]
    if isinstance(source, MadeSource):
        shards = source.prepare(folder / "scratch", mapper, settings.seed, warnings.append)
    else:
        shards = source.shards()
    scan_one: Callable[[Any], Scan] = partial(scan_shard, tokenizer, settings.corpus, folder)
    if folder.name == SHARED_BUILD:
        scan_one = partial(_scan_unless_finished, scan_one, folder)
    scan = Scan.total(mapper("tokenize", scan_one, list(enumerate(shards))))
    source.listing.check_unchanged()
    if scan.has_lists and scan.has_texts:
        raise CorpusError(f"{source.name} mixes texts with lists of tokens. Give all its rows in one form.")
    cuts_at_spaces = scan.has_texts and tokenizer.name in ("words", "cased") and tokenizer.version >= 3
    if cuts_at_spaces and scan.clause_bytes > MOST_CLAUSES * scan.token_bytes:
        raise CorpusError(
            f"{scan.clause_bytes / scan.token_bytes:.0%} of {source.name} is Chinese, Japanese, Thai or "
            f"another script without spaces, in which tokenizer={tokenizer.name} takes a clause for a word. "
            "Set tokenizer=icu, or tokenizer=whitespace if the text is already cut into words."
        )
    if scan.sentence:
        warnings.append(
            f"The lists in {source.name} look like sentences, and each item, such as {scan.sentence[:60]!r}, "
            "becomes one key. To train words, join each list into one text."
        )
    return scan
