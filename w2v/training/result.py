"""A finished training: the model, and the figures of its run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.checkpoint import load_checkpoint
from w2v.training.progress import Progress
from w2v.vectors.model import Model
from w2v.vectors.subwords import Subwords
from w2v.version import __version__


def model_of(settings: Settings, corpus: EncodedCorpus, tables: Mapping[str, np.ndarray]) -> Model:
    """From an engine's tables."""
    groups = ("vocab", "model", "loss", "train", "seed", *["phrases"] * bool(settings.phrases.passes))
    trained = {key: settings.to_dict()[key] for key in groups}
    info = {"corpus": corpus.name, "tokens": corpus.tokens, "settings": trained, "w2v_version": __version__}
    words, W, V = corpus.words(), tables["W"], tables["V"] if settings.has_V else None
    subwords = nodes = None
    if ngrams := Ngrams.of(settings.model):
        composition = Composition.of(*ngrams.hashed(words))
        subwords, W = Subwords(ngrams, W[len(words) :], composition.buckets), composition.composed(W)
    if settings.loss.kind.has_tree:  # the autograd engine has the root last
        nodes = tables["V"][: len(words) - 1][:: 1 if settings.engine == "fused" else -1]
    return Model(words, corpus.counts(), W, V, corpus.tokenizer, info, subwords, nodes)


@dataclass(frozen=True)
class Result:
    settings: Settings
    corpus: EncodedCorpus
    model: Model
    progress: Progress

    @classmethod
    def from_checkpoint(cls, settings: Settings, corpus: EncodedCorpus, folder: Folder) -> Result:
        checkpoint = load_checkpoint(folder)
        if checkpoint is None:
            raise W2VError(f"The trained tables are missing from {folder}")
        progress, arrays = checkpoint
        return cls(settings, corpus, model_of(settings, corpus, arrays), progress)

    def metrics(self) -> dict[str, Any]:
        progress, train = self.progress, self.settings.train
        return {
            "tokens": self.corpus.tokens,
            "vocab_size": self.corpus.vocab_size,
            "train": {
                "seconds": progress.seconds,
                "tokens_per_second": self.corpus.tokens * train.epochs / progress.seconds,
                "loss": progress.epoch_losses,
                "predictions": int(sum(predictions for _, predictions in progress.epoch_totals)),
                "rounds": progress.rounds,
                "rows_sent": progress.rows_sent,
                "bytes_sent": progress.bytes_sent,
                "exchange_share": progress.exchange_seconds / progress.seconds,
            },
        }
