"""Whether this machine's GPUs can train, asked before any worker starts."""

from __future__ import annotations

import os
import shutil
import sysconfig
import warnings
from importlib.util import find_spec
from typing import Any

LEAST_CAPABILITY = (8, 0)


def gpu_problems() -> dict[str, str]:
    """By engine, why it cannot use the GPUs that the driver shows. An engine that can is left out."""
    if problem := _torch_problem():
        return dict.fromkeys(("fused", "autograd"), problem)
    return {"fused": problem} if (problem := _triton_problem()) else {}


def gpu_facts() -> dict[str, Any]:
    """`gpu_problems`, and `gpu_memory` in bytes of the smallest card."""
    import torch

    problems = gpu_problems()
    cards = range(0 if "autograd" in problems else torch.cuda.device_count())
    memory = min((torch.cuda.get_device_properties(card).total_memory for card in cards), default=0)
    return {"gpu_problems": problems, "gpu_memory": memory}


def _torch_problem() -> str | None:
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is not a CUDA build"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():  # `device_count` would still count the cards behind an old driver
            return (
                f"torch cannot start CUDA ({str(caught[0].message)[:200] if caught else 'it finds no card'})"
            )
        built = [int("".join(filter(str.isdigit, name))) for name in torch.cuda.get_arch_list()]
        return _card_below(divmod(min(built, default=0), 10), "this build of torch")


def _triton_problem() -> str | None:
    if problem := _card_below(LEAST_CAPABILITY, "the fused kernel"):
        return problem
    if find_spec("triton") is None:
        return "Triton is not installed (the `gpu` extra has it)"
    # Triton compiles a small Python module to launch each kernel.
    if not any(map(shutil.which, [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])):
        return "Triton needs a C compiler: install gcc, or set CC"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        return "Triton needs Python's headers: install them, as python3-dev or python3-devel"
    return None


def _card_below(least: tuple[int, int], needed_by: str) -> str | None:
    import torch

    for card in range(torch.cuda.device_count()):
        if (capability := torch.cuda.get_device_capability(card)) < least:
            return (
                f"GPU {card}, {torch.cuda.get_device_name(card)}, has compute capability "
                f"{capability[0]}.{capability[1]}, and {needed_by} needs {least[0]}.{least[1]}"
            )
    return None
