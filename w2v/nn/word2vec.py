"""The autograd model: two tables, an architecture and a loss. The kernels are tested against it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from w2v.config.groups import LossSettings, ModelSettings
from w2v.nn import architectures, losses
from w2v.nn.distributions import noise_distribution
from w2v.nn.huffman import Tree
from w2v.nn.subwords import Composer
from w2v.nn.windows import Windows
from w2v.tables.allocation import embedding, initial_tables, table_rows


class Word2Vec(nn.Module):
    """Any word2vec model, as a module that returns its loss on a batch of windows."""

    def __init__(
        self,
        model: ModelSettings,
        loss: LossSettings,
        counts: np.ndarray,
        seed: int = 0,
        composer: Composer | None = None,
        noise: np.ndarray | None = None,
        tree: Tree | None = None,
    ) -> None:
        """Build the model on the CPU, for words with these `counts`. `seed` decides the initial tables.

        With a `composer`, the model has subwords. `noise` and `tree` replace the noise distribution and the
        tree that follow from `counts`.
        """
        super().__init__()
        is_full_softmax = loss.kind.scores_all_words
        input_rows, output_rows = table_rows(loss, len(counts))
        if composer:  # W also has the rows of the n-grams
            input_rows = len(composer.shares)
        W, V = initial_tables((input_rows, output_rows), model.dim, seed, torch.device("cpu"), pad=False)
        # Full softmax has a gradient for every output row. All other gradients are sparse.
        self.W = embedding(W, sparse=not (is_full_softmax and model.tied))
        self.V = self.W if model.tied else embedding(V, sparse=not is_full_softmax)
        self.composer = composer
        if noise is None:
            noise = noise_distribution(counts, loss.exponent)
        formula = loss.kind.among(losses.FORMULAS, "w2v/nn/losses.py")
        if loss.kind.has_tree:
            self.loss = formula(tree or Tree.of(counts))
        else:
            self.loss = formula(noise)
        self.architecture: Callable[[architectures.Inputs, Windows], architectures.Predictions]
        if model.architecture == "cbow":
            self.architecture = partial(architectures.cbow, exact=model.cbow_gradient == "exact")
        elif is_full_softmax:  # its cost grows with the hidden vectors, so a window has only one
            self.architecture = architectures.skipgram
        else:  # the cost of the other losses grows with the targets, so a window has only one of those
            self.architecture = architectures.mirrored_skipgram

    def inputs(self, words: torch.Tensor) -> torch.Tensor:
        """The input vectors of these words."""
        return self.composer(self.W, words) if self.composer else self.W(words)

    def forward(self, windows: Windows, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the summed loss of B windows, and the number of predictions in it.

        `noise` holds the ids of each window's k noise words, as [B, k]. Hierarchical and full softmax ignore
        it.
        """
        predictions = self.architecture(self.inputs, windows)
        return self.loss(self.V, predictions, noise), predictions.mask.sum()
