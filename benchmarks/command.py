"""`python workflows/benchmark.py`: runs one kind of benchmark, and saves its results."""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench, BenchmarkSettings
from benchmarks.network import across_links
from benchmarks.phrases import beside_gensim
from benchmarks.plot import plot_speeds
from benchmarks.projection import from_results
from benchmarks.scale import by_size
from benchmarks.speed import ratios, side_by_side
from benchmarks.threads import by_threads
from benchmarks.workers import by_workers
from w2v.config.overrides import override_key, settings_of
from w2v.errors import SettingsError
from w2v.io.addresses import hidden, revealed
from w2v.orchestration.command_line import run_command

KINDS = {
    "peers": side_by_side,
    "phrases": beside_gensim,
    "threads": by_threads,
    "workers": by_workers,
    "scale": by_size,
    "network": across_links,
    "projection": from_results,
}


def benchmark(config: dict[str, Any], overrides: list[str]) -> Path:
    """Print each run as it ends, then the ratios. Return the folder that holds `results.json`."""
    options = BenchmarkSettings.checked(config["benchmark"], "benchmark.")
    settings = settings_of(config)
    folder = Path(settings.run.dir or time.strftime("outputs/benchmark-%Y%m%d-%H%M%S")).expanduser().resolve()
    if folder.exists() and any(folder.iterdir()):
        raise SettingsError(f"run.dir={folder} is not empty. Choose a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if options.kind == "plot":
        plot_speeds(options.results, folder / "speed.png")
    else:
        rows = []
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            run_overrides = [
                revealed(override)
                for override in overrides
                if not override_key(override).startswith("benchmark")
            ]
            for row in KINDS[options.kind](Bench(settings, options, run_overrides, Path(scratch))):
                print("  ".join(f"{key}={_short(value)}" for key, value in row.items()), flush=True)
                rows.append(row)
                results = {"settings": hidden(settings.to_dict()), "rows": rows, "ratios": ratios(rows)}
                (folder / "results.json").write_text(json.dumps(results, indent=1))
        for name, ratio in ratios(rows).items():
            print(f"{name}: {ratio:.2f}")
    print(f"Output: {folder}")
    return folder


def _short(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


def main() -> None:
    run_command(benchmark, "benchmark")
