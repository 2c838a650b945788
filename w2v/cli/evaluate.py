"""The command `w2v evaluate`, which scores one or more sources on the same benchmarks."""

from argparse import Namespace
from typing import Any

from rich.console import RenderableType

from w2v.cli.sources import open_source
from w2v.errors import SettingsError
from w2v.evaluation import scores
from w2v.evaluation.benchmarks import BUILTIN, load_benchmarks
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.run import worth_showing
from w2v.evaluation.table import comparison_table, score_table


def evaluate(arguments: Namespace) -> tuple[dict[str, Any], RenderableType]:
    """Score each source, and return the figures by source and a table of them.

    `--strategy` limits the scoring to W and that strategy. A source that has only W is scored on W alone.
    """
    benchmarks = _benchmarks(arguments)
    models = {source: open_source(source, arguments) for source in arguments.source}
    strategy = None
    if arguments.strategy:  # it is enough that one of the models has it
        fullest = max(models.values(), key=lambda model: len(model.strategies))
        strategy = fullest.checked_strategy(arguments.strategy)
    results = [
        scores.evaluate(
            model,
            benchmarks,
            strategies=[strategy] if strategy in model.strategies else None,
            half=arguments.half,
            center=arguments.center,
            analogy_vocabulary=arguments.analogy_vocabulary,
        )
        for model in models.values()
    ]
    if arguments.shared:
        results = scores.on_shared_items(results)
    evaluations = dict(zip(models, results, strict=True))
    data = {source: evaluation.to_json() for source, evaluation in evaluations.items()}
    return data, _table(evaluations, scores_items=bool(arguments.sequences or arguments.classes))


def _benchmarks(arguments: Namespace) -> list[Benchmark]:
    benchmarks = load_benchmarks(
        arguments.similarity,
        arguments.analogy,
        builtin=not arguments.no_builtin,
        encoding=arguments.benchmark_encoding,
        sequences=arguments.sequences,
        classes=arguments.classes,
        k=arguments.k,
    )
    if not benchmarks:
        raise SettingsError(
            "--no-builtin leaves nothing to score. Add --similarity, --analogy, --sequences or --classes."
        )
    return benchmarks


def _table(evaluations: dict[str, scores.Evaluation], scores_items: bool) -> RenderableType:
    """The table to print.

    `scores_items` says that `--sequences` or `--classes` was given. The built-in English benchmarks are then
    left out, unless some source covers enough of one of them.
    """
    if scores_items and not any(map(_covers_english, evaluations.values())):
        evaluations = {source: evaluation.without(BUILTIN) for source, evaluation in evaluations.items()}
    if len(evaluations) > 1:
        return comparison_table(evaluations)
    (evaluation,) = evaluations.values()
    return score_table(evaluation)


def _covers_english(evaluation: scores.Evaluation) -> bool:
    """Whether the vocabulary has more than a few stray words of some built-in benchmark."""
    return any(name in BUILTIN for name in worth_showing(evaluation, "keys").names)
