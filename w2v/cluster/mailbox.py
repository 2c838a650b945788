"""The small files through which the driver hands the workers a job, and follows it.

Files on the storage that they share anyway cost no process to start, and outlive any one that dies.
"""

import time
from dataclasses import asdict, dataclass
from typing import Any

from w2v import errors
from w2v.corpus.encoded import EncodedCorpus
from w2v.io.folder import Folder
from w2v.training.earlier import EarlierTables
from w2v.training.job import Job
from w2v.training.progress import Progress


@dataclass(frozen=True)
class Assignment:
    """A job, with the places of its data."""

    job: Job
    corpus: EncodedCorpus
    earlier: Folder | None = None
    """The folder that holds the tables of `train.init`."""

    def earlier_tables(self) -> EarlierTables | None:
        return EarlierTables.load(self.earlier) if self.earlier else None


@dataclass(frozen=True)
class Mailbox:
    folder: Folder

    def pause(self) -> None:
        """Between two looks. An object store charges for each."""
        time.sleep(0.5 if "://" in self.folder.root else 0.1)

    def clear(self) -> None:
        """Of all but checkpoints."""
        for name in ("job.json", "progress.json", "error.json", "stop.json"):
            self.folder.remove(name)
        self.folder.remove_drafts()

    def post_assignment(self, assignment: Assignment) -> None:
        job, corpus, earlier = assignment.job, assignment.corpus, assignment.earlier
        data = {"job": job.to_json(), "corpus": corpus.to_json(), "earlier": earlier and asdict(earlier)}
        self.folder.write_json("job.json", data)

    def await_assignment(self) -> Assignment | None:
        """Wait for the assignment. Returns None if the driver gave up before it had one to post."""
        while (data := self.folder.read_json("job.json")) is None:
            if self.stop_requested():
                return None
            self.pause()
        earlier = data["earlier"] and Folder(**data["earlier"])
        return Assignment(Job.from_json(data["job"]), EncodedCorpus.from_json(data["corpus"]), earlier)

    def post_progress(self, progress: dict[str, Any], ended: bool) -> None:
        """`ended` says that the last checkpoint is safe and the loop is over."""
        self.folder.write_json("progress.json", {"progress": progress, "ended": ended})

    def progress(self) -> tuple[Progress | None, bool]:
        """Raises the error that a worker has posted."""
        if error := self.folder.read_json("error.json"):
            raise getattr(errors, error["kind"], errors.W2VError)(error["message"])
        try:
            data = self.folder.read_json("progress.json")
        except ValueError:  # an object store replaced the file between telling its size and sending it
            data = None
        return (Progress(**data["progress"]), data["ended"]) if data else (None, False)

    def post_error(self, error: errors.W2VError) -> None:
        self.folder.write_json("error.json", {"kind": type(error).__name__, "message": str(error)})

    def request_stop(self) -> None:
        self.folder.write_json("stop.json", {})

    def stop_requested(self) -> bool:
        return self.folder.has("stop.json")
