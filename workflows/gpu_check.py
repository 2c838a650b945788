"""Check and time the GPU path on this machine's card, and write the results as JSON."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.bundle import Bundle
from w2v.errors import SettingsError, W2VError


def run(bundle_file: Path, output: Path, on_cpu: bool) -> bool:
    """Whether everything passed. The file is rewritten after each check, and a failure stops no other."""
    if not on_cpu and not torch.cuda.is_available():
        raise SettingsError("torch finds no GPU here. --cpu runs a small form of the checks without one.")
    bundle = Bundle.load(bundle_file)
    os.environ["TRITON_INTERPRET"] = str(int(on_cpu))  # Triton reads it on import
    from benchmarks.gpu.checks import Checks

    output.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {}
    for name, check in Checks(bundle, torch.device("cpu" if on_cpu else "cuda:0")).in_order().items():
        began = time.perf_counter()
        try:
            result = check()
        except Exception:
            result = {"passed": False, "error": traceback.format_exc()}
        results[name] = result | {"check_seconds": time.perf_counter() - began}
        output.write_text(json.dumps(results, indent=2) + "\n")
        verdict = {True: "passed", False: "FAILED", None: "done"}[result.get("passed")]
        print(
            f"{name}: {verdict} in {results[name]['check_seconds']:.0f} s",
            result.get("error", ""),
            flush=True,
        )
    return all(result.get("passed", True) for result in results.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from workflows/gpu_prepare.py")
    parser.add_argument("--output", type=Path, default=Path("outputs/gpu_check.json"))
    parser.add_argument("--cpu", action="store_true", help="a few tokens under Triton's interpreter")
    arguments = parser.parse_args()
    try:
        sys.exit(0 if run(arguments.bundle, arguments.output, arguments.cpu) else 1)
    except (W2VError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
