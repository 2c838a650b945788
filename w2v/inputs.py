"""What a training reads: the corpus, the tokenizer and any earlier model. Every way in opens them here."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from w2v.config.groups import IN_MEMORY, EarlierCorpusSettings
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.encoding import NothingToTrain, corpus_key, encode_corpus
from w2v.corpus.mappers import Mapper
from w2v.corpus.sources import open_source
from w2v.corpus.sources.columns import MadeSource, Source
from w2v.corpus.sources.files import CorpusFile
from w2v.corpus.sources.gone import GoneMadeSource, GoneSource
from w2v.corpus.sources.listing import Listing
from w2v.corpus.tokenized import tokens_key
from w2v.corpus.tokenizers import RULES_VERSION, Tokenizer, load_tokenizer
from w2v.corpus.vocabulary import KnownWords
from w2v.errors import CorpusError
from w2v.io import privacy
from w2v.io.folder import Folder
from w2v.training.continued import EarlierModel, open_earlier_model
from w2v.training.earlier import EarlierTables
from w2v.training.versions import versions
from w2v.vectors.model import Model

Warn = Callable[[str], None]
SCORES_NOTE = (
    "The scores belong to a second model, which was trained in the same way but without the held-out data. "
    "The delivered model has trained on everything."
)


def unheard(_warning: str) -> None:
    """The `Warn` for a second pass over the same input, whose warnings the user has already seen."""


@dataclass(frozen=True)
class Inputs:
    """The opened corpus, tokenizer and earlier model of one training. `Inputs.open` makes them."""

    settings: Settings
    """The settings, with what they inherit from the earlier model."""
    source: Source | MadeSource
    """The corpus before encoding. A `MadeSource` is an event log or a graph, whose lines are generated."""
    tokenizer: Tokenizer
    earlier: EarlierModel | None
    guarded: tuple[Path, ...] = ()
    """Those of the files to be read that are not open to everyone, with one of each kind of access."""

    @classmethod
    def open(
        cls,
        settings: Settings,
        data: Any = None,
        model: Model | None = None,
        *,
        inherit: bool = True,
        rules_version: int = RULES_VERSION,
        known_source: dict[str, str] | None = None,
    ) -> Inputs:
        """Open and check all that the settings name. No row of the corpus is encoded yet.

        `data` and `model` stand for `corpus.path` and `train.init` where those are in memory. With `inherit`,
        the settings that were not given take the earlier model's values. A resumed run turns that off, since
        its stored settings already hold those values. It also gives the `rules_version` that it began with,
        and the name and fingerprint of its `known_source`, by which the cache is searched if that is gone.
        """
        earlier = None
        if settings.train.init:
            earlier = EarlierModel(model or open_earlier_model(settings.train.init), settings.train.freeze)
            settings = earlier.inherited(settings) if inherit else settings
        tokenizer = load_tokenizer(**dict(settings.tokenizer))
        tokenizer = earlier.tokenizer(tokenizer) if earlier else tokenizer
        corpus = settings.corpus if rules_version >= 3 else EarlierCorpusSettings(**dict(settings.corpus))
        try:
            source = open_source(corpus, data)
        except CorpusError as error:
            if not known_source:
                raise
            stand_in = GoneSource if corpus.kind == "text" else GoneMadeSource
            source = stand_in(known_source["name"], known_source["fingerprint"], error)
        named = [
            getattr(data, "name", None) if isinstance(data, io.IOBase) else None,
            settings.evaluation.labels,
        ]
        paths = [*source.listing.paths, *(Path(name).expanduser() for name in named if isinstance(name, str))]
        guarded = privacy.guarded([*paths, *(earlier.model.sources if earlier else ())])
        return cls(settings, source, replace(tokenizer, version=rules_version), earlier, guarded)

    def corpus_key(self) -> str:
        """The key under which the cache keeps the encoded corpus."""
        return corpus_key(self.source, self.tokenizer, self.settings, self._known_words)

    @cached_property
    def checksums(self) -> dict[str, str]:
        """A hash of the content of each input that is not in memory, by the setting that names it."""
        found = {}
        if self.settings.corpus.path != IN_MEMORY:
            found["corpus.path"] = xxhash.xxh3_128_hexdigest(self.source.fingerprint.encode())
        if self.tokenizer.name == "huggingface":
            found["tokenizer.path"] = xxhash.xxh3_128_hexdigest(str(self.tokenizer.definition).encode())
        if self.earlier:
            found["train.init"] = self.earlier.known_words.digest
        for name in ("similarity", "analogy", "sequences", "classes", "texts", "pairs"):
            given = getattr(self.settings.evaluation, name) or ()
            paths = [Path(path).expanduser() for path in ([given] if isinstance(given, str) else given)]
            if files := tuple(map(CorpusFile.at, filter(Path.is_file, paths))):
                found[f"evaluation.{name}"] = Listing(name, files).fingerprint()
        return found

    def encode(self, cache: Folder, mapper: Mapper, warn: Warn) -> EncodedCorpus:
        """The corpus from the cache, encoded now by `mapper` if it is not there."""
        # The tokens come from the corpus alone, so a private earlier model must not close them to others.
        tokens = cache / tokens_key(self.source, self.tokenizer, self.settings)
        _keep_private(tokens, privacy.guarded(self.source.listing.paths))
        self.keep_private(cache / self.corpus_key())
        return encode_corpus(
            self.source, self.tokenizer, self.settings, cache, mapper, warn, self._known_words
        )

    def encode_for_scoring(self, cache: Folder, mapper: Mapper, warn: Warn) -> EncodedCorpus | None:
        """The corpus with a holdout, for the model that `corpus.holdout=auto` trains in order to score it.

        Returns None if there is no such model: the user has test sequences, or the holdout leaves too little.
        """
        if self.settings.corpus.holdout != "auto" or self.settings.evaluation.sequences:
            return None
        with suppress(NothingToTrain):
            inputs = replace(self, settings=self.settings.with_holdout())
            corpus = inputs.encode(cache, mapper, unheard)
            if corpus.heldout_parts:
                return corpus
        warn(f"A holdout leaves too little of {self.source.name} to use, so there are no held-out scores.")
        return None

    def keep_private(self, folder: Folder) -> None:
        """Make a folder on a disk for what derives from the inputs, closed to those who cannot read them."""
        _keep_private(folder, self.guarded)

    def earlier_tables(self, corpus: EncodedCorpus, warn: Warn) -> EarlierTables | None:
        """The tables that training starts from, if it continues a model."""
        return self.earlier.tables(self.settings, corpus, warn) if self.earlier else None

    def completed(self, model: Model) -> Model:
        """The trained model, with the earlier model's n-gram vectors that no word uses now.

        A model that was trained on lists of tokens also takes the earlier model's tokenizer. Any model
        records the versions and the checksums that it depends on, and is saved as privately as its files are.
        """
        provenance = {"versions": dict(versions(self.tokenizer.name)), "checksums": self.checksums}
        if "corpus.path" in self.checksums:
            provenance["corpus_settings"] = self.settings.cache_key_values("corpus")
        model = replace(model, info=model.info | provenance, sources=self.guarded)
        return self.earlier.completed(model) if self.earlier else model

    @property
    def _known_words(self) -> KnownWords | None:
        return self.earlier.known_words if self.earlier else None


def _keep_private(folder: Folder, guarded: tuple[Path, ...]) -> None:
    if guarded and "://" not in folder.root:
        Path(folder.path).mkdir(parents=True, exist_ok=True)
        privacy.keep_private(Path(folder.path), guarded)
