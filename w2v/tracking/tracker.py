"""MLflow. One background thread makes every call, in order, so that none holds up the run."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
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
from w2v.io.atomic import link_or_copy
from w2v.io.commands import shell_command

Run = Future[str]
"""A run's id, known once MLflow has made it."""
P = ParamSpec("P")
_SQLITE = "sqlite:///"


def tracking_uri(settings: TrackingSettings) -> str:
    uri = hidden(settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db")
    if uri.startswith(_SQLITE):
        path = Path(uri.removeprefix(_SQLITE)).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SettingsError(f"tracking.uri={uri}: cannot write a database at {path}")
        return f"{_SQLITE}{path}"
    if not uri.startswith(("http://", "https://", "databricks", "postgresql", "mysql", "mssql")):
        raise SettingsError(f"tracking.uri={uri} must be a server or a database, such as sqlite:///mlflow.db")
    return uri


def known_run(run_id: str | None) -> Run:
    run: Run = Future()
    run.set_result(str(run_id))
    return run


def _queued(method: Callable[Concatenate[Any, P], Any]) -> Callable[Concatenate[Any, P], Future[Any]]:
    """The method returns a future at once, and its body runs in the tracker's thread."""
    return wraps(method)(lambda self, *args, **kwargs: self._submit(partial(method, self, *args, **kwargs)))


class Tracker:
    def __init__(self, uri: str, experiment: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"  # it would print the password too
        self.uri, self.failures = uri, list[str]()
        self._thread = ThreadPoolExecutor(1, "w2v-mlflow")
        self._name, self._artifacts = experiment, ""
        self._opened: Future[None] | None = None
        self.compared: list[Run] = []
        """The runs whose comparison the link from `viewing` opens."""
        if not uri.startswith(_SQLITE):  # a server that is down should stop the run before Ray starts
            self.check()

    def open(self) -> Future[None]:
        self._opened = self._opened or self._thread.submit(self._open, self._name)
        return self._opened

    def check(self) -> None:
        if error := self.open().exception():
            problem = f"Cannot use the MLflow store at tracking.uri={self.uri}: {error}"
            raise SettingsError(masked(problem)) from None

    @_queued
    def start_run(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], parent: Run | None = None
    ) -> str:
        from mlflow.entities import Param

        nesting = {"mlflow.parentRunId": parent.result()} if parent else {}
        run = self._client.create_run(self._experiment, run_name=name, tags={**tags, **nesting})
        logged = [Param(key, str(value)[:6000]) for key, value in flatten(params).items()]
        self._client.log_batch(run.info.run_id, params=logged)
        return run.info.run_id

    def resume_run(self, run_id: str) -> Run:
        self._submit(lambda: self._client.update_run(run_id, "RUNNING"))
        return known_run(run_id)

    @_queued
    def drop_children(self, parent: Run, tag: str) -> None:
        """Those with this tag, left by an attempt that was cut off while it logged them."""
        query = f"tags.mlflow.parentRunId = '{parent.result()}' and tags.{tag} LIKE '%'"
        for child in self._client.search_runs([self._experiment], query):
            self._client.delete_run(child.info.run_id)

    @_queued
    def log_dataset(self, run: Run, name: str, digest: str, source: object, profile: object) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        dataset = Dataset(name[-500:], digest, "w2v", json.dumps(source), profile=json.dumps(profile))
        context = InputTag("mlflow.data.context", "training")
        self._client.log_inputs(run.result(), [DatasetInput(dataset, [context])])

    def log_metrics(self, run: Run, points: list[tuple[int, Mapping[str, float]]]) -> None:
        """Each point is a step and the values at it."""
        now = int(time.time() * 1000)

        def log() -> None:
            from mlflow.entities import Metric

            metrics = [Metric(k, float(v), now, step) for step, values in points for k, v in values.items()]
            self._client.log_batch(run.result(), metrics)

        self._submit(log)

    @_queued
    def set_tags(self, run: Run, tags: Mapping[str, str]) -> None:
        for key, value in tags.items():
            self._client.set_tag(run.result(), key, value)

    @_queued
    def link_runs(self, earlier: str, later: str) -> None:
        """A tag and a link on the later run's page. The earlier one gets a tag."""
        experiment = self._client.get_run(earlier).info.experiment_id
        note = f"Continues [this run](#/experiments/{experiment}/runs/{earlier})."
        self._client.set_tag(later, "mlflow.note.content", note)
        self._client.set_tag(earlier, "continued_by", later)

    @property
    def can_link(self) -> bool:
        """Whether the artifacts are kept on a disk of this machine."""
        return urlsplit(self._artifacts).scheme in ("", "file")

    @_queued
    def log_files(self, run: Run, paths: list[Path]) -> None:
        """On a local disk they are hard links, so that the tables are stored once."""
        placed: dict[int, str] = {}

        def link(source: str, target: str) -> None:
            """From another disk a file is copied once, and then linked to that copy."""
            inode = os.stat(source).st_ino
            link_or_copy(placed.get(inode, source), target)
            placed[inode] = target

        root = Path(url2pathname(urlsplit(self._client.get_run(run.result()).info.artifact_uri).path))
        for path in paths:
            if self.can_link and path.is_dir():
                shutil.copytree(path, root / path.name, copy_function=link, dirs_exist_ok=True)
            elif self.can_link and path.suffix in (".bin", ".parquet"):
                root.mkdir(parents=True, exist_ok=True)
                link(str(path), str(root / path.name))
            elif path.is_dir():
                self._client.log_artifacts(run.result(), str(path), path.name)
            else:
                self._client.log_artifact(run.result(), str(path))

    def end_run(self, run: Run, status: str = "FINISHED") -> None:
        self._submit(lambda: self._client.set_terminated(run.result(), status))

    def flush(self) -> None:
        self._thread.submit(int).result()

    def viewing(self) -> str:
        """Instructions for opening the comparison: a link, after the command that serves it if none does."""
        page, query = f"experiments/{self._experiment}/runs", {}
        if len(ids := [run.result() for run in self.compared if not run.exception()]) > 1:
            # This page finds `runs` only as its first parameter.
            lists = {"runs": ids, "experiments": [self._experiment]}
            page, query = "compare-runs", {k: json.dumps(v, separators=(",", ":")) for k, v in lists.items()}
        # Without `workflowType` the UI opens in its view for language models.
        route = f"/#/{page}?{urlencode(query | {'workflowType': 'machine_learning'})}"
        if self.uri.startswith("http"):
            return f"MLflow: {re.sub('//[^/]*@', '//', self.uri).rstrip('/')}{route}"
        command = shell_command("mlflow", ["ui", "--backend-store-uri", self.uri])
        return f"MLflow: {command}\n        then open http://127.0.0.1:5000{route}"

    def _open(self, name: str) -> None:
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException

        file = Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None
        with FileLock(f"{file}.lock") if file else nullcontext():  # two runs must not both create its tables
            self._client = MlflowClient(revealed(self.uri))
            experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            # Beside a SQLite file, and not in whichever folder the first run started in.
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
        self._experiment, self._artifacts = experiment.experiment_id, experiment.artifact_location

    def _submit(self, call: Callable[[], Any]) -> Future[Any]:
        """A store that fails in mid-run loses no training: the failure is noted, and reported at the end."""

        def noting() -> Any:
            try:
                return call()
            except Exception as error:
                self.failures.append(masked(str(error)))
                raise

        return self._thread.submit(noting)
