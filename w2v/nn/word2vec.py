"""The autograd model: two tables, an architecture and a loss. The kernels are tested against it."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import nn

from w2v.config.settings import LossSettings, ModelSettings
from w2v.nn import architectures, losses
from w2v.nn.distributions import noise_distribution
from w2v.nn.tables import embedding, initial_tables, table_rows
from w2v.nn.windows import Windows


class Word2Vec(nn.Module):
    def __init__(self, model: ModelSettings, loss: LossSettings, counts: np.ndarray, seed: int = 0) -> None:
        super().__init__()
        full = loss.name == "softmax"
        W, V = initial_tables(table_rows(loss, len(counts)), model.dim, seed, torch.device("cpu"), pad=False)
        # Full softmax has a gradient for every output row. All other gradients are sparse.
        self.W = embedding(W, sparse=not (full and model.tied))
        self.V = self.W if model.tied else embedding(V, sparse=not full)
        self.loss = _loss(loss, counts)
        if model.architecture == "cbow":
            self.architecture = partial(architectures.cbow, exact=model.cbow_gradient == "exact")
        else:  # full softmax pays for each hidden vector, the other losses for each target
            self.architecture = partial(architectures.skipgram if full else architectures.mirrored_skipgram)

    def forward(self, windows: Windows, noise: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The summed loss, and the number of predictions in it."""
        predictions = self.architecture(self.W, windows)
        return self.loss(self.V, predictions, noise), predictions.mask.sum()


def _loss(loss: LossSettings, counts: np.ndarray) -> nn.Module:
    if loss.name == "softmax":
        return losses.Softmax()
    if loss.name == "hierarchical_softmax":
        return losses.HierarchicalSoftmax(counts)
    sampled = {
        "negative_sampling": losses.NegativeSampling,
        "sampled_softmax": losses.SampledSoftmax,
        "nce": losses.NCE,
    }
    return sampled[loss.name](noise_distribution(counts, loss.exponent))
