"""Every use of a part of Ray that is not public, each with its reason.

`tests/cluster/test_ray_internals.py` fails if Ray changes one of them. Ray reads environment variables
as it is imported, so it is imported only inside the functions here.
"""

import os
import shlex
import socket
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from w2v.cluster.interfaces import LOOPBACK
from w2v.io.addresses import without_secrets

START_SECONDS = 300
"""How long each part of a private cluster may take to start on a busy machine."""

STAY_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Without this variable, Ray swaps 127.0.0.1 for the machine's routable address."""
NO_AUTO_CONNECT = {"RAY_ENABLE_AUTO_CONNECT": "0"}
"""Without this, a thread that outlives the connection would start a new cluster, with Ray's defaults."""
NO_PREEMPTION_WATCHER = {"RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}
"""The watcher is one more process, and about 2 CPU seconds, for a warning that w2v does not use."""
KEEP_ENVIRONMENT_READABLE = {"SPT_NOENV": "1"}
"""w2v finds Ray's processes by their environment, which they would overwrite when they set their titles."""
AWAIT_DASHBOARD = {
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(START_SECONDS),
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": str(START_SECONDS),
}
"""On a busy machine the dashboard's ten processes miss Ray's own time limits, and the whole start fails."""
SEE_ALL_GPUS = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}
"""This lets the GPU self-test see a node's GPUs without reserving them."""
WORKER_START_SECONDS = "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"
"""The variable that limits how long Ray Train waits for room for its workers."""
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""The variable that holds the job's runtime environment under `ray job submit`."""

CLUSTER_CONFIG = "ray_bootstrap_config.yaml"
"""Without this file in its home folder, Ray asks cloud metadata addresses where it is."""
WORKER_MODULE = "ray._private.workers.default_worker"
"""The main module of Ray's worker processes."""
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "runtime_env_agent_port")
"""The options of Ray's `RayParams` for the ports that its agents would otherwise choose themselves."""
AGENT_HTTP_PORT = "dashboard_agent_listen_port"
SESSION_FLAG = "--session_dir="

SYSTEM_CONFIG = {
    # Ray would start a worker ahead for each core, at a CPU second each. They would lack the job's
    # environment, and so never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # Ray would end a worker between two stages of encoding, and spend about 2 CPU seconds on a new one.
    "idle_worker_killing_time_threshold_ms": 10_000,
    # At Ray's niceness of 15, any other busy program on the machine would take nearly all of a worker's core.
    "worker_niceness": 0,
    # On a busy machine, the agent that prepares workers can take longer to start than Ray's 30 seconds.
    "agent_register_timeout_ms": START_SECONDS * 1000,
}
"""The settings of a private cluster's servers."""

_step_hooks: dict[str, Callable[[], object]] = {}
"""The hooks of `on_each_step`. They are looked up by name, since the class that calls one is pickled."""


def init(address: str, **options: Any) -> Any:
    """Call `ray.init`. The address `local` starts a private cluster.

    Ray logs the driver's command line and shows it in the dashboard, so it is given one without secrets.
    """
    import ray
    from ray._private import utils

    if address == "local":
        options |= {"_node_ip_address": LOOPBACK, "_system_config": SYSTEM_CONFIG}
    command_line = shlex.join(without_secrets(psutil.Process().cmdline()))
    with mock.patch.object(utils, "get_entrypoint_name", lambda: command_line):
        return ray.init(address=address, **options)


@contextmanager
def slow_agents_awaited() -> Iterator[None]:
    """Let a cluster that starts in this block wait `START_SECONDS` for its agents.

    Normally each agent chooses its ports, and the node dies unless it learns them within a fixed 15 seconds,
    which a busy machine misses. Here the ports are chosen ahead, and w2v waits for the agents in Ray's place.
    This is only for a second attempt, because another program may take a port before the agent does.
    """
    from ray._private import parameter, ray_constants, services

    ports = _free_ports(AGENT_PORTS)

    class ParamsWithPorts(parameter.RayParams):
        def __init__(self, **options: Any) -> None:
            options.update(ports)
            super().__init__(**options)

    start_process = services.start_ray_process

    def start_and_wait(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type != ray_constants.PROCESS_TYPE_RAYLET:
            return start_process(command, process_type, **options)
        # Ray gives this fixed port to the agent, but not to the node, which would wait to learn it.
        http_port = f"--{AGENT_HTTP_PORT}={ray_constants.DEFAULT_DASHBOARD_AGENT_LISTEN_PORT}"
        node = start_process([*command, http_port], process_type, **options)
        session = next(word.removeprefix(SESSION_FLAG) for word in command if word.startswith(SESSION_FLAG))
        _await_agent(node.process, Path(session))
        return node

    with (
        mock.patch.object(parameter, "RayParams", ParamsWithPorts),
        mock.patch.object(services, "start_ray_process", start_and_wait),
    ):
        yield


def _free_ports(names: tuple[str, ...]) -> dict[str, int]:
    """A different free port for each name."""
    with ExitStack() as stack:
        listeners = {name: stack.enter_context(socket.create_server((LOOPBACK, 0))) for name in names}
        return {name: listener.getsockname()[1] for name, listener in listeners.items()}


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
    """Call `ray.shutdown`, and have it kill a private cluster's servers straight away.

    Ray would first send each server SIGTERM, which they block, and wait a second for it. That would add over
    four seconds to every run.
    """
    import ray
    from ray._private.node import Node

    kill_all = Node.kill_all_processes

    def kill_all_at_once(node: Node, **options: Any) -> None:
        kill_all(node, **options | {"allow_graceful": False})

    with mock.patch.object(Node, "kill_all_processes", kill_all_at_once):
        ray.shutdown()


def submitted_job_sets(variable: str) -> bool:
    """Whether this process runs under `ray job submit`, with this variable in the job's environment."""
    return f'"{variable}"' in os.environ.get(JOB_CONFIG, "")


@contextmanager
def on_each_step(dataset: Any, hook: Callable[[], object]) -> Iterator[None]:
    """Have the dataset's scheduler call `hook` after each of its steps, while the block runs.

    The scheduler stands still while the hook waits. If the hook raises, so does reading the dataset.
    """
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    name = uuid.uuid4().hex

    class Hooked(ExecutionCallback):
        def on_execution_step(self, executor: Any) -> None:
            _call_step_hook(name)

    dataset.context.custom_execution_callback_classes = [Hooked]
    _step_hooks[name] = hook
    try:
        yield
    finally:
        del _step_hooks[name]


def _call_step_hook(name: str) -> None:
    if hook := _step_hooks.get(name):
        hook()


def placement_states(bundles: list[dict[str, float]]) -> set[str]:
    """The states, such as `PENDING` and `CREATED`, of this job's placement groups with these resources."""
    import ray

    job = ray.get_runtime_context().get_job_id()
    groups = ray.util.placement_group_table().items()
    of_job = [group for name, group in groups if name.endswith(job)]  # a group's id ends in its job's
    return {group["state"] for group in of_job if list(group["bundles"].values()) == bundles}


def on_node(node_id: str) -> dict[str, str]:
    """The label selector that places a task or an actor on this node."""
    return {"ray.io/node-id": node_id}


def torch_config(backend: str, start: Callable[[Any, Any], bool]) -> Any:
    """Ray Train's config for torch, with a hook that may form the process group in Ray's place.

    `start(worker_group, config)` returns whether it has formed the group. If it has not, Ray does.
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
