"""Every use of a part of Ray that is not public. `tests/cluster/test_ray_internals.py` checks each one.

Ray reads variables as it is imported, so it is imported only inside the functions here.
"""

import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from w2v.cluster.interfaces import LOOPBACK
from w2v.io.addresses import masked

TUNING_VARIABLES = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one more process, for a warning that w2v does not use
}
NO_AUTO_CONNECT = {"RAY_ENABLE_AUTO_CONNECT": "0"}
"""Otherwise a thread that outlives the connection would start a cluster of its own, with Ray's defaults."""
STAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Otherwise Ray swaps 127.0.0.1 for the machine's routable address."""
KEEP_ENVIRONMENT_READABLE = {"SPT_NOENV": "1"}
"""Otherwise a process that Ray gives a title overwrites its environment, as other processes see it."""
START_SECONDS = 300
"""How long each part of a private cluster may take to start on a busy machine."""
AWAIT_DASHBOARD = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(START_SECONDS),
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": str(START_SECONDS),
}
"""On a busy machine the dashboard's ten processes outlast Ray's own limits, and the start then fails."""
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "runtime_env_agent_port")
AGENT_HTTP_PORT = "dashboard_agent_listen_port"
SESSION_FLAG = "--session_dir="
SEE_ALL_GPUS = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
WORKER_START_SECONDS = "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Under `ray job submit`, this variable holds the job's runtime environment."""
CLUSTER_CONFIG = "ray_bootstrap_config.yaml"
"""Without this file in its home folder Ray asks cloud metadata addresses where it is."""
WORKER_MODULE = "ray._private.workers.default_worker"
SYSTEM_CONFIG = {
    # Workers started ahead would lack the job's environment, and never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # Or a process could be ended between two stages of encoding, and have to be started again.
    "idle_worker_killing_time_threshold_ms": 10_000,
    # At Ray's own 15, any other busy program on the machine would take nearly all of a worker's core.
    "worker_niceness": 0,
    # On a busy machine, the agent that prepares workers can take longer to start than Ray's own 30 seconds.
    "agent_register_timeout_ms": START_SECONDS * 1000,
}

tokens_wanted = threading.Event()
"""While it is clear, the schedulers of this process's paced datasets stand still."""


def init(address: str, **options: Any) -> Any:
    """`ray.init`, which would log our command line, and show it in the dashboard, with its passwords."""
    import ray
    from ray._private import utils

    if address == "local":
        options |= {"_node_ip_address": LOOPBACK, "_system_config": SYSTEM_CONFIG}
    with mock.patch.object(utils, "get_entrypoint_name", partial(masked, utils.get_entrypoint_name())):
        return ray.init(address=address, **options)


@contextmanager
def slow_agents_awaited() -> Iterator[None]:
    """A cluster that starts meanwhile is given its agents' ports, and we wait for them in Ray's place.

    Otherwise each agent chooses a port, and the node dies unless it learns them within a fixed 15 seconds.
    This is not the first choice, because another program may take a port before the agent does.
    """
    from ray._private import parameter, ray_constants, services

    with ExitStack() as stack:
        listeners = {name: stack.enter_context(socket.create_server((LOOPBACK, 0))) for name in AGENT_PORTS}
        ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}

    class WithPorts(parameter.RayParams):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | ports)

    start_process = services.start_ray_process

    def start_and_wait(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != ray_constants.PROCESS_TYPE_RAYLET:
            return start_process(command, process_type, **options)
        # Ray gives this fixed port to the agent, but not to the node, which would wait to learn it.
        http_port = f"--{AGENT_HTTP_PORT}={ray_constants.DEFAULT_DASHBOARD_AGENT_LISTEN_PORT}"
        started = start_process([*command, http_port], process_type, **options)
        session = next(word.removeprefix(SESSION_FLAG) for word in command if word.startswith(SESSION_FLAG))
        _await_agent(started.process, Path(session))
        return started

    with (
        mock.patch.object(parameter, "RayParams", WithPorts),
        mock.patch.object(services, "start_ray_process", start_and_wait),
    ):
        yield


def _await_agent(node: subprocess.Popen[bytes], session: Path) -> None:
    """Wait for the file that the agent writes once it has started. If an agent dies, so does its node."""
    deadline = time.monotonic() + START_SECONDS
    while not any(session.glob(f"{AGENT_HTTP_PORT}_*")):
        if node.poll() is not None:
            raise RuntimeError(f"Its node died while starting. The logs are in {session / 'logs'}")
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"Its agent did not start in {START_SECONDS} s. The logs are in {session / 'logs'}"
            )
        time.sleep(0.1)


def shut_down_at_once() -> None:
    """`ray.shutdown`, without first sending a private cluster's servers the SIGTERM that they block."""
    import ray
    from ray._private.node import Node

    kill = Node.kill_all_processes
    with mock.patch.object(
        Node, "kill_all_processes", lambda node, **options: kill(node, **options | {"allow_graceful": False})
    ):
        ray.shutdown()


def job_sets(variable: str) -> bool:
    return f'"{variable}"' in os.environ.get(JOB_CONFIG, "")


def pace(dataset: Any) -> None:
    """Let the dataset's scheduler run only while `tokens_wanted` is set."""
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class Paced(ExecutionCallback):
        def on_execution_step(self, executor: Any) -> None:
            _wait_until_wanted()

    dataset.context.custom_execution_callback_classes = [Paced]


def _wait_until_wanted() -> None:
    """A function of its own, since the class that calls it is pickled, and an event cannot be."""
    tokens_wanted.wait()


def empty_task(name: str) -> None:
    """On the actor that this code runs in, so that no process has to start for it."""
    import ray

    ray.get_runtime_context().current_actor.__ray_ready__.options(name=name).remote()


def on_node(node_id: str) -> dict[str, str]:
    """A label selector."""
    return {"ray.io/node-id": node_id}


def torch_config(backend: str, start: Any) -> Any:
    """Ray Train's config for torch. `start(worker_group, config)` may form the process group in Ray's place.

    It returns whether it has.
    """
    from ray.train.torch import TorchConfig

    class Backend(TorchConfig().backend_cls):  # type: ignore[misc]
        def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
            if not start(worker_group, backend_config):
                super().on_start(worker_group, backend_config)

    class Config(TorchConfig):
        @property
        def backend_cls(self) -> type:
            return Backend

    return Config(backend)
