"""Which GPUs this machine has, and the self-test that they must pass before w2v uses them.

A self-test runs the real code on a little data and compares the result with a plain formula. It has a
process of its own, so that a crash in a kernel or in the driver ends nothing else. A pass is remembered on
disk until the GPU's model, the CUDA version of its driver, Python, torch, Triton or w2v itself changes.

This module imports no torch, so a machine without a GPU pays nothing for it.
"""

import ctypes
import hashlib
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from w2v.io.cache import user_cache

DRIVER_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_STUB_LIBRARY, _NO_DEVICE = 34, 100
"""The results of `cuInit` that mean a machine without a GPU."""
SECONDS_A_CASE = 180
"""The time limit of a self-test, for each of its cases. Most of that time goes into compiling kernels."""

Case = Mapping[str, Any]
"""The JSON data that tells a self-test what to try, such as a loss and a dim."""


@dataclass(frozen=True)
class Gpu:
    device: str
    """torch's name for it, such as `cuda:0`."""
    model: str
    """The product name that the driver reports, such as `NVIDIA H100`."""
    driver_version: int
    """The newest CUDA version that the driver supports, such as 12040 for 12.4. It is not its release."""


def visible_gpus() -> list[Gpu]:
    """The GPUs that NVIDIA's driver shows to this process, whether or not torch can use them.

    If the driver is there but fails to start, the result is one placeholder whose `model` names the error.
    """
    try:
        driver = ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return []
    status = driver.cuInit(0)
    if status in (_STUB_LIBRARY, _NO_DEVICE):
        return []
    if status:  # the self-test will fail too, with torch's explanation
        return [Gpu("cuda:0", f"driver error {status}", 0)]
    version, count, handle = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetCount(ctypes.byref(count))
    gpus = []
    for index in range(count.value):
        model = ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(handle), index)
        driver.cuDeviceGetName(model, len(model), handle)
        gpus.append(Gpu(f"cuda:{index}", model.value.decode(), version.value))
    return gpus


def self_test(gpus: Sequence[Gpu], test: str, cases: Sequence[Case]) -> str | None:
    """Run a self-test on one GPU of each model. Returns why one of them failed, or None if all passed.

    `test` names a function as `module:function`. It takes a case and a torch device, and raises on a failure.
    """
    # The last of each model, since other jobs take the first ones first.
    for gpu in {gpu.model: gpu for gpu in gpus}.values():
        records = {_record_of_pass(gpu, test, case): case for case in cases}
        untested = {record: case for record, case in records.items() if not record.exists()}
        if not untested:
            continue
        if failure := _run_apart(gpu, test, list(untested.values())):
            return f"{gpu.device} ({gpu.model}) failed its self-test: {failure}"
        with suppress(OSError):  # without a writable cache, the test is simply run again next time
            for record in untested:
                record.parent.mkdir(parents=True, exist_ok=True)
                record.touch()
    return None


def _record_of_pass(gpu: Gpu, test: str, case: Case) -> Path:
    """The empty file that stands for a pass. Its name is a digest of all that the result depends on."""
    libraries = [found.version for name in ("torch", "triton") for found in metadata.distributions(name=name)]
    facts = [gpu.model, gpu.driver_version, sys.version, libraries, test, case]
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return user_cache() / "gpu-self-tests" / digest.hexdigest()[:32]


def _run_apart(gpu: Gpu, test: str, cases: list[Case]) -> str | None:
    """Run this file as a program. Returns the failure, if there is one."""
    command = [sys.executable, "-P", "-m", "w2v.gpus", test, gpu.device, json.dumps(cases)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    limit = SECONDS_A_CASE * len(cases)
    try:
        ended = subprocess.run(command, env=environment, capture_output=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"it did not end within {limit} s"
    if ended.returncode == 0:
        return None
    if ended.returncode == 1 and (lines := ended.stderr.decode(errors="replace").strip().splitlines()):
        return lines[-1]
    return f"its process crashed with status {ended.returncode}"


def _main(test: str, device: str, cases: str) -> None:
    try:
        import torch

        if device.startswith("cuda"):  # Triton launches on the current GPU, wherever its tensors are
            torch.cuda.set_device(device)
        for case in json.loads(cases):
            pkgutil.resolve_name(test)(case, torch.device(device))
    except Exception as error:
        # CUDA puts the cause at the start of a long message, and Triton's compiler at the end.
        message = " ".join(str(error).split())
        shortened = message if len(message) <= 400 else f"{message[:200]} ... {message[-200:]}"
        sys.exit(shortened.rstrip(".") or type(error).__name__)


if __name__ == "__main__":
    _main(*sys.argv[1:])
