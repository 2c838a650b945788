"""MLflow. One background thread makes every call, in order, so that none holds up the run."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from w2v.config.schema import flatten
from w2v.config.settings import TrackingSettings
from w2v.errors import SettingsError

Run = Future[str]
"""A run's id, known once MLflow has made it."""
_SQLITE = "sqlite:///"


def tracking_uri(settings: TrackingSettings) -> str:
    uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    if uri.startswith(_SQLITE):
        path = Path(uri.removeprefix(_SQLITE)).expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise SettingsError(f"tracking.uri={uri}: cannot write a database at {path}")
        return f"{_SQLITE}{path}"
    if not uri.startswith(("http://", "https://", "databricks", "postgresql", "mysql", "mssql")):
        raise SettingsError(f"tracking.uri={uri} must be a server or a database, such as sqlite:///mlflow.db")
    return uri


class Tracker:
    def __init__(self, uri: str, experiment: str) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        self.uri, self.failures = uri, list[str]()
        self._thread = ThreadPoolExecutor(1, "w2v-mlflow")
        self._name = experiment
        self._opened: Future[None] | None = None
        if not uri.startswith(_SQLITE):  # a server that is down should stop the run before Ray starts
            self.check()

    def open(self) -> Future[None]:
        self._opened = self._opened or self._thread.submit(self._open, self._name)
        return self._opened

    def check(self) -> None:
        if error := self.open().exception():
            raise SettingsError(f"Cannot use the MLflow store at tracking.uri={self.uri}: {error}") from error

    def start_run(
        self, name: str, params: Mapping[str, Any], tags: Mapping[str, str], parent: Run | None = None
    ) -> Run:
        def start() -> str:
            from mlflow.entities import Param

            nesting = {"mlflow.parentRunId": parent.result()} if parent else {}
            run_id = self._client.create_run(
                self._experiment, run_name=name, tags={**tags, **nesting}
            ).info.run_id
            self._client.log_batch(
                run_id, params=[Param(k, str(v)[:6000]) for k, v in flatten(params).items()]
            )
            return run_id

        return self._submit(start)

    def known_run(self, run_id: str | None) -> Run:
        run: Run = Future()
        run.set_result(str(run_id))
        return run

    def resume_run(self, run_id: str) -> Run:
        self._submit(lambda: self._client.update_run(run_id, "RUNNING"))
        return self.known_run(run_id)

    def drop_children(self, parent: Run, tag: str) -> None:
        """Those with this tag, left by an attempt that was cut off while it logged them."""

        def drop() -> None:
            query = f"tags.mlflow.parentRunId = '{parent.result()}' and tags.{tag} LIKE '%'"
            for child in self._client.search_runs([self._experiment], query):
                self._client.delete_run(child.info.run_id)

        self._submit(drop)

    def log_dataset(self, run: Run, name: str, digest: str, source: str, profile: str) -> None:
        def log() -> None:
            from mlflow.entities import Dataset, DatasetInput, InputTag

            dataset = Dataset(name[-500:], digest, "w2v", source, profile=profile)
            self._client.log_inputs(
                run.result(), [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])]
            )

        self._submit(log)

    def log_metrics(self, run: Run, points: list[tuple[int, Mapping[str, float]]]) -> None:
        """Each point is a step and the values at it."""
        now = int(time.time() * 1000)

        def log() -> None:
            from mlflow.entities import Metric

            metrics = [Metric(k, float(v), now, step) for step, values in points for k, v in values.items()]
            self._client.log_batch(run.result(), metrics)

        self._submit(log)

    def log_files(self, run: Run, paths: list[Path]) -> None:
        def log() -> None:
            for path in paths:
                if path.is_dir():
                    self._client.log_artifacts(run.result(), str(path), path.name)
                else:
                    self._client.log_artifact(run.result(), str(path))

        self._submit(log)

    def end_run(self, run: Run, status: str = "FINISHED") -> None:
        self._submit(lambda: self._client.set_terminated(run.result(), status))

    def flush(self) -> None:
        self._thread.submit(int).result()

    def viewing(self) -> tuple[str | None, str]:
        """The command that serves the UI, unless a server already does, and the experiment's page in it."""
        page = f"/#/experiments/{self._experiment}/runs?workflowType=machine_learning"
        if self.uri.startswith("http"):
            return None, self.uri.rstrip("/") + page
        return f"mlflow ui --backend-store-uri {shlex.quote(self.uri)}", f"http://127.0.0.1:5000{page}"

    def _open(self, name: str) -> None:
        from mlflow import MlflowClient

        self._client = MlflowClient(self.uri)
        if experiment := self._client.get_experiment_by_name(name):
            if experiment.lifecycle_stage != "active":
                raise ValueError(
                    f"its experiment {name!r} is deleted. Restore it, or set tracking.experiment."
                )
            self._experiment = experiment.experiment_id
            return
        # Beside a SQLite file, and not in whichever folder the first run started in.
        beside = (
            Path(self.uri.removeprefix(_SQLITE)).parent / "mlruns" if self.uri.startswith(_SQLITE) else None
        )
        kind = {"mlflow.experimentKind": "custom_model_development"}
        self._experiment = self._client.create_experiment(name, beside.as_uri() if beside else None, kind)

    def _submit(self, call: Callable[[], Any]) -> Future[Any]:
        """A store that fails in mid-run loses no training: the failure is noted, and reported at the end."""

        def noting() -> Any:
            try:
                return call()
            except Exception as error:
                self.failures.append(str(error))
                raise

        return self._thread.submit(noting)
