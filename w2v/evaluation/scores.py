"""`evaluate`, which runs every strategy of a model on every benchmark, and the `Evaluation` that it gives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from w2v.errors import SettingsError
from w2v.evaluation import bootstrap
from w2v.evaluation.controls import CONTROLS, UNTRAINED, controls_of
from w2v.evaluation.estimates import Estimate, estimate
from w2v.evaluation.outcomes import Benchmark, Outcomes
from w2v.evaluation.space import ANALOGY_VOCABULARY, Space
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors
from w2v.vectors.strategies import POOLINGS, SAME_COSINES, TFIDF, centred, pooled, strategy_and_centring

Half = Literal["search", "report"]
Interval = tuple[float, float]
BASELINES = ("popularity", "cooccurrence")
"""The ways to predict the next item that need no vectors."""
Names = Sequence[str] | Mapping[str, float]
"""The names of the scores that an objective averages. A mapping gives each its weight."""


@dataclass(frozen=True)
class Difference:
    """One score less another, with the 95% interval of that difference on the same items."""

    difference: float
    interval: Interval
    noise: bool
    """Whether the interval includes zero."""

    @classmethod
    def of(cls, found: Estimate | None) -> "Difference | None":
        if found is None or found.margin is None:
            return None
        interval = found.value - found.margin, found.value + found.margin
        return cls(found.value, interval, found.verdict == "noise")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"interval": list(self.interval)}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model's results, item by item. Scores and intervals are worked out when they are first read.

    A scorer is a strategy, a form of one such as `W centred` or `W sif`, a control such as `untrained`, or
    another way to rank items, such as `recommend`. An objective is the mean of a scorer's scores.
    """

    strategies: tuple[str, ...]
    outcomes: dict[str, Outcomes]
    """The outcomes behind each score, by its name."""
    with_intervals: bool = True
    """Whether to run the bootstrap. Without it, every interval and every `Difference` is None."""
    center: bool = False
    """Whether the mean vector was subtracted for every strategy, so that none is scored raw."""
    of_composed: bool = False
    """Whether the scores are on the items that have a composed word. Otherwise they are on known words."""

    def __repr__(self) -> str:
        return f"Evaluation({self.scores})"

    @property
    def names(self) -> list[str]:
        """The names of the scores."""
        return list(self.outcomes)

    @cached_property
    def scorers(self) -> tuple[str, ...]:
        """The strategies, and then the other scorers that any benchmark has."""
        others = (scorer for items in self.outcomes.values() for scorer in items.values)
        return tuple(dict.fromkeys([*self.strategies, *others]))

    @cached_property
    def candidates(self) -> list[str]:
        """The strategies whose cosines differ, each followed by those of its forms that were scored."""
        forms = (name for strategy in self.strategies for name in _forms_of(strategy))
        return [name for name in forms if name in self.scorers and name not in SAME_COSINES]

    @cached_property
    def rows(self) -> list[str]:
        """The scorers that a table shows, in its order. The controls come last."""
        return self.candidates + self.rankers + [name for name in CONTROLS if name in self.scorers]

    @cached_property
    def on_composed(self) -> Self:
        """The results on the items that have a composed word. They enter no objective and no verdict."""
        return replace(self, of_composed=True)

    @cached_property
    def scored(self) -> dict[str, Outcomes]:
        """The outcomes, covering only the kind of items that the scores are on."""
        return {name: items.of_kind(self.of_composed) for name, items in self.outcomes.items()}

    @cached_property
    def scores(self) -> dict[str, dict[str, float | None]]:
        """The scores, by scorer and then by name. None means that the benchmark is not covered."""
        by_name = {name: bootstrap.point_scores(items) for name, items in self.scored.items()}
        return self._by_scorer(by_name, absent=None)

    @cached_property
    def coverage(self) -> dict[str, float]:
        """The share of each benchmark's items that the scores are on."""
        return {name: _share(items.covered) for name, items in self.scored.items()}

    @cached_property
    def composed(self) -> dict[str, float]:
        """The share of each benchmark's items that were scored with a composed word."""
        return self.on_composed.coverage

    @cached_property
    def intervals(self) -> dict[str, dict[str, Interval | None]]:
        """The 95% bootstrap intervals, by scorer and then by score name."""
        return _each_cell(self._resampled, bootstrap.interval)

    @cached_property
    def versus_W(self) -> dict[str, dict[str, Difference | None]]:
        """Each score less that of W, by scorer and then by score name.

        The intervals of one score name are widened, so that they all hold together.
        """
        return {
            scorer: {
                name: self.difference(scorer, "W", [name], self.comparisons([name])) for name in self.outcomes
            }
            for scorer in self.scorers
            if scorer != "W"
        }

    def comparisons(self, names: Names) -> int:
        """How many rows of a table are compared with another in the column of these scores."""
        return max(1, sum(self.objective(scorer, names) is not None for scorer in self.rows) - 1)

    def rival(self, scorer: str, names: Names) -> str | None:
        """The scorer against which a table marks this one: W, but TF-IDF on texts.

        The rival of `recommend` is the best of the `BASELINES`, which get no mark themselves.
        """
        if TFIDF in self.scorers and all(self.scores[TFIDF][name] is not None for name in names):
            return None if scorer == TFIDF else TFIDF
        if scorer != "recommend":
            return None if scorer in ("W", *BASELINES) else "W"
        baselines = [name for name in BASELINES if name in self.scorers]
        return max(baselines, key=lambda name: self.objective(name, names) or 0.0, default=None)

    def versus_rival(self, scorer: str, name: str) -> Difference | None:
        """A score less that of its `rival`, with an interval that is widened as those of `versus_W` are."""
        rival = self.rival(scorer, [name])
        return self.difference(scorer, rival, [name], self.comparisons([name])) if rival else None

    @cached_property
    def analogy_categories(self) -> dict[str, dict[str, dict[str, Any]]]:
        """The `questions`, `covered` and `accuracy` of each analogy category, by benchmark and category."""
        by_benchmark: dict[str, dict[str, dict[str, Any]]] = {}
        for name, items in self.scored.items():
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

    def only(self, names: Collection[str]) -> Self:
        """A copy that has no scores but the named ones."""
        return self.without(set(self.outcomes) - set(names))

    def with_strategies(self, strategies: tuple[str, ...]) -> Self:
        """A copy without the scores of any other strategy, raw or centred."""
        dropped = set(self.strategies) - set(map(_scored_as, strategies))
        dropped = {name for strategy in dropped for name in _forms_of(strategy)}
        outcomes = {}
        for name, items in self.outcomes.items():
            kept = {scorer: values for scorer, values in items.values.items() if scorer not in dropped}
            outcomes[name] = replace(items, values=kept)
        return replace(self, strategies=strategies, outcomes=outcomes)

    def only_centred(self) -> Self:
        """A copy in which each strategy has the results of its centred form, as with `center`."""
        outcomes = {}
        for name, items in self.outcomes.items():
            scorers = [scorer for scorer in items.values if not strategy_and_centring(scorer)[1]]
            values = {scorer: items.values.get(centred(scorer), items.values[scorer]) for scorer in scorers}
            outcomes[name] = replace(items, values=values)
        return replace(self, outcomes=outcomes, center=True)

    def covered_names(self, at_least: float = 0.0) -> list[str]:
        """The names of the scores that have a value for W, and whose `coverage` is `at_least` or more."""
        scored = [name for name, score in self.scores["W"].items() if score is not None]
        return [name for name in scored if self.coverage[name] >= at_least]

    def objective(self, strategy: str, names: Names | None = None) -> float | None:
        """The mean of the named scores, by default of all. `strategy` may be any scorer.

        A score that is not covered is left out, and the result is None if none is covered.
        """
        for name in names or ():
            if name not in self.outcomes:
                raise SettingsError(f"No score named {name!r}. There are: {', '.join(self.outcomes)}.")
        weights = self._weights(strategy, self.names if names is None else names)
        if not weights:
            return None
        return sum(weight * (self.scores[strategy][name] or 0.0) for name, weight in weights.items())

    def with_resamples(self, scorer: str, names: Names) -> np.ndarray | None:
        """The objective followed by its value on each resample, or None if none of its scores is covered.

        With too few items there are no resamples. Models that cover the same items get the same resamples,
        so their results can be subtracted.
        """
        value, weights = self.objective(scorer, names), self._weights(scorer, names)
        if value is None:
            return None
        resampled = [weight * self._resampled[scorer][name] for name, weight in weights.items()]
        return np.append(value, np.sum(resampled, 0) if all(map(len, resampled)) else [])

    def difference(self, scorer: str, base: str, names: Names, comparisons: int = 1) -> Difference | None:
        """The objective of `scorer` less that of `base`, or None if that has no interval."""
        first, second = self.with_resamples(scorer, names), self.with_resamples(base, names)
        if first is None or second is None:
            return None
        return Difference.of(estimate(first[None], -second[None], comparisons=comparisons))

    def ranked(self, names: Names | None = None) -> list[str]:
        """The `candidates` by falling objective. Of equals the first stays first, and that is W."""

        def objective(scorer: str) -> float:
            value = self.objective(scorer, names)
            return -np.inf if value is None else round(value, 12)

        return sorted(self.candidates, key=objective, reverse=True)

    def best_strategy(self, names: Names | None = None) -> str:
        """The strategy with the highest objective, leaving the centred forms aside."""
        return next(scorer for scorer in self.ranked(names) if scorer in self.strategies)

    def metrics(self, strategy: str) -> dict[str, float]:
        """One strategy's numbers under names that MLflow accepts. What is not covered is left out.

        Each score `NAME` comes with `NAME/centred`, `NAME/untrained` and any `NAME/composed`, which MLflow
        lists right below it, as it does a text score's `NAME/sif`, `NAME/whitened` and `NAME/TF-IDF`.
        Its interval is `low/NAME` and `high/NAME`, and its shares of items are `coverage/NAME` and
        `composed/NAME`. The scores come first, since Compare opens on the first metric.
        """
        by_suffix = {
            "": self.scores[strategy],
            "/centred": self.scores.get(centred(_scored_as(strategy)), {}),
            **{
                f"/{pooling}": self.scores.get(pooled(_scored_as(strategy), pooling), {})
                for pooling in POOLINGS[1:]
            },
            f"/{TFIDF}": self.scores.get(TFIDF, {}),
            "/untrained": self.scores.get(UNTRAINED, {}),
            "/composed": self.on_composed.scores[strategy],
        }
        flat: dict[str, float] = {}
        for suffix, scores in by_suffix.items():
            flat |= {name + suffix: score for name, score in scores.items() if score is not None}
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
            "versus_W": differences_as_json(self.versus_W),
            "analogy_categories": self.analogy_categories,
            "composed": self.composed,
            "centred": {
                strategy: self.scores[centred(_scored_as(strategy))]
                for strategy in self.strategies
                if centred(_scored_as(strategy)) in self.scores
            },
            "pooled": {
                strategy: {
                    pooling: self.scores[pooled(_scored_as(strategy), pooling)] for pooling in POOLINGS
                }
                for strategy in self.strategies
                if TFIDF in self.scorers
            },
            "controls": {control: self.scores[control] for control in CONTROLS if control in self.scores},
            "on_composed": self.on_composed.scores if any(self.composed.values()) else {},
            "scorers": {scorer: self.scores[scorer] for scorer in self.rankers},
        }

    @cached_property
    def rankers(self) -> list[str]:
        """The scorers that are neither a strategy nor a control, such as `recommend` and its baselines."""
        return [name for name in self.scorers if name not in (*self.strategies, *self.candidates, *CONTROLS)]

    def _weights(self, scorer: str, names: Names) -> dict[str, float]:
        """The weight of each of the named scores that this scorer has. They add up to 1."""
        given = names if isinstance(names, Mapping) else dict.fromkeys(names, 1.0)
        covered = {name: weight for name, weight in given.items() if self.scores[scorer][name] is not None}
        return {name: weight / sum(covered.values()) for name, weight in covered.items()}

    @cached_property
    def _resampled(self) -> dict[str, dict[str, np.ndarray]]:
        """The scores on each resample, by scorer and then by score name."""
        by_name = {
            name: bootstrap.resampled_scores(items) if self.with_intervals else {}
            for name, items in self.scored.items()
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
    centred_too: bool = True,
    controls: bool = True,
) -> Evaluation:
    """Score all the model's strategies, or W and the given ones.

    Each is scored raw and, with `centred_too`, once the mean vector is subtracted. With `center` it is scored
    only in that way, under its plain name. `controls` adds untrained vectors. `half` scores only that half of
    each benchmark. Analogies are asked, and answered, within the `analogy_vocabulary` most frequent words.
    """
    if analogy_vocabulary < 1:
        raise SettingsError(f"The analogy vocabulary must hold at least 1 word, not {analogy_vocabulary}.")
    if isinstance(model, Vectors):
        model = Model.from_vectors(model)
    if strategies is None:
        strategies = model.strategies
    wanted = {"W", *map(model.checked_strategy, strategies)}
    chosen = tuple(strategy for strategy in model.strategies if strategy in wanted)
    scorers = list(chosen)
    if centred_too and not center:
        scorers += [centred(_scored_as(strategy)) for strategy in chosen]
    if controls:
        scorers += controls_of(model)
    space = Space(model, scorers, center, analogy_vocabulary)
    outcomes: dict[str, Outcomes] = {}
    for benchmark in benchmarks:
        if repeated := outcomes.keys() & benchmark.score_names:
            raise SettingsError(f"Two benchmarks give a score named {min(repeated)!r}.")
        asked = np.ones_like(benchmark.in_search) if half is None else _in_half(benchmark.in_search, half)
        outcomes |= benchmark.run(space, asked)
    evaluation = Evaluation(chosen, outcomes, intervals, center)
    return evaluation if half is None else evaluation.half(half)


def on_shared_items(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Limit several models' evaluations to the items that all cover, and give them the same resamples.

    An item counts as composed if any of the models composes a word of it. A score that they do not all have
    on the same list of items stays as it is.
    """
    limited = [dict(evaluation.outcomes) for evaluation in evaluations]
    for name in shared_names(evaluations):
        all_items = [evaluation.outcomes[name] for evaluation in evaluations]
        covered = np.logical_and.reduce([items.covered for items in all_items])
        composed = np.logical_or.reduce([items.of_kind(composed=True).covered for items in all_items])
        for outcomes in limited:
            outcomes[name] = replace(
                outcomes[name], covered=covered, composed=composed, groups=all_items[0].groups
            )
    return [replace(old, outcomes=new) for old, new in zip(evaluations, limited, strict=True)]


def shared_names(evaluations: Sequence[Evaluation]) -> list[str]:
    """The names of the scores that all the evaluations have, on the same list of items."""
    return [
        name
        for name, items in evaluations[0].outcomes.items()
        if all(name in other.outcomes and other.outcomes[name].has_items_of(items) for other in evaluations)
    ]


def differences_as_json(table: dict[str, dict[str, Difference | None]]) -> dict[str, dict[str, Any]]:
    return _each_cell(table, lambda difference: difference and difference.to_json())


def _forms_of(strategy: str) -> list[str]:
    """The names under which a strategy may be scored: plain, centred, and with each further pooling."""
    return [strategy, centred(strategy), *(pooled(strategy, pooling) for pooling in POOLINGS[1:])]


def _scored_as(scorer: str) -> str:
    """The scorer whose outcomes stand for this one's. `sum` is not run, since it has `mean`'s cosines."""
    return SAME_COSINES.get(scorer, scorer)


def _interval_as_json(interval: Interval | None) -> list[float] | None:
    return None if interval is None else list(interval)


def _share(flags: np.ndarray) -> float:
    return int(flags.sum()) / max(1, len(flags))


def _each_cell(table: dict[str, dict[str, Any]], convert: Callable[[Any], Any]) -> dict[str, dict[str, Any]]:
    return {strategy: {name: convert(cell) for name, cell in row.items()} for strategy, row in table.items()}


def _in_half(in_search: np.ndarray, half: Half) -> np.ndarray:
    if half not in ("search", "report"):
        raise SettingsError(f"A half is 'search' or 'report', not {half!r}.")
    return in_search == (half == "search")
