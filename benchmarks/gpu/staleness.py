"""How many windows in flight training bears: `python -m benchmarks.gpu.staleness BUNDLE`.

Trains with the CPU kernel, then with the simulated GPU step at each overlap. Prints a line of JSON for each.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.scores import Recipe, scores, train
from benchmarks.gpu.simulation import SimulatedStep
from w2v.errors import W2VError
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.gpu.tuning import Tuning

LOSS_IDS = 1 << 21


def compare(bundle: Bundle, recipe: Recipe, overlaps: Sequence[float]) -> Iterator[dict[str, Any]]:
    """One result for each overlap. Zero stands for the CPU kernel on one thread."""
    for overlap in overlaps:
        yield {"overlap": overlap, **_run(bundle, recipe, overlap)}


def _run(bundle: Bundle, recipe: Recipe, overlap: float) -> dict[str, Any]:
    tables, spec = recipe.tables(bundle.counts, torch.device("cpu")), recipe.spec(bundle.counts)
    cpu = CpuStep(*tables, spec, threads=1, track=False)
    simulated = SimulatedStep(*tables, spec, Tuning(overlap=overlap))
    train(simulated if overlap else cpu, bundle, recipe)
    # Not the loss while training: a trainer that reads the text in order gains there from what it just saw.
    loss, predictions = cpu(bundle.ids[:LOSS_IDS], (0.0, 0.0), 0).tolist()
    if not all(table.isfinite().all() for table in tables):
        loss = math.nan
    windows = round(simulated.in_flight[0]) if overlap else 1
    return {"first_windows": windows, "final_loss": loss / max(predictions, 1), **scores(tables[0], bundle)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from workflows/gpu_prepare.py")
    parser.add_argument(
        "--overlaps", nargs="+", type=float, default=[0, Tuning.overlap], help="0 is the CPU kernel"
    )
    parser.add_argument("--cbow", action="store_true")
    parser.add_argument("--epochs", type=int, default=Recipe.epochs)
    parser.add_argument("--sample", type=float, default=Recipe.sample)
    parser.add_argument("--seed", type=int, default=Recipe.seed)
    arguments = parser.parse_args()
    if arguments.epochs < 1 or min(arguments.sample, arguments.seed, *arguments.overlaps) < 0:
        parser.error("Epochs must be at least 1, and no value may be negative.")
    recipe = Recipe(
        cbow=arguments.cbow, sample=arguments.sample, epochs=arguments.epochs, seed=arguments.seed
    )
    torch.set_num_threads(1)
    try:
        for result in compare(Bundle.load(arguments.bundle), recipe, arguments.overlaps):
            print(json.dumps(result), flush=True)
    except W2VError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
