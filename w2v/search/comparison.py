"""The comparison of the losses, which is the search's answer.

Each loss is represented by its finalist, scored on the reporting half. The intervals cover both the choice of
benchmark items and the choice of seed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from w2v.config.losses import DEFAULT_LOSS
from w2v.search.ledger import Trial

BASELINE = DEFAULT_LOSS.name
"""The loss that the others are compared with."""
STRATEGIES = ("W", "concat", "mean")
"""The strategies that have a column in the comparison. A finalist may still have won with another."""
RECOMMEND = "recommend"
"""The scorer that predicts the next item. Only a search over items has scores under this name."""
NOTE = (
    "Each loss's best trial, on the half of each benchmark that the search did not see, as the mean over "
    "seeds. ± is half of a 95% interval over items and seeds. The difference from negative sampling is on "
    "the same items, each loss under the strategy that won on the search half, or else under recommend."
)
"""The caption of the table that `as_rows` makes."""


@dataclass(frozen=True)
class Reported:
    """The result of one finished training on the reporting half."""

    seconds: float
    """The training time, from `Progress.seconds`. It includes the pauses for scoring between rounds."""
    scores: dict[str, list[float]]
    """For each strategy, the objective followed by its bootstrap resamples."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    margin: float | None
    """Half the width of the interval, or None if there are too few items for one."""

    def __str__(self) -> str:
        if self.margin is None:
            return f"{self.value:.3f}"
        return f"{self.value:.3f} ±{self.margin:.3f}"


@dataclass(frozen=True)
class LossResult:
    """The result of one loss's finalist, over all its seeds."""

    loss: str
    trial: int
    """The finalist's number in the ledger of trials."""
    seeds: int
    """The number of seeds that finished, including the original."""
    seconds: float
    """The shortest training time among the seeds. The original's includes its pauses for scoring."""
    strategy: str
    """The strategy that did best on the search half."""
    scores: dict[str, Estimate]
    """The objective under each strategy."""
    difference: Estimate | None
    """This loss's objective minus the baseline's, each under its own `strategy`, or under `recommend`.

    It is None for the baseline itself, and for every loss if the baseline has no scores.
    """

    @property
    def verdict(self) -> str | None:
        """`better` or `worse` than the baseline, or `noise`. None if the difference has no interval."""
        if self.difference is None or self.difference.margin is None:
            return None
        if abs(self.difference.value) <= self.difference.margin:
            return "noise"
        return "better" if self.difference.value > 0 else "worse"

    def metrics(self) -> dict[str, float]:
        """The figures under their names in MLflow."""
        metrics = {"train_seconds": self.seconds}
        for name, score in (self.scores | {"difference": self.difference}).items():
            if score is None:
                continue
            metrics[name] = score.value
            if score.margin is not None:
                metrics[f"low/{name}"] = score.value - score.margin
                metrics[f"high/{name}"] = score.value + score.margin
        return metrics


def estimate(*terms: np.ndarray) -> Estimate:
    """Estimate the sum of the terms' means over seeds.

    A term has a row for each seed, which holds the score followed by its bootstrap resamples. The variance
    due to the items comes from the resamples, which are paired across the terms. The variance due to the
    seeds comes from the rows. A few seeds say little about it, so the margin uses Student's t with
    Satterthwaite's degrees of freedom.
    """
    total = np.sum([term.mean(0) for term in terms], 0)
    value, resamples = float(total[0]), total[1:]
    if not np.isfinite(resamples).any():
        return Estimate(value, None)

    seed_variance = uncertainty = 0.0
    for term in terms:
        seeds = len(term)
        if seeds > 1:
            variance_of_mean = term[:, 0].var(ddof=1) / seeds
            seed_variance += variance_of_mean
            uncertainty += variance_of_mean**2 / (seeds - 1)
    variance = np.nanvar(resamples) + seed_variance
    # The tiny constants make 0 / 0 come out at the cap, where Student's t is the normal distribution.
    degrees_of_freedom = min((variance**2 + 1e-30) / (uncertainty + 1e-36), 1e6)
    return Estimate(value, float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance)))


def compare_losses(
    finalists: Mapping[str, Trial], runs: Mapping[str, Sequence[Reported]]
) -> list[LossResult]:
    """The result of each loss that has scores, in the order of `finalists`.

    `runs` holds, for each loss, the result of its finalist on each seed.
    """
    scored = [loss for loss in finalists if runs[loss] and all(run.scores for run in runs[loss])]

    def scores_by_seed(loss: str, strategy: str) -> np.ndarray:
        return np.array([run.scores[strategy] for run in runs[loss]])

    def ranking_scores(loss: str) -> np.ndarray:
        if RECOMMEND in runs[loss][0].scores:
            return scores_by_seed(loss, RECOMMEND)
        return scores_by_seed(loss, str(finalists[loss].strategy))

    results = []
    for loss in scored:
        difference = None
        if loss != BASELINE and BASELINE in scored:
            difference = estimate(ranking_scores(loss), -ranking_scores(BASELINE))
        strategies = [name for name in (*STRATEGIES, RECOMMEND) if name in runs[loss][0].scores]
        result = LossResult(
            loss=loss,
            trial=finalists[loss].number,
            seeds=len(runs[loss]),
            seconds=min(run.seconds for run in runs[loss]),
            strategy=str(finalists[loss].strategy),
            scores={name: estimate(scores_by_seed(loss, name)) for name in strategies},
            difference=difference,
        )
        results.append(result)
    return results


def loss_verdict(results: Sequence[LossResult]) -> str:
    """One sentence on which losses clearly beat the baseline. `results` must have the best trial first."""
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


def as_rows(results: Sequence[LossResult]) -> list[list[str]]:
    """The comparison as a table of text: a row of titles, and then a row for each loss."""
    strategies = list(STRATEGIES)
    if any(RECOMMEND in result.scores for result in results):
        strategies.append(RECOMMEND)
    rows = [["loss", *strategies, "seconds", "seeds", "vs negative sampling"]]
    for result in results:
        scores = [str(result.scores.get(name, "")) for name in strategies]
        rows.append([result.loss, *scores, f"{result.seconds:.1f}", str(result.seeds), _versus(result)])
    return rows


def _versus(result: LossResult) -> str:
    """The difference from the baseline as text, such as `+0.020 ±0.002 better`."""
    if result.difference is None:
        return ""
    sign = "+" if result.difference.value >= 0 else ""
    return f"{sign}{result.difference} {result.verdict or ''}".strip()
