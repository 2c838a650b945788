"""The small files through which the driver hands the workers a job, and follows it.

They lie on the storage that is shared anyway, so they need no process of their own, and they outlast any
process that dies. `ray.train.report` would not do, since it makes all workers wait for each other.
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
    """A job for the workers, with its encoded corpus and the folder of any earlier model's tables."""

    job: Job
    corpus: EncodedCorpus
    earlier: Folder | None = None
    """The folder that holds the tables of `train.init`."""

    def earlier_tables(self) -> EarlierTables | None:
        return EarlierTables.load(self.earlier) if self.earlier else None


@dataclass(frozen=True)
class Mailbox:
    """The messages between the driver and the workers of one job."""

    folder: Folder
    """The folder of the messages, which also holds the job's checkpoints."""

    def pause(self) -> None:
        """Sleep between two reads. The pause is longer on an object store, which charges for each."""
        time.sleep(0.5 if "://" in self.folder.root else 0.1)

    def clear(self) -> None:
        """Remove the messages and unfinished files of an earlier attempt. Its checkpoints stay."""
        for name in ("job.json", "progress.json", "error.json", "stop.json"):
            self.folder.remove(name)
        self.folder.remove_drafts()

    def post_assignment(self, assignment: Assignment) -> None:
        data = {
            "job": assignment.job.to_json(),
            "corpus": assignment.corpus.to_json(),
            "earlier": asdict(assignment.earlier) if assignment.earlier else None,
        }
        self.folder.write_json("job.json", data)

    def await_assignment(self) -> Assignment | None:
        """Wait for the assignment. Returns None if the driver gave up before it had one to post."""
        while (data := self.folder.read_json("job.json")) is None:
            if self.stop_requested():
                return None
            self.pause()
        earlier = Folder(**data["earlier"]) if data["earlier"] else None
        return Assignment(Job.from_json(data["job"]), EncodedCorpus.from_json(data["corpus"]), earlier)

    def post_progress(self, progress: dict[str, Any], ended: bool) -> None:
        """Post a `Progress` as a dict. `ended` says that training is over and its checkpoint is saved."""
        self.folder.write_json("progress.json", {"progress": progress, "ended": ended})

    def progress(self) -> tuple[Progress | None, bool]:
        """The latest progress, if any, and whether training has ended. Raises a worker's posted error."""
        if error := self.folder.read_json("error.json"):
            error_class = getattr(errors, error["kind"], errors.W2VError)
            raise error_class(error["message"])
        try:
            data = self.folder.read_json("progress.json")
        except ValueError:  # an object store replaced the file between telling its size and sending it
            data = None
        if not data:
            return None, False
        return Progress(**data["progress"]), data["ended"]

    def post_error(self, error: errors.W2VError) -> None:
        self.folder.write_json("error.json", {"kind": type(error).__name__, "message": str(error)})

    def request_stop(self) -> None:
        self.folder.write_json("stop.json", {})

    def stop_requested(self) -> bool:
        return self.folder.has("stop.json")
