"""Every strategy of a model on every benchmark."""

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
    """A strategy's score less W's, with the 95% interval of that difference on the same items."""

    difference: float
    interval: Interval
    noise: bool
    """Whether the interval includes zero."""


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Results item by item. Scores and intervals are worked out when first read."""

    strategies: tuple[str, ...]
    outcomes: dict[str, Outcomes]
    with_intervals: bool = True
    center: bool = False

    def __repr__(self) -> str:
        return f"Evaluation({self.scores})"

    @property
    def names(self) -> list[str]:
        return list(self.outcomes)

    @cached_property
    def scorers(self) -> tuple[str, ...]:
        """The strategies, and then the other ways to rank items that a benchmark scored."""
        others = (scorer for items in self.outcomes.values() for scorer in items.values)
        return tuple(dict.fromkeys([*self.strategies, *others]))

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """By scorer, then score name. None where the vocabulary does not cover the benchmark."""
        return self._by_strategy({name: bootstrap.point_scores(o) for name, o in self.outcomes.items()}, None)

    @cached_property
    def coverage(self) -> dict[str, float]:
        """The share of each benchmark's items that were scored on known words alone."""
        return {
            name: _share(o.covered if o.composed is None else o.covered & ~o.composed)
            for name, o in self.outcomes.items()
        }

    @cached_property
    def composed(self) -> dict[str, float]:
        """The further share that were scored with a composed word."""
        return {
            name: 0.0 if o.composed is None else _share(o.covered & o.composed)
            for name, o in self.outcomes.items()
        }

    @cached_property
    def intervals(self) -> dict[str, dict[str, Interval | None]]:
        """95% bootstrap intervals, by strategy, then score name."""
        return _each_cell(self._resampled, bootstrap.interval)

    @cached_property
    def versus_W(self) -> dict[str, dict[str, Difference | None]]:
        others = [strategy for strategy in self.scorers if strategy != "W"]
        return {
            other: {name: self.difference(other, "W", [name]) for name in self.outcomes} for other in others
        }

    @cached_property
    def analogy_categories(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By benchmark, then category: `questions`, `covered`, and `accuracy` by strategy."""
        found: dict[str, dict[str, dict[str, Any]]] = {}
        for name, items in self.outcomes.items():
            if items.categories is None:
                continue
            found[name] = {}
            for category in dict.fromkeys(items.categories.tolist()):
                part = items.subset(items.categories == category)
                accuracy = bootstrap.point_scores(part)
                found[name][category] = {
                    "questions": len(part.covered),
                    "covered": int(part.covered.sum()),
                    "accuracy": {s: accuracy[SAME_COSINES.get(s, s)] for s in self.strategies},
                }
        return found

    def half(self, half: Half) -> Self:
        """The results on one half of each benchmark. Nothing is ranked again."""
        outcomes = {name: o.subset(_in_half(o.in_search, half)) for name, o in self.outcomes.items()}
        return replace(self, outcomes=outcomes)

    def without(self, names: Collection[str]) -> Self:
        return replace(self, outcomes={name: o for name, o in self.outcomes.items() if name not in names})

    def covered_names(self, at_least: float = 0.0) -> list[str]:
        """The names that have a score, on at least this share of their items."""
        scored = [name for name, score in self.scores["W"].items() if score is not None]
        return [name for name in scored if self.coverage[name] >= at_least]

    def objective(self, strategy: str, names: Sequence[str] | None = None) -> float | None:
        """The mean of the named scores that are covered, by default of all."""
        for name in names or ():
            if name not in self.outcomes:
                raise SettingsError(f"No score named {name!r}. There are: {', '.join(self.outcomes)}.")
        scores = [self.scores[strategy][name] for name in (self.outcomes if names is None else names)]
        covered = [score for score in scores if score is not None]
        return sum(covered) / len(covered) if covered else None

    def resampled_objective(self, strategy: str, names: Sequence[str]) -> np.ndarray:
        """On resamples that are the same for all models of one vocabulary. Empty if items are too few."""
        covered = [
            self._resampled[strategy][name] for name in names if self.scores[strategy][name] is not None
        ]
        return np.mean(covered, 0) if covered and all(map(len, covered)) else np.empty(0)

    def difference(self, scorer: str, base: str, names: Sequence[str]) -> Difference | None:
        """Between two scorers' objectives. None where there is no interval."""
        score, other = self.objective(scorer, names), self.objective(base, names)
        resamples = [self.resampled_objective(own, names) for own in (scorer, base)]
        ends = bootstrap.interval(resamples[0] - resamples[1]) if all(map(len, resamples)) else None
        if score is None or other is None or ends is None:
            return None
        return Difference(score - other, ends, noise=ends[0] <= 1e-12 and ends[1] >= -1e-12)

    def best_strategy(self, names: Sequence[str] | None = None) -> str:
        """The strategy with the highest objective. Of equals the first wins, and that is W."""
        objectives = {strategy: self.objective(strategy, names) for strategy in self.strategies}
        known = {strategy: value for strategy, value in objectives.items() if value is not None}
        return max(known, key=lambda strategy: round(known[strategy], 12), default="W")

    def metrics(self, strategy: str) -> dict[str, float]:
        """One strategy's numbers under names that MLflow accepts. What is not covered is left out.

        The scores come first, since MLflow's Compare view opens on the first metric that was logged.
        """
        flat = {name: score for name, score in self.scores[strategy].items() if score is not None}
        for name in self.scores[strategy]:
            flat[f"coverage/{name}"] = self.coverage[name]
            if self.composed[name]:
                flat[f"composed/{name}"] = self.composed[name]
            if ends := self.intervals[strategy][name]:
                flat[f"low/{name}"], flat[f"high/{name}"] = ends
        return flat

    def to_json(self) -> dict[str, Any]:
        return {
            "strategies": {strategy: self.scores[strategy] for strategy in self.strategies},
            "coverage": self.coverage,
            "intervals": _each_cell(self.intervals, lambda ends: ends and list(ends)),
            "versus_W": _each_cell(self.versus_W, lambda d: d and asdict(d) | {"interval": list(d.interval)}),
            "analogy_categories": self.analogy_categories,
            "composed": self.composed,
            "scorers": {scorer: self.scores[scorer] for scorer in self.scorers[len(self.strategies) :]},
        }

    @cached_property
    def _resampled(self) -> dict[str, dict[str, np.ndarray]]:
        resample = bootstrap.resampled_scores if self.with_intervals else lambda _: {}
        return self._by_strategy({name: resample(o) for name, o in self.outcomes.items()}, np.empty(0))

    def _by_strategy(self, by_name: dict[str, dict[str, Any]], absent: Any) -> dict[str, dict[str, Any]]:
        return {
            scorer: {name: row.get(SAME_COSINES.get(scorer, scorer), absent) for name, row in by_name.items()}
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

    Analogies are asked, and answered, within the `analogy_vocabulary` most frequent words.
    """
    if analogy_vocabulary < 1:
        raise SettingsError(f"The analogy vocabulary must hold at least 1 word, not {analogy_vocabulary}.")
    if isinstance(model, Vectors):
        model = Model.from_vectors(model)
    wanted = {"W", *map(model.checked_strategy, model.strategies if strategies is None else strategies)}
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
    """Evaluations of several models on the same benchmarks, kept to the items that all of them cover."""
    shared = {
        name: np.logical_and.reduce([evaluation.outcomes[name].covered for evaluation in evaluations])
        for name in evaluations[0].outcomes
    }
    return [
        replace(e, outcomes={name: replace(o, covered=shared[name]) for name, o in e.outcomes.items()})
        for e in evaluations
    ]


def _share(flags: np.ndarray) -> float:
    return int(flags.sum()) / max(1, len(flags))


def _each_cell(table: dict[str, dict[str, Any]], convert: Callable[[Any], Any]) -> dict[str, dict[str, Any]]:
    return {strategy: {name: convert(cell) for name, cell in row.items()} for strategy, row in table.items()}


def _in_half(in_search: np.ndarray, half: Half) -> np.ndarray:
    if half not in ("search", "report"):
        raise SettingsError(f"A half is 'search' or 'report', not {half!r}.")
    return in_search == (half == "search")
