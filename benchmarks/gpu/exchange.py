"""The exchange on real processes: one for each GPU over NCCL, or two on the CPU over gloo."""

from __future__ import annotations

import json
import os
import tempfile
import threading
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from w2v.cluster.interfaces import LOOPBACK, interface_with
from w2v.config.settings import Settings
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook
from w2v.parallel.merge import Merge
from w2v.training.distributed import DistributedFusedEngine
from w2v.training.engine import Worker
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Plan

WORDS, DIM, ROUND_TOKENS = 1000, 128, 20_000
BUSY_CYCLES = 4 * 10**9
"""About two seconds of a GPU's time, in place of a long round."""


def check_exchange(kind: str, workers: int) -> dict[str, Any]:
    """`kind` is the type of the workers' devices: `cuda` or `cpu`."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_work, (workers, kind, Path(folder)), workers)
        results = [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(workers)]
    return {"passed": all(map(_passed, results)), "workers": results}


def _passed(result: dict[str, Any]) -> bool:
    learns = result["losses"][-1] < result["losses"][0]
    keeps_to_itself = result.get("overlaps", True) and not result.get("other_gpus_opened")
    return result["hook_error"] < 1e-5 and result["same_tables"] and learns and keeps_to_itself


def _work(rank: int, workers: int, kind: str, folder: Path) -> None:
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(name, interface_with(LOOPBACK) or "")
    worker = Worker(torch.device(kind, rank) if kind == "cuda" else torch.device(kind), 1, rank, workers)
    torch.set_num_threads(1)
    if kind == "cuda":
        torch.cuda.set_device(worker.device)
    backend = "nccl" if kind == "cuda" else "gloo"
    dist.init_process_group(backend, (folder / "store").as_uri(), timedelta(seconds=90), workers, rank)
    try:
        result = {"backend": backend, "hook_error": _hook_error(worker), **_rounds(worker)}
        dist.barrier()
    finally:
        dist.destroy_process_group()
    (folder / f"{rank}.json").write_text(json.dumps(result))
    os._exit(0)  # gloo's threads can outlive the group, and abort a Python that shuts down around them


def _hook_error(worker: Worker) -> float:
    """The hook's sparse sum against a dense all-reduce. Each worker brings another number of rows."""
    generator = torch.Generator().manual_seed(worker.rank)
    rows = torch.randint(WORDS, (300 + 100 * worker.rank,), generator=generator).to(worker.device)
    values = torch.randn((len(rows), DIM), generator=generator).to(worker.device)
    table = nn.Embedding(WORDS, DIM, sparse=True, device=worker.device)
    ddp = nn.parallel.DistributedDataParallel(table)
    ddp.register_comm_hook(Exchange({id(table.weight): Merge()}, Traffic()), exchange_hook)
    (ddp(rows) * values).sum().backward()
    expected = values.new_zeros((WORDS, DIM)).index_add_(0, rows, values)
    dist.all_reduce(expected)
    assert table.weight.grad is not None
    return float((table.weight.grad.to_dense() - expected).abs().max() / expected.abs().max())


def _rounds(worker: Worker) -> dict[str, Any]:
    """Rounds of the fused engine: kernel, turns, hook and merge."""
    settings = Settings().changed({"model.dim": DIM, "model.sample": 0, "train.epochs": 6})
    plan = Plan(ROUND_TOKENS * worker.workers, 6, worker.workers, ROUND_TOKENS, 0)
    engine = DistributedFusedEngine(
        settings, Lexicon.of_counts(settings, np.full(WORDS, 10)), worker, len(plan)
    )
    random, losses = np.random.default_rng(worker.rank), []
    for index in range(len(plan)):
        tokens = random.integers(WORDS, size=ROUND_TOKENS, dtype=np.int32)
        totals = engine.train_round(tokens, plan[index], (0.025, 0.025), int(random.integers(1 << 62)))
        losses.append(float(totals[0] / totals[1]))
    own = torch.cat(engine.tables)
    first = own.clone()
    dist.broadcast(first, 0)
    result = {"losses": losses, "same_tables": torch.equal(own, first)}
    if worker.device.type == "cuda":
        engine.step(tokens, (0.025, 0.025), 0)
        result["overlaps"] = _overlaps_training(engine)
        opened = filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count()))  # type: ignore[attr-defined]
        result["other_gpus_opened"] = [gpu for gpu in opened if gpu != worker.rank]
    return result


def _overlaps_training(engine: DistributedFusedEngine) -> bool:
    """Whether an exchange ends while the training stream is still busy."""
    changes, merges = engine.replica.take(next(engine.replica.slices())), engine.merger()
    training_is_queued, training_ended = threading.Event(), torch.cuda.Event()

    def exchange() -> None:
        training_is_queued.wait()
        engine._exchanged(changes, merges)

    exchanged = engine._background.submit(exchange)
    torch.cuda._sleep(BUSY_CYCLES)
    training_ended.record()
    training_is_queued.set()
    exchanged.result()
    return not training_ended.query()
