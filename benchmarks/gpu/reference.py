"""The GPU kernels against what they must equal. Each comparison returns relative errors by name."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmarks.gpu.simulation import SimulatedStep
from w2v.config.limits import BREAK, MAX_GPU_DIM
from w2v.config.settings import Settings
from w2v.kernels.gpu.draws import SKIP, WindowDrawer, Windows
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tile import train_windows
from w2v.kernels.gpu.tuning import Tuning, window_slots
from w2v.kernels.step import Pair, StepSpec, update_counts
from w2v.nn import windows as model_windows
from w2v.nn.tables import padded_dim, table_rows, zero_table
from w2v.nn.windows import Band
from w2v.nn.word2vec import Word2Vec
from w2v.training.fused import step_spec

RATE = 0.5
LOSSES = ("negative_sampling", "sampled_softmax", "nce", "hierarchical_softmax")


@dataclass(frozen=True)
class Case:
    """Random tables and a random text. The vocabulary is tiny, so words repeat within every window."""

    architecture: str = "skipgram"
    gradient: str = "classic"
    dim: int = 37
    window: int = 5
    negatives: int = 5
    words: int = 12
    length: int = 60
    line: int = 8
    """The mean length of a line."""
    band: Band | None = None
    """The offsets that `windows` draws. None is all of them. Rows are counted for all bands together."""
    loss: str = LOSSES[0]
    tied: bool = False
    context: str = "both"

    @property
    def settings(self) -> Settings:
        model = {"architecture": self.architecture, "cbow_gradient": self.gradient, "sample": 0.05}
        model |= {"dim": self.dim, "window": self.window, "tied": self.tied, "context": self.context}
        return Settings.from_dict({"model": model, "loss": {"name": self.loss, "negatives": self.negatives}})

    @property
    def counts(self) -> np.ndarray:
        return 100_000 // np.arange(1, self.words + 1)

    @property
    def spec(self) -> StepSpec:
        return step_spec(self.settings, self.counts)

    def tokens(self, seed: int = 0) -> np.ndarray:
        random = np.random.default_rng(seed)
        tokens = random.choice(self.words, self.length, p=self.counts / self.counts.sum()).astype(np.int32)
        tokens[random.random(self.length) < 1 / self.line] = BREAK
        tokens.flags.writeable = False
        return tokens

    def tables(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        values = torch.randn(2, self.words, self.dim, generator=torch.Generator().manual_seed(0))
        W, V = (zero_table(self.words, self.dim, device).copy_(v / self.dim**0.25) for v in values)
        return W, W if self.tied else V[: table_rows(self.settings.loss, self.words)[1]]

    def windows(self, device: torch.device, totals: torch.Tensor, updates: Pair) -> Windows:
        tokens = torch.tensor(self.tokens(), device=device)
        return WindowDrawer(self.spec, device)(
            tokens,
            0,
            self.length,
            (1 << 62, 3 << 61),
            self.band or (self.spec.bands[0] if self.context != "both" else (-self.window, self.window)),
            totals,
            updates,
            RATE,
        )


def against_autograd(case: Case, device: torch.device, tuning: Tuning, programs: int = 3) -> dict[str, float]:
    """One step on all windows at once, by the kernels and by autograd, on the same windows and noise."""
    totals = torch.zeros(2, dtype=torch.float64, device=device)
    tables = case.tables(device)
    updates = update_counts(*tables, track=True)
    windows = case.windows(device, totals, updates)
    dW, dV = (torch.zeros((len(table), padded_dim(case.dim)), device=device) for table in tables)
    train_windows(
        tables, (dW, dW if case.tied else dV), windows, (RATE, RATE), totals, case.spec, tuning, programs
    )

    def in_models_order(pair: Pair) -> Pair:
        return pair[0], pair[1].flip(0) if case.spec.tree else pair[1]

    model = Word2Vec(case.settings.model, case.settings.loss, case.counts).double()
    model.load_state_dict(dict(zip(("W.weight", "V.weight"), in_models_order(tables), strict=True)))
    loss, predictions = model(*_for_autograd(windows, case))
    gradients = [g.to_dense() for g in torch.autograd.grad(loss, list(model.parameters()))]
    errors = {"loss": _error(totals[0], loss.detach()), "predictions": _error(totals[1], predictions)}
    for name, gradient, change, counted in zip(
        "WV", gradients, in_models_order((dW, dV)), in_models_order(updates), strict=False
    ):
        factors = torch.from_numpy(case.spec.factors)[:, ["WV".index(name)]]
        rates = RATE * factors if len(factors) else RATE
        errors[name] = _error(change, torch.nn.functional.pad(-rates * gradient, (0, dW.shape[1] - case.dim)))
        if not case.band:
            errors["touched"] = errors.get("touched", 0) + _error(counted > 0, gradient.any(1))
    return errors


def against_simulation(case: Case, device: torch.device, tuning: Tuning, calls: int) -> dict[str, float]:
    """Calls of changing length, queued without a wait. At rate 0 their losses depend on no order."""
    step = GpuStep(*case.tables(device), case.spec, True, tuning)
    simulated = SimulatedStep(*case.tables(torch.device("cpu")), case.spec, tuning)
    texts = [replace(case, length=case.length >> (-call % 3)).tokens(call) for call in range(1, calls + 1)]
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        found = torch.stack([step(tokens, (0.0, 0.0), seed) for seed, tokens in enumerate(texts)])
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    expected = torch.stack([simulated(tokens, (0.0, 0.0), seed) for seed, tokens in enumerate(texts)])
    return {"loss": _error(found[:, 0], expected[:, 0]), "predictions": _error(found[:, 1], expected[:, 1])}


def far_rows(device: torch.device, tuning: Tuning) -> dict[str, float]:
    """The same step on rows past cell 2³¹ of a table, and on a small table."""
    case = Case(dim=MAX_GPU_DIM, length=12)
    totals = torch.zeros(2, dtype=torch.float64, device=device)
    windows = case.windows(device, totals, update_counts(*case.tables(device), track=False))

    def changes(first_row: int) -> torch.Tensor:
        """W, V and their targets overlap in one allocation, each shifted by the rows in use."""
        memory = _unwritten(first_row + 4 * case.words, case.dim, device)
        memory[first_row:] = torch.cat([*case.tables(device), memory.new_zeros((2 * case.words, case.dim))])
        W, V, dW, dV = (memory[part * case.words :] for part in range(4))
        outputs = torch.where(windows.outputs == SKIP.value, windows.outputs, windows.outputs + first_row)
        moved = windows._replace(words=windows.words + first_row, outputs=outputs)
        train_windows((W, V), (dW, dV), moved, (RATE, RATE), totals, case.spec, tuning, 1)
        return dW[first_row:].clone()

    return {"changes": _error(changes((1 << 31) // case.dim + 1), changes(0))}


def _unwritten(rows: int, dim: int, device: torch.device) -> torch.Tensor:
    if device.type != "cpu":
        return torch.empty((rows, dim), device=device)
    with tempfile.TemporaryFile() as file:  # sparse: only the pages in use take memory or disk
        return torch.from_numpy(np.memmap(file, np.float32, "w+", shape=(rows, dim)))


def _for_autograd(windows: Windows, case: Case) -> tuple[model_windows.Windows, torch.Tensor]:
    count, width = int(windows.length), window_slots(case.spec)
    words, first, last = (part[:count, None].long().cpu() for part in windows[1:4])
    places = torch.arange(count)[:, None] + torch.tensor(
        [*range(-case.window, 0), *range(1, case.window + 1)]
    )
    mask = (first <= places) & (places <= last)
    context = torch.where(mask, words[places.clamp(0, count - 1), 0], words)
    noise = windows.outputs[: count * width].view(count, width)[:, 1 : case.spec.width].long().cpu()
    # The model skips a noise word that equals the centre word.
    return model_windows.Windows(words[:, 0], context, mask), torch.where(noise == SKIP.value, words, noise)


def _error(found: torch.Tensor, expected: torch.Tensor) -> float:
    found, expected = found.cpu().double(), expected.cpu().double()
    return float((found - expected).abs().max() / expected.abs().max())
