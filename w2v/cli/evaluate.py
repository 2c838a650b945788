"""The command `w2v evaluate`, which scores one or more sources on the same benchmarks."""

import warnings
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from w2v.cli.sources import open_source
from w2v.errors import SettingsError
from w2v.evaluation import scores
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.findings import text_verdict
from w2v.evaluation.heldout import HeldOut
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.paper import paper_table
from w2v.evaluation.stored import load_outcomes
from w2v.evaluation.study import Run, Study
from w2v.evaluation.table import study_table
from w2v.evaluation.texts import PASSAGE_RECALL
from w2v.io.text import visible
from w2v.vectors.model import Model


def evaluate(arguments: Namespace) -> tuple[dict[str, Any], RenderableType]:
    """Score each source, and return the figures by source and a table of them.

    `--strategy` limits the scoring to W and that strategy. A source that has only W is scored on W alone.
    """
    benchmarks = load_benchmarks(
        arguments.similarity,
        arguments.analogy,
        builtin=not arguments.no_builtin,
        encoding=arguments.benchmark_encoding,
        sequences=arguments.sequences,
        classes=arguments.classes,
        texts=arguments.texts,
        pairs=arguments.pairs,
        columns=arguments.columns,
        k=arguments.k,
    )
    models = {source: open_source(source, arguments) for source in arguments.source}
    strategy = None
    if arguments.strategy:  # it is enough that one of the models has it
        fullest = max(models.values(), key=lambda model: len(model.strategies))
        strategy = fullest.checked_strategy(arguments.strategy)
    evaluations = {
        source: scores.evaluate(
            model,
            benchmarks,
            strategies=[strategy] if strategy in model.strategies else None,
            half=arguments.half,
            center=arguments.center,
            analogy_vocabulary=arguments.analogy_vocabulary,
        )
        for source, model in models.items()
    }
    evaluations = _with_heldout_scores(evaluations, models, arguments)
    if not any(evaluation.names for evaluation in evaluations.values()):
        raise SettingsError(
            "--no-builtin leaves nothing to score. Add --similarity, --analogy, --sequences, --classes, "
            "--texts or --pairs."
        )
    runs = [Run.of(source, model, evaluations[source]) for source, model in models.items()]
    study = Study(runs, arguments.shared)
    if arguments.json:
        return study.to_json(), ""
    if arguments.table:
        return {}, paper_table(study, arguments.table)
    lines = []
    for source, evaluation in evaluations.items():
        if verdict := None if arguments.half else text_verdict(evaluation):
            lines.append(Text(visible(f"{source}: {verdict}" if len(evaluations) > 1 else verdict)))
    return {}, Group(study_table(study), *lines)


def _with_heldout_scores(
    evaluations: dict[str, scores.Evaluation], models: dict[str, Model], arguments: Namespace
) -> dict[str, scores.Evaluation]:
    """Add the held-out scores that the sources' runs saved, if all have them on the same items."""
    stored = [load_outcomes(Path(source).expanduser()) for source in evaluations]
    of_holdout = {
        *HeldOut.score_names,
        PASSAGE_RECALL,
        *([] if arguments.sequences else NextItem.score_names),
    }
    saved = [found for found in stored if found and of_holdout & set(found.names)]
    if not saved:
        return evaluations
    if arguments.center:
        saved = [found.only_centred() for found in saved]
    if arguments.half:
        saved = [found.half(arguments.half) for found in saved]
    shared = scores.shared_names(saved) if len(saved) == len(stored) else []
    names = [name for name in shared if name in of_holdout]
    if unlike := {name for found in saved for name in found.names if name in of_holdout} - set(names):
        warnings.warn(
            f"left out, as not all have the same held-out items and k: {', '.join(sorted(unlike))}.",
            stacklevel=1,
        )
    if not names:
        return evaluations
    if any(found.center != arguments.center for found in saved):
        warnings.warn("a run has only centred held-out scores. To see them, give --center.", stacklevel=1)
        return evaluations
    if any("note_on_scores" in model.info for model in models.values()):
        warnings.warn(
            f"{', '.join(names)} are of a run's second model, which lacked that data.", stacklevel=1
        )
    completed = {}
    for (source, evaluation), found in zip(evaluations.items(), saved, strict=True):
        heldout = found.with_strategies(evaluation.strategies).outcomes
        completed[source] = replace(
            evaluation, outcomes=evaluation.outcomes | {name: heldout[name] for name in names}
        )
    return completed
