"""When one of these fails, Ray has changed a part that is not public. Mend `w2v/cluster/ray_internals.py`."""

import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

import w2v
from w2v.cluster import ray_internals as internals

RAY = Path(find_spec("ray").origin).parent
TRAIN = "train/v2/_internal/constants.py"
READ_IN = {
    **dict.fromkeys([*internals.NO_PREEMPTION_WATCHER, internals.WORKER_START_SECONDS], TRAIN),
    **dict.fromkeys(internals.NO_AUTO_CONNECT, "_private/auto_init_hook.py"),
    **dict.fromkeys(internals.STAY_ON_LOOPBACK, "_private/ray_constants.py"),
    **dict.fromkeys(internals.SEE_ALL_GPUS, "_private/accelerators/nvidia_gpu.py"),
    **dict.fromkeys(internals.SYSTEM_CONFIG, "core/src/ray/raylet/raylet"),
    **dict.fromkeys(internals.on_node(""), "core/src/ray/raylet/raylet"),
    **dict.fromkeys(internals.KEEP_ENVIRONMENT_READABLE, "_raylet.so"),
    **dict.fromkeys(internals.AGENT_PORTS, "_private/parameter.py"),
    **dict(zip(internals.AWAIT_DASHBOARD, ["_private/ray_constants.py", "dashboard/consts.py"], strict=True)),
    internals.SESSION_FLAG: "_private/services.py",
    internals.AGENT_HTTP_PORT: "core/src/ray/raylet/raylet",
    "ray._private.parameter.RayParams(": "_private/worker.py",
    internals.JOB_CONFIG: "_private/runtime_env/constants.py",
    internals.CLUSTER_CONFIG: "dashboard/modules/usage_stats/usage_stats_head.py",
    "_node_ip_address": "_private/worker.py",
    "execution_no_progress_timeout_s": "data/context.py",
    "_system_config": "_private/worker.py",
    "ray._private.utils.get_entrypoint_name()": "_private/worker.py",
    "_global_node.kill_all_processes(": "_private/worker.py",
}


@pytest.mark.parametrize("name", READ_IN)
def test_ray_still_reads(name):
    assert name.encode() in (RAY / READ_IN[name]).read_bytes(), f"Ray no longer has {name}"


def test_ray_still_has_the_classes_and_modules():
    from ray._private.node import Node
    from ray.data import DataContext
    from ray.data._internal.execution.execution_callback import ExecutionCallback
    from ray.train.v2._internal.execution.worker_group import WorkerGroup

    assert find_spec(internals.WORKER_MODULE)
    assert "allow_graceful" in inspect.signature(Node.kill_all_processes).parameters
    assert DataContext().custom_execution_callback_classes == [] and ExecutionCallback.on_execution_step
    assert WorkerGroup.execute and WorkerGroup.execute_single_async
    started = []
    config = internals.torch_config("gloo", lambda *given: not started.append(given))
    config.backend_cls().on_start("workers", config)
    assert started == [("workers", config)] and config.backend == "gloo"


def test_no_other_module_imports_a_private_part():
    private = r"ray(\.\w+)*\.(_[a-z]|v2)"
    users = [
        file.name for file in Path(w2v.__file__).parent.rglob("*.py") if re.search(private, file.read_text())
    ]
    assert users == ["ray_internals.py"]
