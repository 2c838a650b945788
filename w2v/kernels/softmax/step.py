"""The `Step` for full softmax: which windows make up each step."""

from collections.abc import Iterator

import numpy as np
import torch

from w2v.kernels.cpu.mean_softmax import MeanSoftmax
from w2v.kernels.softmax.adagrad import DampedAdagrad
from w2v.kernels.softmax.gradients import Gradients, cbow, cbow_by_words, skipgram
from w2v.kernels.step import Step, StepSpec
from w2v.nn.windows import WindowsOf, subsample

SHARING = (5000, 12_500), (0.5, 1.25)
"""Of a word's c windows in a run of skip-gram, a multiple of √c share a row of H. It goes by the vocabulary's
size between these points, since a larger one makes rows dearer."""
MOST_ROWS_ON_CPU, MOST_ROWS_ON_GPU = 512, 4096
LEAST_STEPS = 100
MOST_CELLS = 1 << 26
"""Of a step's scores, or its windows."""
CBOW_STEPS, WINDOWS_A_WORD = 48, 10
"""On a CPU, CBOW saves more the longer its steps are. A run has at least this many, each of at most this
many windows for each word of the vocabulary."""
WIDEST = 32
"""A wider window's rows of scores would not stay in the cache."""


class SoftmaxStep(Step):
    def __init__(
        self, W: torch.Tensor, V: torch.Tensor, spec: StepSpec, counts: np.ndarray, epochs: int, track: bool
    ) -> None:
        self.spec, self._tables, windows = spec, (W, V), counts * spec.keep * epochs
        self._keep, shares = (torch.from_numpy(x).to(W) for x in (spec.keep, windows / windows.sum()))
        self.lr_factors = torch.tensor(spec.lr_factors, device=W.device)
        self.optimizer = DampedAdagrad(W, V, shares, spec.cbow, track, self.lr_factors)
        self.updates, self._kernel = self.optimizer.updates, None

        most = MOST_ROWS_ON_CPU if W.is_cpu else MOST_ROWS_ON_GPU
        most = min(most, MOST_CELLS // max(len(V), 2 * spec.window * W.shape[1]))
        largest = 1 if spec.cbow else max(1, MOST_CELLS // (16 * max(1, most) * spec.window))
        together = np.clip(np.interp(len(V), *SHARING) * np.sqrt(windows), 1, largest).astype(np.int64)
        self._together = torch.from_numpy(together).to(W.device)
        rows = min((windows / together).sum() / LEAST_STEPS, most)
        if spec.cbow and W.is_cpu and spec.window <= WIDEST and not sum(spec.bands[0]):
            fitting = WINDOWS_A_WORD * len(W) if len(W) * len(V) <= MOST_CELLS else MOST_CELLS // len(V)
            rows = min(windows.sum() / CBOW_STEPS, fitting)
            self._kernel = MeanSoftmax(min(len(W), int(rows) + 1 + 2 * spec.window), len(V), spec.exact_cbow)
        self._rows = max(1, int(rows))

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        spec, device = self.spec, self._keep.device
        random = torch.Generator(device).manual_seed(seed)
        kept = subsample(torch.from_numpy(tokens.astype(np.int64)).to(device), self._keep, random)
        reach = torch.randint(1, spec.reach + 1, kept.shape, generator=random, device=device)
        windows = WindowsOf(kept, reach, spec.bands[0])
        totals, done = torch.zeros(2, dtype=torch.float64, device=device), 0.0
        if not len(windows.places):
            return totals
        for share, found in (
            self._in_order(windows, self._kernel) if self._kernel else self._shuffled(windows, random)
        ):
            self.optimizer(found, lr_range[0] + (lr_range[1] - lr_range[0]) * (done + share / 2))
            totals, done = totals + found.totals, done + share
        return totals

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        of_W, of_V = self.optimizer.sums
        return {"W.sum": of_W} if of_V is of_W else {"W.sum": of_W, "V.sum": of_V}

    def _in_order(self, windows: WindowsOf, kernel: MeanSoftmax) -> Iterator[tuple[float, Gradients]]:
        """Each step's share of the call, and its gradients at the tables as they then are."""
        steps = -(-len(windows.tokens) // self._rows)
        for places in torch.arange(len(windows.tokens)).tensor_split(steps):
            text = windows.padded[places[0] : places[-1] + 2 * self.spec.window + 1]
            yield 1 / steps, cbow_by_words(*self._tables, text, windows.at(places), kernel)

    def _shuffled(self, windows: WindowsOf, random: torch.Generator) -> Iterator[tuple[float, Gradients]]:
        """Likewise. A word's windows are cut into groups, and all groups are shuffled."""
        words, order = windows.tokens[windows.places].sort(stable=True)
        counts = words.bincount(minlength=len(self._together))
        sizes = (counts / (counts / self._together).round().clamp(min=1)).ceil().long()
        rank = torch.arange(len(words), device=words.device) - (counts.cumsum(0) - counts)[words]
        groups = (rank % sizes[words] == 0).cumsum(0) - 1
        shuffled = torch.randperm(int(groups[-1]) + 1, generator=random, device=words.device)
        groups, turn = shuffled[groups].sort(stable=True)
        steps = (groups // self._rows).bincount().tolist()
        for places, own in zip(windows.places[order[turn]].split(steps), groups.split(steps), strict=True):
            batch = windows.at(places)
            if not batch.mask.any():
                continue
            if self.spec.cbow:
                yield len(places) / len(words), cbow(*self._tables, batch, self.spec.exact_cbow)
            else:
                yield len(places) / len(words), skipgram(*self._tables, batch, own % self._rows)
