"""The output folder of a run or a search, and the record that lets it be resumed."""

import copy
import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from w2v.config.schema import build, flatten
from w2v.config.settings import RunSettings, Settings
from w2v.errors import DivergedError, SettingsError, W2VError
from w2v.io import addresses
from w2v.io.atomic import new_file
from w2v.io.cache import user_cache
from w2v.io.folder import Draft, Folder

RECORD, PASSWORDS, LOCK, VERSION = "run.json", ".passwords.json", ".lock", 1
FREE_ON_RESUME = (
    *("run.dir", "run.resume", "ray.", "tracking.", "export.", "corpus.", "tokenizer.path", "tune.trials"),
    *("tune.seeds", "tune.trials_per_gpu"),
    *("train.threads", "train.device", "train.workers", "train.checkpoint_", "train.max_failures"),
)
"""Settings that may differ on resuming. The corpus is compared by content, and the workers by the plan."""


class AlreadyFinished(W2VError):
    """There is nothing to resume. The commands treat this as success, so that a job can simply be retried."""


def new_identity() -> str:
    """A name for a new run, which sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"


def has_started(path: Path) -> bool:
    """Whether a folder holds a run or a search that got as far as training."""
    return bool((_read_record(path) or {}).get("started"))


def saved_overrides(path: Path) -> list[str]:
    return (_read_record(path) or {}).get("overrides", [])


def mlflow_run_of(source: str | None) -> tuple[str, str | None]:
    """The store and the id of the run that made a folder, a model or a vector file."""
    path = Path(source or "").expanduser()
    record = (_read_record(path) or _read_record(path.parent) if source else None) or {}
    return record.get("tracking_uri", ""), record.get("mlflow_run")


def refuse_writing_into(settings: Settings) -> None:
    source, target = (
        Path(path or "outputs").expanduser().resolve() for path in (settings.train.init, settings.run.dir)
    )
    if settings.run.dir and target.is_relative_to(source):
        raise SettingsError(
            f"run.dir={target} is within train.init, which is never changed. Choose a new folder."
        )


def _resumed_record(run: RunSettings) -> dict[str, Any] | None:
    return _read_record(Path(str(run.dir)).expanduser()) if run.resume else None


def saved_versions(settings: Settings) -> dict[str, int]:
    """By config group. A resumed run keeps the rules that it began with. The first records name none."""
    if record := _resumed_record(settings.run):
        return {group: record["config"].get(group, {}).get("version", 1) for group in ("corpus", "train")}
    return {}


def with_saved_space(config: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """A resumed search keeps its space, seeds and epochs, even if their defaults have changed."""
    record = _resumed_record(build(RunSettings, config["run"], "run."))
    if not record or "tune" not in record["config"]:
        return config
    saved, added = record["config"], " ".join(set(overrides) - set(record["overrides"]))
    config = copy.deepcopy(config)
    for group, key in (
        ("tune", "space"),
        ("tune", "per_loss"),
        ("tune", "seeds"),
        ("tune", "items"),
        ("train", "epochs"),
    ):
        if f"{group}.{key}" not in added:
            config[group][key] = saved[group].get(
                key, {"seeds": 1, "items": {}}.get(key)
            )  # as the first searches were
    return config


def _read_record(path: Path) -> dict[str, Any] | None:
    """Its passwords become known, except where this process has been given newer ones."""
    if not path.is_dir():
        return None
    given, folder = dict(addresses.known), Folder.at(path)
    try:
        record = addresses.hidden(folder.read_json(RECORD))  # a record may have them written out
        addresses.known.update((folder.read_json(PASSWORDS) or {}) | given)
    except ValueError as error:
        raise SettingsError(f"{path / RECORD} is damaged: {error}") from None
    return record


class RunFolder:
    def __init__(self, path: Path, record: dict[str, Any], request: dict[str, Any]) -> None:
        self.path, self.record, self._request = path, record, request
        self._passwords: dict[str, str] = {}

    def accept(self, **facts: Any) -> None:
        """Nothing refused this command, so its settings are those that a later resume starts from."""
        self.remember(started=True, **self._request, **facts)

    def remember(self, durable: bool = True, **facts: Any) -> None:
        self.record |= facts
        text = json.dumps(self.record, ensure_ascii=False)
        passwords = {around: password for around, password in addresses.known.items() if around in text}
        if passwords != self._passwords:
            with new_file(self.path / PASSWORDS) as file:  # in a scratch folder that only its owner can enter
                file.write_text(json.dumps(passwords))
                file.chmod(0o600)
            self._passwords = passwords
        Folder.at(self.path).write_json(RECORD, self.record, durable)

    def with_its_workers(self, settings: Settings) -> Settings:
        """The position in the data depends on the number of workers, so a resumed run keeps it."""
        before = self.record.get("plan", self.record).get("workers")
        if before and settings.train.workers not in ("auto", before):
            raise SettingsError(f"Cannot resume: train.workers was {before}, and must stay so.")
        return settings.changed({"train.workers": before}) if before else settings

    @property
    def state(self) -> Folder:
        """Where the workers keep checkpoints and leave word of their progress."""
        storage = self.record["storage"]
        return Folder.at(storage) / "runs" / self.record["id"] if storage else Folder.at(self.path) / "state"


def cache_folder(settings: Settings) -> Folder:
    if settings.corpus.cache:
        return Folder.at(settings.corpus.cache)
    if settings.run.storage:
        return Folder.at(settings.run.storage) / "cache"
    return Folder.at(user_cache())


@contextmanager
def open_run_folder(
    settings: Settings, config: dict[str, Any], overrides: list[str], corpus_key: str
) -> Iterator[RunFolder]:
    """A new folder, or with `run.resume` the old one, held against other processes."""
    identity = new_identity()
    path = Path(settings.run.dir or f"outputs/{identity}").expanduser().resolve()
    kind = "search" if "tune" in config else "run"
    record = _read_record(path)
    kept = [override for override in overrides if not override.startswith(("run.dir", "run.resume"))]
    request = {"overrides": kept, "config": config}
    if settings.run.resume:
        if record is None or record["kind"] != kind:
            raise SettingsError(f"run.resume=true, but {path} holds no {kind} to continue")
        if record.get("finished") and kind == "run":
            raise AlreadyFinished(f"The run in {path} has already finished.")
        _check_same(record, config, corpus_key)
    elif path.exists() and not (path.is_dir() and not _contents(path, record)):
        advice = "Add run.resume=true to continue it, or choose" if record else "Choose"
        raise SettingsError(f"run.dir={path} is not empty. {advice} a new folder.")
    else:
        storage = settings.run.storage and Folder.at(settings.run.storage).root
        record = {"version": VERSION, "kind": kind, "id": identity, "storage": storage}
        record |= request | {"corpus_key": corpus_key}
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK).acquire(timeout=0)
    except Timeout:
        raise SettingsError(f"Another process is using run.dir={path}") from None
    with lock:
        folder = RunFolder(path, record, request)
        folder.remember()
        resumable = False
        try:
            yield folder
        except BaseException as error:
            resumable = bool(folder.record.get("started")) and not isinstance(error, DivergedError)
            raise
        finally:
            if not resumable:
                (path / PASSWORDS).unlink(missing_ok=True)


def _contents(path: Path, record: dict[str, Any] | None) -> set[str]:
    """What a fresh run would overwrite. One that was refused before it trained leaves nothing of value."""
    names = {entry.name for entry in path.iterdir() if entry.suffix != Draft.SUFFIX} - {LOCK, PASSWORDS}
    return names - {RECORD, "ray.log", "state"} if record and not record.get("started") else names


def _check_same(record: dict[str, Any], config: dict[str, Any], corpus_key: str) -> None:
    if record["version"] > VERSION:
        raise SettingsError("This run was started by a newer w2v. Upgrade to continue it.")
    later = ("model.", "train.init", "train.freeze")  # an earlier version's record lacks some of these
    defaults = {key: value for key, value in flatten(Settings().to_dict()).items() if key.startswith(later)}
    old, new = defaults | flatten(record["config"]), defaults | flatten(config)
    # The evaluation ranks a search's trials, so only a run may change it.
    free = (*FREE_ON_RESUME, "evaluation.") if record["kind"] == "run" else FREE_ON_RESUME
    changes = [
        f"{key} was {old[key]} and is now {new.get(key)}"
        for key in old
        if old[key] != new.get(key) and not key.startswith(free)
    ]
    if not changes and corpus_key != record["corpus_key"]:
        changes = [
            "the corpus, or how it is read, has changed" + ", or train.init" * bool(old.get("train.init"))
        ]
    if changes:
        raise SettingsError(f"Cannot resume: {'; '.join(changes)}. Start a new run in another run.dir.")
