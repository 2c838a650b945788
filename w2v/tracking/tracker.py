"""Logging to MLflow: runs, their metrics and their files, and the link at which to see them."""

import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Concatenate, ParamSpec
from urllib.parse import urlencode, urlsplit
from urllib.request import url2pathname

from filelock import FileLock

from w2v.config.dotted import flatten
from w2v.config.groups import TrackingSettings
from w2v.errors import SettingsError
from w2v.io.addresses import hidden, masked, revealed
from w2v.io.atomic import link_or_copy, new_file
from w2v.io.commands import shell_command
from w2v.io.privacy import keep_private
from w2v.io.text import visible
from w2v.tracking.calls import CallQueue, is_outage

Run = Future[str]
"""The id of an MLflow run, which is known once MLflow has made the run."""
_Metric = tuple[str, float, int, int]
"""A name, a value, a time in milliseconds and a step."""
P = ParamSpec("P")
_SQLITE = "sqlite:///"
MAX_PARAM_LENGTH, MAX_DATASET_NAME_LENGTH = 6000, 500
"""MLflow's limits, in characters."""


def tracking_uri(settings: TrackingSettings) -> str:
    """The checked address of the MLflow store, with an absolute path and with its secrets hidden."""
    uri = hidden(settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db")
    if uri.startswith(_SQLITE):
        path = _database_file(uri).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SettingsError(f"tracking.uri={uri}: cannot write a database at {path}")
        _, question_mark, parameters = revealed(uri).partition("?")
        return hidden(f"{_SQLITE}{path}{question_mark}{parameters}")
    if not uri.startswith(("http://", "https://", "databricks", "postgresql", "mysql", "mssql")):
        raise SettingsError(f"tracking.uri={uri} must be a server or a database, such as sqlite:///mlflow.db")
    return uri


def _database_file(uri: str) -> Path:
    """The file that a SQLite address names."""
    return Path(uri.removeprefix(_SQLITE).partition("?")[0])


def known_run(run_id: str | None) -> Run:
    """The `Run` for an id that is already known."""
    run: Run = Future()
    run.set_result(str(run_id))
    return run


def _queued(method: Callable[Concatenate[Any, P], Any]) -> Callable[Concatenate[Any, P], Future[Any]]:
    """Make a method of `Tracker` return a future at once, and run its body in the tracker's thread."""

    @wraps(method)
    def queue(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Future[Any]:
        return self._calls.submit(partial(method, self, *args, **kwargs))

    return queue


class Tracker:
    """A queue of calls to one experiment in an MLflow store. Call `open` or `check` before any other method.

    A call that fails is noted in `failures`, so that a store which fails in mid-run costs no training.
    The methods that log return at once, and `flush` waits for them. `is_local` and `viewing` are not queued,
    so they need the store to be open already, which `check` ensures.
    """

    def __init__(self, uri: str, experiment: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # it would print the password too
        self.uri = uri
        self._uploads: list[Future[None]] = []
        self._calls = CallQueue()
        self._unsent: dict[Run, list[_Metric]] = {}
        """The metrics that the store does not have yet. They stay here through an outage."""
        self._sending: dict[Run, Future[None]] = {}
        self._unsent_lock = threading.Lock()
        self._experiment_name = experiment
        self._artifact_location = ""
        self._opened: Future[None] | None = None
        self.compared: list[Run] = []
        """The runs whose comparison the link from `viewing` opens."""
        if not uri.startswith(_SQLITE):  # a server that is down should stop the run before Ray starts
            self.check()

    @property
    def failures(self) -> list[str]:
        """The message of each call that has failed, without secrets."""
        return self._calls.failures

    def open(self) -> Future[None]:
        """Begin to open the store and the experiment, unless that has already begun."""
        if self._opened is None:
            self._opened = self._calls.submit(partial(self._open, self._experiment_name))
        return self._opened

    def check(self) -> None:
        """Wait until the store is open, and raise a `SettingsError` if it cannot be opened."""
        if error := self.open().exception():
            problem = f"Cannot use the MLflow store at tracking.uri={self.uri}: {error}"
            raise SettingsError(masked(problem)) from None

    @_queued
    def start_run(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], parent: Run | None = None
    ) -> str:
        """Start a run, with the nested `params` under their dotted keys. The future is the new `Run`."""
        from mlflow.entities import Param

        nesting = {"mlflow.parentRunId": parent.result()} if parent else {}
        run = self._client.create_run(self._experiment_id, run_name=visible(name), tags={**tags, **nesting})
        logged = [Param(key, str(value)[:MAX_PARAM_LENGTH]) for key, value in flatten(params).items()]
        self._client.log_batch(run.info.run_id, params=logged)
        return run.info.run_id

    @_queued
    def has_run(self, run_id: str) -> bool:
        """Whether the store has this run, and it is not deleted."""
        from mlflow.exceptions import MlflowException

        try:
            return self._client.get_run(run_id).info.lifecycle_stage == "active"
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return False
            raise OSError(masked(f"MLflow could not find out whether it has the run: {error}")) from None

    def resume_run(self, run_id: str) -> Run:
        """Mark an existing run as running again."""
        self._calls.submit(lambda: self._client.update_run(run_id, "RUNNING"))
        return known_run(run_id)

    @_queued
    def drop_children(self, parent: Run, tag: str) -> None:
        """Delete the child runs that have this tag. An attempt that was cut off may have left some."""
        query = f"tags.mlflow.parentRunId = '{parent.result()}' and tags.{tag} LIKE '%'"
        for child in self._client.search_runs([self._experiment_id], query):
            self._client.delete_run(child.info.run_id)

    @_queued
    def log_dataset(self, run: Run, name: str, digest: str, source: object, profile: object) -> None:
        """Record the corpus as the run's training dataset.

        `digest` is the corpus's cache key. `source` holds its settings and `profile` its sizes, and both are
        stored as JSON.
        """
        from mlflow.entities import Dataset, DatasetInput, InputTag

        shown_name = visible(name)[-MAX_DATASET_NAME_LENGTH:]
        dataset = Dataset(shown_name, digest, "w2v", json.dumps(source), profile=json.dumps(profile))
        context = InputTag("mlflow.data.context", "training")
        self._client.log_inputs(run.result(), [DatasetInput(dataset, [context])])

    def log_metrics(self, run: Run, points: list[tuple[int, Mapping[str, float]]]) -> None:
        """Log metrics. Each point is a step, with the metrics' values at that step.

        All the metrics of a run that wait for the store go in one call.
        """
        now = int(time.time() * 1000)
        metrics = [
            (name, float(value), now, step) for step, values in points for name, value in values.items()
        ]
        with self._unsent_lock:
            self._unsent.setdefault(run, []).extend(metrics)
            last_call = self._sending.get(run)
            if last_call is None or last_call.running() or last_call.done():
                self._sending[run] = self._calls.submit(partial(self._send_metrics, run), note_outage=False)

    def _send_metrics(self, run: Run) -> None:
        from mlflow.entities import Metric

        with self._unsent_lock:
            metrics = self._unsent.pop(run, [])
        if not metrics:
            return
        run_id = run.result()  # if the run was never made, its metrics are dropped
        try:
            self._client.log_batch(run_id, [Metric(*metric) for metric in metrics])
        except Exception as error:
            if is_outage(error):
                with self._unsent_lock:
                    self._unsent[run] = metrics + self._unsent.get(run, [])
            raise

    @_queued
    def set_tags(self, run: Run, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_tag(run.result(), key, value)

    @_queued
    def link_runs(self, earlier: str, later: str) -> None:
        """Put a link to the earlier run on the later run's page, and tag the earlier run `continued_by`."""
        experiment = self._client.get_run(earlier).info.experiment_id
        note = f"Continues [this run](#/experiments/{experiment}/runs/{earlier})."
        self._client.set_tag(later, "mlflow.note.content", note)
        self._client.set_tag(earlier, "continued_by", later)

    @property
    def is_local(self) -> bool:
        """Whether the artifacts are kept on a disk of this machine."""
        return urlsplit(self._artifact_location).scheme in ("", "file")

    def log_files(self, run: Run, paths: list[Path]) -> None:
        """Log files and folders as artifacts. `upload_failure` tells whether they arrived."""
        self._uploads.append(self._upload(run, paths))

    def upload_failure(self) -> str | None:
        """Wait for all files that were logged. Returns the first error's message, if any was not stored."""
        errors = [upload.exception() for upload in self._uploads]
        return next((masked(str(error) or repr(error)) for error in errors if error), None)

    @_queued
    def _upload(self, run: Run, paths: list[Path]) -> None:
        if self.is_local:
            artifact_uri = self._client.get_run(run.result()).info.artifact_uri
            _copy_into(Path(url2pathname(urlsplit(artifact_uri).path)), paths)
            return
        for path in paths:
            if path.is_dir():
                self._client.log_artifacts(run.result(), str(path), path.name)
            else:
                self._client.log_artifact(run.result(), str(path))

    def end_run(self, run: Run, status: str = "FINISHED") -> None:
        """Queue the end of a run. `status` is MLflow's `FINISHED`, `FAILED` or `KILLED`."""
        self._calls.submit(lambda: self._client.set_terminated(run.result(), status))

    def flush(self) -> None:
        """Wait until every queued call has been made or given up. Unsent metrics get a last attempt."""
        self._calls.wait()
        for run in list(self._unsent):
            self._calls.submit(partial(self._send_metrics, run))
        self._calls.wait()

    def viewing(self) -> str:
        """Instructions for seeing the runs: a link, and for a database the command to serve it."""
        route = self._route()
        if self.uri.startswith("http"):
            without_login = re.sub("//[^/]*@", "//", self.uri)
            return f"MLflow: {without_login.rstrip('/')}{route}"
        # MLflow would start four servers, which take minutes and gigabytes on a laptop.
        command = shell_command("mlflow", ["ui", "--backend-store-uri", self.uri, "--workers", "1"])
        return f"MLflow: {command}\n        then open http://127.0.0.1:5000{route}"

    def _route(self) -> str:
        """The page of MLflow's UI that compares `compared`, or the experiment's if there are too few."""
        run_ids = [run.result() for run in self.compared if not run.exception()]
        page = f"experiments/{self._experiment_id}/runs"
        query = {}
        if len(run_ids) > 1:
            page = "compare-runs"
            # This page finds `runs` only as its first parameter.
            query["runs"] = json.dumps(run_ids, separators=(",", ":"))
            query["experiments"] = json.dumps([self._experiment_id])
        query["workflowType"] = "machine_learning"  # or the UI would open in its view for language models
        return f"/#/{page}?{urlencode(query)}"

    def _open(self, name: str) -> None:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        file = _database_file(self.uri) if self.uri.startswith(_SQLITE) else None
        # Two runs that open a new database together must not both create its tables.
        lock = FileLock(f"{file}.lock") if file else nullcontext()
        with lock:
            self._client = MlflowClient(revealed(self.uri))
            experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # The artifacts go beside a SQLite file, and not into whichever folder the first run started in.
            location = (file.parent / "mlruns").as_uri() if file else None
            tags = {"mlflow.experimentKind": "custom_model_development"}
            try:
                self._client.create_experiment(name, location, tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another run may have been quicker
                    raise
            experiment = self._client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage != "active":
            raise ValueError(f"its experiment {name!r} is deleted. Restore it, or set tracking.experiment.")
        if experiment.artifact_location.startswith("s3://") and find_spec("boto3") is None:
            raise ValueError("it keeps artifacts on S3, which needs the `s3` extra: pip install boto3")
        self._experiment_id = experiment.experiment_id
        self._artifact_location = experiment.artifact_location


def _copy_into(folder: Path, paths: list[Path]) -> None:
    """Copy files and folders, with their modes. A file that has several names among them is copied once."""
    copies_by_inode: dict[int, Path] = {}

    def copy(source: str | Path, target: str | Path) -> None:
        Path(target).unlink(missing_ok=True)
        inode = os.stat(source).st_ino
        with new_file(Path(target), [Path(source)]) as draft:  # never more open than its source
            if inode in copies_by_inode:
                link_or_copy(copies_by_inode[inode], draft)
            else:
                shutil.copyfile(source, draft)
            shutil.copymode(source, draft)
        copies_by_inode[inode] = Path(target)

    folder.mkdir(parents=True, exist_ok=True)
    keep_private(folder, paths)
    for path in paths:
        if path.is_dir():
            shutil.copytree(path, folder / path.name, copy_function=copy, dirs_exist_ok=True)
        else:
            copy(path, folder / path.name)
