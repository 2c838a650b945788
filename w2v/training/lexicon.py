"""The lexicon: what an engine needs to know about each word. It is derived from the job, and never stored."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from w2v.config.settings import Settings
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.huffman import Tree
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.corpus import Corpus
from w2v.training.earlier import EarlierTables, ngram_encoding


@dataclass(frozen=True)
class Lexicon:
    counts: np.ndarray
    """Each word's occurrences, including those that an earlier model was trained on."""
    corpus_counts: np.ndarray
    """Each word's occurrences in the corpus that is trained now."""
    keep: np.ndarray
    """The probability that subsampling keeps each word."""
    noise: np.ndarray
    """The distribution that noise words are drawn from."""
    tree: Tree | None = None
    """The tree of hierarchical softmax."""
    composition: Composition | None = None
    """With subwords, the rows of the input table that make up each word."""
    lr_factors: np.ndarray | None = None
    """In continued training, [words, 2]: the factor on the learning rate of each row of W, and of V."""
    frozen_rows: np.ndarray | None = None
    """With subwords and `train.freeze`, whether each row of the input table must stay as it is."""

    @classmethod
    def of(cls, settings: Settings, corpus: Corpus, earlier: EarlierTables | None = None) -> Lexicon:
        """The lexicon for training on a corpus, from scratch or from an earlier model's tables."""
        ngrams = Ngrams.of(settings.model)
        composition = (
            Composition.of(*ngrams.hashed(corpus.words(), ngram_encoding(earlier))) if ngrams else None
        )
        tree = earlier.tree_for(settings) if earlier else None
        lexicon = cls.of_counts(settings, corpus.counts(), tree=tree, composition=composition)
        if earlier is None:
            return lexicon
        # The floor keeps each probability above 0, since two losses take its logarithm.
        noise = lexicon.noise * np.maximum(earlier.noise_words(settings, lexicon.keep), 1e-20)
        return replace(
            lexicon,
            corpus_counts=earlier.corpus_counts,
            noise=noise / noise.sum(),
            lr_factors=earlier.lr_factors(settings),
            frozen_rows=earlier.rows_in(composition) if composition and settings.train.freeze else None,
        )

    @classmethod
    def of_counts(
        cls,
        settings: Settings,
        counts: np.ndarray,
        *,
        tree: Tree | None = None,
        composition: Composition | None = None,
    ) -> Lexicon:
        """The lexicon that follows from word counts. `tree` replaces the Huffman tree of those counts."""
        keep = keep_probability(counts, float(settings.model.sample))
        tree = (tree or Tree.of(counts)) if settings.loss.kind.has_tree else None
        return cls(
            counts, counts, keep, noise_distribution(counts, settings.loss.exponent), tree, composition
        )

    @property
    def ngram_rows(self) -> int:
        """The rows of the input table that follow those of the words."""
        return len(self.composition.buckets) if self.composition else 0
