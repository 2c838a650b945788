"""The search's answer: the comparison of the losses, and the winner's lead.

Each loss is represented by its finalist, scored on the reporting half. The intervals cover both the choice of
benchmark items and the choice of seed.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from w2v.config.losses import DEFAULT_LOSS
from w2v.config.settings import Settings
from w2v.evaluation.controls import CONTROLS
from w2v.evaluation.estimates import Estimate, estimate
from w2v.search.ledger import LEAST_RATES, Ledger, Trial
from w2v.vectors.strategies import TFIDF, centred, pooled

BASELINE = DEFAULT_LOSS.name
"""The loss whose difference from each of the others is logged to MLflow."""
RECOMMEND = "recommend"
"""The scorer that predicts the next item. Only a search over items has scores under this name."""
SCORERS = (
    *(form for name in ("W", "concat", "mean") for form in (name, centred(name), pooled(name, "whitened"))),
    TFIDF,
    RECOMMEND,
    *CONTROLS,
)
"""The scorers that the comparison shows. A finalist may still have won with another strategy."""
UNTUNED = "untuned"
"""The verdict on a difference that may be no more than one between learning rates."""
NOTE = (
    "Each loss's finalist, on the half of each benchmark that the search did not see, as the mean over "
    "seeds. ± is half of a 95% interval over items and seeds."
)
PAIRS_NOTE = (
    "Each pair of losses on the same items, each with the vectors that ranked it on the search half. The "
    "intervals are corrected for the number of pairs."
)
LEADS_NOTE = "The winner's lead, on the same items. Trial 0 has the settings as given."


@dataclass(frozen=True)
class Reported:
    """The result of one finished training on the reporting half."""

    seconds: float
    """The training time, from `Progress.seconds`."""
    scores: dict[str, list[float]]
    """For each scorer, the objective followed by its bootstrap resamples."""


BySeed = Mapping[int, Sequence[Reported]]
"""The result of some trials on each of their seeds, by the trial's number."""


@dataclass(frozen=True)
class LossResult:
    """The result of one loss's finalist, over all its seeds."""

    loss: str
    trial: int
    """The finalist's number in the ledger of trials."""
    architecture: str
    lr: float
    lr_is_extreme: bool
    """Whether no higher learning rate was tried, or no lower one."""
    epochs: int
    seeds: int
    """The number of seeds that finished, including the original."""
    seconds: float
    """The median training time over the seeds."""
    strategy: str
    """The strategy, perhaps centred, that did best on the search half."""
    scores: dict[str, Estimate]
    """The objective under each of `SCORERS` that this loss has."""
    versus: dict[str, Estimate]
    """This loss's objective less each other loss's, each under its own `strategy` or under `recommend`."""
    is_tuned: bool
    """Whether all the losses were tried at enough learning rates to be compared."""

    @property
    def difference(self) -> Estimate | None:
        """The difference from the baseline. The baseline itself has none."""
        return self.versus.get(BASELINE)

    def verdict(self, other: str = BASELINE) -> str | None:
        """`better` or `worse` than another loss, `noise` or `UNTUNED`. None if that was not tested."""
        if other not in self.versus:
            return None
        return self.versus[other].verdict if self.is_tuned else UNTUNED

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


def compare_losses(trials: Ledger, base: Settings, runs: BySeed) -> list[LossResult]:
    """The result of each loss that has scores, the best on the search half first.

    `base` is the settings of the search.
    """
    finalists = {
        loss: trial for loss, trial in trials.finalists(base.loss.name).items() if trial.number in runs
    }
    pairs, tried = math.comb(len(finalists), 2), trials.rates_tried(base.loss.name)
    is_tuned = all(len(tried.get(loss, ())) >= LEAST_RATES for loss in finalists)
    results = []
    for loss, trial in finalists.items():
        settings, own = trial.settings(base), runs[trial.number]
        scorers = [name for name in SCORERS if all(name in run.scores for run in own)]
        result = LossResult(
            loss=loss,
            trial=trial.number,
            architecture=settings.model.architecture,
            lr=settings.lr,
            lr_is_extreme=is_tuned and not min(tried[loss]) < settings.lr < max(tried[loss]),
            epochs=int(settings.train.epochs),
            seeds=len(own),
            seconds=float(np.median([run.seconds for run in own])),
            strategy=str(trial.strategy),
            scores={name: estimate(np.array([run.scores[name] for run in own])) for name in scorers},
            versus={
                other: _difference(trial, finalist, runs, pairs)
                for other, finalist in finalists.items()
                if other != loss
            },
            is_tuned=is_tuned,
        )
        results.append(result)
    return results


def winner_leads(trials: Ledger, base: Settings, runs: BySeed) -> dict[int, Estimate]:
    """The winner's objective less that of each other contender, by that trial's number.

    A winner that is a finalist has met the other finalists in `compare_losses`, and is not tested again.
    """
    winner, *others = trials.contenders(base.loss.name)
    finalists = trials.finalists(base.loss.name).values()
    if winner in finalists:
        others = [trial for trial in others if trial not in finalists]
    others = [trial for trial in others if {winner.number, trial.number} <= runs.keys()]
    return {trial.number: _difference(winner, trial, runs, len(others)) for trial in others}


def _difference(first: Trial, second: Trial, runs: BySeed, comparisons: int) -> Estimate:
    """The first trial's objective less the second's, each under its own strategy or under `recommend`."""

    def as_ranked(trial: Trial) -> np.ndarray:
        scorer = RECOMMEND if RECOMMEND in runs[trial.number][0].scores else str(trial.strategy)
        return np.array([run.scores[scorer] for run in runs[trial.number]])

    return estimate(as_ranked(first), -as_ranked(second), comparisons=comparisons)


def loss_verdict(results: Sequence[LossResult]) -> str:
    """One sentence on which losses the leader clearly beats. `results` must have that leader first."""
    leader, *others = results
    if not others:
        return (
            f"Only {leader.loss} has a result, and its best vectors on the search half are {leader.strategy}."
        )
    if not leader.is_tuned:
        return (
            f"{leader.loss} leads, but that says nothing of the losses, since not all were tried at "
            f"{LEAST_RATES} learning rates."
        )
    fewest_seeds = min(result.seeds for result in results)
    opening = f"With {'one seed' if fewest_seeds == 1 else f'{fewest_seeds} seeds'} and tuned learning rates"

    beaten = [
        result.loss + _handicaps(result, leader)
        for result in others
        if leader.verdict(result.loss) == "better"
    ]
    level = [result.loss for result in others if leader.verdict(result.loss) in ("noise", None)]
    if above := [result.loss for result in others if leader.verdict(result.loss) == "worse"]:
        return (
            f"{opening}, no loss is clearly best: {leader.loss} leads on the search half, but is below "
            f"{_listed(above)} on the reporting half."
        )
    if not beaten:
        return (
            f"{opening}, no loss is clearly best: {leader.loss} leads on the search half, but is not "
            "reliably above any other."
        )
    if not level:
        return f"{opening}, {leader.loss} is clearly the best loss: it beats {_listed(beaten)}."
    return (
        f"{opening}, {leader.loss} clearly beats {_listed(beaten)}, but is not reliably above "
        f"{_listed(level)}."
    )


def _handicaps(result: LossResult, leader: LossResult) -> str:
    """A remark in parentheses on what else may have held a loss back, if anything did."""
    applies = {
        "had fewer epochs": result.epochs < leader.epochs,
        f"ran as {result.architecture}": result.architecture != leader.architecture,
        "may do better at a learning rate beyond those tried": result.lr_is_extreme,
    }
    handicaps = [text for text in applies if applies[text]]
    return f" (which {_listed(handicaps)})" if handicaps else ""


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def score_rows(results: Sequence[LossResult]) -> list[list[str]]:
    """The finalists as a table of text, with a column for each loss. The first row has the titles."""
    rows = [["", *(result.loss for result in results)]]
    for scorer in SCORERS:
        if any(scorer in result.scores for result in results):
            rows.append([scorer, *(str(result.scores.get(scorer, "")) for result in results)])
    return [
        *rows,
        ["best strategy", *(result.strategy for result in results)],
        ["learning rate", *(f"{result.lr:g}" for result in results)],
        ["epochs", *(str(result.epochs) for result in results)],
        ["seconds", *(f"{result.seconds:.1f}" for result in results)],
        ["seeds", *(str(result.seeds) for result in results)],
    ]


def pair_rows(results: Sequence[LossResult]) -> list[list[str]]:
    """The difference within each pair of losses as a table of text, or no rows if there is one loss."""
    rows = [
        [first.loss, second.loss, f"{first.versus[second.loss]:+.3f}", first.verdict(second.loss) or ""]
        for first, second in combinations(results, 2)
    ]
    return [["loss", "against", "difference", "verdict"], *rows] if rows else []


def lead_rows(leads: Mapping[int, Estimate], trials: Ledger, base: Settings) -> list[list[str]]:
    """The result of `winner_leads` as a table of text, or no rows if the winner has no rival."""
    rows = []
    for number, lead in leads.items():
        loss = trials.trials[number].loss(base.loss.name)
        rows.append([f"trial {number}, {loss}", f"{lead:+.3f}", lead.verdict or ""])
    return [["the winner against", "difference", "verdict"], *rows] if rows else []
