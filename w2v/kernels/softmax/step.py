"""The `Step` for full softmax. It decides which windows make up each step of the optimizer."""

from collections.abc import Iterator

import numpy as np
import torch

from w2v.kernels.cpu.mean_softmax import MeanSoftmax
from w2v.kernels.softmax.adagrad import DampedAdagrad
from w2v.kernels.softmax.gradients import Gradients, cbow, cbow_by_words, skipgram
from w2v.kernels.step import Step, StepSpec
from w2v.nn.windows import WindowsOf, subsample

SHARING_VOCABULARIES = 5000, 12_500
SHARING_MULTIPLES = 0.5, 1.25
"""In skip-gram, m·√c of a word's c windows in a run share one row of H, the matrix of hidden vectors. The
multiple m rises with the vocabulary's size between these two points, since each row then costs more."""
MOST_ROWS_ON_CPU = 512
MOST_ROWS_ON_GPU = 4096
"""These two are the most rows of H in one step of the optimizer, unless it uses `MeanSoftmax`."""
LEAST_STEPS = 100
"""The fewest steps of the optimizer in a run."""
MOST_CELLS = 1 << 26
"""The most numbers in one step's scores, or in its windows."""
LEAST_CBOW_STEPS = 48
"""The fewest steps in a run with `MeanSoftmax`, which saves more the longer its steps are."""
MOST_WINDOWS_PER_WORD = 10
"""A step with `MeanSoftmax` has at most this many windows for each word of the vocabulary."""
WIDEST_MEAN_WINDOW = 32
"""The widest window for `MeanSoftmax`. The scores of a wider one would not stay in the cache."""


class SoftmaxStep(Step):
    """Trains with full softmax and `DampedAdagrad`. `counts` and `epochs` decide the size of its steps."""

    def __init__(
        self, W: torch.Tensor, V: torch.Tensor, spec: StepSpec, counts: np.ndarray, epochs: int, track: bool
    ) -> None:
        self.spec = spec
        self._tables = W, V
        windows = counts * spec.keep * epochs  # each word's windows in the whole run
        self._keep = torch.from_numpy(spec.keep).to(W)
        shares = torch.from_numpy(windows / windows.sum()).to(W)
        self.lr_factors = torch.tensor(spec.lr_factors, device=W.device)
        self.optimizer = DampedAdagrad(W, V, shares, spec.cbow, track, self.lr_factors)
        self.updates = self.optimizer.updates

        most_rows = MOST_ROWS_ON_CPU if W.is_cpu else MOST_ROWS_ON_GPU
        most_rows = min(most_rows, MOST_CELLS // max(len(V), 2 * spec.window * W.shape[1]))
        largest_group = 1 if spec.cbow else max(1, MOST_CELLS // (16 * max(1, most_rows) * spec.window))
        multiple = np.interp(len(V), SHARING_VOCABULARIES, SHARING_MULTIPLES)
        group_sizes = np.clip(multiple * np.sqrt(windows), 1, largest_group).astype(np.int64)
        self._group_sizes = torch.from_numpy(group_sizes).to(W.device)
        rows = min((windows / group_sizes).sum() / LEAST_STEPS, most_rows)

        self._kernel = None
        is_symmetric = sum(spec.bands[0]) == 0
        if spec.cbow and W.is_cpu and spec.window <= WIDEST_MEAN_WINDOW and is_symmetric:
            all_scores_fit = len(W) * len(V) <= MOST_CELLS
            most_windows = MOST_WINDOWS_PER_WORD * len(W) if all_scores_fit else MOST_CELLS // len(V)
            rows = min(windows.sum() / LEAST_CBOW_STEPS, most_windows)
            self._kernel = MeanSoftmax(min(len(W), int(rows) + 1 + 2 * spec.window), len(V), spec.exact_cbow)
        self._rows_per_step = max(1, int(rows))

    def __call__(self, tokens: np.ndarray, lr_range: tuple[float, float], seed: int) -> torch.Tensor:
        spec = self.spec
        device = self._keep.device
        random = torch.Generator(device).manual_seed(seed)
        kept = subsample(torch.from_numpy(tokens.astype(np.int64)).to(device), self._keep, random)
        reach = torch.randint(1, spec.reach + 1, kept.shape, generator=random, device=device)
        windows = WindowsOf(kept, reach, spec.bands[0])
        totals = torch.zeros(2, dtype=torch.float64, device=device)
        if not len(windows.places):
            return totals
        steps = self._in_order(windows, self._kernel) if self._kernel else self._shuffled(windows, random)
        first_lr, last_lr = lr_range
        done = 0.0
        for share, gradients in steps:
            self.optimizer(gradients, first_lr + (last_lr - first_lr) * (done + share / 2))
            totals = totals + gradients.totals
            done += share
        return totals

    def optimizer_state(self) -> dict[str, torch.Tensor]:
        W_sums, V_sums = self.optimizer.sums
        return {"W.sum": W_sums} if V_sums is W_sums else {"W.sum": W_sums, "V.sum": V_sums}

    def _in_order(self, windows: WindowsOf, kernel: MeanSoftmax) -> Iterator[tuple[float, Gradients]]:
        """Yield each step's share of the windows, and its gradients, in the order of the text.

        Each gradient is computed only when it is asked for, and so sees the steps before it.
        """
        steps = -(-len(windows.tokens) // self._rows_per_step)
        for places in torch.arange(len(windows.tokens)).tensor_split(steps):
            text = windows.padded[places[0] : places[-1] + 2 * self.spec.window + 1]
            yield 1 / steps, cbow_by_words(*self._tables, text, windows.at(places), kernel)

    def _shuffled(self, windows: WindowsOf, random: torch.Generator) -> Iterator[tuple[float, Gradients]]:
        """Yield what `_in_order` does, after cutting each word's windows into groups and shuffling those."""
        words, order = windows.tokens[windows.places].sort(stable=True)
        counts = words.bincount(minlength=len(self._group_sizes))
        sizes = (counts / (counts / self._group_sizes).round().clamp(min=1)).ceil().long()
        rank = torch.arange(len(words), device=words.device) - (counts.cumsum(0) - counts)[words]
        groups = (rank % sizes[words] == 0).cumsum(0) - 1
        shuffled = torch.randperm(int(groups[-1]) + 1, generator=random, device=words.device)
        groups, shuffled_order = shuffled[groups].sort(stable=True)
        steps = (groups // self._rows_per_step).bincount().tolist()
        for places, step_groups in zip(
            windows.places[order[shuffled_order]].split(steps), groups.split(steps), strict=True
        ):
            batch = windows.at(places)
            if not batch.mask.any():
                continue
            if self.spec.cbow:
                gradients = cbow(*self._tables, batch, self.spec.exact_cbow)
            else:
                gradients = skipgram(*self._tables, batch, step_groups % self._rows_per_step)
            yield len(places) / len(words), gradients
