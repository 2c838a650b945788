"""Search for the best model and loss: `python workflows/tune.py`, installed as `w2v-tune`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from w2v.cli.workflow import run_command
from w2v.config.overrides import override_key
from w2v.config.schema import build
from w2v.config.settings import Settings
from w2v.evaluation.run import are_items
from w2v.runs.folder import with_saved_space
from w2v.runs.session import open_session
from w2v.runs.sweep import run_sweep
from w2v.search.space import Space, TuneSettings


def tune(config: dict[str, Any], overrides: list[str], sweep_name: str | None = None) -> Path:
    """Returns the output folder. `sweep_name` is this job's name, if it is part of a Hydra sweep."""
    config = with_saved_space(config, overrides)
    settings = Settings.from_dict({group: values for group, values in config.items() if group != "tune"})
    tuning = build(TuneSettings, config["tune"], "tune.")
    pinned = {"loss.name" if key == "loss" else key for key in map(override_key, overrides)}
    Space(tuning, settings, pinned)  # a mistake in it is refused before Ray starts
    with open_session(settings, config, overrides, sweep_name) as session:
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
