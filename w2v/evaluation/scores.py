"""`evaluate`, which runs every strategy of a model on every benchmark, and the `Evaluation` that it gives."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from w2v.errors import SettingsError
from w2v.evaluation import bootstrap
from w2v.evaluation.outcomes import Benchmark, Outcomes
from w2v.evaluation.space import ANALOGY_VOCABULARY, Space
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import SAME_COSINES

Half = Literal["search", "report"]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    """One score less another, with the 95% interval of that difference on the same items."""

    difference: float
    interval: Interval
    noise: bool
    """Whether the interval includes zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's results, item by item. Scores and intervals are worked out when they are first read.

    A scorer is a strategy, or another way to rank items, such as `recommend` or `popularity`. An objective is
    the mean of several of a scorer's scores.
    """

    strategies: tuple[str, ...]
    outcomes: dict[str, Outcomes]
    """The outcomes behind each score, by its name."""
    with_intervals: bool = True
    """Whether to run the bootstrap. Without it, every interval and every `Difference` is None."""
    center: bool = False
    """Whether the mean vector was subtracted before scoring."""

    def __repr__(self) -> str:
        return f"Evaluation({self.scores})"

    @property
    def names(self) -> list[str]:
        """The names of the scores."""
        return list(self.outcomes)

    @cached_property
    def scorers(self) -> tuple[str, ...]:
        """The strategies, and then the other ways to rank items that a benchmark scored."""
        others = (scorer for items in self.outcomes.values() for scorer in items.values)
        return tuple(dict.fromkeys([*self.strategies, *others]))

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The scores, by scorer and then by name. None means that the benchmark is not covered."""
        by_name = {name: bootstrap.point_scores(items) for name, items in self.outcomes.items()}
        return self._by_scorer(by_name, absent=None)

    @cached_property
    def coverage(self) -> dict[str, float]:
        """The share of each benchmark's items that were scored on known words alone."""
        return {name: _share(items.covered & ~_is_composed(items)) for name, items in self.outcomes.items()}

    @cached_property
    def composed(self) -> dict[str, float]:
        """The share of each benchmark's items that were scored with a composed word."""
        return {name: _share(items.covered & _is_composed(items)) for name, items in self.outcomes.items()}

    @cached_property
    def intervals(self) -> dict[str, dict[str, Interval | None]]:
        """The 95% bootstrap intervals, by scorer and then by score name."""
        return _each_cell(self._resampled, bootstrap.interval)

    @cached_property
    def versus_W(self) -> dict[str, dict[str, Difference | None]]:
        """Each score less that of W, by scorer and then by score name."""
        return {
            scorer: {name: self.difference(scorer, "W", [name]) for name in self.outcomes}
            for scorer in self.scorers
            if scorer != "W"
        }

    @cached_property
    def analogy_categories(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The `questions`, `covered` and `accuracy` of each analogy category, by benchmark and category."""
        by_benchmark: dict[str, dict[str, dict[str, Any]]] = {}
        for name, items in self.outcomes.items():
            if items.categories is None:
                continue
            by_benchmark[name] = {}
            for category in dict.fromkeys(items.categories.tolist()):
                part = items.subset(items.categories == category)
                accuracy = bootstrap.point_scores(part)
                by_benchmark[name][category] = {
                    "questions": len(part.covered),
                    "covered": int(part.covered.sum()),
                    "accuracy": {strategy: accuracy[_scored_as(strategy)] for strategy in self.strategies},
                }
        return by_benchmark

    def half(self, half: Half) -> Self:
        """The results on one half of each benchmark, taken from these outcomes without running it again."""
        outcomes = {
            name: items.subset(_in_half(items.in_search, half)) for name, items in self.outcomes.items()
        }
        return replace(self, outcomes=outcomes)

    def without(self, names: Collection[str]) -> Self:
        """A copy that lacks the named scores."""
        return replace(
            self, outcomes={name: items for name, items in self.outcomes.items() if name not in names}
        )

    def covered_names(self, at_least: float = 0.0) -> list[str]:
        """The names of the scores that have a value for W, and whose `coverage` is `at_least` or more."""
        scored = [name for name, score in self.scores["W"].items() if score is not None]
        return [name for name in scored if self.coverage[name] >= at_least]

    def objective(self, strategy: str, names: Sequence[str] | None = None) -> float | None:
        """The mean of the named scores, by default of all. `strategy` may be any scorer.

        A score that is not covered is left out, and the result is None if none is covered.
        """
        for name in names or ():
            if name not in self.outcomes:
                raise SettingsError(f"No score named {name!r}. There are: {', '.join(self.outcomes)}.")
        scores = [self.scores[strategy][name] for name in (self.outcomes if names is None else names)]
        covered = [score for score in scores if score is not None]
        return sum(covered) / len(covered) if covered else None

    def resampled_objective(self, strategy: str, names: Sequence[str]) -> np.ndarray:
        """The objective on each resample, or an empty array if there are too few items.

        All models with one vocabulary get the same resamples, so their objectives can be subtracted.
        """
        covered = [name for name in names if self.scores[strategy][name] is not None]
        resampled = [self._resampled[strategy][name] for name in covered]
        if not resampled or not all(map(len, resampled)):
            return np.empty(0)
        return np.mean(resampled, 0)

    def difference(self, scorer: str, base: str, names: Sequence[str]) -> Difference | None:
        """The objective of `scorer` less that of `base`, or None if that has no interval."""
        score = self.objective(scorer, names)
        base_score = self.objective(base, names)
        resampled = self.resampled_objective(scorer, names)
        base_resampled = self.resampled_objective(base, names)
        if score is None or base_score is None or not len(resampled) or not len(base_resampled):
            return None
        interval = bootstrap.interval(resampled - base_resampled)
        if interval is None:
            return None
        low, high = interval
        return Difference(score - base_score, interval, noise=low <= 1e-12 and high >= -1e-12)

    def best_strategy(self, names: Sequence[str] | None = None) -> str:
        """The strategy with the highest objective. Of equals the first wins, and that is W."""
        objectives = {strategy: self.objective(strategy, names) for strategy in self.strategies}
        known = {strategy: value for strategy, value in objectives.items() if value is not None}
        return max(known, key=lambda strategy: round(known[strategy], 12), default="W")

    def metrics(self, strategy: str) -> dict[str, float]:
        """One strategy's numbers under names that MLflow accepts. What is not covered is left out.

        Each score `NAME` comes with `coverage/NAME`, any `composed/NAME`, and its interval as `low/NAME` and
        `high/NAME`. The scores come first, since MLflow's Compare view opens on the first metric logged.
        """
        flat = {name: score for name, score in self.scores[strategy].items() if score is not None}
        for name in self.scores[strategy]:
            flat[f"coverage/{name}"] = self.coverage[name]
            if self.composed[name]:
                flat[f"composed/{name}"] = self.composed[name]
            if interval := self.intervals[strategy][name]:
                flat[f"low/{name}"], flat[f"high/{name}"] = interval
        return flat

    def to_json(self) -> dict[str, Any]:
        """All the figures as plain data, as `w2v evaluate --json` prints them."""
        return {
            "strategies": {strategy: self.scores[strategy] for strategy in self.strategies},
            "coverage": self.coverage,
            "intervals": _each_cell(self.intervals, _interval_as_json),
            "versus_W": _each_cell(self.versus_W, _difference_as_json),
            "analogy_categories": self.analogy_categories,
            "composed": self.composed,
            "scorers": {scorer: self.scores[scorer] for scorer in self.scorers[len(self.strategies) :]},
        }

    @cached_property
    def _resampled(self) -> dict[str, dict[str, np.ndarray]]:
        """The scores on each resample, by scorer and then by score name."""
        by_name = {
            name: bootstrap.resampled_scores(items) if self.with_intervals else {}
            for name, items in self.outcomes.items()
        }
        return self._by_scorer(by_name, absent=np.empty(0))

    def _by_scorer(self, by_name: dict[str, dict[str, Any]], absent: Any) -> dict[str, dict[str, Any]]:
        """Transpose a table by score name and scorer. `absent` fills the cells that have no value."""
        return {
            scorer: {name: row.get(_scored_as(scorer), absent) for name, row in by_name.items()}
            for scorer in self.scorers
        }


def evaluate(
    model: Model | Vectors,
    benchmarks: Sequence[Benchmark],
    *,
    half: Half | None = None,
    center: bool = False,
    intervals: bool = True,
    analogy_vocabulary: int = ANALOGY_VOCABULARY,
    strategies: Sequence[str] | None = None,
) -> Evaluation:
    """Score all the model's strategies, or W and the given ones.

    `half` scores only that half of each benchmark, and `center` first subtracts the mean vector. Analogies
    are asked, and answered, within the `analogy_vocabulary` most frequent words.
    """
    if analogy_vocabulary < 1:
        raise SettingsError(f"The analogy vocabulary must hold at least 1 word, not {analogy_vocabulary}.")
    if isinstance(model, Vectors):
        model = Model.from_vectors(model)
    if strategies is None:
        strategies = model.strategies
    wanted = {"W", *map(model.checked_strategy, strategies)}
    chosen = tuple(strategy for strategy in model.strategies if strategy in wanted)
    space = Space(model, chosen, center, analogy_vocabulary)
    outcomes: dict[str, Outcomes] = {}
    for benchmark in benchmarks:
        if repeated := outcomes.keys() & benchmark.score_names:
            raise SettingsError(f"Two benchmarks give a score named {min(repeated)!r}.")
        asked = np.ones_like(benchmark.in_search) if half is None else _in_half(benchmark.in_search, half)
        outcomes |= benchmark.run(space, asked)
    evaluation = Evaluation(chosen, outcomes, intervals, center)
    return evaluation if half is None else evaluation.half(half)


def on_shared_items(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Limit the evaluations of several models, on the same benchmarks, to the items that all cover."""
    shared = {
        name: np.logical_and.reduce([evaluation.outcomes[name].covered for evaluation in evaluations])
        for name in evaluations[0].outcomes
    }
    limited = []
    for evaluation in evaluations:
        outcomes = {name: replace(items, covered=shared[name]) for name, items in evaluation.outcomes.items()}
        limited.append(replace(evaluation, outcomes=outcomes))
    return limited


def _scored_as(scorer: str) -> str:
    """The scorer whose outcomes stand for this one's. `sum` is not run, since it has `mean`'s cosines."""
    return SAME_COSINES.get(scorer, scorer)


def _is_composed(items: Outcomes) -> np.ndarray:
    return np.zeros_like(items.covered) if items.composed is None else items.composed


def _interval_as_json(interval: Interval | None) -> list[float] | None:
    return None if interval is None else list(interval)


def _difference_as_json(difference: Difference | None) -> dict[str, Any] | None:
    if difference is None:
        return None
    return asdict(difference) | {"interval": list(difference.interval)}


def _share(flags: np.ndarray) -> float:
    return int(flags.sum()) / max(1, len(flags))


def _each_cell(table: dict[str, dict[str, Any]], convert: Callable[[Any], Any]) -> dict[str, dict[str, Any]]:
    return {strategy: {name: convert(cell) for name, cell in row.items()} for strategy, row in table.items()}


def _in_half(in_search: np.ndarray, half: Half) -> np.ndarray:
    if half not in ("search", "report"):
        raise SettingsError(f"A half is 'search' or 'report', not {half!r}.")
    return in_search == (half == "search")
