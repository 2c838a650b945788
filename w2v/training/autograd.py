"""The autograd engine: any architecture, loss and optimizer, with one batch of windows in each step.

Workers split each batch and sum its gradient, so K workers take the steps that one would.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from w2v.config.settings import Settings
from w2v.nn.bands import bands_within, context_bands, drawn_reach
from w2v.nn.huffman import root_first
from w2v.nn.subwords import Composer, most_sharing, row_shares
from w2v.nn.windows import batches, subsample
from w2v.nn.word2vec import Word2Vec
from w2v.parallel.exchange import Exchange, Traffic, exchange_hook
from w2v.parallel.merge import Merge
from w2v.training.engine import Engine, Worker
from w2v.training.lexicon import Lexicon
from w2v.training.plan import Round


class AutogradEngine(Engine):
    """Trains `nn.word2vec.Word2Vec` with torch's autograd and optimizers."""

    def __init__(self, settings: Settings, lexicon: Lexicon, worker: Worker) -> None:
        """The settings are those of a job, in which `train.batch` is a number."""
        self.settings, self.worker, self._lexicon = settings, worker, lexicon
        self.traffic = Traffic()
        counts, keep, noise = lexicon.counts, lexicon.keep, lexicon.noise
        batch = int(settings.train.batch)
        composer = None
        if lexicon.composition:
            # This is each word's chance of being among the context words of a batch.
            in_a_batch = -np.expm1(-2 * settings.model.window * batch * counts * keep / (counts @ keep))
            shares = row_shares(
                lexicon.composition, in_a_batch, most_sharing(settings.lr), lexicon.frozen_rows
            )
            composer = Composer(lexicon.composition, shares)
        self.model = Word2Vec(
            settings.model, settings.loss, counts, settings.seed, composer, noise, lexicon.tree
        )
        self.model.to(worker.device)
        self.tables = {"W": self.model.W}
        if not settings.model.tied:
            self.tables["V"] = self.model.V
        self.optimizers = {name: self._optimizer(table) for name, table in self.tables.items()}
        self.keep = torch.from_numpy(keep).float().to(worker.device)
        self.noise_edges = torch.from_numpy(noise.cumsum()[:-1]).to(worker.device)
        self.steps_per_token = float(counts @ keep / counts.sum()) * worker.workers / batch
        self.bands = context_bands(settings)
        self._lr_factors: dict[str, torch.Tensor] = {}
        if lexicon.lr_factors is not None:
            self.set_lr_factors(lexicon.lr_factors)
        self.forward: nn.Module = self.model
        if worker.workers > 1:
            # All gradients are taken at the same point, so there is no curvature to correct for.
            merge = Merge(1 / worker.workers if settings.train.merge == "mean" else 1)
            merges = Exchange({id(table.weight): merge for table in self.tables.values()}, self.traffic)
            # The buffers never change. torch 2.11 has no other name for this argument.
            self.forward = ddp = nn.parallel.DistributedDataParallel(self.model, broadcast_buffers=False)
            ddp.register_comm_hook(merges, exchange_hook)

    def set_lr_factors(self, factors: np.ndarray) -> None:
        of_W = factors[:, 0]
        of_V = root_first(self.settings, factors[: len(self.model.V.weight), 1])
        if composition := self._lexicon.composition:  # an n-gram gets the mean of its words' factors
            weights = self._lexicon.corpus_counts + 1e-6
            of_W = composition.totals(of_W * weights) / composition.totals(weights)
        self._lr_factors = {
            name: torch.tensor(of_rows.copy(), dtype=torch.float32, device=self.worker.device)[:, None]
            for name, of_rows in (("W", of_W), ("V", of_V))
        }

    def _optimizer(self, table: nn.Embedding) -> torch.optim.Optimizer:
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(table.parameters())
        if self.settings.optimizer == "adagrad":
            return torch.optim.Adagrad(table.parameters(), initial_accumulator_value=0.1)
        return (torch.optim.SparseAdam if table.sparse else torch.optim.Adam)(table.parameters())

    def train_round(
        self, tokens: np.ndarray, round_: Round, lr_range: tuple[float, float], seed: int
    ) -> torch.Tensor:
        device, model = self.worker.device, self.settings.model
        reach_limit = drawn_reach(model.window, model.context == "line")
        generator = torch.Generator(device).manual_seed(seed)
        kept = subsample(torch.from_numpy(tokens.astype(np.int64)).to(device), self.keep, generator)
        reach = torch.randint(1, reach_limit + 1, kept.shape, generator=generator, device=device)
        steps = math.ceil((round_.end - round_.start) / self.worker.workers * self.steps_per_token)
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        needed_bands = len(bands_within(self.bands, tokens))
        bands = self.bands[: self._most_of_any_worker(needed_bands)]
        all_batches = (windows for band in bands for windows in batches(kept, reach, band, steps))
        for step, windows in enumerate(all_batches):
            shape = len(windows.centre), self.settings.loss.negatives
            draws = torch.rand(shape, generator=generator, device=device, dtype=torch.float64)
            loss, predictions = self.forward(windows, torch.searchsorted(self.noise_edges, draws))
            loss.backward()
            self._descend(lr_range[0] + (lr_range[1] - lr_range[0]) * (step + 0.5) / (steps * len(bands)))
            totals += torch.stack([loss.detach().double(), predictions.double()])
        return totals

    def _most_of_any_worker(self, bands: int) -> int:
        """The most bands that any worker needs. Each step is an exchange, so all must take as many steps."""
        if self.worker.workers == 1 or len(self.bands) == 1:
            return bands
        most = torch.tensor(bands, device=self.worker.device)
        dist.all_reduce(most, dist.ReduceOp.MAX)
        return int(most)

    def _descend(self, lr: float) -> None:
        with torch.sparse.check_sparse_tensor_invariants(False):
            for name, optimizer in self.optimizers.items():
                optimizer.param_groups[0]["lr"] = lr
                with self._scaling_the_step(name):
                    optimizer.step()
                optimizer.zero_grad()

    @contextmanager
    def _scaling_the_step(self, name: str) -> Iterator[None]:
        """Scale what each row of a table moves within the block by the factor on its learning rate.

        On the gradient, Adagrad and Adam would divide that factor out again.
        """
        table, gradient = self.tables[name].weight.detach(), self.tables[name].weight.grad
        if not self._lr_factors or gradient is None:
            yield
            return
        rows = gradient._indices()[0].unique() if gradient.is_sparse else slice(None)
        before = table[rows].clone()
        yield
        table[rows] = before + (table[rows] - before) * self._lr_factors[name][rows]

    def state(self) -> dict[str, torch.Tensor]:
        state = {name: table.weight.detach() for name, table in self.tables.items()}
        for name, table in self.tables.items():
            for key, value in self.optimizers[name].state[table.weight].items():
                state[f"{name}.{key}"] = torch.as_tensor(value)
        return state

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for name, table in self.tables.items():
            table.weight.detach().copy_(state[name])
            saved = {
                key.partition(".")[2]: value for key, value in state.items() if key.startswith(f"{name}.")
            }
            optimizer = self.optimizers[name]
            if isinstance(optimizer, torch.optim.SparseAdam) and saved:
                saved["step"] = int(saved["step"])  # type: ignore[assignment]
            optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: saved} if saved else {}})
