from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch

from benchmarks.gpu.bundle import Bundle
from benchmarks.gpu.simulation import SimulatedStep
from benchmarks.gpu.staleness import compare
from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.kernels.gpu.launches import MOST_WINDOWS, Planner, stretches
from w2v.kernels.gpu.tuning import TileShape, Tuning, launch_tokens
from w2v.kernels.step import StepSpec
from w2v.tables.allocation import zero_table


def uniform_spec(words):
    return StepSpec(False, 5, 5, np.ones(words), np.full(words, 1 / words))


def test_crowding_is_the_spectral_norm_of_the_expected_updates():
    tokens = np.repeat(np.arange(4), [400, 300, 200, 100])
    spec = replace(uniform_spec(4), keep=np.array([0.25, 1, 1, 1]), noise=np.array([0.1, 0.2, 0.3, 0.4]))
    q = np.array([100, 300, 200, 100]) / 700
    expected = np.linalg.norm(6 * np.outer(q, q + 5 * spec.noise), 2)
    assert Planner(spec, Tuning()).crowding(tokens) == pytest.approx(expected)


def test_the_bound_follows_vocabulary_and_learning_rate():
    def bound(words, lr):
        return Planner(uniform_spec(words), Tuning()).windows_in_flight(np.arange(10_000) % words, lr)

    assert bound(1000, 0.025) == pytest.approx(10 * bound(100, 0.025), rel=0.02)
    assert bound(1000, 0.025) == pytest.approx(10 * bound(1000, 0.25), rel=0.02)
    assert bound(1000, 0.0) == bound(1000, 1e-9) == MOST_WINDOWS


def test_a_frequent_word_lowers_the_bound_under_uniform_noise():
    planner, tokens = Planner(uniform_spec(50_000), Tuning()), np.arange(50_000)
    skewed = np.where(tokens % 4 == 0, 0, tokens)
    assert planner.windows_in_flight(skewed, 0.025) < planner.windows_in_flight(tokens, 0.025) / 10


def test_launches_share_out_the_tokens_and_the_learning_rate():
    spec = replace(uniform_spec(2), negatives=1000)
    tokens = np.zeros(3 * launch_tokens(spec), np.int32)
    launches = list(Planner(spec, Tuning()).launches(tokens, (0.3, 0.0), 1))
    assert np.allclose([launch.lr_range for launch in launches], [(0.3, 0.2), (0.2, 0.1), (0.1, 0.0)])
    assert [launch.programs for launch in launches] == [1, 1, 1]
    assert len({seed for launch in launches for seed in launch.seeds}) == 6


def test_stretches_end_at_line_ends_where_they_can():
    tokens = np.zeros(250, np.int32)
    tokens[[10, 70, 80]] = BREAK
    assert list(stretches(tokens, 100)) == list(pairwise([0, 81, 181, 250]))


@pytest.mark.parametrize("negatives", [1, 2, 5, 6, 15, 40])
@pytest.mark.parametrize("window", [1, 5, 6, 13])
def test_a_tile_said_to_hold_its_whole_context_does(window, negatives):
    shape = TileShape.choose(128, replace(uniform_spec(2), window=window, negatives=negatives), Tuning())
    starts = np.arange(100) * shape.slots
    most = ((starts + shape.slots - 1) // shape.width - starts // shape.width).max() + 1 + 2 * window
    assert shape.whole_context == (most <= shape.rows)


def test_tile_sides_are_checked():
    with pytest.raises(SettingsError, match="power of two"):
        Tuning(slots=48)


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_the_bound_keeps_a_tiny_vocabulary_from_diverging(architecture):
    counts = 10_000 // np.arange(1, 31)
    ids = np.random.default_rng(0).choice(30, 20_000, p=counts / counts.sum()).astype(np.int32)
    bundle = Bundle(ids, list(map(str, range(30))), counts, len(ids), [])
    settings = Settings().changed(
        {"model.architecture": architecture, "model.dim": 16, "model.sample": 0, "train.epochs": 3}
    )
    cpu, bounded, unbounded = (
        run["final_loss"] for run in compare(bundle, settings, [0, Tuning.overlap, 64])
    )
    assert bounded == pytest.approx(cpu, rel=0.02)
    assert not unbounded < 2 * cpu


def test_simulated_programs_miss_each_others_changes():
    """V starts at zero, so W can only change in a tile that sees another's change to V."""

    def W_changes(overlap):
        W, V = (zero_table(10, 16, torch.device("cpu")) for _ in range(2))
        step = SimulatedStep(W.fill_(1), V, uniform_spec(10), Tuning(overlap=overlap))
        step(np.arange(100, dtype=np.int32) % 10, (0.025, 0.025), 0)
        assert V.any()
        return bool((W != 1).any())

    assert W_changes(overlap=0.5) and not W_changes(overlap=100)
