"""`w2v evaluate`."""

from argparse import Namespace
from typing import Any

from rich.console import RenderableType

from w2v.cli.queries import open_source
from w2v.errors import SettingsError
from w2v.evaluation import scores
from w2v.evaluation.benchmarks import BUILTIN, load_benchmarks
from w2v.evaluation.run import worth_showing
from w2v.evaluation.table import comparison_table, score_table


def evaluate(arguments: Namespace) -> tuple[dict[str, Any], RenderableType]:
    """JSON by source, and a table. A source with one table is scored on it, whatever `--strategy` says."""
    builtin, encoding = not arguments.no_builtin, arguments.benchmark_encoding
    benchmarks = load_benchmarks(
        arguments.similarity,
        arguments.analogy,
        builtin,
        encoding=encoding,
        sequences=arguments.sequences,
        classes=arguments.classes,
        k=arguments.k,
    )
    if not benchmarks:
        raise SettingsError(
            "--no-builtin leaves nothing to score. Add --similarity, --analogy, --sequences or --classes."
        )
    models = {source: open_source(source, arguments) for source in arguments.source}
    fullest = max(models.values(), key=lambda model: len(model.strategies))
    only = fullest.checked_strategy(arguments.strategy) if arguments.strategy else None
    options = {name: getattr(arguments, name) for name in ("half", "center", "analogy_vocabulary")}
    results = [
        scores.evaluate(model, benchmarks, strategies=[only] if only in model.strategies else None, **options)
        for model in models.values()
    ]
    compared = scores.on_shared_items(results) if arguments.shared else results
    evaluations = dict(zip(models, compared, strict=True))
    shown = evaluations
    if (arguments.sequences or arguments.classes) and not any(
        set(worth_showing(e, "keys").names) & set(BUILTIN) for e in compared
    ):
        shown = {source: evaluation.without(BUILTIN) for source, evaluation in evaluations.items()}
    table = score_table(next(iter(shown.values()))) if len(shown) == 1 else comparison_table(shown)
    return {source: evaluation.to_json() for source, evaluation in evaluations.items()}, table
