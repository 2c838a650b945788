"""The formula of each loss. Each sums −log P(target | hidden), or a stand-in for it, over a batch.

In the formulas, h is the hidden vector, o the target, and n one of k noise words drawn from Q.
`noise` is [B, k] word ids, shared by the predictions of one window. `Predictions` defines the other shapes.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.functional import logsigmoid

from w2v.nn.architectures import Predictions
from w2v.nn.huffman import ABOVE_ROOT, Tree
from w2v.nn.partition import WeightedLogPartition


def scores(hidden: torch.Tensor, V: nn.Embedding, words: torch.Tensor) -> torch.Tensor:
    """The dot products [B, H, M] of hidden vectors [B, H, D] with the rows of V for word ids [B, M]."""
    return hidden @ V(words).mT


def is_target(batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
    """A mask [B, 1, T, k] of the noise words that happen to be the target."""
    return (batch.targets[:, :, None] == noise[:, None, :])[:, None]


class Softmax(nn.Module):
    """Full softmax: log Σ_w exp(V_w·h) − V_o·h"""

    def __init__(self, _noise_distribution: np.ndarray) -> None:
        super().__init__()

    def forward(self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
        weights = batch.mask.sum(2).flatten().to(batch.hidden.dtype)
        log_partition = WeightedLogPartition.apply(batch.hidden.flatten(0, 1), V.weight, weights)
        return log_partition - (scores(batch.hidden, V, batch.targets) * batch.mask).sum()


class _Sampled(nn.Module):
    """The base of the losses that score the target and some noise words."""

    log_noise: torch.Tensor

    def __init__(self, noise_distribution: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("log_noise", torch.from_numpy(np.log(noise_distribution)), persistent=False)

    def scores(
        self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor, corrected: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Score the targets, as [B, H, T], and the noise words, as [B, H, 1, k].

        If `corrected`, log(k·Q(word)) is subtracted from each score.
        """
        words = torch.cat([batch.targets, noise], 1)
        both = scores(batch.hidden, V, words)
        if corrected:
            both = both - (self.log_noise[words] + math.log(noise.shape[1]))[:, None].to(both.dtype)
        target_scores, noise_scores = both.split([batch.targets.shape[1], noise.shape[1]], 2)
        return target_scores, noise_scores[:, :, None]


class NegativeSampling(_Sampled):
    """Negative sampling: −log σ(V_o·h) − Σ_n log σ(−V_n·h), over the noise words other than o."""

    def forward(self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
        target_scores, noise_scores = self.scores(V, batch, noise, corrected=False)
        losses = -logsigmoid(target_scores) - (logsigmoid(-noise_scores) * ~is_target(batch, noise)).sum(3)
        return (losses * batch.mask).sum()


class SampledSoftmax(_Sampled):
    """Sampled softmax: a softmax over o and the other noise words, each score less log(k·Q(word))."""

    def forward(self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
        target_scores, noise_scores = self.scores(V, batch, noise, corrected=True)
        noise_scores = torch.where(is_target(batch, noise), -math.inf, noise_scores)
        candidates = torch.cat([target_scores[..., None], noise_scores], 3)
        return (-candidates.log_softmax(3)[..., 0] * batch.mask).sum()


class NCE(_Sampled):
    """Noise-contrastive estimation: −log σ(Δ_o) − Σ_n log σ(−Δ_n).

    Here Δ_w = V_w·h − log Z − log(k·Q(w)). Z is fixed at the number of words, so that an untrained model is
    the uniform distribution.
    """

    def forward(self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
        target_scores, noise_scores = self.scores(V, batch, noise, corrected=True)
        log_Z = math.log(V.num_embeddings)
        losses = -logsigmoid(target_scores - log_Z) - logsigmoid(log_Z - noise_scores).sum(3)
        return (losses * batch.mask).sum()


class HierarchicalSoftmax(nn.Module):
    """Hierarchical softmax: −Σ log σ(±V_node·h), over the nodes above o and the side taken at each."""

    links: torch.Tensor

    def __init__(self, tree: Tree) -> None:
        super().__init__()
        self.register_buffer("links", torch.from_numpy(tree.links).long(), persistent=False)
        self.words, self.depth = tree.words, tree.depth

    def paths(self, words: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of V and the sides (±1) from each word up, as [..., depth]. Past the root the side is 0.

        This model's V has the root in its last row, which is the reverse of `Tree`.
        """
        steps = [self.links[words]]
        for _ in range(self.depth - 1):
            steps.append(self.links[self.words + steps[-1].clamp(min=0) // 2])
        links = torch.stack(steps, -1)
        sides = torch.where(links == ABOVE_ROOT, 0, 2 * (links % 2) - 1)
        return self.words - 2 - links.clamp(min=0) // 2, sides

    def forward(self, V: nn.Embedding, batch: Predictions, noise: torch.Tensor) -> torch.Tensor:
        rows, sides = self.paths(batch.targets)
        signed_scores = scores(batch.hidden, V, rows.flatten(1)).unflatten(2, rows.shape[1:]) * sides[:, None]
        return ((-logsigmoid(signed_scores) * (sides != 0)[:, None]).sum(3) * batch.mask).sum()


FORMULAS: dict[str, Callable[..., nn.Module]] = {
    "negative_sampling": NegativeSampling,
    "softmax": Softmax,
    "sampled_softmax": SampledSoftmax,
    "nce": NCE,
    "hierarchical_softmax": HierarchicalSoftmax,
}
"""Each loss's module, by name. It is built from the tree if the loss has one, else from the noise
distribution."""
