"""Starts a private Ray cluster, or joins an existing one. Import Ray only after `connect` has begun."""

import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from w2v.cluster import ray_internals
from w2v.cluster.fork_server import fork_server
from w2v.cluster.interfaces import LOOPBACK, interface_with
from w2v.cluster.reaper import reaper
from w2v.config.groups import RaySettings
from w2v.errors import SettingsError, W2VError
from w2v.io.addresses import masked

WORKER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    **ray_internals.TUNING_VARIABLES,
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
PRELOADED = ["ray.data", "ray.train.torch", ray_internals.WORKER_MODULE, "w2v.training.fused"]
HOME = "USERPROFILE" if sys.platform == "win32" else "HOME"
"""The variable from which Python takes the home folder."""
LEAST_OBJECT_STORE = 1 << 29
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
    os.environ.update(ray_internals.NO_AUTO_CONNECT)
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
    shared = WORKER_ENVIRONMENT | ray_internals.STAY_ON_LOOPBACK | {"RAY_AUTH_TOKEN_PATH": token}
    if loopback := interface_with(LOOPBACK):
        shared["GLOO_SOCKET_IFNAME"] = shared["NCCL_SOCKET_IFNAME"] = loopback
    with tempfile.TemporaryDirectory(prefix="w2v-home-") as home:
        Path(home, ray_internals.CLUSTER_CONFIG).write_text("{}")
        packages = os.environ.get("PYTHONUSERBASE") or site.getuserbase()
        yield shared | {HOME: home, "PYTHONUSERBASE": packages}, shared | {HOME: str(Path.home())}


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
        os.environ.update({name: value for name, value in servers.items() if name != HOME})
        runtime_env: dict[str, Any] = {"env_vars": workers}
        with _sigterm_blocked(), _sigterm_handler_restored():
            if sys.platform == "linux" and settings.fork_server:
                forked = KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
                runtime_env["py_executable"] = stack.enter_context(fork_server(PRELOADED, forked))
            reaping = stack.enter_context(ExitStack())
            stack.callback(ray_internals.shut_down_at_once)
            context = _start_patiently(settings, servers, runtime_env)
            reaping.enter_context(reaper(_processes_at(servers[HOME])))
        token = Path(servers["RAY_AUTH_TOKEN_PATH"])
        yield Cluster(True, _dashboard(context), token if token.exists() else None)


def _start_patiently(settings: RaySettings, servers: dict[str, str], runtime_env: dict[str, Any]) -> Any:
    """Start Ray. If that fails, as it does on a busy machine, try again with more time for its agents."""
    try:
        return _start(settings, servers, runtime_env)
    except Exception:
        traceback.print_exc()  # a workflow sends this to ray.log
    try:
        with ray_internals.slow_agents_awaited():
            return _start(settings, servers, runtime_env)
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        busy = psutil.cpu_percent(interval=0.5)
        raise W2VError(
            f"Ray did not start in two attempts (the CPUs are {busy:.0f}% busy): {cause}"
        ) from error


def _start(settings: RaySettings, servers: dict[str, str], runtime_env: dict[str, Any]) -> Any:
    """One attempt to start Ray. A failed one leaves no process behind, which Ray does not see to itself."""
    variables = servers | ray_internals.KEEP_ENVIRONMENT_READABLE | ray_internals.AWAIT_DASHBOARD
    try:
        with mock.patch.dict(os.environ, variables):
            return ray_internals.init(
                "local",
                include_dashboard=settings.dashboard,
                dashboard_host=settings.dashboard_host,
                dashboard_port=settings.dashboard_port,
                object_store_memory=object_store_bytes(),
                runtime_env=runtime_env,
            )
    except BaseException:
        ray_internals.shut_down_at_once()
        leftovers = _processes_at(servers[HOME])
        for process in leftovers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(leftovers, timeout=5)  # so that their ports are free again
        raise


def object_store_bytes() -> int | None:
    """Ray asks for 30% of the memory, and moves to a slow disk if /dev/shm is smaller, as in a container."""
    room = shutil.disk_usage("/dev/shm").free * 9 // 10 if os.path.isdir("/dev/shm") else 0
    return room if LEAST_OBJECT_STORE <= room < 0.3 * psutil.virtual_memory().available else None


def _processes_at(home: str) -> list[psutil.Process]:
    """Ray's servers and agents, which their private home folder tells from every other process.

    They need not be our descendants: the agents are orphans once the server that started them has died.
    """
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(HOME) == home:
                found.append(process)
    return found


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    """Processes that start meanwhile inherit the block, and never see SIGTERM.

    Slurm and systemd signal every process of a job, and the cluster must last until the driver has its
    checkpoint. Windows has no signal masks, and sends no such signal.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def _sigterm_handler_restored() -> Iterator[None]:
    """Puts back our handler, which Ray replaces by one that exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _joined(address: str) -> Iterator[Cluster]:
    import ray

    if address.startswith(("ray://", "http")):
        raise SettingsError(
            f"ray.address={address}: give `auto` or HOST:PORT on a node, or use `ray job submit`"
        )
    variables = {name: os.environ[name] for name in (*WORKER_ENVIRONMENT, *PASSED_ON) if name in os.environ}
    # Under `ray job submit` the job's own variables reach the workers, and naming one again is an error.
    variables = {n: v for n, v in variables.items() if not ray_internals.job_sets(n) and masked(v) == v}
    try:
        with _sigterm_handler_restored():
            context = ray_internals.init(address, runtime_env={"env_vars": variables})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise SettingsError(f"Cannot join the Ray cluster at ray.address={address}: {error}") from error
    try:
        yield Cluster(False, _dashboard(context))
    finally:
        ray.shutdown()


def _dashboard(context: Any) -> str | None:
    return f"http://{context.dashboard_url}" if context.dashboard_url else None
