"""The output folder of a run or a search, which keeps its record and is locked against other processes."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from w2v.config.settings import Settings
from w2v.errors import DivergedError, SettingsError
from w2v.io.addresses import MASK
from w2v.io.atomic import DRAFT_SUFFIX
from w2v.io.cache import user_cache
from w2v.io.commands import shell_command
from w2v.io.folder import Folder
from w2v.orchestration.migrate import migrate_files
from w2v.orchestration.record import PASSWORDS_FILE, RECORD_FILE, Record, new_identity, stored_json
from w2v.orchestration.request import Request, refuse_changes

LOCK_FILE = ".lock"


class RunFolder:
    """The locked folder `run.dir`. Its `record` mirrors `run.json`, and changes through `remember`."""

    def __init__(self, path: Path, record: Record, request: Request) -> None:
        self.path, self.record, self._request = path, record, request

    def accept(self, **facts: Any) -> None:
        """Mark the run as started, once this command has passed every check.

        The record takes this command's settings and overrides, so that a later resume starts from them.
        `facts` are further fields of the record to change.
        """
        self.remember(started=True, **_asked_for(self._request), **facts)

    def remember(self, durable: bool = True, **facts: Any) -> None:
        """Set the record's fields that `facts` names, and save it.

        With `durable`, the write waits until the record is on the disk.
        """
        self.record = replace(self.record, **facts)
        Folder.at(self.path).write_json(RECORD_FILE, asdict(self.record), durable)

    @property
    def state(self) -> Folder:
        """The folder in which the workers keep checkpoints and report their progress."""
        if self.record.storage:
            return Folder.at(self.record.storage) / "runs" / self.record.id
        return Folder.at(self.path) / "state"

    @property
    def backup(self) -> Folder:
        """The folder in which `back_up` keeps its copy."""
        return self.state / "output"

    def back_up(self) -> None:
        """Copy this folder into `run.storage`. The copy can be loaded, and resumed as another `run.dir`."""
        files = [*self.path.glob("[!.]*"), *self.path.glob("model/*")]
        for file in filter(Path.is_file, files):
            name = file.relative_to(self.path).as_posix()
            with file.open("rb") as source, self.backup.create(name, durable=True) as target:
                shutil.copyfileobj(source, target)

    @property
    def _program(self) -> str:
        return "w2v-tune" if self.record.kind == "search" else "w2v-train"

    def how_to_repeat(self) -> str:
        """The command that does this run or search again, in a new folder."""
        return shell_command(self._program, [f"run.repeat={self.path}"])

    def how_to_resume(self, *overrides: str) -> str:
        """The end of a sentence, with the command that resumes this run or search with these `overrides`."""
        addresses = [f"{key}={address}" for key, address in self.record.masked_addresses().items()]
        command = shell_command(
            self._program, [f"run.dir={self.path}", "run.resume=true", *overrides, *addresses]
        )
        if addresses:
            return f"put the secrets, which are not saved, in place of {MASK} and run: {command}"
        return f"run: {command}"


def cache_folder(settings: Settings) -> Folder:
    """The folder that keeps encoded corpora."""
    if settings.corpus.cache:
        return Folder.at(settings.corpus.cache)
    if settings.run.storage:
        return Folder.at(settings.run.storage) / "cache"
    return Folder.at(user_cache())


@contextmanager
def open_run_folder(request: Request, corpus_key: str) -> Iterator[RunFolder]:
    """Make and lock a new folder, or lock that of the run which is resumed.

    `corpus_key` is `Inputs.corpus_key()`. A resumed run is refused if it differs from the stored one.
    """
    settings, identity = request.settings, new_identity()
    path = Path(settings.run.dir or f"outputs/{identity}").expanduser().resolve()
    _refuse_writing_into_init(path, settings)
    stored = stored_json(path)
    if record := request.resumed:
        if corpus_key != record.corpus_key:
            or_init = ", or train.init" if settings.train.init else ""
            refuse_changes([f"the corpus, or how it is read, has changed{or_init}"])
    else:
        _refuse_overwriting(path, stored)
        record = Record(
            kind="search" if request.tune else "run",
            id=identity,
            storage=settings.run.storage and Folder.at(settings.run.storage).root,
            corpus_key=corpus_key,
            **_asked_for(request),
        )
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise SettingsError(f"Another process is using run.dir={path}") from None
    with lock:
        folder = RunFolder(path, record, request)
        if stored and request.resumed:
            migrate_files(stored, path, folder.state)
        folder.remember()
        can_be_resumed = False
        try:
            yield folder
        except BaseException as error:
            can_be_resumed = folder.record.started and not isinstance(error, DivergedError)
            raise
        finally:
            if not can_be_resumed:
                (path / PASSWORDS_FILE).unlink(missing_ok=True)


def _asked_for(request: Request) -> dict[str, Any]:
    """The fields of the record that come from the request."""
    tune = request.tune.model_dump() if request.tune else None
    return {"overrides": request.overrides, "settings": request.settings.to_dict(), "tune": tune}


def _refuse_writing_into_init(path: Path, settings: Settings) -> None:
    init = settings.train.init
    if init and settings.run.dir and path.is_relative_to(Path(init).expanduser().resolve()):
        raise SettingsError(
            f"run.dir={path} is within train.init, which is never changed. Choose a new folder."
        )


def _refuse_overwriting(path: Path, stored: dict[str, Any] | None) -> None:
    """A new run needs an empty folder. One that was refused before it trained has left nothing of value."""
    if not path.exists():
        return
    disposable = {LOCK_FILE, PASSWORDS_FILE}
    if stored and not stored.get("started"):
        disposable |= {RECORD_FILE, "ray.log", "state"}
    if not path.is_dir() or any(
        e.name not in disposable and e.suffix != DRAFT_SUFFIX for e in path.iterdir()
    ):
        advice = "Add run.resume=true to continue it, or choose" if stored else "Choose"
        raise SettingsError(f"run.dir={path} is not empty. {advice} a new folder.")
