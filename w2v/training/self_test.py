"""The self-test that a GPU passes before it trains. `w2v.gpus` runs it in a process of its own."""

from collections.abc import Mapping
from typing import Any

import torch

from w2v.kernels.gpu.tuning import Tuning
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.fit import fit
from w2v.training.job import prepare
from w2v.training.reference import Case, kernel_errors, torch_errors

TOLERANCE = 0.01
"""The largest relative error that passes. Products in TF32 are off by about 0.001."""


def check_training(fields: Mapping[str, Any], device: torch.device) -> None:
    """Raise unless one step equals the formula, and a short run of the whole engine trains."""
    case = Case(**fields)
    settings = case.settings
    errors = kernel_errors(case, device, Tuning()) if settings.window_kernel else torch_errors(case, device)
    for name, error in errors.items():
        if not error <= TOLERANCE:
            raise ArithmeticError(f"with loss={case.loss}, its {name} is {error:.1%} off the formula")

    corpus, worker = ArrayCorpus(case.tokens(), case.counts), Worker(device)
    untrained = fit(prepare(settings.changed({"train.lr": 1e-30}), corpus, worker.layout), corpus, worker)
    trained = fit(prepare(settings, corpus, worker.layout), corpus, worker)
    output_table = "W" if case.tied else "V"
    if torch.allclose(trained.state[output_table], untrained.state[output_table]):
        raise ArithmeticError(f"with loss={case.loss}, training changes nothing")
