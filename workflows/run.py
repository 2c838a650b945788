"""Train word vectors: `python workflows/run.py +experiment=sgns`, installed as `w2v-train`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from w2v.evaluation.run import choose_strategy, score, with_heldout
from w2v.orchestration.command_line import run_command
from w2v.orchestration.results import log_strategies, publish
from w2v.orchestration.session import open_session
from w2v.orchestration.worker_group import Workers
from w2v.settings import Settings


def run(config: dict[str, Any], overrides: list[str]) -> Path:
    """Returns the output folder."""
    settings = Settings.from_dict(config)
    with open_session(settings, config, overrides) as session:
        workers = Workers(session)
        corpus = session.encode()
        result = workers.train(corpus)

        evaluation = score(result.model, with_heldout(session.benchmarks, settings, corpus), settings)
        strategy: str = settings.export.strategy
        if strategy == "best":
            strategy = choose_strategy(evaluation)

        log_strategies(session, result, evaluation)
        publish(session, result, evaluation, strategy)
        workers.release()
    return session.folder.path


def main() -> None:
    run_command(run, "config")


if __name__ == "__main__":
    main()
