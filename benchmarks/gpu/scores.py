"""Training and scoring on a bundle, without the packages that `w2v.evaluation` needs."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from benchmarks.gpu.bundle import Bundle
from w2v.kernels.gpu.launches import pieces
from w2v.kernels.step import Step, StepSpec
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.tables import initial_tables

ANALOGY_VOCABULARY = 30_000
CALL_TOKENS = 1 << 20

MakeStep = Callable[[torch.Tensor, torch.Tensor, StepSpec], Step]


@dataclass(frozen=True)
class Recipe:
    """The reference settings."""

    cbow: bool = False
    dim: int = 128
    window: int = 5
    negatives: int = 5
    sample: float = 1e-4
    epochs: int = 5
    seed: int = 0

    @property
    def lr(self) -> float:
        return 0.05 if self.cbow else 0.025

    def spec(self, counts: np.ndarray) -> StepSpec:
        keep, noise = keep_probability(counts, self.sample), noise_distribution(counts, 0.75)
        return StepSpec(self.cbow, self.window, self.negatives, keep, noise)

    def tables(self, counts: np.ndarray, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        W, V = initial_tables((len(counts), len(counts)), self.dim, self.seed, device)
        return W, V


def train(step: Step, bundle: Bundle, recipe: Recipe) -> float:
    """Returns the last epoch's mean loss, and so waits for the device."""
    random, size = np.random.default_rng(recipe.seed), len(bundle.ids)
    for epoch in range(recipe.epochs):
        totals = []
        for start, end in pieces(bundle.ids, CALL_TOKENS):
            first, last = (recipe.lr * (1 - (epoch + at / size) / recipe.epochs) for at in (start, end))
            totals.append(step(bundle.ids[start:end], (first, last), int(random.integers(1 << 63))))
    loss, predictions = torch.stack(totals).sum(0).tolist()
    return loss / max(predictions, 1)


def train_and_score(
    make_step: MakeStep, bundle: Bundle, recipe: Recipe, device: torch.device
) -> dict[str, Any]:
    """The loss, the scores of W, and the speed without compilation."""
    W, V = recipe.tables(bundle.counts, device)
    step = make_step(W, V, recipe.spec(bundle.counts))
    began = time.perf_counter()
    loss = train(step, bundle, recipe)
    speed = bundle.tokens * recipe.epochs / (time.perf_counter() - began)
    return {"loss": loss, "scores": scores(W, bundle), "tokens_per_second": speed}


def scores(W: torch.Tensor, bundle: Bundle) -> dict[str, float]:
    """Spearman's correlation for each similarity benchmark, and 3CosAdd accuracy, where they are covered."""
    unit = torch.nn.functional.normalize(W.detach())
    found = {}
    for name, pairs in bundle.similarities.items():
        if len(pairs) > 2:
            first, second = torch.from_numpy(pairs[:, :2].astype(np.int64)).to(W.device).T
            cosines = (unit[first] * unit[second]).sum(1).cpu().numpy()
            found[name] = float(spearmanr(cosines, pairs[:, 2]).statistic)
    if len(bundle.analogies):
        questions = torch.from_numpy(bundle.analogies.astype(np.int64)).to(W.device)
        right = sum(_right_answers(unit[:ANALOGY_VOCABULARY], part) for part in questions.split(256))
        found["analogy"] = right / len(questions)
    return found


def _right_answers(unit: torch.Tensor, questions: torch.Tensor) -> int:
    a, b, c, expected = questions.T
    fit = (unit[b] - unit[a] + unit[c]) @ unit.T
    return int((fit.scatter_(1, questions[:, :3], -torch.inf).argmax(1) == expected).sum())
