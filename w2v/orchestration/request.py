"""What a command asks for: a new run or search, or the rest of a stored one."""

import os
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from w2v.config.dotted import flatten, nested
from w2v.config.groups import RunSettings
from w2v.config.overrides import override_key, quoted_text, settings_of
from w2v.config.settings import RULES, Settings
from w2v.config.tune import TuneSettings
from w2v.errors import SettingsError, W2VError
from w2v.io import addresses
from w2v.orchestration.migrate import migrate
from w2v.orchestration.record import Record, stored_json
from w2v.orchestration.repeat import repeated_settings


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
    repeated: Record | None = None
    """The record that `run.repeat` names."""
    given_keys: frozenset[str] = frozenset()
    """The keys that this command itself overrides, if it repeats another."""


def read_request(config: dict[str, Any], overrides: list[str]) -> Request:
    """Check a composed config. A resumed run has its stored settings, with what this command gives on top.

    A config with the group `tune` asks for a search. Resuming a finished run raises `AlreadyFinished`.
    """
    config, overrides = addresses.hidden(config), addresses.without_secrets(overrides)
    overrides = [
        override for override in overrides if override_key(override) not in ("run.dir", "run.resume")
    ]
    run = RunSettings.checked(config.get("run", {}), "run.")
    if run.repeat and not run.resume:
        return _repeating(Path(run.repeat), config, overrides)
    if not run.resume:
        tune = TuneSettings.checked(config["tune"], "tune.") if "tune" in config else None
        return Request(settings_of(config), tune, overrides)

    path = Path(str(run.dir)).expanduser().resolve()
    record = _record_in(path, config, "run.resume=true, but {} holds no {} to continue")
    given_keys = set(map(override_key, overrides))
    earlier_overrides = [
        override for override in record.overrides if override_key(override) not in given_keys
    ]
    settings = _resumed_settings(record, _newly_given(record, config, overrides))
    if record.finished:
        raise AlreadyFinished(f"The run in {path} has already finished.")
    _require_secrets(record, settings)
    tune = _resumed_tune(record.tune, config["tune"], given_keys) if record.tune else None
    return Request(settings, tune, [*earlier_overrides, *overrides], record)


def _record_in(path: Path, config: dict[str, Any], refusal: str) -> Record:
    """The record of the config's kind in a folder. `refusal` has places for the folder and the kind."""
    stored, kind = stored_json(path), "search" if "tune" in config else "run"
    if stored is None or stored["kind"] != kind:
        raise SettingsError(refusal.format(path, kind))
    return migrate(stored)


def _repeating(path: Path, config: dict[str, Any], overrides: list[str]) -> Request:
    """The request for a new run or search with the settings of the one in this folder."""
    record = _record_in(path.expanduser().resolve(), config, "run.repeat={} holds no {} to repeat")
    given_keys = frozenset(map(override_key, overrides))
    settings = repeated_settings(
        record, flatten({group: config[group] for group in config if group != "tune"})
    )
    tune = None
    if record.tune:
        composed = flatten(config["tune"])
        given_tune = {key: value for key, value in composed.items() if _is_named(f"tune.{key}", given_keys)}
        stored = flatten(record.tune, is_value=lambda group: not group)
        # A plain value gives way to a range, of which the config has the ends that were not given.
        for key in [key for key in stored if any(given.startswith(f"{key}.") for given in given_tune)]:
            del stored[key]
            given_tune |= {name: value for name, value in composed.items() if name.startswith(f"{key}.")}
        tune = TuneSettings.checked(nested(stored | given_tune), "tune.")
    # A search holds fixed what its overrides name, and its winner's command repeats them.
    earlier = [override for override in record.overrides if override_key(override) not in given_keys]
    kept = [
        _from_any_folder(override, settings)
        for override in earlier
        if not override_key(override).startswith(("run.", "tracking.", "ray."))
    ]
    return Request(settings, tune, [*kept, *overrides], repeated=record, given_keys=given_keys)


def _from_any_folder(override: str, settings: Settings) -> str:
    """An earlier command's override, with the path that it names as the settings have found it."""
    key = override_key(override)
    found = settings.values()[key] if key in RULES and RULES[key].is_path else None
    if not found:
        return override
    if isinstance(found, str):
        return f"{key}={quoted_text(found)}"
    return f"{key}=[{','.join(map(quoted_text, found))}]"


def _is_named(key: str, given_keys: Collection[str]) -> bool:
    """Whether an override names this dotted key, or a group that holds it."""
    return any(f"{key}.".startswith(f"{given}.") for given in given_keys)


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
        return not rules.reported or key in ("train.workers", "train.threads", "train.device")
    return rules.free_on_resume is True or (rules.free_on_resume == "in a run" and record.kind == "run")


def _resumed_tune(stored: dict[str, Any], composed: dict[str, Any], given_keys: set[str]) -> TuneSettings:
    """The composed config has today's default space, so only the keys that overrides name count as given."""
    values, changes = flatten(stored, is_value=lambda group: not group), []
    for key, value in flatten(composed).items():
        if not _is_named(f"tune.{key}", given_keys):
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
        raise SettingsError(
            f"Cannot resume: {'; '.join(changes)}. "
            "Undo that, or start a new run in another run.dir, without run.resume."
        )
