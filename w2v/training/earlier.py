"""An earlier model's tables in the rows of a new vocabulary, and how continued training treats them.

A word is *old* if the earlier model has it, and *new* otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from w2v.config.settings import Settings
from w2v.io.arrays import read_array, write_array
from w2v.nn.huffman import Tree
from w2v.tables.ngrams import Composition
from w2v.training.plan import Round
from w2v.training.sizing import fitting_share
from w2v.vectors.chunks import chunks
from w2v.vectors.generations import Generations

if TYPE_CHECKING:
    from w2v.io.folder import Folder

FILE = "earlier-tables"
SAMPLE_WORDS = 256
"""The words of the corpus against which `noise_words` scores every old word."""
FOREIGN = 0.5
"""A word is foreign to a text if its mean σ(V·h) there is under this share of the text's own words'."""


@dataclass(frozen=True)
class EarlierTables:
    """All that a worker needs of the earlier model, as plain arrays. `EarlierModel.tables` builds it."""

    old_rows: np.ndarray
    """For each word of the earlier model, its row in the new vocabulary."""
    corpus_counts: np.ndarray
    """For each word of the new vocabulary, its count in the new corpus."""
    old_counts: np.ndarray
    """For each word of the earlier model, how often that model saw it."""
    W: np.ndarray
    V: np.ndarray | None = None
    """The earlier model's tables, in its own order."""
    buckets: np.ndarray | None = None
    ngrams: np.ndarray | None = None
    """The buckets that the earlier model stores and the new vocabulary uses, and their vectors."""
    encoding: np.ndarray | None = None
    """The name of the encoding in which those n-grams were hashed, as an array of one string."""
    links: np.ndarray | None = None
    """Hierarchical softmax's earlier tree with the new words grafted on, as `Tree.links`."""
    node_rows: np.ndarray | None = None
    nodes: np.ndarray | None = None
    """The rows that the earlier tree's inner nodes have in that tree, and their vectors."""
    generations: np.ndarray | None = None
    met: np.ndarray | None = None
    """The two fields of the earlier model's `Generations`, if it has them."""

    def save(self, folder: Folder) -> None:
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        with folder.create(FILE) as file:
            for array in (np.array(list(arrays)), *arrays.values()):
                write_array(file, array)

    @classmethod
    def load(cls, folder: Folder) -> EarlierTables:
        with folder.open(FILE) as file:
            names = read_array(file).tolist()
            return cls(**{name: read_array(file) for name in names})

    def tree_for(self, settings: Settings) -> Tree | None:
        """The tree to go on with, if both the earlier model and this training have one."""
        return Tree(self.links) if self.links is not None and settings.loss.kind.has_tree else None

    def fill(self, settings: Settings, W: np.ndarray, V: np.ndarray, composition: Composition | None) -> None:
        """Copy the earlier vectors into freshly initialized tables. A tree's V must have its root first."""
        if self.tree_for(settings):
            V[self.node_rows] = self.nodes
        elif settings.has_V and self.V is not None:
            V[self.old_rows] = self.V
        if composition is None:
            W[self.old_rows] = self.W
            return
        if self.buckets is not None:
            W[composition.rows_of(self.buckets)] = self.ngrams
        composition.set_words(W, self.old_rows, self.W)

    def rows_in(self, composition: Composition) -> np.ndarray:
        """For each row of the input table, whether a vector of the earlier model depends on it."""
        is_old = np.zeros(len(self.corpus_counts) + len(composition.buckets), bool)
        is_old[composition.matrix()[self.old_rows].indices] = True
        if self.buckets is not None:  # they compose the words that no vocabulary has
            is_old[composition.rows_of(self.buckets)] = True
        return is_old

    def lacks_outputs(self, settings: Settings) -> bool:
        """Whether this training needs output vectors that the earlier model does not have."""
        if settings.loss.kind.has_tree:
            return self.links is None
        return not settings.model.tied and self.V is None

    def generations_after(self, settings: Settings) -> Generations:
        """The generations of the model that this training makes."""
        if self.lacks_outputs(settings):
            before = Generations.untrained(len(self.old_rows))
        elif self.generations is None or self.met is None:
            before = Generations.from_scratch(len(self.old_rows))
        else:
            before = Generations(self.generations, self.met)
        return before.continued(self.old_rows, self.corpus_counts > 0, settings.train.freeze)

    def is_fitting_outputs(self, settings: Settings, round_: Round) -> bool:
        """Whether the old words' W stays fixed in this round, while a V is fitted to it."""
        return self.lacks_outputs(settings) and sum(round_.done) / 2 < fitting_share(settings)

    def lr_factors(self, settings: Settings, fitting_outputs: bool = False) -> np.ndarray:
        """[words, 2]: the factor on the learning rate of each row of W, and of V."""
        old_counts = np.zeros(len(self.corpus_counts))
        old_counts[self.old_rows] = self.old_counts
        factors = np.ones((len(self.corpus_counts), 2), np.float32)
        of_old_words = _old_factors(settings, self.corpus_counts, old_counts)[self.old_rows]
        factors[self.old_rows, 0] = 0 if fitting_outputs else of_old_words
        if tree := self.tree_for(settings):
            of_nodes = _old_factors(settings, tree.totals(self.corpus_counts), tree.totals(old_counts))
            factors[self.node_rows, 1] = of_nodes[self.node_rows]
        elif not self.lacks_outputs(settings):
            factors[self.old_rows, 1] = of_old_words
        return factors

    def noise_words(self, settings: Settings, keep: np.ndarray) -> np.ndarray:
        """For each word, whether it may be drawn as noise: those of the corpus, and those foreign to it.

        A word that would fit the corpus but is absent from it would push its own neighbours away. And without
        the foreign words, a text on one subject would have nothing to tell that subject from.
        """
        is_noise, weights = self.corpus_counts > 0, (self.corpus_counts * keep)[self.old_rows]
        if not settings.loss.kind.draws_noise or self.lacks_outputs(settings) or not weights.any():
            return is_noise
        quantiles = (np.arange(SAMPLE_WORDS) + 0.5) / SAMPLE_WORDS * weights.sum()
        sample = np.searchsorted(weights.cumsum(), quantiles)
        outputs = self.W if self.V is None or settings.model.tied else self.V
        fits = np.empty(len(outputs), np.float32)
        for rows in chunks(len(outputs), SAMPLE_WORDS):
            fits[rows] = (1 + np.tanh(outputs[rows] @ self.W[sample].T / 2)).mean(1)  # twice the sigmoid
        is_noise[self.old_rows] |= fits < FOREIGN * np.median(fits[sample])
        return is_noise


def _old_factors(settings: Settings, corpus_counts: np.ndarray, old_counts: np.ndarray) -> np.ndarray:
    """The factor on an old row's learning rate: the new corpus's share of all the row's occurrences.

    At the full learning rate it would fit the new corpus alone, and leave behind the words that this never
    mentions.
    """
    if settings.train.freeze:
        return np.zeros(len(corpus_counts))
    if not settings.train.slow_old_words:
        return np.ones(len(corpus_counts))
    return corpus_counts / np.maximum(corpus_counts + old_counts, 1)


def ngram_encoding(earlier: EarlierTables | None) -> str:
    """The encoding in which a training hashes n-grams. It must stay that of any earlier n-grams."""
    return "utf-8" if earlier is None or earlier.encoding is None else str(earlier.encoding)
