"""The stages of a search."""

from dataclasses import asdict, astuple, replace
from itertools import product
from typing import Any

from w2v.cluster.nodes import await_free, self_tested
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError, W2VError
from w2v.evaluation.run import score, with_heldout
from w2v.evaluation.table import text_table
from w2v.io.folder import Folder
from w2v.orchestration.publishing import publish, write_config
from w2v.orchestration.session import Session
from w2v.report.page import Comparison
from w2v.search.comparison import NOTE, LossResult, as_rows, compare_losses, loss_verdict
from w2v.search.leaderboard import leaderboard, leaderboard_table, retraining_command, write_csv
from w2v.search.ledger import Ledger
from w2v.search.objective import Objective, objective_names
from w2v.search.space import Space
from w2v.search.trial import TrialRunner
from w2v.search.tuner import Tuner
from w2v.tracking.tracker import known_run
from w2v.training.layout import check_memory, fit_layout

HOLDOUT = 0.05
"""The share of rows held out when no benchmark covers the corpus."""
SHARED_SECONDS = (
    "Trials that share a GPU take turns on it, so their seconds do not compare. The finalists' other seeds "
    "each get a whole GPU."
)


def choose_objective(session: Session, tune: TuneSettings) -> Objective:
    """Encode the corpus, once more with rows held out if nothing else can score it."""
    while True:
        corpus, settings = session.encode(), session.settings
        benchmarks = with_heldout(session.benchmarks, settings, corpus)
        if names := objective_names(
            tune.objective, benchmarks, settings, corpus, session.folder.record.unranked_scores
        ):
            used = [benchmark for benchmark in benchmarks if set(benchmark.score_names) & set(names)]
            return Objective(corpus, used, names, tune.milestones, settings)
        if settings.corpus.holdout:
            raise SettingsError(
                f"Nothing can rank the trials: no benchmark covers this corpus, and corpus.holdout="
                f"{settings.corpus.holdout} of its {corpus.rows:,} rows leaves no pairs of words to score. "
                "Raise corpus.holdout, or give evaluation.similarity."
            )
        session.terminal.say(f"No benchmark covers this corpus, so {HOLDOUT:.0%} of its rows are held out.")
        session.inputs = replace(session.inputs, settings=settings.changed({"corpus.holdout": HOLDOUT}))


def search(session: Session, tune: TuneSettings, space: Space, objective: Objective) -> tuple[Tuner, Ledger]:
    # Small trials side by side use a cluster better than one large trial at a time.
    train = session.settings.train
    ones = {f"train.{key}": 1 for key in ("workers", "threads") if getattr(train, key) == "auto"}
    settings = session.settings.changed(ones | {"export.strategy": "W"})
    settings = session.folder.with_its_workers(settings)
    # All trials share one layout, so they use GPUs only if every kind of model among them can.
    session.nodes = self_tested(session.nodes, list(space.largest(settings)))
    layout = fit_layout(settings, session.nodes)
    if layout.notice:
        session.terminal.say(layout.notice)
    words = objective.corpus.vocab_size
    room = min(check_memory(large, words, layout, session.nodes) for large in space.largest(settings))
    earlier = session.inputs.earlier
    if earlier and (varied := space.keys() & earlier.fixed_settings.keys()):
        raise SettingsError(f"{min(varied)} cannot be searched, since train.init fixes it.")
    session.warn_of_idle_settings([settings, *space.largest(settings)])
    await_free(layout, settings, session.terminal.say)
    session.track("search", settings.to_dict() | {"tune": tune.model_dump()}, objective.corpus)
    session.folder.remember(workers=layout.workers)
    ranked_by = ", ".join(objective.names)
    session.terminal.say(f"Searching: {tune.trials} trials of {layout}, ranked by {ranked_by}")
    if layout.gpu and layout.workers == 1 and tune.sharing_a_gpu > 1:
        session.warn(SHARED_SECONDS)
    runner = TrialRunner(
        settings, layout, objective, session.folder.state, session.share_earlier_tables(objective.corpus)
    )
    tuner = Tuner(session, tune, runner, room)
    ledger = Ledger(Folder.at(session.folder.path))
    tuner.search(space, ledger)
    return tuner, ledger


def repeat_finalists(tuner: Tuner, trials: Ledger) -> Ledger:
    """Train each loss's best trial on other seeds, the slowest first."""
    base, repeats = tuner.runner.settings, Ledger(trials.folder, "repeat")
    finalists = sorted(trials.finalists(base.loss.name).values(), key=lambda trial: -trial.seconds)
    for trial, step in product(finalists, range(1, tuner.settings.seeds)):
        params = {"trial": trial.number, "seed": (base.seed + step) % 2**63}
        if all(old.params != params for old in repeats.trials):
            repeats.add(params, trial.changes | {"seed": params["seed"]}, trial.settings(base))
    if any(repeat.status == "running" for repeat in repeats.trials):
        tuner.session.terminal.say(
            f"Repeating each loss's best trial, for {tuner.settings.seeds} seeds in all"
        )
    tuner.repeat(repeats)
    return repeats


def _compared(runner: TrialRunner, trials: Ledger, repeats: Ledger) -> list[LossResult]:
    finalists, runs = trials.finalists(runner.settings.loss.name), {}
    for loss, trial in finalists.items():
        again = [r for r in repeats.trials if r.params["trial"] == trial.number and r.status == "finished"]
        found = [replace(runner, kind="repeat").reported(r.number, r.changes | r.chosen) for r in again]
        runs[loss] = list(filter(None, [runner.reported(trial.number, trial.changes | trial.chosen), *found]))
    return compare_losses(finalists, runs)


def _log_losses(session: Session, trials: Ledger, losses: list[LossResult]) -> None:
    """On the finalists' own runs, with the same metric names, for MLflow's Compare view."""
    assert session.run
    tracker = session.tracker
    for own in losses:
        tracker.log_metrics(session.run, [(0, {f"{own.loss}/{key}": v for key, v in own.metrics().items()})])
        if run_id := trials.trials[own.trial].mlflow_run:
            tracker.compared.append(run := known_run(run_id))
            tracker.log_metrics(run, [(0, own.metrics())])
            tracker.set_tags(run, {"finalist": own.loss, "versus_negative_sampling": own.verdict or ""})


def conclude(session: Session, runner: TrialRunner, ledger: Ledger, repeats: Ledger) -> None:
    """Show the leaderboard, and publish the winner with its scores on the half that the search never saw."""
    path, terminal, objective = session.folder.path, session.terminal, runner.objective
    rows = leaderboard(ledger, runner.settings)
    write_csv(rows, path / "trials.csv")
    terminal.show(leaderboard_table(rows))
    best = ledger.best()
    if best is None:
        raise W2VError(f"No trial finished. The first failed with: {ledger.trials[0].error}")

    benchmarks = with_heldout(session.benchmarks, runner.settings, objective.corpus)
    reported: dict[str, dict[str, Any]] = {}
    for name, trial in (("defaults", ledger.trials[0]), ("winner", best)):
        if trial.status == "finished":
            strategy = str(trial.strategy)
            settings = trial.settings(runner.settings).changed({"export.strategy": strategy})
            result = session.result(settings, objective.corpus, runner.folder(trial.number))
            evaluation = score(result.model, benchmarks, settings, "report")
            ranked = (
                objective.evaluate(result.model, "report", False) if result.model.subwords else evaluation
            )
            value = ranked.objective(objective.scorer(strategy), objective.names)
            reported[name] = {"trial": trial.number, "strategy": strategy, "objective": value}
            reported[name] |= evaluation.scores[strategy]

    extra: dict[str, object] = {"export.strategy": strategy, "train.workers": runner.layout.workers}
    extra |= {"train.epochs": settings.train.epochs} if settings.corpus.source == "demo" else {}
    extra |= {"corpus.holdout": settings.corpus.holdout} if settings.corpus.holdout else {}
    command = retraining_command(best, runner.settings, session.folder.record.overrides, extra)
    summary = {"objective": objective.names, "search_score": best.score, "reporting_half": reported}
    losses = _compared(runner, ledger, repeats)
    if runner.earlier:
        runner.earlier.delete()
    summary["losses"] = {own.loss: asdict(own) | {"verdict": own.verdict} for own in losses}
    write_config(path / "best.yaml", {"command": command, "changes": best.changes} | summary)
    assert session.run
    session.tracker.log_files(session.run, [path / "trials.csv", path / "best.yaml"])
    objectives = {name: own["objective"] for name, own in reported.items() if own["objective"] is not None}
    session.tracker.log_metrics(
        session.run, [(0, {f"{name}/objective": v for name, v in objectives.items()})]
    )

    terminal.say(f"\nTrial {best.number} wins. On the half of each benchmark that the search did not see:")
    _log_losses(session, ledger, losses)
    points = {own.loss: {name: astuple(score) for name, score in own.scores.items()} for own in losses}
    publish(
        session,
        result,
        evaluation,
        strategy,
        Comparison("Losses", loss_verdict(losses), NOTE, as_rows(losses), points) if losses else None,
        search=summary,
    )
    terminal.say("Objective on that half: " + ", ".join(f"{n} {v:.4f}" for n, v in objectives.items()))
    terminal.say(f"\n{NOTE}")
    terminal.show(text_table(as_rows(losses)))
    terminal.say(f"Retrain the winner: {command}")
