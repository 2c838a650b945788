"""Starts a private Ray cluster, or joins an existing one. Import Ray only after `connect` has begun."""

from __future__ import annotations

import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from w2v.cluster.fork_server import fork_server
from w2v.config.settings import RaySettings
from w2v.errors import SettingsError

WORKER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process, for a warning that w2v does not use
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
KEEP_FREED_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # the heap on huge pages, where the system offers them
}
"""Otherwise glibc gives each exchange's buffers back, and faulting them in again doubles its cost."""
_SYSTEM_CONFIG = {
    # Workers started ahead would lack the job's environment, and never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # One node has nobody to tell, and Ray's polling competes with training for the cores.
    "raylet_report_resources_period_milliseconds": 1000,
    # Or a process could be ended between two stages of encoding, and have to be started again.
    "idle_worker_killing_time_threshold_ms": 10_000,
    # At Ray's own 15, any other busy program on the machine would take nearly all of a worker's core.
    "worker_niceness": 0,
}
PASSED_ON = ("HF_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION")
"""To an existing cluster. Secrets are not: the dashboard shows a job's environment."""


@dataclass(frozen=True)
class Cluster:
    private: bool
    dashboard: str | None
    token_file: Path | None = None


def address_of(settings: RaySettings) -> str | None:
    """None for a private cluster."""
    address = settings.address or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connect(settings: RaySettings) -> Iterator[Cluster]:
    """A connection that the caller already has is used as it is, and left open."""
    if connected():
        yield Cluster(private=False, dashboard=None)
        return
    address = address_of(settings)
    # Otherwise a thread that outlives the connection would start a cluster of its own, with Ray's defaults.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with _joined(address) if address else _private(settings) as cluster:
        yield cluster


@contextmanager
def private_environment() -> Iterator[tuple[dict[str, str], dict[str, str]]]:
    """Variables for Ray's servers, and for its workers, under which a cluster stays on this machine.

    Ray asks cloud metadata addresses where it is, even with usage statistics off, unless it finds a
    cluster config in its home folder. So the servers get a home that has one.
    """
    token = os.environ.get("RAY_AUTH_TOKEN_PATH") or _own_token()
    shared = WORKER_ENVIRONMENT | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN_PATH": token}
    shared["GLOO_SOCKET_IFNAME"] = shared["NCCL_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory(prefix="w2v-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        packages = os.environ.get("PYTHONUSERBASE") or site.getuserbase()
        yield shared | {"HOME": home, "PYTHONUSERBASE": packages}, shared | {"HOME": str(Path.home())}


def _own_token() -> str:
    """The file where Ray itself would keep the user's token, which it would look for in the wrong home."""
    path = Path.home() / ".ray" / "auth_token"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_hex(32), end="", file=draft, flush=True)
            os.link(draft.name, path)
    return str(path)


@contextmanager
def _private(settings: RaySettings) -> Iterator[Cluster]:
    with private_environment() as (servers, workers), ExitStack() as stack:
        os.environ.update({name: value for name, value in servers.items() if name != "HOME"})
        runtime_env: dict[str, Any] = {"env_vars": workers}
        if sys.platform == "linux" and settings.fork_server:
            forked = KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
            runtime_env["py_executable"] = stack.enter_context(fork_server(forked))
        import ray

        try:
            with mock.patch.dict(os.environ, servers):
                context = ray.init(
                    address="local",
                    _node_ip_address="127.0.0.1",
                    include_dashboard=settings.dashboard,
                    dashboard_host="127.0.0.1",
                    dashboard_port=settings.dashboard_port,
                    runtime_env=runtime_env,
                    _system_config=_SYSTEM_CONFIG,
                )
            token = Path(servers["RAY_AUTH_TOKEN_PATH"])
            yield Cluster(True, _dashboard(context), token if token.exists() else None)
        finally:
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[Cluster]:
    import ray

    if address.startswith(("ray://", "http")):
        raise SettingsError(
            f"ray.address={address}: give `auto` or HOST:PORT on a node, or use `ray job submit`"
        )
    variables = {name: os.environ[name] for name in (*WORKER_ENVIRONMENT, *PASSED_ON) if name in os.environ}
    # Under `ray job submit` the job's own variables reach the workers, and naming one again is an error.
    job = os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    variables = {name: value for name, value in variables.items() if f'"{name}"' not in job}
    try:
        context = ray.init(address=address, runtime_env={"env_vars": variables})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise SettingsError(f"Cannot join the Ray cluster at ray.address={address}: {error}") from error
    try:
        yield Cluster(False, _dashboard(context))
    finally:
        ray.shutdown()


def _dashboard(context: Any) -> str | None:
    return f"http://{context.dashboard_url}" if context.dashboard_url else None
