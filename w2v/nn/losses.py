"""Losses. Each sums −log P(target | hidden), or its stand-in, over a batch's predictions.

`noise` is [B, k] word ids, shared by the predictions of one window.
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
    """[B, H, D] and [B, M] word ids give the dot products [B, H, M]."""
    return hidden @ V(words).mT


def is_target(p: Predictions, noise: torch.Tensor) -> torch.Tensor:
    """[B, 1, T, k]: where a noise word happens to be the target."""
    return (p.targets[:, :, None] == noise[:, None, :])[:, None]


class Softmax(nn.Module):
    """log Σ_w exp(V_w·h) − V_o·h"""

    def __init__(self, _noise_distribution: np.ndarray) -> None:
        super().__init__()

    def forward(self, V: nn.Embedding, p: Predictions, noise: torch.Tensor) -> torch.Tensor:
        weights = p.mask.sum(2).flatten().to(p.hidden.dtype)
        log_partition = WeightedLogPartition.apply(p.hidden.flatten(0, 1), V.weight, weights)
        return log_partition - (scores(p.hidden, V, p.targets) * p.mask).sum()


class _Sampled(nn.Module):
    log_noise: torch.Tensor

    def __init__(self, noise_distribution: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("log_noise", torch.from_numpy(np.log(noise_distribution)), persistent=False)

    def scores(
        self, V: nn.Embedding, p: Predictions, noise: torch.Tensor, corrected: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Of the targets [B, H, T] and of the noise [B, H, 1, k], if `corrected` less log(k·Q(word))."""
        words = torch.cat([p.targets, noise], 1)
        both = scores(p.hidden, V, words)
        if corrected:
            both = both - (self.log_noise[words] + math.log(noise.shape[1]))[:, None].to(both.dtype)
        true, false = both.split([p.targets.shape[1], noise.shape[1]], 2)
        return true, false[:, :, None]


class NegativeSampling(_Sampled):
    """−log σ(V_o·h) − Σ_n log σ(−V_n·h), over the noise words other than o"""

    def forward(self, V: nn.Embedding, p: Predictions, noise: torch.Tensor) -> torch.Tensor:
        true, false = self.scores(V, p, noise, corrected=False)
        losses = -logsigmoid(true) - (logsigmoid(-false) * ~is_target(p, noise)).sum(3)
        return (losses * p.mask).sum()


class SampledSoftmax(_Sampled):
    """Softmax over o and the noise words other than o, with each score less log(k·Q(word))"""

    def forward(self, V: nn.Embedding, p: Predictions, noise: torch.Tensor) -> torch.Tensor:
        true, false = self.scores(V, p, noise, corrected=True)
        candidates = torch.cat([true[..., None], torch.where(is_target(p, noise), -math.inf, false)], 3)
        return (-candidates.log_softmax(3)[..., 0] * p.mask).sum()


class NCE(_Sampled):
    """−log σ(Δ_o) − Σ_n log σ(−Δ_n), where Δ_w = V_w·h − log Z − log(k·Q(w))

    Z is fixed at the number of words, so that an untrained model is the uniform distribution.
    """

    def forward(self, V: nn.Embedding, p: Predictions, noise: torch.Tensor) -> torch.Tensor:
        true, false = self.scores(V, p, noise, corrected=True)
        log_Z = math.log(V.num_embeddings)
        return ((-logsigmoid(true - log_Z) - logsigmoid(log_Z - false).sum(3)) * p.mask).sum()


class HierarchicalSoftmax(nn.Module):
    """−Σ log σ(±V_n·h), over the inner nodes n above o and the side taken at each"""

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

    def forward(self, V: nn.Embedding, p: Predictions, noise: torch.Tensor) -> torch.Tensor:
        rows, sides = self.paths(p.targets)
        turns = scores(p.hidden, V, rows.flatten(1)).unflatten(2, rows.shape[1:]) * sides[:, None]
        return ((-logsigmoid(turns) * (sides != 0)[:, None]).sum(3) * p.mask).sum()


FORMULAS: dict[str, Callable[..., nn.Module]] = {
    "negative_sampling": NegativeSampling,
    "softmax": Softmax,
    "sampled_softmax": SampledSoftmax,
    "nce": NCE,
    "hierarchical_softmax": HierarchicalSoftmax,
}
"""Each is built from the noise distribution, or from the tree if its loss has one."""
