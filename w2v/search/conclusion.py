"""The last stage of a search: show the leaderboard, compare the losses, and publish the winner."""

from dataclasses import asdict, astuple, dataclass, replace
from typing import Any

from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.tokenizers import RULES_VERSION
from w2v.errors import W2VError
from w2v.evaluation.controls import CONTROLS
from w2v.evaluation.estimates import Estimate
from w2v.evaluation.run import score, with_heldout
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.table import text_table
from w2v.orchestration.publishing import publish, write_config
from w2v.orchestration.session import Session
from w2v.orchestration.training import train_aside
from w2v.report.page import Comparison, Curve
from w2v.search.comparison import (
    LEADS_NOTE,
    NOTE,
    PAIRS_NOTE,
    BySeed,
    LossResult,
    compare_losses,
    lead_rows,
    loss_verdict,
    pair_rows,
    score_rows,
    winner_leads,
)
from w2v.search.leaderboard import leaderboard, leaderboard_table, retraining_command, write_csv
from w2v.search.ledger import Ledger, Trial
from w2v.search.trial import TrialRunner
from w2v.tracking.tracker import known_run
from w2v.training.result import Result


@dataclass(frozen=True)
class _Scored:
    """A finished trial's model, with its scores on the reporting half."""

    result: Result
    evaluation: Evaluation
    strategy: str
    summary: dict[str, Any]
    """The trial's entry under `reporting_half` in `best.yaml`."""


def conclude(session: Session, runner: TrialRunner, trials: Ledger, repeats: Ledger) -> None:
    """Show the leaderboard and the comparison of the losses, and publish the winner as a run would."""
    assert session.run
    path, terminal, tracker = session.folder.path, session.terminal, session.tracker
    rows = leaderboard(trials, runner.settings)
    write_csv(rows, path / "trials.csv")
    terminal.show(leaderboard_table(rows))
    best, defaults = trials.best(), trials.trials[0]
    if best is None:
        raise W2VError(f"No trial finished. The first failed with: {defaults.error}")

    reported = {}
    if defaults.status == "finished":
        reported["defaults"] = _score(session, runner, defaults).summary
    winner = _score(session, runner, best)
    reported["winner"] = winner.summary
    runs = _by_seed(runner, trials, repeats)
    losses, leads = compare_losses(trials, runner.settings, runs), winner_leads(trials, runner.settings, runs)
    whole = runner.objective.whole
    result = _retrained(session, runner, best, whole) if whole else winner.result
    if runner.earlier:
        runner.earlier.delete()

    command = _retraining_command(session, runner, best)
    summary = {
        "objective": list(runner.objective.names),
        "weights": dict(runner.objective.names),
        "search_score": best.score,
        "reporting_half": reported,
        "leads": [
            {"trial": number, **asdict(lead), "verdict": lead.verdict} for number, lead in leads.items()
        ],
        "verdict": loss_verdict(losses) if losses else None,
        "losses": {result.loss: _as_data(result) for result in losses},
    }
    write_config(path / "best.yaml", {"command": command, "changes": best.changes} | summary)
    tracker.log_files(session.run, [path / "trials.csv", path / "best.yaml"])
    objectives = {name: row["objective"] for name, row in reported.items() if row["objective"] is not None}
    metrics = {f"{name}/objective": value for name, value in objectives.items()}
    tracker.log_metrics(session.run, [(0, metrics)])
    _log_losses(session, trials, losses)

    terminal.say(f"\nTrial {best.number} wins. On the half of each benchmark that the search did not see:")
    comparison = _for_report(losses, leads, trials, runner)
    publish(
        session,
        result,
        winner.evaluation,
        runner.objective.export(winner.strategy),
        comparison,
        scored=winner.result,
        search=summary,
    )
    figures = ", ".join(f"{name} {value:.4f}" for name, value in objectives.items())
    terminal.say(f"Objective on that half: {figures}")
    if comparison:
        for note, table in comparison.tables:
            terminal.say(f"\n{note}")
            terminal.show(text_table(table))
        terminal.say(comparison.verdict)
    terminal.say(f"Retrain the winner: {command}")


def _score(session: Session, runner: TrialRunner, trial: Trial) -> _Scored:
    """Load a finished trial's model, and score it on the reporting half of every benchmark."""
    objective, strategy = runner.objective, str(trial.strategy)
    settings = runner.trained_settings(trial.number, trial.resolved_changes).changed(
        objective.export(strategy).as_settings()
    )
    result = session.result(settings, objective.corpus, runner.folder(trial.number))
    benchmarks = with_heldout(session.benchmarks, runner.settings, objective.corpus)
    evaluation = score(result.model, benchmarks, settings, "report")
    # The objective may rest on fewer items than the table of scores.
    on_its_items = score(result.model, objective.benchmarks, settings, "report", controls=False)
    value = on_its_items.objective(objective.scorer(strategy), objective.names)
    summary = {"trial": trial.number, "strategy": strategy, "objective": value, **evaluation.scores[strategy]}
    return _Scored(result, evaluation, strategy, summary)


def _retrained(session: Session, runner: TrialRunner, trial: Trial, whole: EncodedCorpus) -> Result:
    """Train a trial's model again, on the whole corpus."""
    session.terminal.say(f"Training trial {trial.number} again, with the held-out data too")
    changes = {
        "corpus.holdout": session.settings.corpus.holdout,
        **runner.objective.export(str(trial.strategy)).as_settings(),
    }
    settings = trial.settings(runner.settings).changed(changes)
    return train_aside(session, settings, whole, runner.layout, f"whole-{trial.number:04}")


def _retraining_command(session: Session, runner: TrialRunner, trial: Trial) -> str:
    settings = trial.settings(runner.settings)
    extra: dict[str, object] = {
        **runner.objective.export(str(trial.strategy)).as_settings(),
        "train.workers": runner.layout.workers,
    }
    # The search chose these once for all its trials, and perhaps on less of the corpus than a run reads.
    extra |= {"model.sample": settings.model.sample, "train.epochs": settings.train.epochs}
    if session.folder.record.tokenizer_version < RULES_VERSION:  # the presets were others when it began
        extra |= {
            "corpus.holdout": session.settings.corpus.holdout,
            "vocab.min_count": settings.vocab.min_count,
        }
    return retraining_command(trial, runner.settings, session.folder.record.overrides, extra)


def _by_seed(runner: TrialRunner, trials: Ledger, repeats: Ledger) -> BySeed:
    """The results of the contenders that have scores on the reporting half."""
    repeat_runner = replace(runner, kind="repeat")
    runs = {}
    for trial in trials.contenders(runner.settings.loss.name):
        found = [runner.reported(trial.number, trial.resolved_changes)]
        for repeat in repeats.trials:
            if repeat.params["trial"] == trial.number and repeat.status == "finished":
                found.append(repeat_runner.reported(repeat.number, repeat.resolved_changes))
        if scored := [run for run in found if run and run.scores]:
            runs[trial.number] = scored
    return runs


def _log_losses(session: Session, trials: Ledger, losses: list[LossResult]) -> None:
    """Log each loss's figures to the search's MLflow run, and to its finalist's.

    The finalists' runs all use the same metric names, so that MLflow's Compare view lines them up.
    """
    assert session.run
    tracker = session.tracker
    for result in losses:
        metrics = result.metrics()
        prefixed = {f"{result.loss}/{name}": value for name, value in metrics.items()}
        tracker.log_metrics(session.run, [(0, prefixed)])
        run_id = trials.trials[result.trial].mlflow_run
        if run_id:
            run = known_run(run_id)
            tracker.compared.append(run)
            tracker.log_metrics(run, [(0, metrics)])
            tracker.set_tags(
                run, {"finalist": result.loss, "versus_negative_sampling": result.verdict() or ""}
            )


def _as_data(result: LossResult) -> dict[str, Any]:
    """A loss's entry in `best.yaml`."""
    data: dict[str, Any] = asdict(result) | {"verdict": result.verdict()}
    for other, difference in data["versus"].items():
        difference["verdict"] = result.verdict(other)
    return data | {"difference": result.difference and asdict(result.difference)}


def _for_report(
    losses: list[LossResult], leads: dict[int, Estimate], trials: Ledger, runner: TrialRunner
) -> Comparison | None:
    """The search's answer, for `report.html` and the terminal."""
    if not losses:
        return None
    points, curves = {}, {}
    for result in losses:
        points[result.loss] = {
            scorer: astuple(estimate) for scorer, estimate in result.scores.items() if scorer not in CONTROLS
        }
        scores = trials.trials[result.trial].curve
        curves[result.loss] = Curve(scores, runner.objective.corpus.tokens * result.epochs, result.seconds)
    by_note = {
        NOTE: score_rows(losses),
        PAIRS_NOTE: pair_rows(losses),
        LEADS_NOTE: lead_rows(leads, trials, runner.settings),
    }
    tables = [(note, rows) for note, rows in by_note.items() if rows]
    return Comparison("Losses", loss_verdict(losses), tables, points, curves)
