from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("triton")

from benchmarks.gpu.simulation import SKIP, Drawn, draw_windows
from w2v.config.limits import BREAK
from w2v.kernels.cpu.draws import alias_table, thresholds
from w2v.kernels.gpu.draws import WindowDrawer
from w2v.kernels.step import StepSpec

SEEDS = (1 << 62) + 5, (1 << 63) - 1
SPEC = StepSpec(False, 4, 3, keep=np.array([0.1, 0.5, 1, 1]), noise=np.array([0.5, 0.3, 0.15, 0.05]))


def draw(tokens, spec, device, start=0):
    totals, updates = torch.zeros(2, dtype=torch.float64), torch.zeros(0)
    staged = torch.tensor(tokens, dtype=torch.int32, device=device)
    windows = WindowDrawer(spec, device)(
        staged, start, len(tokens), SEEDS, spec.bands[-1], totals.to(device), (updates.to(device),) * 2, 0.0
    )
    count = int(windows.length)
    outputs = windows.outputs[: count * (1 + spec.negatives)]
    return Drawn(*(part[:count].cpu().numpy() for part in windows[1:4]), outputs.cpu().numpy())


def test_draws_follow_their_distributions(device):
    tokens = np.tile(np.arange(4), 4000)
    words, first, last, outputs = draw(tokens, SPEC, device)
    assert_allclose(np.bincount(words) / 4000, SPEC.keep, atol=0.025)

    inner = np.arange(SPEC.window, len(words) - SPEC.window)
    assert_array_equal(inner - first[inner], last[inner] - inner)
    assert_allclose(np.bincount(last[inner] - inner) / len(inner), [0, 0.25, 0.25, 0.25, 0.25], atol=0.015)

    outputs = outputs.reshape(-1, 4)
    assert_array_equal(outputs[:, 0], words)
    assert not (outputs[:, 1:] == words[:, None]).any()
    noise = np.where(outputs[:, 1:] == SKIP, words[:, None], outputs[:, 1:])
    assert_allclose(np.bincount(noise.ravel()) / noise.size, SPEC.noise, atol=0.01)


def test_windows_fill_their_line_and_never_leave_it(device):
    lengths = np.random.default_rng(0).integers(0, 12, 600)
    tokens = np.concatenate([[line] * length + [BREAK] for line, length in enumerate(lengths)])[:-1]
    spec = StepSpec(False, 1 << 30, 1, keep=np.full(600, 0.7), noise=np.ones(600))
    words, first, last, outputs = draw(tokens, spec, device)
    assert_array_equal(first, np.searchsorted(words, words, "left"))
    assert_array_equal(last, np.searchsorted(words, words, "right") - 1)
    assert (first == last).any()
    assert_array_equal(outputs[::2] == SKIP, first == last)


@pytest.mark.parametrize(
    ("length", "band"), [(1023, (-4, 4)), (1024, (-1, 1)), (1025, (2, 3)), (2500, (-4, -4))]
)
def test_the_simulation_makes_the_same_draws(device, length, band):
    tokens = np.random.default_rng(length).integers(BREAK, 4, 3 + length, dtype=np.int32)
    expected = draw_windows(
        tokens[3:], thresholds(SPEC.keep), alias_table(SPEC.noise), SPEC.window, 4, False, SEEDS, band
    )
    for found, wanted in zip(
        draw(tokens, replace(SPEC, given_bands=(band,)), device, start=3), expected, strict=True
    ):
        assert_array_equal(found, wanted)
