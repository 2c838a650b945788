"""What every kind of benchmark uses: its settings, a scratch folder, the real command and the scorer."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import psutil

from w2v.config.overrides import override_key
from w2v.config.rules import Rules
from w2v.config.schema import Group
from w2v.config.settings import Settings
from w2v.corpus.encoded import EncodedCorpus
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.mappers import Mapper, map_here
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import load_tokenizer
from w2v.errors import W2VError
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.evaluation.scores import evaluate
from w2v.io.folder import Folder
from w2v.training.defaults import for_corpus
from w2v.training.layout import this_machine
from w2v.vectors.model import Model
from w2v.vectors.queries import Vectors

Run = Literal[
    "cold",
    "cached",
    "kernel",
    "baseline",
    "avx2",
    "two_workers",
    "ingest",
    "python",
    "drop_in",
    "gensim",
    "gensim_lists",
    "fasttext",
]
ROLES = {"ray::RayTrainWorker": "worker", "ray::Read": "data_task"}
"""The role of a Ray process, by the start of its title."""


class BenchmarkSettings(Group):
    """The `benchmark.*` keys. conf/benchmark.yaml has their defaults, and describes each."""

    kind: Literal["peers", "phrases", "threads", "workers", "scale", "network", "projection", "plot"]
    repeats: Annotated[int, Rules(low=1)]
    runs: tuple[Run, ...]
    baseline: str | None
    gensim_epochs: Annotated[int | None, Rules(low=1)]
    fasttext_epochs: Annotated[int | None, Rules(low=1)]
    real: tuple[int, ...]
    simulated: tuple[int, ...]
    merges: tuple[Literal["curvature", "mean", "sum"], ...]
    copies: Annotated[int, Rules(low=1)]
    distinct_words: Annotated[int, Rules(low=100)]
    nodes: Annotated[int, Rules(low=2, high=64)]
    megabits: tuple[int, ...]
    delay_ms: tuple[float, ...]
    results: tuple[str, ...]


@dataclass
class Bench:
    """One benchmark's settings and scratch folder, with the means to encode, train and score."""

    settings: Settings
    options: BenchmarkSettings
    overrides: list[str]
    """The overrides to pass on to `w2v-train`."""
    scratch: Path

    @property
    def threads(self) -> int:
        threads = self.settings.train.threads
        return this_machine(self.settings).cores if threads == "auto" else threads

    @cached_property
    def corpus(self) -> EncodedCorpus:
        return self.encode(self.settings, self.scratch / "cache")

    @cached_property
    def chosen(self) -> Settings:
        """The settings, with the sample and the epochs that a run chooses for the corpus."""
        return for_corpus(self.settings, self.corpus)

    def encode(self, settings: Settings, cache: Path, mapper: Mapper = map_here) -> EncodedCorpus:
        """Encode the corpus of `settings` into the folder `cache`, unless it is there already."""
        tokenizer = load_tokenizer(**dict(settings.tokenizer))
        return encode_corpus(open_source(settings.corpus), tokenizer, settings, Folder.at(cache), mapper)

    def scores(self, vectors: Model | Vectors) -> dict[str, float | None]:
        """The scores of W, computed by the same code for every trainer."""
        scoring = self.settings.evaluation
        benchmarks = load_benchmarks(scoring.similarity, scoring.analogy, scoring.builtin)
        size = scoring.analogy_vocabulary
        result = evaluate(
            vectors,
            benchmarks,
            intervals=False,
            analogy_vocabulary=size,
            strategies=(),
            centred_too=False,
            controls=False,
        )
        return result.scores["W"]

    def train(
        self, changes: dict[str, Any], cold: bool = False, memory: bool = False, launcher: Sequence[str] = ()
    ) -> dict[str, Any]:
        """Run the real command with `changes` in a new process, and return its measurements.

        `cold` gives it an empty cache and MLflow store, and `memory` adds its peak memory. `launcher` goes
        before it on the command line.
        """
        folder = Path(changes.get("run.dir", self.scratch / f"run-{time.time_ns()}"))
        home = folder.with_suffix(".home") if cold else self.scratch
        values = {
            "run.dir": folder,
            "corpus.cache": home / "cache",
            "tracking.uri": f"sqlite:///{home}/mlflow.db",
        }
        values |= changes
        kept = [override for override in self.overrides if override_key(override) not in values]
        command = [sys.executable, "-m", "w2v.workflows.run", *kept, *(f"{k}={v}" for k, v in values.items())]
        started = time.perf_counter()
        process = subprocess.Popen(
            [*launcher, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        peaks = peak_megabytes(process) if memory else {}
        _, errors = process.communicate()
        seconds = time.perf_counter() - started
        if process.returncode:
            raise W2VError(f"w2v-train failed: {errors.strip()}")
        metrics = json.loads((folder / "metrics.json").read_text())
        train = metrics["train"]
        counts = {
            "tokens": metrics["tokens"],
            "words": metrics["vocab_size"],
            "predictions": train["predictions"],
        }
        speed = {key: train[key] for key in ("tokens_per_second", "rounds", "bytes_sent", "exchange_share")}
        times = {
            "total_seconds": seconds,
            "train_seconds": train["seconds"],
            "encode_seconds": metrics["encode_seconds"],
        }
        return counts | speed | times | metrics["strategies"]["W"] | peaks


def peak_megabytes(driver: subprocess.Popen[str]) -> dict[str, int]:
    """Wait for `driver` to end, and return the peak resident memory of each role's largest process.

    The object store's pages are included.
    """
    peaks: dict[str, int] = {}
    while driver.poll() is None:
        with suppress(psutil.Error):
            top = psutil.Process(driver.pid)
            for process in [top, *top.children(recursive=True)]:
                role = "driver" if process is top else _role(process)
                if role:
                    key = f"{role}_mb"
                    peaks[key] = max(peaks.get(key, 0), process.memory_info().rss >> 20)
        time.sleep(0.2)
    return peaks


def _role(process: psutil.Process) -> str | None:
    title = " ".join(process.cmdline())
    for start, role in ROLES.items():
        if title.startswith(start):
            return role
    return None
