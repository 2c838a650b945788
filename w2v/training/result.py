"""A finished training: the model, and the figures of its run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.errors import W2VError
from w2v.io.folder import Folder
from w2v.nn.huffman import root_first
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.checkpoint import load_checkpoint
from w2v.training.earlier import EarlierTables, ngram_encoding
from w2v.training.progress import Progress
from w2v.vectors.model import Model
from w2v.vectors.subwords import Subwords
from w2v.version import __version__


def model_of(
    settings: Settings,
    corpus: EncodedCorpus,
    tables: Mapping[str, np.ndarray],
    earlier: EarlierTables | None = None,
) -> Model:
    """The model that an engine's tables stand for."""
    groups = ["vocab", "model", "loss", "train", "seed", *(["phrases"] if settings.phrases.passes else [])]
    recorded = {group: settings.to_dict()[group] for group in groups}
    info = {"corpus": corpus.name, "tokens": corpus.tokens, "settings": recorded, "w2v_version": __version__}
    if corpus.account:
        info["input"] = asdict(corpus.account)
    words, W, subwords = corpus.words(), tables["W"], None
    if ngrams := Ngrams.of(settings.model):
        encoding = ngram_encoding(earlier)
        composition = Composition.of(*ngrams.hashed(words, encoding))
        subwords = Subwords(ngrams, W[len(words) :], composition.buckets, encoding=encoding)
        W = composition.composed(W)
    if earlier and settings.train.freeze:  # composing a word, or adding 0 to −0, may change its last bits
        W = W.copy()
        W[earlier.old_rows] = earlier.W
    kept_tree = earlier.tree_for(settings) if earlier else None
    return Model(
        words,
        corpus.counts(),
        W,
        tables["V"] if settings.has_V else None,
        corpus.tokenizer,
        info,
        subwords,
        nodes=root_first(settings, tables["V"]) if settings.loss.kind.has_tree else None,
        links=kept_tree.links if kept_tree else None,
        generations=earlier.generations_after(settings) if earlier else None,
    )


@dataclass(frozen=True)
class Result:
    """A trained model, with the settings and the corpus that it came from and its final progress."""

    settings: Settings
    corpus: EncodedCorpus
    model: Model
    progress: Progress

    @classmethod
    def from_checkpoint(
        cls, settings: Settings, corpus: EncodedCorpus, folder: Folder, earlier: EarlierTables | None
    ) -> Result:
        """The result of a training that has saved its last checkpoint in `folder`."""
        checkpoint = load_checkpoint(folder)
        if checkpoint is None:
            raise W2VError(f"The trained tables are missing from {folder}")
        progress, arrays = checkpoint
        model = model_of(settings, corpus, arrays, earlier)
        model.info["seconds"] = progress.seconds
        return cls(settings, corpus, model, progress)

    def metrics(self) -> dict[str, Any]:
        """The corpus's size and the training's figures, as JSON data. `train.loss` has a mean per epoch."""
        progress, train = self.progress, self.settings.train
        return {
            "tokens": self.corpus.tokens,
            "vocab_size": self.corpus.vocab_size,
            "train": {
                "seconds": progress.seconds,
                "tokens_per_second": self.corpus.tokens * int(train.epochs) / progress.seconds,
                "loss": progress.epoch_losses,
                "predictions": int(sum(predictions for _, predictions in progress.epoch_totals)),
                "rounds": progress.rounds,
                "rows_sent": progress.rows_sent,
                "bytes_sent": progress.bytes_sent,
                "exchange_share": progress.exchange_seconds / progress.seconds,
            },
        }
