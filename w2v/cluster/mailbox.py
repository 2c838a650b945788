"""A training job, and the small files through which the driver and the workers talk about it.

Files on the storage that they share anyway cost no process to start, and outlive any one that dies.
"""

import time
from dataclasses import asdict, dataclass
from typing import Any

from w2v import errors
from w2v.corpus.encoded import EncodedCorpus
from w2v.io.folder import Folder
from w2v.training.plan import Plan
from w2v.training.progress import Progress


@dataclass(frozen=True)
class Job:
    corpus: EncodedCorpus
    plan: Plan
    origin: Folder | None = None
    """Where the tables of `train.init` are."""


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

    def post_job(self, job: Job) -> None:
        self.folder.write_json(
            "job.json",
            {
                "corpus": job.corpus.to_json(),
                "plan": asdict(job.plan),
                "origin": job.origin and asdict(job.origin),
            },
        )

    def await_job(self) -> Job | None:
        """None if the driver gave up before it had a job to post."""
        while (data := self.folder.read_json("job.json")) is None:
            if self.stop_requested():
                return None
            self.pause()
        return Job(
            EncodedCorpus.from_json(data["corpus"]),
            Plan(**data["plan"]),
            data["origin"] and Folder(**data["origin"]),
        )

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
