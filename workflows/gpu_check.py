"""Check and time the GPU path on this machine's GPUs, and write the results as JSON."""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Collection
from pathlib import Path

import psutil
import torch

from benchmarks.gpu import stand_in
from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.checks import CHECKS, Result
from benchmarks.gpu.rig import Rig
from w2v.errors import SettingsError, W2VError
from w2v.gpus import visible_gpus
from w2v.training.engine import Worker

CHECK_SECONDS = 300
"""The time limit of each check."""
STAND_IN_TOKENS = 24


def run(bundle_file: Path, output: Path, on_cpu: bool, only: Collection[str] = ()) -> bool:
    """Whether every check passed. The file is rewritten after each, and a failure stops no other."""
    if not on_cpu and not visible_gpus():
        raise SettingsError("There is no GPU here. --cpu runs a small form of the checks without one.")
    Bundle.load(bundle_file)  # a wrong file is refused at once
    output.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Result] = {}
    for name, check in CHECKS.items():
        if only and name not in only:
            continue
        began = time.perf_counter()
        result = _run_apart(check, bundle_file, on_cpu)
        result["check_seconds"] = seconds = time.perf_counter() - began
        results[name] = result
        output.write_text(json.dumps(results, indent=2) + "\n")
        verdict = {True: "passed", False: "FAILED", None: "done"}[result.get("passed")]
        print(f"{name}: {verdict} in {seconds:.0f} s", result.get("error", ""), flush=True)
    print(f"Results: {output}")
    return all(result.get("passed", True) for result in results.values())


def _run_apart(check: Callable[[Rig], Result], bundle_file: Path, on_cpu: bool) -> Result:
    """Each check has a process of its own, since after a CUDA error a process cannot use the GPU again."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.gpu.checks"])
    with tempfile.TemporaryDirectory() as folder:
        result_file = Path(folder, "result.json")
        process = context.Process(target=_run_check, args=(check, bundle_file, on_cpu, result_file))
        process.start()
        process.join(CHECK_SECONDS)
        if process.is_alive():
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
            return {"passed": False, "error": f"It did not end within {CHECK_SECONDS} s."}
        if not result_file.exists():
            return {"passed": False, "error": f"Its process crashed with status {process.exitcode}."}
        return json.loads(result_file.read_text())


def _run_check(check: Callable[[Rig], Result], bundle_file: Path, on_cpu: bool, result_file: Path) -> None:
    bundle = Bundle.load(bundle_file)
    try:
        if on_cpu:
            result = check(Rig(bundle.first(STAND_IN_TOKENS), Worker(stand_in.install()), small=True))
        else:
            result = check(Rig(bundle, Worker(torch.device("cuda:0"))))
    except Exception:
        result = {"passed": False, "error": traceback.format_exc()}
    result_file.write_text(json.dumps(result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from workflows/gpu_prepare.py")
    parser.add_argument("--output", type=Path, default=Path("outputs/gpu_check.json"))
    parser.add_argument("--cpu", action="store_true", help="a few tokens on a stand-in for a GPU")
    parser.add_argument("--only", nargs="+", choices=list(CHECKS), default=[], help="run only these checks")
    arguments = parser.parse_args()
    try:
        sys.exit(0 if run(arguments.bundle, arguments.output, arguments.cpu, arguments.only) else 1)
    except (W2VError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
