"""Search for the best model and loss: `python workflows/tune.py`, installed as `w2v-tune`."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from w2v.config.overrides import override_key
from w2v.errors import SettingsError
from w2v.orchestration.command_line import run_command
from w2v.orchestration.request import read_request
from w2v.orchestration.session import open_session
from w2v.orchestration.sweep import run_sweep
from w2v.search.space import Space


def tune(config: dict[str, Any], overrides: list[str], sweep_name: str | None = None) -> Path:
    """Run a search, and return its folder. `sweep_name` is its name, if it is part of a Hydra sweep."""
    request = read_request(config, overrides)
    settings, tuning = request.settings, request.tune
    assert tuning, "the config of a search has the group tune"
    if settings.evaluation.every:
        raise SettingsError("evaluation.every is for a run. A search scores each trial at tune.milestones.")
    pinned = _overridden_keys(request.overrides)
    Space(tuning, settings, pinned)  # this refuses a mistake in the space before Ray starts
    with open_session(request, sweep_name) as session:
        # These modules import Ray, which must wait until the session has set Ray's variables.
        from w2v.search.conclusion import conclude
        from w2v.search.stages import choose_objective, repeat_contenders, search

        objective = choose_objective(session, tuning, pinned)
        tuner, trials = search(session, tuning, pinned, objective)
        repeats = repeat_contenders(tuner, trials)
        conclude(session, tuner.runner, trials, repeats)
    return session.folder.path


def _overridden_keys(overrides: list[str]) -> set[str]:
    """The dotted keys that the user has set. `loss=nce` is short for `loss.name=nce`."""
    keys = {override_key(override) for override in overrides}
    return {"loss.name" if key == "loss" else key for key in keys}


def main() -> None:
    run_command(tune, "search", partial(run_sweep, tune))


if __name__ == "__main__":
    main()
