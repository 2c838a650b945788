"""Search for the best model and loss: `python workflows/tune.py`, installed as `w2v-tune`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from w2v.orchestration.command_line import override_key, run_command
from w2v.orchestration.search.space import Space, TuneSettings
from w2v.orchestration.session import open_session
from w2v.schema import build
from w2v.settings import Settings


def tune(config: dict[str, Any], overrides: list[str]) -> Path:
    """Returns the output folder."""
    settings = Settings.from_dict({group: values for group, values in config.items() if group != "tune"})
    tuning = build(TuneSettings, config["tune"], "tune.")
    pinned = {"loss.name" if key == "loss" else key for key in map(override_key, overrides)}
    space = Space(tuning, settings, pinned)
    with open_session(settings, config, overrides) as session:
        from w2v.orchestration.search.stages import choose_objective, conclude, search  # these import Ray

        objective = choose_objective(session, tuning)
        runner, ledger = search(session, tuning, space, objective)
        conclude(session, runner, ledger)
    return session.folder.path


def main() -> None:
    run_command(tune, "search")


if __name__ == "__main__":
    main()
