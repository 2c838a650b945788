"""A study compares models on the same benchmarks. Runs that differ only in their seed form one group.

A single run's table is that of a study with one group of one.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import xxhash

from w2v.config.dotted import flatten
from w2v.evaluation.benchmarks import BUILTIN
from w2v.evaluation.controls import CONTROLS
from w2v.evaluation.estimates import Estimate, estimate
from w2v.evaluation.run import barely_covered
from w2v.evaluation.scores import Difference, Evaluation, differences_as_json, on_shared_items, shared_names
from w2v.evaluation.texts import TEXT_NAMES
from w2v.vectors.model import Model

AVERAGE = "average"
"""The title of the column that holds the mean of the others."""
_ONLY_HOW_IT_RAN = re.compile(r"seed|train\.(threads|device|round_tokens|checkpoint_\w+|max_failures)")


class Run(NamedTuple):
    """One model of a study."""

    source: str
    evaluation: Evaluation
    recipe: str | None = None
    """A digest of all that made the model, apart from its seed. Another tool's vectors have none."""
    seed: int | None = None
    seconds: float | None = None
    """The time that its training took."""

    @classmethod
    def of(cls, source: str, model: Model, evaluation: Evaluation) -> Run:
        info, settings = model.info, flatten(model.info.get("settings", {}))
        if "seed" not in settings:
            return cls(source, evaluation)
        facts = [
            {key: value for key, value in settings.items() if not _ONLY_HOW_IT_RAN.fullmatch(key)},
            [info.get("checksums", {}).get(key) for key in ("corpus.path", "train.init")],
            info.get("corpus_settings") or [info.get("corpus"), info.get("tokens")],
            [model.tokenizer.name, model.tokenizer.definition],
            sorted(model.words),
        ]
        recipe = xxhash.xxh3_128_hexdigest(json.dumps(facts, sort_keys=True).encode())
        return cls(source, evaluation, recipe, settings["seed"], info.get("seconds"))


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed, scored on the same items."""

    label: str
    runs: list[Run]

    @property
    def first(self) -> Evaluation:
        return self.runs[0].evaluation

    @property
    def seconds(self) -> float | None:
        """The median time of a training, if it is known."""
        known = [run.seconds for run in self.runs if run.seconds is not None]
        return float(np.median(known)) if known else None

    def score(self, scorer: str, names: Sequence[str]) -> Estimate | None:
        """The mean of the named scores, over the seeds."""
        by_seed = self._by_seed(scorer, names)
        return None if by_seed is None else estimate(by_seed)

    def versus_W(self, scorer: str, names: Sequence[str]) -> Estimate | None:
        """That score less W's in the same runs, corrected for comparing every row with W."""
        by_seed, of_W = self._by_seed(scorer, names), self._by_seed("W", names)
        if scorer == "W" or by_seed is None or of_W is None:
            return None
        return estimate(by_seed - of_W, comparisons=self.first.comparisons(names))

    def versus_rival(self, scorer: str, names: Sequence[str]) -> Estimate | None:
        """That score less its rival's in the same runs, which is what a table marks."""
        by_seed = self._by_seed(scorer, names)
        rival = None if by_seed is None else self.first.rival(scorer, names)
        of_rival = self._by_seed(rival, names) if rival else None
        if by_seed is None or of_rival is None:
            return None
        return estimate(by_seed - of_rival, comparisons=self.first.comparisons(names))

    def versus(self, base: Group, scorer: str, names: Sequence[str], comparisons: int) -> Estimate | None:
        """That score less the same scorer's in another group, or less its W's if it lacks that scorer."""
        by_seed = self._by_seed(scorer, names)
        of_base = base._by_seed(scorer if scorer in base.first.scorers else "W", names)
        if by_seed is None or of_base is None:
            return None
        return estimate(by_seed, -of_base, comparisons=comparisons)

    def _by_seed(self, scorer: str, names: Sequence[str]) -> np.ndarray | None:
        """[seeds, 1 + resamples], or None unless every run has each of the named scores."""
        evaluations = [run.evaluation for run in self.runs]
        if any(found.scores.get(scorer, {}).get(name) is None for found in evaluations for name in names):
            return None
        return np.array([evaluation.with_resamples(scorer, names) for evaluation in evaluations])


class Study:
    """Groups of runs, in the order of their first runs. The others are compared with the first group."""

    def __init__(self, runs: Sequence[Run], shared: bool = True) -> None:
        """With `shared`, all are scored on the items that all cover. Differences are on those in any case."""
        self._runs, self._shared = list(runs), shared
        self._paired = _grouped(_on_shared_items(runs))
        self.groups = self._paired
        if not shared:
            self.groups = [replace(group, runs=_on_shared_items(group.runs)) for group in _grouped(runs)]
        self._comparable = shared_names([run.evaluation for run in runs])
        all_names = dict.fromkeys(name for run in runs for name in run.evaluation.names)
        well_covered = [set(group.first.names) - barely_covered(group.first) for group in self.groups]
        self.names = [name for name in all_names if any(name in names for names in well_covered)]
        """The names of the scores to show. Those that are barely covered are left out."""
        self.left_out = [name for name in all_names if name not in self.names]

    @classmethod
    def of_one(cls, evaluation: Evaluation) -> Study:
        return cls([Run("", evaluation)])

    def on_composed(self) -> Study:
        """The study on the items that have a composed word."""
        # N-grams compose any word, so only the known words tell whether a built-in benchmark applies.
        foreign = set(self.left_out) & set(BUILTIN)
        runs = [run._replace(evaluation=run.evaluation.without(foreign).on_composed) for run in self._runs]
        return Study(runs, self._shared)

    @property
    def columns(self) -> dict[str, list[str]]:
        """The names of the scores behind each column. Several runs also get the average on words or items."""
        columns = {name: [name] for name in self.names}
        averaged = [name for name in self.names if name not in TEXT_NAMES]
        if len(self._runs) > 1 and len(averaged) > 1:
            columns[AVERAGE] = averaged
        return columns

    def versus_first(self, number: int, scorer: str, names: Sequence[str]) -> Estimate | None:
        """A later group's score less the first group's, corrected for all such rows of the table."""
        if not set(names) <= set(self._comparable):
            return None
        comparisons = sum(len(self.compared_rows(group)) for group in self.groups[1:])
        return self._paired[number].versus(self._paired[0], scorer, names, comparisons)

    @staticmethod
    def compared_rows(group: Group) -> list[str]:
        """The scorers of a group that are compared with the first group's."""
        return [scorer for scorer in group.first.rows if scorer not in CONTROLS]

    def to_json(self) -> dict[str, dict[str, Any]]:
        """Each source's own figures, those of its `group`, and for all but the first `versus_first`."""
        data = {}
        for number, group in enumerate(self.groups):
            summary = self._group_as_json(group)
            for index, run in enumerate(group.runs):
                data[run.source] = run.evaluation.to_json() | {"group": summary}
                if number or index:
                    data[run.source]["versus_first"] = self._versus_first_as_json(number, index)
        return {run.source: data[run.source] for run in self._runs}

    def _group_as_json(self, group: Group) -> dict[str, Any]:
        scores: dict[str, dict[str, Any]] = {}
        for scorer in group.first.scorers:
            found = {title: group.score(scorer, names) for title, names in self.columns.items()}
            scores[scorer] = {title: score and vars(score) for title, score in found.items()}
        return {"label": group.label, "sources": [run.source for run in group.runs], "scores": scores}

    def _versus_first_as_json(self, number: int, index: int) -> dict[str, dict[str, Any]]:
        """Its group's differences from the first group. A run of that group is compared with its first."""
        group = self._paired[number]
        pair = [replace(group, runs=[group.runs[place]]) for place in (index, 0)]
        table: dict[str, dict[str, Difference | None]] = {}
        for scorer in group.first.scorers:
            table[scorer] = {}
            for name in group.first.names:
                if number:
                    found = self.versus_first(number, scorer, [name])
                else:
                    found = pair[0].versus(pair[1], scorer, [name], len(self.compared_rows(group)))
                table[scorer][name] = Difference.of(found)
        return differences_as_json(table)


def _on_shared_items(runs: Sequence[Run]) -> list[Run]:
    if len(runs) == 1:
        return list(runs)
    shared = on_shared_items([run.evaluation for run in runs])
    return [run._replace(evaluation=evaluation) for run, evaluation in zip(runs, shared, strict=True)]


def _grouped(runs: Sequence[Run]) -> list[Group]:
    """The runs in groups. A run that repeats a seed starts another group, as it adds no evidence."""
    groups: list[list[Run]] = []
    for run in runs:
        for group in groups:
            is_alike = (run.recipe, run.evaluation.rows) == (group[0].recipe, group[0].evaluation.rows)
            if run.recipe and is_alike and run.seed not in [member.seed for member in group]:
                group.append(run)
                break
        else:
            groups.append([run])
    labels = [_label([run.source for run in group]) for group in groups]
    if len(set(labels)) < len(labels):
        labels = [group[0].source for group in groups]
    if len(labels) > 1:  # the labels drop the folder that they all share
        folder = _common_start(labels).rpartition("/")[0]
        labels = [label.removeprefix(f"{folder}/") if folder else label for label in labels]
    return [Group(label, group) for label, group in zip(labels, groups, strict=True)]


def _common_start(texts: list[str]) -> str:
    agreeing = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in agreeing)


def _label(sources: list[str]) -> str:
    """What the names of a group's runs have in common: `nce` for `nce-1` and `nce-2`."""
    if len(sources) == 1:
        return sources[0]
    without_seeds = [re.sub(r",?seed=\d+", "", source) for source in sources]
    common = _common_start(without_seeds)
    if len(set(without_seeds)) > 1:
        common = re.sub(r"(seed|(?<=[-_. ])s)?[-_. ]*\d*$", "", common)
    return common.rstrip(",-_. /").replace("/,", "/").lstrip(",") or "all"
