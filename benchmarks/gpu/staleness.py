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

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.rig import Rig
from benchmarks.gpu.simulation import SimulatedStep
from w2v.config.settings import Settings
from w2v.errors import DivergedError, W2VError
from w2v.kernels.gpu.tuning import Tuning
from w2v.training.engine import Worker
from w2v.training.fused import FusedEngine
from w2v.training.lexicon import Lexicon

LOSS_IDS = 1 << 21


def compare(bundle: Bundle, settings: Settings, overlaps: Sequence[float]) -> Iterator[dict[str, Any]]:
    """One result for each overlap. Zero stands for the CPU kernel on one thread."""
    for overlap in overlaps:
        yield {"overlap": overlap, **_run(bundle, settings, overlap)}


def _run(bundle: Bundle, settings: Settings, overlap: float) -> dict[str, Any]:
    steps = []

    def simulated(W: Any, V: Any, spec: Any, _track: bool) -> SimulatedStep:
        steps.append(SimulatedStep(W, V, spec, Tuning(overlap=overlap)))
        return steps[0]

    try:
        trained = Rig(bundle, Worker()).fit(settings, Worker(kernel=simulated if overlap else None))
    except DivergedError:
        return {"final_loss": math.nan}
    # Not the loss while training: a trainer that reads the text in order gains there from what it just saw.
    scoring = FusedEngine(settings, Lexicon.of(settings, bundle), Worker())
    scoring.restore(trained.state)
    loss, predictions = scoring.step(bundle.ids[:LOSS_IDS], (0.0, 0.0), 0).tolist()
    return {
        "first_windows": round(steps[0].in_flight[0]) if overlap else 1,
        "final_loss": loss / max(predictions, 1),
        **bundle.results(settings, trained)["scores"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path, help="from workflows/gpu_prepare.py")
    parser.add_argument(
        "--overlaps", nargs="+", type=float, default=[0, Tuning.overlap], help="0 is the CPU kernel"
    )
    parser.add_argument("--cbow", action="store_true")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--sample", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if min(arguments.overlaps) < 0:
        parser.error("No overlap may be negative.")
    changes = {
        "model.architecture": "cbow" if arguments.cbow else "skipgram",
        "model.sample": arguments.sample,
        "train.epochs": arguments.epochs,
        "seed": arguments.seed,
    }
    try:
        for result in compare(Bundle.load(arguments.bundle), Settings().changed(changes), arguments.overlaps):
            print(json.dumps(result), flush=True)
    except W2VError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
