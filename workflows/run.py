"""Train word vectors: `python workflows/run.py +experiment=sgns`, installed as `w2v-train`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from w2v.evaluation.run import choose_export, score, with_heldout
from w2v.orchestration.command_line import run_command
from w2v.orchestration.publishing import log_strategies, publish
from w2v.orchestration.request import read_request
from w2v.orchestration.session import open_session
from w2v.orchestration.sweep import run_sweep
from w2v.orchestration.training import TrainingStage


def run(config: dict[str, Any], overrides: list[str], sweep_name: str | None = None) -> Path:
    """Returns the output folder. `sweep_name` is this job's name, if it is part of a Hydra sweep."""
    request = read_request(config, overrides)
    with open_session(request, sweep_name) as session, TrainingStage(session) as training:
        settings, corpus = session.settings, session.encode()
        with_holdout = session.encode_for_scoring()
        result = training.train(corpus, is_scored=not with_holdout)
        scored = training.train_for_scoring(result, with_holdout) if with_holdout else result

        benchmarks = with_heldout(session.benchmarks, scored.settings, scored.corpus)
        evaluation = score(scored.model, benchmarks, settings)
        export = choose_export(evaluation, settings)

        log_strategies(session, result, evaluation)
        publish(session, result, evaluation, export, scored=scored)
    return session.folder.path


def main() -> None:
    run_command(run, "config", partial(run_sweep, run))


if __name__ == "__main__":
    main()
