"""What a command asks for: a new run or search, or the rest of a stored one."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from w2v.config.dotted import flatten, nested
from w2v.config.groups import RunSettings
from w2v.config.overrides import override_key, settings_of
from w2v.config.settings import RULES, Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError, W2VError
from w2v.io import addresses
from w2v.orchestration.migrate import migrate
from w2v.orchestration.record import Record, stored_json


class AlreadyFinished(W2VError):
    """There is nothing to resume. The commands treat this as success, so that a job can simply be retried."""


@dataclass(frozen=True)
class Request:
    """The checked settings of one command, merged with those of any run that it resumes."""

    settings: Settings
    tune: TuneSettings | None
    """The settings of a search. A run has none."""
    overrides: list[str]
    """The overrides of this command and of any that it resumes, without `run.dir` and `run.resume`."""
    resumed: Record | None = None
    """The stored record of the run or search to resume, or None for a new one."""


def read_request(config: dict[str, Any], overrides: list[str]) -> Request:
    """Check a composed config. A resumed run has its stored settings, with what this command gives on top.

    A config with the group `tune` asks for a search. Resuming a finished run raises `AlreadyFinished`.
    """
    config, overrides = addresses.hidden(config), addresses.without_secrets(overrides)
    overrides = [
        override for override in overrides if override_key(override) not in ("run.dir", "run.resume")
    ]
    run = RunSettings.checked(config.get("run", {}), "run.")
    if not run.resume:
        tune = TuneSettings.checked(config["tune"], "tune.") if "tune" in config else None
        return Request(settings_of(config), tune, overrides)

    path, kind = Path(str(run.dir)).expanduser().resolve(), "search" if "tune" in config else "run"
    stored = stored_json(path)
    if stored is None or stored["kind"] != kind:
        raise SettingsError(f"run.resume=true, but {path} holds no {kind} to continue")
    record, given_keys = migrate(stored), set(map(override_key, overrides))
    earlier_overrides = [
        override for override in record.overrides if override_key(override) not in given_keys
    ]
    settings = _resumed_settings(record, _newly_given(record, config, overrides))
    if record.finished:
        raise AlreadyFinished(f"The run in {path} has already finished.")
    _require_secrets(record, settings)
    tune = _resumed_tune(record.tune, config["tune"], given_keys) if record.tune else None
    return Request(settings, tune, [*earlier_overrides, *overrides], record)


def _newly_given(record: Record, config: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """The settings that a resuming command gives, by dotted key.

    An experiment or a preset that the run began with gives nothing anew, though its file may have changed.
    """
    given = flatten({group: values for group, values in config.items() if group != "tune"})
    keys = {override: override_key(override) for override in overrides}
    presets = {override for override, key in keys.items() if key not in RULES and not key.startswith("tune.")}
    if presets and presets <= set(record.overrides):
        return {key: value for key, value in given.items() if key in keys.values() or key.startswith("run.")}
    return given


def _resumed_settings(record: Record, given: dict[str, Any]) -> Settings:
    """The stored settings, with the given ones on top, and with what the run has already decided."""
    before = Settings.restored(record.settings)
    settings = before.changed(given)
    stored_values = before.values()
    trained_values = flatten(record.job["settings"]) if record.job else {}
    decided = {key: trained_values[key] for key in before.chosen() if key in trained_values}
    if record.workers:
        decided["train.workers"] = record.workers

    changes = []
    for key, value in settings.given().items():
        as_before = [stored_values[key], trained_values.get(key, stored_values[key])]
        if key in decided:
            as_before += [decided[key], "auto"]
        if value not in as_before and not _may_change(key, record):
            changes.append(f"{key} was {decided.get(key, stored_values[key])} and is now {value}")
    refuse_changes(changes)
    return settings.changed(decided)


def _require_secrets(record: Record, settings: Settings) -> None:
    """Refuse to resume unless each stored address that is still in use has been given again in full."""
    addresses.hidden(os.environ.get("MLFLOW_TRACKING_URI"))
    values = settings.values()
    missing = [
        f"{key}={address}"
        for key, address in record.masked_addresses().items()
        if values[key] == address and address not in addresses.known
    ]
    if missing:
        raise SettingsError(
            f"Cannot resume without the secrets, which are not saved. Put them in place of {addresses.MASK}, "
            f"and add this to the command: {shlex.join(missing)}"
        )


def _may_change(key: str, record: Record) -> bool:
    rules = RULES[key]
    if record.finished:  # its model and its scores stand, so only how and on what it would run may differ
        return not rules.reported or key in ("train.threads", "train.device")
    return rules.free_on_resume is True or (rules.free_on_resume == "in a run" and record.kind == "run")


def _resumed_tune(stored: dict[str, Any], composed: dict[str, Any], given_keys: set[str]) -> TuneSettings:
    """The composed config has today's default space, so only the keys that overrides name count as given."""
    values, changes = flatten(stored, is_value=lambda group: not group), []
    for key, value in flatten(composed).items():
        if not any(f"tune.{key}.".startswith(f"{given}.") for given in given_keys):
            continue
        name = key.partition(".")[0]
        is_free = name in TuneSettings.model_fields and TuneSettings.rules(name).free_on_resume
        if is_free:
            values[key] = value
        elif _as_list(value) != _as_list(values.get(key)):
            changes.append(f"tune.{key} was {values.get(key)} and is now {value}")
    refuse_changes(changes)
    return TuneSettings.checked(nested(values), "tune.")


def _as_list(value: Any) -> list[Any]:
    """A single value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def refuse_changes(changes: list[str]) -> None:
    """Refuse to resume if there are any `changes`. Each is a clause for the message, saying what changed."""
    if changes:
        raise SettingsError(f"Cannot resume: {'; '.join(changes)}. Start a new run in another run.dir.")
