"""What a finished run holds: the model, its scores, the export and the report."""

import tempfile
from pathlib import Path
from typing import Any

import yaml

from w2v.config.dotted import flatten
from w2v.errors import FormatError
from w2v.evaluation.findings import findings, recommend_verdict, reported_on_texts, text_verdict, verdicts
from w2v.evaluation.next_item import NextItem
from w2v.evaluation.run import Export, barely_covered
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.space import Space
from w2v.evaluation.stored import save_outcomes
from w2v.evaluation.study import Study
from w2v.evaluation.table import score_table
from w2v.inputs import SCORES_NOTE
from w2v.io.folder import Folder
from w2v.io.text import labelled, name_keys, visible
from w2v.orchestration.session import Session
from w2v.report.items import History, example_histories, similar_items
from w2v.report.page import Comparison, write_comparison, write_report
from w2v.tracking.pyfunc import save_pyfunc
from w2v.training.result import Result
from w2v.vectors.examples import example_words
from w2v.vectors.formats import write_vectors
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors
from w2v.vectors.storage import LABELS


def write_config(path: Path, config: dict[str, Any]) -> None:
    """Write a dict as YAML, in the order of its keys. This makes `config.yaml` and `best.yaml`."""
    plain = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, width=1 << 20)
    with Folder.at(path.parent).create(path.name) as file:
        file.write(plain.encode())


def log_strategies(session: Session, result: Result, evaluation: Evaluation) -> None:
    """Log a child run for each strategy, and for each other scorer such as `recommend` or `popularity`.

    The runs all use the same metric names, so that MLflow's Compare view lines them up. Each also has its
    scores once it is centred, and those of untrained vectors.
    """
    assert session.run
    session.tracker.drop_children(session.run, "strategy")
    model = result.settings.model
    evaluation = evaluation.without(barely_covered(evaluation))
    for strategy in [*evaluation.strategies, *evaluation.rankers]:
        params = {"strategy": strategy, "dim": model.dim * (2 if strategy == "concat" else 1)}
        child = session.track_child(strategy, result.settings, {"strategy": strategy}, params)
        session.tracker.log_metrics(child, [(0, evaluation.metrics(strategy))])
        session.tracker.end_run(child)
        session.tracker.compared.append(child)


def publish(
    session: Session,
    result: Result,
    evaluation: Evaluation,
    export: Export,
    comparison: Comparison | None = None,
    *,
    scored: Result,
    **extra: Any,
) -> None:
    """Write the run's folder, log it to MLflow, and show the scores.

    `export` gives the exported vectors and the model's defaults. `comparison` is a search's
    comparison of the losses, for the report. `scored` is the result that `evaluation` is of. It is `result`,
    or a second model that was trained with a holdout. `extra` is added to `metrics.json`.
    """
    path, model, settings = session.folder.path, result.model, result.settings
    notes: dict[str, Any] = {} if scored is result else {"note_on_scores": SCORES_NOTE}
    if scored.progress.curve:
        notes["curve"] = scored.progress.curve
    if "cosine_weight" in scored.model.info:
        notes["cosine_weight"] = scored.model.cosine_weight
    model.info.update(notes)
    model.set_default(*export)
    if evaluation.names:
        model.info.update(scores=evaluation.scores, **reported_on_texts(evaluation))
    vectors = model.vectors(center=settings.evaluation.center or None)
    _write_model(session, result, vectors)

    warnings = findings(model, evaluation, export.strategy, settings.is_for_texts)
    history = result.progress.history(int(settings.train.epochs), result.corpus.tokens)
    title = f"{settings.model.architecture}, {settings.loss.name}: {result.corpus.name}"
    write_report(
        path / "report.html",
        model,
        evaluation,
        history,
        title,
        settings.reported(),
        comparison,
        warnings,
        session.labels,
        settings.noun,
        _example_histories(scored, evaluation),
    )
    write_comparison(path / "comparison.html", evaluation, model, title, comparison, settings.noun)
    metrics = {**result.metrics(), "encode_seconds": session.encode_seconds, "warnings": warnings}
    metrics |= {key: model.info[key] for key in ("strategy", "center", "versions", "checksums")}
    metrics["pooling"] = export.pooling
    metrics |= evaluation.to_json() | {"shown": Study.of_one(evaluation).names} | notes | extra
    save_outcomes(evaluation, path)
    Folder.at(path).write_json("metrics.json", metrics, durable=True)
    _log_results(session, result, evaluation, metrics)

    session.terminal.show(score_table(evaluation, (export.strategy, model.text_scorer)))
    if comparison:  # a search gives its verdict on the losses afterwards
        sentences = [recommend_verdict(evaluation), text_verdict(evaluation, model.text_scorer)]
    else:
        sentences = [*verdicts(evaluation, model)] if evaluation.names else []
    for sentence in filter(None, sentences):
        session.terminal.say(sentence)
    if scored is not result:
        session.terminal.say(SCORES_NOTE)
    _show_examples(session, model, vectors)
    for warning in warnings:
        session.warn(warning)
    _log_tables(session, vectors)
    _require_stored(session)


def _write_model(session: Session, result: Result, vectors: Vectors) -> None:
    """Write the model, its settings, its exported vectors and its keys' labels."""
    path, model = session.folder.path, result.model
    model.save(path / "model", force=True)
    write_config(path / "config.yaml", result.settings.to_dict())
    if warning := _export(vectors, path / "vectors.bin"):
        session.warn(warning)
    if session.labels:
        labels = {key: name for key, name in session.labels.items() if key in model.keys.rows}
        if not labels:
            session.warn(
                f"evaluation.labels names none of the model's keys, but {name_keys(list(session.labels))}."
            )
        Folder.at(path).write_json(LABELS, labels)


def _log_results(session: Session, result: Result, evaluation: Evaluation, metrics: dict[str, Any]) -> None:
    """Log the figures of `metrics.json` and the run's small files to the parent MLflow run."""
    tracker, run = session.tracker, session.run
    assert run
    totals = {f"train/{key}": value for key, value in metrics["train"].items() if key != "loss"}
    totals |= {key: metrics[key] for key in ("tokens", "vocab_size")}
    evaluation = evaluation.without(barely_covered(evaluation))
    if evaluation.names:
        totals |= evaluation.metrics(result.model.default_scorer)
    for scorer in evaluation.scorers:
        scores = evaluation.scores[scorer]
        totals |= {f"{scorer}/{name}": score for name, score in scores.items() if score is not None}
    if metrics["warnings"]:
        tracker.set_tags(run, {"warnings": " ".join(metrics["warnings"])})
    tracker.set_tags(run, flatten({key: metrics[key] for key in ("versions", "checksums")}))
    if "note_on_scores" in metrics:
        tracker.set_tags(run, {"note_on_scores": metrics["note_on_scores"]})
    losses = [(epoch, {"epoch_loss": loss}) for epoch, loss in enumerate(result.progress.epoch_losses, 1)]
    tracker.log_metrics(run, [(0, totals), *losses])
    names = "config.yaml", "metrics.json", "report.html", "comparison.html"
    tracker.log_files(run, [session.folder.path / name for name in names])


def _example_histories(scored: Result, evaluation: Evaluation) -> list[History]:
    """Examples for the report, if the model recommends and has held-out sequences."""
    if "recommend" not in evaluation.scorers or not scored.corpus.heldout_parts:
        return []
    heldout = scored.corpus.heldout_ids(whole_lines=True)
    return example_histories(
        scored.model, NextItem.of(scored.model.words, heldout, scored.settings.evaluation.k, fitting=True)
    )


def _show_examples(session: Session, model: Model, vectors: Vectors) -> None:
    """Show a few words or items with their nearest neighbours."""
    if session.settings.noun == "word":
        words = [word for word in example_words(model, 5) if vectors[word].any()]
        similar = {word: [key for key, _ in vectors.most_similar(word, topn=6)] for word in words}
    else:
        strategy = model.default_scorer
        similar = similar_items(Space(model, [strategy], session.settings.evaluation.center), strategy, 5)
    for word, nearest in similar.items():
        neighbours = [labelled(key, session.labels) for key in nearest]
        session.terminal.say(visible(f"  {labelled(word, session.labels)} → {', '.join(neighbours)}"))


def _log_tables(session: Session, vectors: Vectors) -> None:
    """Log the vectors as an MLflow model, and the run's large files unless a remote store is spared them."""
    path, tracker, settings = session.folder.path, session.tracker, session.settings
    assert session.run
    logs_large_files = tracker.is_local or settings.tracking.copies
    # The MLflow model includes the whole model, unless a remote store would then get that twice.
    uploads_model = settings.tracking.copies and not tracker.is_local
    included_model = None if uploads_model else path / "model"
    with tempfile.TemporaryDirectory(dir=path, prefix=".writing-") as scratch:
        save_pyfunc(vectors, Path(scratch, "vectors"), included_model, settings.evaluation.center)
        files = [Path(scratch, "vectors")]
        if logs_large_files:
            files += [path / name for name in ("model", "vectors.bin", "vectors.parquet")]
        tracker.log_files(session.run, [file for file in files if file.exists()])
        tracker.flush()


def _require_stored(session: Session) -> None:
    """Fail the run unless MLflow has stored all its files. The session then tells how to resume."""
    folder = session.folder
    failure = session.tracker.upload_failure()
    if not failure:
        folder.backup.delete()
        return
    places = str(folder.path)
    if folder.record.storage:  # the driver's disk may end with the job, as it does under KubeRay
        folder.back_up()
        places += f", and in a copy of that folder at {folder.backup}"
    raise OSError(f"MLflow did not store the run's files: {failure.rstrip('.')}. The model is in {places}")


def _export(vectors: Vectors, file: Path) -> str | None:
    """Write the vectors. If the format cannot hold every key, write Parquet too, and return a warning."""
    whole = file.with_suffix(".parquet")
    try:
        skipped = write_vectors(vectors, file, unwritable="skip", force=True)
    except FormatError:
        skipped = vectors.words
    if not skipped:
        return None
    write_vectors(vectors, whole, unwritable="skip", force=True)
    lack = f"{file.name} leaves out" if file.exists() else f"there is no {file.name}, for"
    return (
        f"{lack} {len(skipped):,} keys with a space or a line break, such as {skipped[0]!r}, which its "
        f"format cannot hold. {whole.name} and the saved model have every key."
    )
