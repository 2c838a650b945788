"""`train.init`: what a run takes over from an earlier model, and what it refuses."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from w2v.config.schema import flatten
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus, read_vocabulary
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.vocabulary import SCHEMA, KnownWords
from w2v.errors import SettingsError
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.origin import Origin
from w2v.vectors.formats import load_vectors
from w2v.vectors.model import Model, load
from w2v.vectors.queries import Vectors


@dataclass(frozen=True)
class Init:
    model: Model
    freeze: bool

    @classmethod
    def open(cls, settings: Settings, given: Any = None) -> Init | None:
        """`given` is a `Model` or `Vectors` in place of the path."""
        if not settings.train.init:
            return None
        if not isinstance(given, Model | Vectors):
            path = Path(settings.train.init).expanduser()
            given = load_vectors(path) if path.is_file() else load(path)
        return cls(Model.from_vectors(given) if isinstance(given, Vectors) else given, settings.train.freeze)

    @property
    def fixed(self) -> dict[str, Any]:
        """The settings that must be the model's."""
        ngrams = asdict(self.model.subwords.ngrams) if self.model.subwords else {}
        fixed = {f"model.{key}": value for key, value in {"dim": self.model.dim, **ngrams}.items()}
        if self.model.tokenizer.name != "keys":
            fixed["tokenizer.name"] = self.model.tokenizer.name
        return fixed

    def inherited(self, settings: Settings, given: Collection[str]) -> Settings:
        """Those that were not `given` and are at their default become the model's. Others must be equal."""
        values, defaults = flatten(settings.to_dict()), flatten(Settings().to_dict())
        for key, value in self.fixed.items():
            if values[key] != value and (
                key in given or values[key] != defaults[key] or value == "huggingface"
            ):
                key = key.removesuffix(".name")
                reason = (
                    "vectors cannot change their size"
                    if key == "model.dim"
                    else "its words would be cut differently"
                )
                raise SettingsError(
                    f"train.init={settings.train.init} has {key}={value}, and this run another: {reason}. "
                    f"Set {key}={value}."
                )
        return settings.changed(self.fixed)

    def tokenizer(self, tokenizer: Tokenizer) -> Tokenizer:
        """With the model's phrases, so that the new text has them too."""
        if (
            self.model.tokenizer.name == "huggingface"
            and self.model.tokenizer.definition != tokenizer.definition
        ):
            raise SettingsError(
                "train.init was trained with another tokenizer.json. Give its folder as tokenizer.path."
            )
        return replace(tokenizer, phrases=self.model.tokenizer.phrases)

    @cached_property
    def known(self) -> KnownWords:
        model = self.model
        table = pa.table([pa.array(model.words, pa.large_string()), model.counts], schema=SCHEMA)
        digest = xxhash.xxh3_128("\0".join(model.words).encode())
        for array in (model.counts, model.W):
            digest.update(np.ascontiguousarray(array).data)
        return KnownWords(table, digest.hexdigest(), self.freeze or not model.counts.any())

    def origin(self, settings: Settings, corpus: EncodedCorpus, warn: Callable[[str], None]) -> Origin:
        model, old = self.model, self._rows(corpus)
        on_lists = model.tokenizer.name == "keys" and "settings" in model.info
        if on_lists and corpus.tokenizer.name not in ("keys", "whitespace"):
            raise SettingsError(
                f"train.init={settings.train.init} has keys as they were written, which tokenizer="
                f"{corpus.tokenizer.name} would cut differently. Give lists, or set tokenizer=whitespace."
            )
        seen = read_vocabulary(corpus.folder)["seen"].to_numpy()
        if not seen[old].any():
            warn("The corpus has no word of train.init, so new and old vectors are unrelated.")
        if self.freeze and len(old) == corpus.vocab_size:
            warn("train.freeze leaves nothing to learn: no new word occurs vocab.min_count times.")
        # A file has no counts. Zipf's law gives the least that would have taught its last word five times.
        before = model.counts if model.counts.any() else 5 * len(old) / np.arange(1, len(old) + 1)
        origin = Origin(old, seen, seen[old] / np.maximum(seen[old] + before, 1), model.W, model.V)
        if model.subwords and (ngrams := Ngrams.of(settings.model)):
            buckets = Composition.of(*ngrams.hashed(corpus.words())).buckets
            return replace(origin, buckets=buckets, ngrams=model.subwords.rows(buckets))
        return origin

    def finished(self, model: Model, corpus: EncodedCorpus) -> Model:
        """Frozen rows are copied back, since composing one, or adding 0 to −0, may change its bits."""
        if self.freeze:
            model.W[self._rows(corpus)] = self.model.W
        if model.tokenizer.name == "keys":  # lists of tokens that the user cut in the model's way
            return replace(model, tokenizer=replace(self.model.tokenizer, phrases=model.tokenizer.phrases))
        return model

    def _rows(self, corpus: EncodedCorpus) -> np.ndarray:
        """Of the model's words in the new vocabulary."""
        return np.argsort(read_vocabulary(corpus.folder)["origin"].to_numpy())[-len(self.model.words) :]
