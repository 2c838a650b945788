"""Compile the GPU kernels without a GPU, and report what they use: `python -m benchmarks.gpu.compile`."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from benchmarks.gpu.comparisons import LOSSES
from w2v.config import losses
from w2v.config.limits import padded_dim
from w2v.kernels.gpu import draws
from w2v.kernels.gpu.tile import kernel_constants, train_kernel
from w2v.kernels.gpu.tuning import OPTIONS, TileShape, Tuning
from w2v.training.reference import Case

SHAPES = ["128,5,5", "100,5,5", "300,10,15", "1024,5,5", "128,50,5"]

_TYPES = {
    **dict.fromkeys(
        [
            "W",
            "V",
            "W_target",
            "V_target",
            "offsets_or_sides",
            "slot_offsets_or_sides",
            "offsets",
            "lr_factors",
        ],
        "*fp32",
    ),
    **dict.fromkeys(["lr", "first_lr", "last_lr"], "fp32"),
    **dict.fromkeys(["start", "length", "window", "vocabulary", "low", "high", "side"], "i32"),
    "seed": "i64",
    "alias": "*i64",
    "totals": "*fp64",
    **dict.fromkeys(["W_updates", "V_updates"], "*fp32"),
}
"""The types of the kernels' arguments, by name. Any other argument points to int32."""


def resources(kernel: Any, constants: dict[str, Any], architecture: int, warps: int = 4) -> dict[str, Any]:
    """Compile a kernel for `sm_<architecture>`, and report its registers, spills and shared memory.

    Its pointers are taken to be aligned as torch aligns them.
    """
    names = kernel.arg_names
    signature = {name: "constexpr" if name in constants else _TYPES.get(name, "*i32") for name in names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(names) if signature[name][0] == "*"}
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, aligned),
        target=GPUTarget("cuda", architecture, 32),
        options={"num_warps": warps, **OPTIONS},
    )
    ptx = compiled.asm["ptx"]
    usage = _usage(compiled.asm["cubin"])
    return {
        "registers": _number(r"REG:(\d+)", usage),
        "spill_bytes": _number(r"STACK:(\d+)", usage),
        "shared_bytes": compiled.metadata.shared,
        "tensor_cores": "mma." in ptx,
        "vector_atomics": re.search(r"(atom|red)\.global\S*\.v4\.f32", ptx) is not None,
    }


def training_resources(case: Case, architecture: int, tuning: Tuning) -> dict[str, Any]:
    """The `resources` of the training kernel for one case."""
    shape = TileShape.choose(padded_dim(case.dim), case.spec, tuning)
    constants = kernel_constants(shape, case.spec, tuning)
    if not len(case.spec.lr_factors):
        constants["lr_factors"] = None
    return resources(train_kernel, constants, architecture, tuning.warps * shape.scale)


def report(shapes: list[str], architectures: list[int], loss: str = LOSSES[0]) -> list[dict[str, Any]]:
    """The `resources` of every kernel on each architecture. A shape is "dim,window,negatives"."""
    drawing: dict[str, tuple[Any, dict[str, Any]]] = {
        "count": (draws.count_kernel, {}),
        "pack": (draws.pack_kernel, {}),
        "context": (draws.context_kernel, {"CBOW": True}),
        "outputs": (
            draws.outputs_kernel,
            {"WIDTH": 8, "OUTPUTS": 6, "CBOW": True, "EXACT": True, "TRACK": True}
            | draws.loss_constants(losses.LOSSES[loss]),
        ),
    }
    rows = []
    for sm in architectures:
        for shape in shapes:
            dim, window, negatives = map(int, shape.split(","))
            for name in ("skipgram", "cbow"):
                used = training_resources(
                    Case(name, "classic", dim, window, negatives, 5000, loss=loss), sm, Tuning()
                )
                rows.append({"kernel": name, "sm": sm, "shape": shape, **used})
        rows += [{"kernel": name, "sm": sm, **resources(*draw, sm)} for name, draw in drawing.items()]
    return rows


def _usage(cubin: bytes) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cubin").write_bytes(cubin)
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", "kernel.cubin"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def _number(pattern: str, text: str) -> int:
    return int(re.findall(pattern, text)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="DIM,WINDOW,NEGATIVES")
    parser.add_argument("--architectures", nargs="+", type=int, default=[80, 90], metavar="SM")
    parser.add_argument("--loss", choices=LOSSES, default=LOSSES[0])
    arguments = parser.parse_args()
    for row in report(arguments.shapes, arguments.architectures, arguments.loss):
        print(json.dumps(row))


if __name__ == "__main__":
    main()
