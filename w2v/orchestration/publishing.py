"""What a finished run holds: the model, its scores, the export and the report."""

import tempfile
from pathlib import Path
from typing import Any

import yaml

from w2v.errors import FormatError
from w2v.evaluation.findings import findings
from w2v.evaluation.run import worth_showing
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.table import score_table
from w2v.io.folder import Folder
from w2v.io.text import labelled, visible
from w2v.orchestration.session import Session
from w2v.report.page import Comparison, write_comparison, write_report
from w2v.tracking.pyfunc import save_pyfunc
from w2v.training.result import Result
from w2v.vectors.examples import example_words
from w2v.vectors.formats import write_vectors
from w2v.vectors.queries import Vectors
from w2v.vectors.storage import LABELS


def write_config(path: Path, config: dict[str, Any]) -> None:
    plain = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=1 << 20)
    with Folder.at(path.parent).create(path.name) as file:
        file.write(plain.encode())


def log_strategies(session: Session, result: Result, evaluation: Evaluation) -> None:
    """A child run for each scorer, with the same metric names, for MLflow's Compare view."""
    assert session.run
    session.tracker.drop_children(session.run, "strategy")
    model = result.settings.model
    for strategy in evaluation.scorers:
        params = {"strategy": strategy, "dim": model.dim * (2 if strategy == "concat" else 1)}
        child = session.tracker.start_run(strategy, params, {"strategy": strategy}, session.run)
        session.tracker.log_metrics(child, [(0, evaluation.metrics(strategy))])
        session.tracker.end_run(child)
        session.tracker.compared.append(child)


def publish(
    session: Session,
    result: Result,
    evaluation: Evaluation,
    strategy: str,
    comparison: Comparison | None = None,
    **extra: Any,
) -> None:
    """Write the run's folder, log it to MLflow, and show the scores. `metrics.json` is written last."""
    path, tracker, terminal, run = session.folder.path, session.tracker, session.terminal, session.run
    settings, model = result.settings, result.model
    assert run
    model.info["strategy"] = strategy
    model.save(path / "model")
    write_config(path / "config.yaml", settings.to_dict())
    vectors = model.vectors(strategy, center=settings.evaluation.center)
    if warning := _export(vectors, path / "vectors.bin"):
        session.warn(warning)
    if session.labels:
        Folder.at(path).write_json(
            LABELS, {key: name for key, name in session.labels.items() if key in model.keys.rows}
        )
    warnings, shown = findings(model, evaluation, strategy), worth_showing(evaluation, model.tokenizer.name)
    history = result.progress.history(settings.train.epochs, result.corpus.tokens)
    title = f"{settings.model.architecture}, {settings.loss.name}: {result.corpus.name}"
    write_report(
        path / "report.html",
        model,
        shown,
        history,
        title,
        settings.reported(),
        comparison,
        warnings,
        session.labels,
    )
    write_comparison(path / "comparison.html", shown, strategy, title, comparison)
    metrics = {**result.metrics(), "encode_seconds": session.encode_seconds, "strategy": strategy}
    metrics |= evaluation.to_json() | {"shown": shown.covered_names(), "warnings": warnings} | extra
    Folder.at(path).write_json("metrics.json", metrics, durable=True)

    totals = {f"train/{key}": value for key, value in metrics["train"].items() if key != "loss"}
    totals |= {key: metrics[key] for key in ("tokens", "vocab_size")} | evaluation.metrics(strategy)
    for scorer in evaluation.scorers:
        totals |= {
            f"{scorer}/{name}": own for name, own in evaluation.scores[scorer].items() if own is not None
        }
    if warnings:
        tracker.set_tags(run, {"warnings": " ".join(warnings)})
    losses = [(epoch, {"epoch_loss": loss}) for epoch, loss in enumerate(result.progress.epoch_losses, 1)]
    tracker.log_metrics(run, [(0, totals), *losses])
    tracker.log_files(
        run, [path / name for name in ("config.yaml", "metrics.json", "report.html", "comparison.html")]
    )

    if shown.names or not evaluation.names:
        terminal.show(score_table(shown, strategy))
    else:
        terminal.say(
            "The English benchmarks do not cover this vocabulary. corpus.holdout=0.05 scores any corpus."
        )
    for word in example_words(model, 5):
        near = ", ".join(labelled(other, session.labels) for other, _ in vectors.most_similar(word, topn=6))
        terminal.say(visible(f"  {labelled(word, session.labels)} → {near}"))
    for warning in warnings:
        session.warn(warning)
    _log_tables(session, vectors)


def _log_tables(session: Session, vectors: Vectors) -> None:
    """The MLflow model holds the run's whole model, unless a remote store gets that beside it anyway."""
    path, tracker, settings = session.folder.path, session.tracker, session.settings
    assert session.run
    named = tracker.can_link or settings.tracking.copies
    saved = path / "model" if tracker.can_link or not named else None
    with tempfile.TemporaryDirectory(dir=path, prefix=".writing-") as scratch:
        save_pyfunc(vectors, Path(scratch, "vectors"), saved, settings.evaluation.center)
        files = [
            Path(scratch, "vectors"),
            *(path / name for name in ("model", "vectors.bin", "vectors.parquet") if named),
        ]
        tracker.log_files(session.run, [file for file in files if file.exists()])
        tracker.flush()


def _export(vectors: Vectors, file: Path) -> str | None:
    """Where the binary format cannot hold every key, Parquet is written too. Returns a warning."""
    whole = file.with_suffix(".parquet")
    try:
        skipped = write_vectors(vectors, file, unwritable="skip")
    except FormatError:
        skipped = vectors.words
    if not skipped:
        return None
    write_vectors(vectors, whole, unwritable="skip")
    lack = f"{file.name} leaves out" if file.exists() else f"there is no {file.name}, for"
    return (
        f"{lack} {len(skipped):,} keys with a space or a line break, such as {skipped[0]!r}, which its "
        f"format cannot hold. {whole.name} and the saved model have every key."
    )
