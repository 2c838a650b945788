"""A finished training: the model, and the figures of its run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.training.checkpoint import load_checkpoint
from w2v.training.progress import Progress
from w2v.vectors.model import Model


def model_of(settings: Settings, corpus: EncodedCorpus, W: np.ndarray, V: np.ndarray | None) -> Model:
    trained = {key: settings.to_dict()[key] for key in ("vocab", "model", "loss", "train", "seed")}
    info = {"corpus": corpus.name, "tokens": corpus.tokens, "settings": trained}
    return Model(corpus.words(), corpus.counts(), W, V, corpus.tokenizer, info)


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
        W, V = arrays["W"][: corpus.vocab_size], arrays["V"][: corpus.vocab_size] if settings.has_V else None
        return cls(settings, corpus, model_of(settings, corpus, W, V), progress)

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
