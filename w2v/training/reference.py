"""One step on a device, against the same step by the plain formulas of `w2v.nn` in float64 on the CPU.

Each comparison returns relative errors by name. The self-test, the GPU check and the tests all use them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from w2v.config.limits import BREAK, padded_dim
from w2v.config.settings import Settings
from w2v.kernels.gpu.tuning import Tuning, window_slots
from w2v.kernels.softmax import gradients as softmax_gradients
from w2v.kernels.step import Pair, StepSpec, update_counts
from w2v.nn.bands import Band
from w2v.nn.windows import Windows, WindowsOf
from w2v.nn.word2vec import Word2Vec
from w2v.tables.allocation import table_rows, zero_table
from w2v.training.fused import step_spec
from w2v.training.lexicon import Lexicon

if TYPE_CHECKING:
    from w2v.kernels.gpu.draws import Windows as DrawnWindows

RATE = 0.5
"""The learning rate of the step that is compared."""
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Case:
    """One test case: a model's settings, with random tables and a random text to train them on.

    The default vocabulary is tiny, so that words repeat within a window.
    """

    architecture: str = "skipgram"
    gradient: str = "classic"
    """The value of `model.cbow_gradient`."""
    dim: int = 37
    window: int = 5
    negatives: int = 5
    words: int = 12
    """The size of the vocabulary."""
    length: int = 60
    """The number of ids in the text, line breaks included."""
    line: int = 8
    """The mean length of a line."""
    band: Band | None = None
    """The offsets that `windows` draws. None is all of them. Rows are counted for all bands together."""
    loss: str = "negative_sampling"
    tied: bool = False
    context: str = "both"
    engine: str = "fused"
    optimizer: str = "auto"
    subwords: bool = False

    @property
    def settings(self) -> Settings:
        model = {"architecture": self.architecture, "cbow_gradient": self.gradient, "sample": 0.05}
        model |= {"dim": self.dim, "window": self.window, "tied": self.tied, "context": self.context}
        model |= {"max_n": 4 if self.subwords else 0}
        loss = {"name": self.loss, "negatives": self.negatives}
        train = {"engine": self.engine, "optimizer": self.optimizer, "epochs": 1}
        return Settings.from_dict({"model": model, "loss": loss, "train": train})

    @property
    def counts(self) -> np.ndarray:
        return 100_000 // np.arange(1, self.words + 1)

    @property
    def spec(self) -> StepSpec:
        return step_spec(self.settings, Lexicon.of_counts(self.settings, self.counts))

    def tokens(self, seed: int = 0) -> np.ndarray:
        random = np.random.default_rng(seed)
        tokens = random.choice(self.words, self.length, p=self.counts / self.counts.sum()).astype(np.int32)
        tokens[random.random(self.length) < 1 / self.line] = BREAK
        tokens.flags.writeable = False
        return tokens

    def tables(self, device: torch.device) -> Pair:
        values = torch.randn(2, self.words, self.dim, generator=torch.Generator().manual_seed(0))
        W, V = (zero_table(self.words, self.dim, device).copy_(v / self.dim**0.25) for v in values)
        return W, W if self.tied else V[: table_rows(self.settings.loss, self.words)[1]]

    def windows(self, device: torch.device, totals: torch.Tensor, updates: Pair) -> DrawnWindows:
        """Draw the text's windows and noise words, as the GPU's kernels do.

        This adds the number of predictions to `totals[1]`, and each row's updates to `updates`.
        """
        from w2v.kernels.gpu.draws import WindowDrawer  # imports Triton

        tokens, seeds = torch.tensor(self.tokens(), device=device), (1 << 62, 3 << 61)
        whole_window = (-self.window, self.window) if self.context == "both" else self.spec.bands[0]
        draw = WindowDrawer(self.spec, device)
        return draw(tokens, 0, self.length, seeds, self.band or whole_window, totals, updates, RATE)


def kernel_errors(case: Case, device: torch.device, tuning: Tuning, programs: int = 3) -> dict[str, float]:
    """The relative errors of one step of the Triton kernels, on all the windows at once.

    The keys are `loss`, `predictions`, `W`, and `V` unless the case is tied. Without a band, `touched` says
    whether the wrong rows were counted as updated. `programs` is the number of Triton programs to launch.
    """
    from w2v.kernels.gpu.tile import train_windows  # imports Triton

    totals = torch.zeros(2, dtype=torch.float64, device=device)
    tables = case.tables(device)
    updates = update_counts(*tables, track=True)
    windows = case.windows(device, totals, updates)
    dW, dV = (torch.zeros((len(table), padded_dim(case.dim)), device=device) for table in tables)
    targets = dW, dW if case.tied else dV
    train_windows(tables, targets, windows, (RATE, RATE), totals, case.spec, tuning, programs)

    def in_models_order(pair: Pair) -> Pair:
        """The kernel has a tree's root in the first row of V, and the model in the last."""
        return pair[0], pair[1].flip(0) if case.spec.tree else pair[1]

    loss, predictions, gradients = _by_formula(case, in_models_order(tables), *_undrawn(windows, case))
    errors = {"loss": relative_error(totals[0], loss), "predictions": relative_error(totals[1], predictions)}
    changes, counted = in_models_order((dW, dV)), in_models_order(updates)
    factors = torch.from_numpy(case.spec.lr_factors)
    for table, gradient in enumerate(gradients):
        rates = RATE * factors[:, [table]] if len(factors) else RATE
        expected = torch.nn.functional.pad(-rates * gradient, (0, dW.shape[1] - case.dim))
        errors["WV"[table]] = relative_error(changes[table], expected)
        if not case.band:
            errors["touched"] = errors.get("touched", 0) + relative_error(counted[table] > 0, gradient.any(1))
    return errors


def torch_errors(case: Case, device: torch.device) -> dict[str, float]:
    """The errors of one step that torch computes on the device: fused full softmax's, or autograd's."""
    noise = torch.randint(
        case.words, (case.length, case.negatives), generator=torch.Generator().manual_seed(0)
    )
    on_cpu, on_device = _whole_windows(case, CPU), _whole_windows(case, device)
    noise = noise[: len(on_cpu.centre)]
    loss, _, gradients = _by_formula(case, case.tables(CPU), on_cpu, noise)
    if case.engine == "fused":
        found_loss, found = _by_softmax_step(case, case.tables(device), on_device)
    else:
        found_loss, _, found = _by_formula(case, case.tables(CPU), on_device, noise.to(device), torch.float32)
    errors = {name: relative_error(*pair) for name, *pair in zip("WV", found, gradients, strict=False)}
    return errors | {"loss": relative_error(found_loss, loss)}


def relative_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """The largest difference, as a share of the largest expected value."""
    found, expected = found.cpu().double(), expected.cpu().double()
    return float((found - expected).abs().max() / expected.abs().max())


def _by_formula(
    case: Case, tables: Pair, windows: Windows, noise: torch.Tensor, dtype: torch.dtype = torch.float64
) -> tuple[torch.Tensor, torch.Tensor, list[torch.Tensor]]:
    """The loss, the number of predictions and each table's gradient, on the device of the windows."""
    model = Word2Vec(case.settings.model, case.settings.loss, case.counts)
    model.load_state_dict({"W.weight": tables[0].cpu(), "V.weight": tables[1].cpu()})
    loss, predictions = model.to(windows.centre.device, dtype)(windows, noise)
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    return loss.detach(), predictions, [gradient.to_dense() for gradient in gradients]


def _by_softmax_step(case: Case, tables: Pair, windows: Windows) -> tuple[torch.Tensor, list[torch.Tensor]]:
    """The loss and each table's gradient, as the fused engine has them for full softmax."""
    W, V = tables
    if case.architecture == "cbow":
        found = softmax_gradients.cbow(W, V, windows, case.gradient == "exact")
    else:
        found = softmax_gradients.skipgram(W, V, windows, torch.arange(len(windows.centre), device=W.device))
    dW = torch.zeros_like(W).index_add_(0, found.rows, found.W)
    return found.totals[0], [dW + found.V] if case.tied else [dW, found.V]


def _whole_windows(case: Case, device: torch.device) -> Windows:
    """Each word's window at its full width. A word that is alone on its line has none."""
    tokens, reach = torch.tensor(case.tokens(), device=device).long(), min(case.window, case.length)
    windows = WindowsOf(tokens, torch.full_like(tokens, reach), (-reach, reach))
    return windows.at(windows.places[windows.at(windows.places).mask.any(1)])


def _undrawn(drawn: DrawnWindows, case: Case) -> tuple[Windows, torch.Tensor]:
    """The kernels' windows and noise words, in the form that the formulas take."""
    from w2v.kernels.gpu.draws import SKIP

    count, width, reach = int(drawn.length), window_slots(case.spec), min(case.window, case.length)
    words, first, last = (part[:count, None].long().cpu() for part in (drawn.words, drawn.first, drawn.last))
    places = torch.arange(count)[:, None] + torch.tensor([*range(-reach, 0), *range(1, reach + 1)])
    mask = (first <= places) & (places <= last)
    context = torch.where(mask, words[places.clamp(0, count - 1), 0], words)
    noise = drawn.outputs[: count * width].view(count, width)[:, 1 : case.spec.width].long().cpu()
    # The formulas skip a noise word that equals the centre word.
    return Windows(words[:, 0], context, mask), torch.where(noise == SKIP.value, words, noise)
