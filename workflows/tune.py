"""Search for the best model and loss: `python workflows/tune.py`, installed as `w2v-tune`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from w2v.config.overrides import override_key
from w2v.evaluation.run import are_items
from w2v.orchestration.command_line import run_command
from w2v.orchestration.request import read_request
from w2v.orchestration.session import open_session
from w2v.orchestration.sweep import run_sweep
from w2v.search.space import Space


def tune(config: dict[str, Any], overrides: list[str], sweep_name: str | None = None) -> Path:
    """Returns the output folder. `sweep_name` is this job's name, if it is part of a Hydra sweep."""
    request = read_request(config, overrides)
    settings, tuning = request.settings, request.tune
    assert tuning, "the config of a search has the group tune"
    pinned = {"loss.name" if key == "loss" else key for key in map(override_key, request.overrides)}
    Space(tuning, settings, pinned)  # a mistake in it is refused before Ray starts
    with open_session(request, sweep_name) as session:
        from w2v.search.stages import choose_objective, conclude, repeat_finalists, search  # these import Ray

        objective = choose_objective(session, tuning)
        items = settings.corpus.kind == "graph" or are_items(settings, objective.corpus.tokenizer.name)
        space = Space(tuning, session.settings, pinned, items)
        tuner, trials = search(session, tuning, space, objective)
        repeats = repeat_finalists(tuner, trials)
        conclude(session, tuner.runner, trials, repeats)
    return session.folder.path


def main() -> None:
    run_command(tune, "search", partial(run_sweep, tune))


if __name__ == "__main__":
    main()
