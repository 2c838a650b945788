"""The driver's connection to Ray: it starts a private cluster on this machine, or joins an existing one.

Ray reads environment variables as it is imported, so import it only after `connect` has set them.
"""

import os
import secrets
import shutil
import site
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from w2v.cluster import ray_internals, sigterm
from w2v.cluster.fork_server import fork_server
from w2v.cluster.interfaces import LOOPBACK, interface_with
from w2v.cluster.reaper import reaper
from w2v.config.groups import RaySettings
from w2v.errors import SettingsError, W2VError
from w2v.io.addresses import without_secrets
from w2v.io.cache import is_writable
from w2v.io.machine import usable_memory

WORKER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    **ray_internals.NO_PREEMPTION_WATCHER,
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
"""The variables that the driver and its workers get on any cluster."""
FORWARDED_VARIABLES = ("HF_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_REGION", "AWS_DEFAULT_REGION")
"""The variables that an existing cluster's workers inherit. The dashboard shows them, so none is a secret."""
KEEP_FREED_MEMORY = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # puts the heap on huge pages, where the system offers them
}
"""Variables that make glibc keep freed memory. Faulting an exchange's buffers in again doubles its cost."""
PRELOADED = ["ray.data", "ray.train.torch", ray_internals.WORKER_MODULE, "w2v.training.fused"]
"""The modules that the fork server imports once for all of a private cluster's workers."""
HOME = "USERPROFILE" if sys.platform == "win32" else "HOME"
"""The variable from which Python takes the home folder."""
MIN_OBJECT_STORE_BYTES = 1 << 29
MOST_TEMP_BYTES = 32
"""A socket's path may have 107 bytes, and Ray adds about 70 to that of the temporary folder."""

Variables = dict[str, str]


@dataclass(frozen=True)
class Cluster:
    """The cluster that the driver is connected to."""

    private: bool
    """Whether this driver started the cluster, and has it to itself."""
    dashboard: str | None
    """The dashboard's URL."""
    token_file: Path | None = None
    """The file with the token that the dashboard asks for."""


def address_of(settings: RaySettings) -> str | None:
    """The address of the cluster to join, or None if a private one is to be started."""
    address = settings.address or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def connected() -> bool:
    """Whether this process is already connected to Ray. The check does not import Ray."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connect(settings: RaySettings) -> Iterator[Cluster]:
    """Connect to Ray for the length of the block. An existing connection is used as it is, and left open."""
    if connected():
        yield Cluster(private=False, dashboard=None)
        return
    os.environ.update(ray_internals.NO_AUTO_CONNECT)
    for name, value in WORKER_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    address = address_of(settings)
    connection = _joined_cluster(address) if address else _private_cluster(settings)
    with connection as cluster:
        yield cluster


@contextmanager
def private_environment() -> Iterator[tuple[Variables, Variables]]:
    """The variables that keep a cluster on this machine: those for Ray's servers, and those for its workers.

    Ray asks cloud metadata addresses where it is, even with usage statistics off, unless it finds a cluster
    config in its home folder. So the servers get a temporary home that has one. The workers keep the user's.
    """
    token_file = os.environ.get("RAY_AUTH_TOKEN_PATH") or _token_file()
    shared = WORKER_ENVIRONMENT | ray_internals.STAY_ON_LOOPBACK | {"RAY_AUTH_TOKEN_PATH": token_file}
    if loopback := interface_with(LOOPBACK):
        shared |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    # Python would look for the packages of `pip install --user` in the temporary home.
    user_packages = os.environ.get("PYTHONUSERBASE") or site.getuserbase()
    with tempfile.TemporaryDirectory(prefix="w2v-home-") as home:
        Path(home, ray_internals.CLUSTER_CONFIG).write_text("{}")
        server_variables = shared | {HOME: home, "PYTHONUSERBASE": user_packages}
        worker_variables = shared | {HOME: str(Path.home())}
        yield server_variables, worker_variables


def _token_file() -> str:
    """The user's token file for Ray, made if it is missing. Only a user with no home gets a temporary one."""
    path = Path.home() / ".ray" / "auth_token"
    if not path.exists() and not is_writable(path.parent):
        path = Path(_token_folder().name, path.name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # A link appears whole or not at all, so two runs that start together agree on one token.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_hex(32), end="", file=draft, flush=True)
            os.link(draft.name, path)
    return str(path)


@cache
def _token_folder() -> tempfile.TemporaryDirectory[str]:
    """A folder that lasts as long as this process, since Ray keeps one token for a whole sweep."""
    return tempfile.TemporaryDirectory(prefix="w2v-token-")


@contextmanager
def _private_cluster(settings: RaySettings) -> Iterator[Cluster]:
    with private_environment() as (server_variables, worker_variables), ExitStack() as stack:
        os.environ.update({name: value for name, value in server_variables.items() if name != HOME})
        runtime_env: dict[str, Any] = {"env_vars": worker_variables}
        temp_folder = stack.enter_context(_short_path_to(tempfile.gettempdir()))
        server_variables["TMPDIR"] = temp_folder
        if "RAY_TMPDIR" in os.environ:
            server_variables["RAY_TMPDIR"] = stack.enter_context(_short_path_to(os.environ["RAY_TMPDIR"]))
        with sigterm.blocked(), sigterm.handler_restored():
            if sys.platform == "linux" and settings.fork_server:
                # glibc and OpenMP read these as they are loaded, which is before a worker is forked.
                early = KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
                runtime_env["py_executable"] = stack.enter_context(fork_server(PRELOADED, early, temp_folder))
            # The reaper can start only after Ray, but must also end after it. This keeps its place.
            after_shutdown = stack.enter_context(ExitStack())
            stack.callback(ray_internals.shut_down_at_once)
            context = _start_with_retry(settings, server_variables, runtime_env)
            after_shutdown.enter_context(reaper(_processes_with_home(server_variables[HOME])))
        token_file = Path(server_variables["RAY_AUTH_TOKEN_PATH"])
        yield Cluster(True, _dashboard_url(context), token_file if token_file.exists() else None)


@contextmanager
def _short_path_to(folder: str) -> Iterator[str]:
    """The path of a folder for sockets. If it is too long for them, a link to it from /tmp stands in."""
    os.makedirs(folder, exist_ok=True)
    if sys.platform != "linux" or len(os.fsencode(folder)) <= MOST_TEMP_BYTES:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="w2v-", dir="/tmp") as short:
        Path(short, "t").symlink_to(os.path.abspath(folder))
        yield f"{short}/t"


def _start_with_retry(settings: RaySettings, server_variables: Variables, runtime_env: dict[str, Any]) -> Any:
    """Start Ray. If that fails, as it does on a busy machine, try again with more time for its agents."""
    try:
        return _start(settings, server_variables, runtime_env)
    except Exception:
        traceback.print_exc()  # a workflow sends this to ray.log
    try:
        with ray_internals.slow_agents_awaited():
            return _start(settings, server_variables, runtime_env)
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        busy = psutil.cpu_percent(interval=0.5)
        raise W2VError(
            f"Ray did not start in two attempts (the CPUs are {busy:.0f}% busy): {cause}"
        ) from error


def _start(settings: RaySettings, server_variables: Variables, runtime_env: dict[str, Any]) -> Any:
    """Make one attempt to start Ray. If it fails, end the processes that Ray leaves behind."""
    variables = server_variables | ray_internals.KEEP_ENVIRONMENT_READABLE | ray_internals.AWAIT_DASHBOARD
    try:
        with mock.patch.dict(os.environ, variables):  # the servers inherit the driver's environment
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
        leftovers = _processes_with_home(server_variables[HOME])
        for process in leftovers:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(leftovers, timeout=5)  # so that their ports are free again
        raise


def object_store_bytes() -> int | None:
    """A size for Ray's object store that fits into /dev/shm, or None to let Ray choose.

    Ray asks for 30% of the memory, and moves the store to a slow disk if /dev/shm is smaller, as it is in a
    container.
    """
    if not os.path.isdir("/dev/shm"):
        return None
    room = shutil.disk_usage("/dev/shm").free * 9 // 10
    rays_choice = 0.3 * min(psutil.virtual_memory().available, usable_memory())
    return room if MIN_OBJECT_STORE_BYTES <= room < rays_choice else None


def _processes_with_home(home: str) -> list[psutil.Process]:
    """A private cluster's servers and agents, which are the only processes with its temporary home folder.

    They need not be the driver's descendants: the agents are orphans once their server has died.
    """
    processes = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(HOME) == home:
                processes.append(process)
    return processes


@contextmanager
def _joined_cluster(address: str) -> Iterator[Cluster]:
    import ray

    if address.startswith(("ray://", "http")):
        raise SettingsError(
            f"ray.address={address}: give `auto` or HOST:PORT on a node, or use `ray job submit`"
        )
    try:
        with sigterm.handler_restored():
            context = ray_internals.init(address, runtime_env={"env_vars": _variables_to_forward()})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise SettingsError(f"Cannot join the Ray cluster at ray.address={address}: {error}") from error
    try:
        yield Cluster(False, _dashboard_url(context))
    finally:
        ray.shutdown()


def _variables_to_forward() -> Variables:
    """The driver's variables for the workers of an existing cluster, without any that holds a secret."""
    variables = {}
    for name in (*WORKER_ENVIRONMENT, *FORWARDED_VARIABLES):
        value = os.environ.get(name)
        if value is None or without_secrets(value) != value:
            continue
        # A submitted job's own variables reach the workers anyway, and naming one again is an error.
        if not ray_internals.submitted_job_sets(name):
            variables[name] = value
    return variables


def _dashboard_url(context: Any) -> str | None:
    return f"http://{context.dashboard_url}" if context.dashboard_url else None
