"""The search's answer: how each loss's best trial does on the reporting half, over items and over seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from w2v.config.losses import DEFAULT_LOSS
from w2v.search.ledger import Trial

BASELINE = DEFAULT_LOSS.name
STRATEGIES = ("W", "concat", "mean", "recommend")


@dataclass(frozen=True)
class Reported:
    """One finished training."""

    seconds: float
    scores: dict[str, list[float]]
    """By strategy, the objective and then its bootstrap resamples."""


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float | None
    """Half the width of its 95% interval. None where the items are too few for one."""

    def __str__(self) -> str:
        return f"{self.value:.3f}" + ("" if self.margin is None else f" ±{self.margin:.3f}")


@dataclass(frozen=True)
class LossResult:
    loss: str
    trial: int
    seeds: int
    seconds: float
    """Of one training: the least among the seeds, since the first also paused to be scored."""
    strategy: str
    """The one that did best on the search half, which `difference` uses."""
    scores: dict[str, Estimate]
    difference: Estimate | None
    """From negative sampling."""

    @property
    def verdict(self) -> str | None:
        if self.difference is None or self.difference.margin is None:
            return None
        if abs(self.difference.value) <= self.difference.margin:
            return "noise"
        return "better" if self.difference.value > 0 else "worse"

    def metrics(self) -> dict[str, float]:
        flat = {"train_seconds": self.seconds}
        for name, estimate in (self.scores | {"difference": self.difference}).items():
            if estimate:
                flat[name] = estimate.value
            if estimate and estimate.margin is not None:
                flat[f"low/{name}"] = estimate.value - estimate.margin
                flat[f"high/{name}"] = estimate.value + estimate.margin
        return flat


def estimate(*terms: np.ndarray) -> Estimate:
    """Of the sum of the terms' means. A term has a row for each seed: its score, and then its resamples.

    The items' variance comes from the resamples, which are paired, and the seeds' from the rows. Few seeds
    say little about their variance, so the margin uses Student's t with Satterthwaite's degrees of freedom.
    """
    value, resamples = np.split(np.sum([term.mean(0) for term in terms], 0), [1])
    if not np.isfinite(resamples).any():
        return Estimate(float(value[0]), None)
    seeds = [(term[:, 0].var(ddof=1) / len(term), len(term) - 1) for term in terms if len(term) > 1]
    variance = np.nanvar(resamples) + sum(own for own, _ in seeds)
    freedom = (variance**2 + 1e-30) / (sum(own**2 / count for own, count in seeds) + 1e-36)
    return Estimate(float(value[0]), float(stdtrit(min(freedom, 1e6), 0.975) * np.sqrt(variance)))


def compare_losses(
    finalists: Mapping[str, Trial], runs: Mapping[str, Sequence[Reported]]
) -> list[LossResult]:
    """`runs` has each loss's finalist on each of its seeds. The best on the search half comes first."""
    known = {
        loss: trial for loss, trial in finalists.items() if runs[loss] and all(r.scores for r in runs[loss])
    }

    def table(loss: str, strategy: str | None = None) -> np.ndarray:
        ranked_by = "recommend" if "recommend" in runs[loss][0].scores else str(known[loss].strategy)
        return np.array([run.scores[strategy or ranked_by] for run in runs[loss]])

    return [
        LossResult(
            loss,
            trial.number,
            len(runs[loss]),
            min(run.seconds for run in runs[loss]),
            str(trial.strategy),
            {name: estimate(table(loss, name)) for name in STRATEGIES if name in runs[loss][0].scores},
            estimate(table(loss), -table(BASELINE)) if BASELINE in known and loss != BASELINE else None,
        )
        for loss, trial in known.items()
    ]


def loss_verdict(results: Sequence[LossResult]) -> str:
    """One sentence on which loss is best."""
    if len(results) == 1:
        return f"Only {results[0].loss} was compared, and its best vectors are {results[0].strategy}."
    if not any(result.verdict for result in results):
        return f"The best trial has the loss {results[0].loss}, but no difference between losses was tested."
    better = [f"{result.loss} (by {result.difference})" for result in results if result.verdict == "better"]
    if not better:
        return f"No loss is clearly better than {BASELINE}, on the items that the search did not see."
    verb = "is" if len(better) == 1 else "are"
    return (
        f"{' and '.join(better)} {verb} clearly better than {BASELINE}, on items that the search did not see."
    )


NOTE = (
    "Each loss's best trial, on the half of each benchmark that the search did not see, as the mean over "
    "seeds. ± is half of a 95% interval over items and seeds. The difference from negative sampling is on "
    "the same items, each loss under the strategy that won on the search half, or else under recommend."
)


def as_rows(results: Sequence[LossResult]) -> list[list[str]]:
    """The titles, and then a row of text for each loss."""
    names = STRATEGIES[: 3 + any("recommend" in own.scores for own in results)]
    rows = [["loss", *names, "seconds", "seeds", "vs negative sampling"]]
    for own in results:
        versus = (
            f"{'+' * (own.difference.value >= 0)}{own.difference} {own.verdict or ''}"
            if own.difference
            else ""
        )
        scores = (str(own.scores.get(name, "")) for name in names)
        rows.append([own.loss, *scores, f"{own.seconds:.1f}", str(own.seeds), versus.strip()])
    return rows
