"""The autograd engine: any architecture, loss and optimizer, a batch of windows a step.

Workers split each batch and sum its gradient, so K workers take the steps that one would.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from w2v.config.settings import Settings
from w2v.nn.bands import bands_within, context_bands, drawn_reach
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.subwords import Composer, most_sharing, row_shares
from w2v.nn.windows import batches, subsample
from w2v.nn.word2vec import Word2Vec
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook
from w2v.parallel.merge import ScaledSum
from w2v.training.engine import Engine, Given, Worker
from w2v.training.plan import Round


def batch_size(settings: Settings, counts: np.ndarray, on_gpu: bool) -> int:
    """Windows a step. A batch's gradients add up, so the busiest row bounds it."""
    if settings.train.batch != "auto":
        return settings.train.batch
    kept = counts * keep_probability(counts, settings.model.sample)
    busiest = kept.max() / kept.sum()
    if settings.loss.kind.has_tree:
        busiest = 1.0  # every path holds the root
    elif settings.loss.kind.draws_noise:
        busiest += settings.loss.negatives * noise_distribution(counts, settings.loss.exponent).max()
    if settings.optimizer == "sgd":
        low, high = context_bands(settings)[0]
        pairs = min(settings.model.window + 1, high - low) if settings.model.architecture == "skipgram" else 2
        # Shared n-grams add to a step, and an earlier model's vectors are at full size from the start.
        stable = (3 if settings.model.max_n or settings.train.init else 20) / (busiest * pairs * settings.lr)
        if settings.train.version > 1:  # with few words every row is busy, and W and V blow each other up
            stable = min(stable, 4 * len(counts) / (pairs * settings.lr * (1 + settings.loss.negatives)))
    else:  # these scale each row's step themselves, and need only enough steps
        stable = kept.sum() * settings.train.epochs / 500
    return int(np.clip(stable, 16, 16384 if on_gpu else 1024))


class AutogradEngine(Engine):
    def __init__(self, settings: Settings, counts: np.ndarray, worker: Worker, given: Given) -> None:
        self.settings, self.worker, self.traffic = settings, worker, Traffic()
        keep, noise = given.kept(settings, counts), given.noise(settings, counts)
        batch = batch_size(settings, counts, worker.device.type != "cpu")
        self._origin_rates = partial(given.origin.rates, settings) if given.origin else None
        composer = None
        if given.composition:
            present = -np.expm1(-2 * settings.model.window * batch * counts * keep / (counts @ keep))
            composer = Composer(
                given.composition,
                row_shares(given.composition, present, most_sharing(settings.lr), given.fixed(settings)),
            )
        self.model = Word2Vec(settings.model, settings.loss, counts, settings.seed, composer, noise)
        self.model.to(worker.device)
        self.tables = {"W": self.model.W} | ({} if settings.model.tied else {"V": self.model.V})
        self.optimizers = {name: self._optimizer(table) for name, table in self.tables.items()}
        self.keep = torch.from_numpy(keep).float().to(worker.device)
        self.noise_edges = torch.from_numpy(noise.cumsum()[:-1]).to(worker.device)
        self.steps_per_token = float(counts @ keep / counts.sum()) * worker.workers / batch
        self.bands = context_bands(settings)
        self.forward: nn.Module = self.model
        if worker.workers > 1:
            # All gradients are taken at the same point, so there is no curvature to correct for.
            merge = ScaledSum(1 / worker.workers if settings.train.merge == "mean" else 1)
            merges = Exchange({id(table.weight): merge for table in self.tables.values()}, self.traffic)
            # The buffers never change. torch 2.11 has no other name for this argument.
            self.forward = ddp = nn.parallel.DistributedDataParallel(self.model, broadcast_buffers=False)
            ddp.register_comm_hook(merges, exchange_hook)

    def hold_inputs(self, held: bool) -> None:
        assert self._origin_rates
        self.model.rates = torch.from_numpy(self._origin_rates(held)).to(self.worker.device)

    def _optimizer(self, table: nn.Embedding) -> torch.optim.Optimizer:
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(table.parameters())
        if self.settings.optimizer == "adagrad":
            return torch.optim.Adagrad(table.parameters(), initial_accumulator_value=0.1)
        return (torch.optim.SparseAdam if table.sparse else torch.optim.Adam)(table.parameters())

    def train_round(
        self, tokens: np.ndarray, round_: Round, rates: tuple[float, float], seed: int
    ) -> torch.Tensor:
        device, model = self.worker.device, self.settings.model
        reach_limit = drawn_reach(model.window, model.context == "line")
        generator = torch.Generator(device).manual_seed(seed)
        kept = subsample(torch.from_numpy(tokens.astype(np.int64)).to(device), self.keep, generator)
        reach = torch.randint(1, reach_limit + 1, kept.shape, generator=generator, device=device)
        steps = math.ceil((round_.end - round_.start) / self.worker.workers * self.steps_per_token)
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        bands = self.bands[: self._most_of_any_worker(len(bands_within(self.bands, tokens)))]
        passes = (windows for band in bands for windows in batches(kept, reach, band, steps))
        for step, windows in enumerate(passes):
            shape = len(windows.centre), self.settings.loss.negatives
            draws = torch.rand(shape, generator=generator, device=device, dtype=torch.float64)
            loss, predictions = self.forward(windows, torch.searchsorted(self.noise_edges, draws))
            loss.backward()
            self._descend(rates[0] + (rates[1] - rates[0]) * (step + 0.5) / (steps * len(bands)))
            totals += torch.stack([loss.detach().double(), predictions.double()])
        return totals

    def _most_of_any_worker(self, bands: int) -> int:
        """Every step is an exchange, so all workers must take as many."""
        if self.worker.workers == 1 or len(self.bands) == 1:
            return bands
        most = torch.tensor(bands, device=self.worker.device)
        dist.all_reduce(most, dist.ReduceOp.MAX)
        return int(most)

    def _descend(self, rate: float) -> None:
        with torch.sparse.check_sparse_tensor_invariants(False):
            if self.model.rates is not None and (gradient := self.model.V.weight.grad) is not None:
                rows = gradient._indices()[0] if gradient.is_sparse else slice(len(gradient))
                (gradient._values() if gradient.is_sparse else gradient).mul_(self.model.rates[rows, 1:])
            for optimizer in self.optimizers.values():
                optimizer.param_groups[0]["lr"] = rate
                optimizer.step()
                optimizer.zero_grad()

    def state(self) -> dict[str, torch.Tensor]:
        state = {name: table.weight.detach() for name, table in self.tables.items()}
        for name, table in self.tables.items():
            for key, value in self.optimizers[name].state[table.weight].items():
                state[f"{name}.{key}"] = torch.as_tensor(value)
        return state

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, table in self.tables.items():
            table.weight.detach().copy_(state[name])
            own = {key[2:]: value for key, value in state.items() if key.startswith(f"{name}.")}
            optimizer = self.optimizers[name]
            if isinstance(optimizer, torch.optim.SparseAdam) and own:
                own["step"] = int(own["step"])  # type: ignore[assignment]
            optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: own} if own else {}})
