"""Where continued training starts: an earlier model's tables, in the rows of the new vocabulary."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from w2v.config.settings import Settings, TrainSettings
from w2v.tables.ngrams import Composition
from w2v.training.checkpoint import Checkpointer, load_checkpoint
from w2v.training.plan import Round
from w2v.training.progress import Progress
from w2v.training.sizing import fitting_share
from w2v.vectors.strategies import pieces

if TYPE_CHECKING:
    from w2v.io.folder import Folder

SAMPLE = 256
FOREIGN = 0.5
"""A word is foreign to a text if its mean σ(V·h) there is under this share of the text's own words'."""


@dataclass(frozen=True)
class Origin:
    old: np.ndarray
    """The rows of the words that the earlier model has."""
    seen: np.ndarray
    """Each word's count in the new text."""
    shares: np.ndarray
    """For each of `old`, the new text's share of all its occurrences."""
    W: np.ndarray
    V: np.ndarray | None = None
    """A row for each of `old`."""
    buckets: np.ndarray | None = None
    ngrams: np.ndarray | None = None
    """A row for each of `buckets`."""

    def save(self, folder: Folder) -> None:
        with Checkpointer(TrainSettings(), folder) as saving:
            saving.save(Progress(), {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def load(cls, folder: Folder | None) -> Origin | None:
        saved = load_checkpoint(folder) if folder else None
        return cls(**saved[1]) if saved else None

    def fill(self, W: np.ndarray, V: np.ndarray | None, composition: Composition | None) -> None:
        """Write into tables that are ready for a fresh start."""
        if V is not None and self.V is not None:
            V[self.old] = self.V
        if composition is None:
            W[self.old] = self.W
            return
        if self.buckets is not None and self.ngrams is not None:
            _, here, there = np.intersect1d(composition.buckets, self.buckets, True, return_indices=True)
            W[len(self.seen) + here] = self.ngrams[there]
        composition.set_words(W, self.old, self.W)

    def lacks_outputs(self, settings: Settings) -> bool:
        return not settings.model.tied and (self.V is None or not settings.has_V)

    def holds_inputs(self, settings: Settings, round_: Round) -> bool:
        """Whether the old words' W stays fixed in this round, while V is fitted to it."""
        return self.lacks_outputs(settings) and sum(round_.done) / 2 < fitting_share(settings)

    def rates(self, settings: Settings, held: bool = False) -> np.ndarray:
        """[words, 2]: factors on the learning rate of each row of W, and of V.

        An old word moves by the new text's share of all its occurrences. At the full rate it would fit the
        new text alone, and leave behind the words that this never mentions.
        """
        rates = np.ones((len(self.seen), 2), np.float32)
        rates[self.old] = 0 if settings.train.freeze else self.shares[:, None]
        if self.lacks_outputs(settings):
            rates[:, 1] = 1
        if held:
            rates[self.old, 0] = 0
        return rates

    def noise_words(self, settings: Settings, keep: np.ndarray) -> np.ndarray:
        """Whether each word may be drawn as noise: those of the new text, and those foreign to it.

        A word that would fit the new text but is absent from it would push its own neighbours away. And
        without the foreign ones, a text on one subject would have nothing to tell that subject from.
        """
        noise, weights = self.seen > 0, (self.seen * keep)[self.old]
        if self.lacks_outputs(settings) or not weights.any():
            return noise
        sample = np.searchsorted(weights.cumsum(), (np.arange(SAMPLE) + 0.5) / SAMPLE * weights.sum())
        V, inputs = self.W if self.V is None or settings.model.tied else self.V, self.W[sample]
        fits = np.concatenate(
            [(1 + np.tanh(V[rows] @ inputs.T / 2)).mean(1) for rows in pieces(len(V), SAMPLE)]
        )
        noise[self.old] |= fits < FOREIGN * np.median(fits[sample])
        return noise
