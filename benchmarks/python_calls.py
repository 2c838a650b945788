"""Timing the Python interfaces, each in a new process: `w2v.train`, gensim's class and its drop-in."""

from __future__ import annotations

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import w2v


def in_fresh_process(function: Callable[..., dict[str, float]], *arguments: Any) -> dict[str, float]:
    """Call `function` in a new interpreter, so that nothing is imported or compiled beforehand."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def time_train(corpus: Any, options: dict[str, Any], output: Path) -> dict[str, float]:
    """Time `w2v.train` with the imports that it makes, and save W to `output`."""
    started = time.perf_counter()
    model = w2v.train(corpus, progress=False, **options)
    seconds = time.perf_counter() - started
    model.vectors("W").save_word2vec_format(output, binary=True)
    return {"total_seconds": seconds}


def time_constructor(module: str, tokens: Path, options: dict[str, Any], output: Path) -> dict[str, float]:
    """Time the import of `module` and its `Word2Vec`, on tokens already in memory. Save W to `output`."""
    with tokens.open(encoding="utf-8") as file:
        sentences = [line.split() for line in file]
    started = time.perf_counter()
    model = import_module(module).Word2Vec(sentences, **options)
    seconds = time.perf_counter() - started
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts in KiB
    model.wv.save_word2vec_format(output, binary=True)
    speed = model.corpus_total_words * model.epochs / model.total_train_time
    return {"total_seconds": seconds, "tokens_per_second": speed, "peak_gb": peak_bytes / 1e9}
