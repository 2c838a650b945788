"""`train.init`: what a run takes over from an earlier model, and what it refuses."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from w2v.config.dotted import flatten
from w2v.config.settings import RULES, Settings
from w2v.corpus.encoded import EncodedCorpus, read_vocabulary
from w2v.corpus.tokenizers import Tokenizer
from w2v.corpus.vocabulary import SCHEMA, KnownWords
from w2v.errors import KeyEncodingError, SettingsError
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.earlier import EarlierTables
from w2v.vectors.formats import load_vectors
from w2v.vectors.model import Model, load

CASED_SHARE = 0.02
"""The share of keys with a capital, past which a vector file was made from text that kept its case."""


def open_earlier_model(path: str) -> Model:
    """Open a run, a model folder or a vector file."""
    file = Path(path).expanduser()
    if not file.is_file():
        return load(file)
    try:
        return Model.from_vectors(load_vectors(file))
    except KeyEncodingError as error:
        convert = shlex.join(["w2v", "export", str(file), "converted.parquet", "--encoding", "latin-1"])
        raise SettingsError(
            f"train.init={path} has a key that is not UTF-8. Convert the file, naming its encoding, and "
            f"start from the result: {convert}"
        ) from error


@dataclass(frozen=True)
class EarlierModel:
    """The model that training continues from."""

    model: Model
    freeze: bool
    """The value of `train.freeze`: whether the model's vectors stay as they are."""

    @property
    def fixed_settings(self) -> dict[str, Any]:
        """The settings without which the model's vectors make no sense. A run cannot change them."""
        ngrams = asdict(self.model.subwords.ngrams) if self.model.subwords else {}
        fixed = {f"model.{key}": value for key, value in {"dim": self.model.dim, **ngrams}.items()}
        if self.model.tokenizer.name != "keys":
            fixed["tokenizer.name"] = self.model.tokenizer.name
        if self.model.tokenizer.name == "korean":
            fixed |= {
                f"tokenizer.{key}": value
                for key, value in self.model.tokenizer.korean_options._asdict().items()
            }
        return fixed

    def inherited(self, settings: Settings) -> Settings:
        """The settings, with the model's values for the inherited ones that the user did not give.

        Raises `SettingsError` if the user gave a value that conflicts with `fixed_settings`.
        """
        given, fixed = settings.given(), self.fixed_settings
        for key, value in fixed.items():
            needs_its_path = value == "huggingface" and key not in given
            if given.get(key, value) != value or needs_its_path:
                name = key.removesuffix(".name")
                reason = "otherwise its words would be cut differently"
                if key == "model.dim":
                    reason = "vectors cannot change their size"
                raise SettingsError(
                    f"train.init={settings.train.init} has {name}={value}, which this run must keep: "
                    f"{reason}. Set {name}={value}."
                )
        recorded = flatten(self.model.info.get("settings", {}))
        inherited = {key: value for key, value in recorded.items() if key in RULES and RULES[key].inherited}
        if inherited.get("model.context") == "line":  # its window was that of its longest line
            del inherited["model.window"]
        if "loss.name" in given and given["loss.name"] != inherited.get("loss.name"):
            inherited.pop("loss.negatives", None)  # each loss has a default of its own
        if self._is_cased_vector_file():
            inherited["tokenizer.name"] = "cased"
        return settings.with_defaults(inherited | fixed)

    def tokenizer(self, tokenizer: Tokenizer) -> Tokenizer:
        """The run's tokenizer with the model's phrases, so that they are joined in the new text too."""
        earlier = self.model.tokenizer
        if earlier.name == "huggingface" and earlier.definition != tokenizer.definition:
            raise SettingsError(
                "train.init was trained with another tokenizer.json. Give its folder as tokenizer.path."
            )
        return replace(tokenizer, phrases=earlier.phrases)

    @cached_property
    def known_words(self) -> KnownWords:
        """The model's vocabulary, which encoding merges with that of the new corpus."""
        model = self.model
        table = pa.table([pa.array(model.words, pa.large_string()), model.counts], schema=SCHEMA)
        digest = xxhash.xxh3_128("\0".join(model.words).encode())
        for array in (model.counts, model.W):
            digest.update(np.ascontiguousarray(array).data)
        return KnownWords(table, digest.hexdigest(), self.freeze or not model.counts.any())

    def tables(self, settings: Settings, corpus: EncodedCorpus, warn: Callable[[str], None]) -> EarlierTables:
        """The model's tables, with the places that they take in the corpus's vocabulary."""
        model, vocabulary = self.model, read_vocabulary(corpus.folder)
        self._check_keys(settings, corpus)
        old_rows = np.argsort(vocabulary["origin"].to_numpy())[-len(model.words) :]
        corpus_counts = vocabulary["seen"].to_numpy()
        if not corpus_counts[old_rows].any():
            warn("The corpus has no word of train.init, so new and old vectors are unrelated.")
        if self.freeze and len(old_rows) == corpus.vocab_size:
            warn("train.freeze leaves nothing to learn: no new word occurs vocab.min_count times.")

        old_counts = model.counts
        if not old_counts.any():  # a vector file has none, so take Zipf's law down to a count of 5
            old_counts = 5 * len(old_rows) / np.arange(1, len(old_rows) + 1)
        tables = EarlierTables(old_rows, corpus_counts, old_counts, model.W, model.V)
        if model.generations:
            tables = replace(tables, generations=model.generations.of_keys, met=model.generations.met)
        if model.subwords and (ngrams := Ngrams.of(settings.model)):
            encoding = model.subwords.encoding
            in_use = Composition.of(*ngrams.hashed(corpus.words(), encoding)).buckets
            buckets = model.subwords.stored_among(in_use)
            tables = replace(
                tables, buckets=buckets, ngrams=model.subwords.rows(buckets), encoding=np.array(encoding)
            )
        if tree := model.tree:
            grown, node_rows = tree.grafted(old_rows, corpus.counts())
            tables = replace(tables, links=grown.links, node_rows=node_rows, nodes=model.nodes)
        absent_words = np.count_nonzero(corpus_counts == 0)
        if absent_words and tables.lacks_outputs(settings):
            warn(
                f"train.init has no output vectors for loss={settings.loss.name}, and {absent_words:,} of "
                "its keys are not in the corpus. They keep their W, but get no output vector, so recommend "
                "knows nothing of them."
            )
        return tables

    def completed(self, model: Model) -> Model:
        """Add to the newly trained model what only the earlier one has.

        That is the cosine weight, the n-grams that no word uses now, and the tokenizer if the new corpus was
        lists of tokens.
        """
        earlier = self.model
        if "cosine_weight" in earlier.info:  # it stands unless the new log has enough users to fit another
            model = replace(model, info={"cosine_weight": earlier.cosine_weight} | model.info)
        if model.subwords and earlier.subwords:
            model = replace(model, subwords=earlier.subwords.updated(model.subwords))
        if model.tokenizer.name == "keys":  # lists of tokens, which the user cut in the earlier model's way
            model = replace(model, tokenizer=replace(earlier.tokenizer, phrases=model.tokenizer.phrases))
        return model

    def _is_cased_vector_file(self) -> bool:
        """Whether another tool made the model, with capitals in more than a few keys such as `UNK`."""
        if self.model.tokenizer.name != "keys" or "settings" in self.model.info:
            return False
        capitalized = sum(word != word.lower() for word in self.model.words)
        return capitalized > CASED_SHARE * len(self.model.words)

    def _check_keys(self, settings: Settings, corpus: EncodedCorpus) -> None:
        trained_on_lists = self.model.tokenizer.name == "keys" and "settings" in self.model.info
        if trained_on_lists and corpus.tokenizer.name not in ("keys", "whitespace"):
            raise SettingsError(
                f"train.init={settings.train.init} has keys as they were written, which tokenizer="
                f"{corpus.tokenizer.name} would cut differently. Give lists, or set tokenizer=whitespace."
            )
