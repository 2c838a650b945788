"""`run.repeat`: the settings of an earlier run or search, and the check that its inputs are the same."""

import glob
from collections.abc import Collection
from pathlib import Path
from typing import Any

from w2v.config.dotted import flatten
from w2v.config.settings import RULES, Settings
from w2v.errors import SettingsError
from w2v.inputs import Inputs
from w2v.orchestration.record import Record
from w2v.training.versions import versions

_NAMES_THE_CORPUS = {
    "corpus",
    "corpus.config",
    "corpus.split",
    "corpus.revision",
    "corpus.data_dir",
    "corpus.data_files",
}
"""The overrides, besides `corpus.path`, that say which data to read."""


def repeated_settings(record: Record, given: dict[str, Any]) -> Settings:
    """The record's settings with what its `auto`s stood for, under those that are `given` by dotted key.

    Where the run's outputs went, and on which cluster it ran, are not repeated.
    """
    values = flatten(record.settings)
    if record.job:
        values |= Settings.restored(record.job["settings"]).fixed_on_resume()
    values = {key: value for key, value in values.items() if RULES[key].reported}
    for key in values:
        if RULES[key].is_path and values[key] and record.working_folder:
            values[key] = _found_from(Path(record.working_folder), values[key])
    return Settings.from_dict(given, values)


def check_repeat(record: Record, inputs: Inputs, given_keys: Collection[str]) -> str | None:
    """Refuse an input that has changed, unless it is given anew. Returns a warning if any version differs."""
    gives_corpus = not _NAMES_THE_CORPUS.isdisjoint(given_keys)
    for key, checksum in record.checksums.items():
        is_given = key in given_keys or (key == "corpus.path" and gives_corpus)
        if not is_given and inputs.checksums.get(key) != checksum:
            raise SettingsError(
                f"Cannot repeat the run: the content of {key} has changed. To use it, give {key} again."
            )
    now = versions(inputs.tokenizer.name)
    changed = [
        f"{name} {then} is now {now.get(name)}"
        for name, then in record.versions.items()
        if now.get(name) != then
    ]
    return f"The result may differ from the earlier run's, since {', '.join(changed)}." if changed else None


def _found_from(folder: Path, value: Any) -> Any:
    """A path, or a list of paths, as it is found from `folder`. A Hub id, being no file there, stays."""
    if not isinstance(value, str):
        return [_found_from(folder, path) for path in value]
    exists = (folder / value).exists() or next(glob.iglob(value, root_dir=folder, recursive=True), None)
    return str(folder / value) if exists else value
