"""Saving and loading checkpoints. A file is the length of a JSON header, the header, and NumPy arrays.

Each checkpoint has its own name, and the one before is removed only once the new one is safe. Workers that
hold unmerged changes each save a worker file beside it, in the same layout, before it appears.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from w2v.config.groups import TrainSettings
from w2v.errors import FormatError
from w2v.io.arrays import read_array, write_array
from w2v.io.atomic import naming
from w2v.io.retries import retried
from w2v.training.plan import Round
from w2v.training.progress import Progress

if TYPE_CHECKING:
    from w2v.io.folder import Draft, Folder

VERSION = 2
AUTO_SECONDS = 30
"""The least time between automatic checkpoints. Saving every short epoch would cost more than it saves."""

LazyArrays = dict[str, np.ndarray | Callable[[], np.ndarray]]
"""Arrays by name. A function stands for an array that is made only when its turn to be written has come."""


def checkpoint_names(folder: Folder) -> list[str]:
    """The names of the folder's checkpoints, oldest first."""
    return sorted(name for name in folder.sizes() if re.fullmatch(r"checkpoint-\d{12}", name))


def saved_rounds(folder: Folder) -> int:
    """The rounds that the folder's latest checkpoint has finished, or 0 if it has none."""
    return max((int(name.removeprefix("checkpoint-")) for name in checkpoint_names(folder)), default=0)


class Checkpointer:
    """Saves checkpoints. It writes the bytes at once, and can await the disk while training goes on."""

    def __init__(self, settings: TrainSettings, folder: Folder) -> None:
        self.settings, self.folder = settings, folder
        self._background = ThreadPoolExecutor(1, "w2v-checkpoint")
        self._pending: Future[None] | None = None
        self._saved_at = time.monotonic()

    def __enter__(self) -> Checkpointer:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.shutdown()

    def due(self, round_: Round, copies: int = 1) -> bool:
        """Whether to save after this round.

        `copies` is how many copies of the tables a checkpoint holds, counting its worker files. Automatic
        checkpoints lie that many times further apart.
        """
        epochs = self.settings.checkpoint_epochs
        age = time.monotonic() - self._saved_at
        if epochs == "auto":
            by_epoch = (round_.epoch == 0 and copies == 1) or age >= AUTO_SECONDS * copies
        else:
            by_epoch = epochs > 0 and (round_.epoch + 1) % epochs == 0
        by_time = 0 < self.settings.checkpoint_seconds <= age
        return (round_.ends_epoch and by_epoch) or by_time

    def save(self, progress: Progress, arrays: dict[str, np.ndarray], wait: bool = True) -> None:
        """Save a checkpoint, and remove the older ones.

        Without `wait` it is committed in the background. If that fails, only this checkpoint is lost: the
        next call commits in the foreground, with retries. `arrays` may change as soon as this returns.
        """
        failed = self._pending is not None and self._pending.exception() is not None
        self._pending = None
        if wait or failed:
            retried(lambda: self._commit(self._write(progress, arrays)))()
        else:
            self._pending = self._background.submit(self._commit, retried(self._write)(progress, arrays))
        self._saved_at = time.monotonic()

    @retried
    def save_worker_file(self, progress: Progress, arrays: LazyArrays, rank: int) -> None:
        """Save one worker's unmerged state, before the checkpoint that it belongs to."""
        self._write(progress, arrays, rank).commit(durable=True)

    def _write(self, progress: Progress, arrays: Mapping[str, Any], rank: int | None = None) -> Draft:
        name = checkpoint_name(progress.rounds, rank)
        draft = self.folder.draft(name)
        try:
            with naming(f"{self.folder}/{name}"):
                header = json.dumps(
                    {"version": VERSION, "arrays": list(arrays), "progress": asdict(progress)}
                )
                draft.stream.write(f"{len(header):012}{header}".encode())
                for value in arrays.values():
                    write_array(draft.stream, value() if callable(value) else value)
        except BaseException:
            draft.discard()
            raise
        return draft

    def _commit(self, draft: Draft) -> None:
        draft.commit(durable=True)
        latest = checkpoint_names(self.folder)[-1]
        for name in self.folder.names():  # sorted, so a checkpoint goes before its worker files
            if name.startswith("checkpoint-") and name < latest:
                self.folder.remove(name)


def load_checkpoint(folder: Folder) -> tuple[Progress, dict[str, np.ndarray]] | None:
    """The progress and the arrays of the folder's latest checkpoint, or None if it has none."""
    names = checkpoint_names(folder)
    return _read(folder, names[-1]) if names else None


def load_worker_file(folder: Folder, rounds: int, rank: int) -> dict[str, np.ndarray]:
    """What one worker saved beside the checkpoint of this many rounds."""
    return _read(folder, checkpoint_name(rounds, rank))[1]


def checkpoint_name(rounds: int, rank: int | None = None) -> str:
    """The name of the checkpoint after this many rounds, or with `rank` that of a worker file."""
    return f"checkpoint-{rounds:012}" + ("" if rank is None else f".worker-{rank}")


@retried
def _read(folder: Folder, name: str) -> tuple[Progress, dict[str, np.ndarray]]:
    try:
        with folder.open(name) as file:
            header = json.loads(file.read(int(file.read(12))))
            if header["version"] > VERSION:
                raise ValueError("a newer w2v wrote it")
            arrays = {name: read_array(file) for name in header["arrays"]}
    except (ValueError, EOFError, FileNotFoundError) as error:
        raise FormatError(f"Cannot read the checkpoint {folder}/{name}: {error}") from error
    return Progress(**header["progress"]), arrays
