from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

pytest.importorskip("triton")

from benchmarks.gpu.comparisons import LOSSES, against_simulation, far_rows
from benchmarks.gpu.simulation import SimulatedStep
from w2v.config.limits import BREAK, MAX_NEGATIVES, MAX_WINDOW
from w2v.errors import SettingsError
from w2v.kernels.composed import ComposedStep
from w2v.kernels.gpu import tuning as gpu_tuning
from w2v.kernels.gpu.step import GpuStep
from w2v.kernels.gpu.tuning import Tuning
from w2v.kernels.pieces import Pieces
from w2v.kernels.step import StepSpec
from w2v.tables.allocation import initial_tables, zero_table
from w2v.tables.ngrams import Composition
from w2v.training.reference import Case, kernel_errors

PRECISE = Tuning(precision="ieee")
FORMS = [("skipgram", "classic"), ("cbow", "classic"), ("cbow", "exact")]
SHAPES = {
    "odd dim": {},
    "dim 1": {"dim": 1, "length": 30},
    "dim 100": {"dim": 100, "length": 30},
    "dim 300": {"dim": 300, "window": 10, "negatives": 15, "length": 20},
    "dim 1024": {"dim": 1024, "length": 16},
    "two words": {"words": 2, "length": 100},
    "distinct words": {"words": 3000, "length": 30},
    "short lines": {"line": 2},
    "window 1": {"window": 1, "negatives": 1},
    "slots out of step with windows": {"negatives": 6, "line": 1000},
    "context in parts": {"window": 60, "negatives": 2, "dim": 150, "length": 110, "line": 80},
    "largest window": {"window": MAX_WINDOW, "length": 20},
    "window in several tiles": {"negatives": 70, "length": 12},
}


@pytest.mark.parametrize("form", FORMS, ids="-".join)
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_autograd(device, form, shape):
    errors = kernel_errors(Case(*form, **SHAPES[shape]), device, PRECISE)
    assert all(error < 1e-5 for error in errors.values()), errors


@pytest.mark.parametrize("form", FORMS[:2], ids="-".join)
@pytest.mark.parametrize("loss", LOSSES[1:])
@pytest.mark.parametrize("shape", ["odd dim", "context in parts", "window in several tiles"])
def test_the_other_losses_match_autograd(device, form, loss, shape):
    errors = kernel_errors(Case(*form, **SHAPES[shape], loss=loss), device, PRECISE)
    assert all(error < 1e-5 for error in errors.values()), errors


@pytest.mark.parametrize("loss", LOSSES[:3])
def test_a_tied_table_matches_autograd(device, loss):
    errors = kernel_errors(Case(loss=loss, tied=True, length=30), device, PRECISE)
    assert "V" not in errors and all(error < 1e-5 for error in errors.values()), errors


@pytest.mark.parametrize(
    "tuning", [{"slots": 16}, {"slots": 64}, {"most_rows": 16}, {"most_columns": 16}], ids=str
)
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_tuning_changes_no_result(device, architecture, tuning):
    errors = kernel_errors(
        Case(architecture, window=8, length=30, line=30), device, replace(PRECISE, **tuning)
    )
    assert all(error < 1e-5 for error in errors.values()), errors


@pytest.mark.parametrize("band", [(-2, 2), (3, 6), (-9, -8)])
def test_a_band_matches_autograd(device, band):
    errors = kernel_errors(Case(window=9, band=band, line=30, length=40), device, PRECISE)
    assert all(error < 1e-5 for error in errors.values()), errors


def test_rows_past_2_to_the_31_cells(device):
    errors = far_rows(device, PRECISE)
    assert errors["changes"] < 1e-5, errors


@pytest.mark.parametrize(
    ("form", "loss"), [*product(FORMS, LOSSES[:1]), *product(FORMS[:2], LOSSES[1:])], ids=str
)
def test_training_in_place_is_what_the_simulation_does(device, form, loss):
    if device.type == "cuda":
        pytest.skip("On a GPU, a tile's reads may overtake the atomics of the tile before.")
    case, one_program = Case(*form, loss=loss), replace(PRECISE, overlap=1e-9)
    found, expected = case.tables(device), case.tables(device)
    totals = GpuStep(*found, case.spec, False, one_program)(case.tokens(), (0.1, 0.01), 2**64 - 1)
    assert_close(
        totals,
        SimulatedStep(*expected, case.spec, one_program)(case.tokens(), (0.1, 0.01), 2**64 - 1),
        rtol=1e-5,
        atol=0,
    )
    assert_close(found, expected)
    assert not torch.equal(found[0], case.tables(device)[0])


def test_a_wide_window_trains_band_by_band(device):
    case = Case(window=25, length=50, line=40)
    assert len(case.spec.bands) == 3
    errors = against_simulation(case, device, PRECISE, calls=1)
    assert errors["loss"] < 1e-5 and errors["predictions"] == 0, errors
    whole, split = (
        SimulatedStep(*case.tables(torch.device("cpu")), spec, PRECISE)(case.tokens(), (0, 0), 1)[1]
        for spec in (replace(case.spec, given_bands=()), case.spec)
    )
    assert whole == split


def test_a_call_of_several_launches(device):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_tuning, "MOST_LAUNCH_TOKENS", 21)
        errors = against_simulation(Case(), device, PRECISE, calls=3)
    assert errors["loss"] < 1e-5 and errors["predictions"] == 0, errors


@pytest.mark.parametrize("tokens", [[], [BREAK], [3], [1, BREAK, 2, BREAK, BREAK, 3]], ids=str)
def test_nothing_to_predict_changes_nothing(device, tokens):
    case = Case()
    tables = case.tables(device)
    step = GpuStep(*tables, case.spec, track=True)
    totals = step(np.array(tokens, np.int32), (0.1, 0.1), 0)
    assert totals.tolist() == [0, 0] and totals.dtype == torch.float64 and totals.device == device
    assert not torch.stack(step.updates).any()
    assert_close(tables, case.tables(device), rtol=0, atol=0)


@pytest.mark.parametrize(("architecture", "gradient"), [("skipgram", "classic"), ("cbow", "classic")])
def test_updates_are_counted_on_the_changed_rows_if_asked(architecture, gradient, device):
    case = Case(architecture, gradient, words=200, length=30)
    tables, before = case.tables(device), case.tables(device)
    step = GpuStep(*tables, case.spec, track=True)
    _, predictions = step(case.tokens(), (0.1, 0.1), 0)
    assert torch.equal(torch.stack(step.updates) > 0, (torch.stack(tables) != torch.stack(before)).any(2))
    W, V = (float(counts.sum() / (0.1 * 6 * predictions)) for counts in step.updates)
    assert pytest.approx(1, rel=1e-5) == W and 0.9 < V <= 1.00001  # noise that is the centre word is skipped
    assert list(map(len, GpuStep(*tables, case.spec, track=False).updates)) == [0, 0]


@pytest.mark.parametrize("cbow", [False, True])
def test_learns_planted_classes(device, cbow):
    classes, size, lines = 4, 5, 100
    words, random = classes * size, np.random.default_rng(0)
    text = size * random.integers(classes, size=(lines, 1)) + random.integers(size, size=(lines, 9))
    text[:, -1] = BREAK
    W, V = initial_tables((words, words), 20, 0, device)
    step = GpuStep(W, V, StepSpec(cbow, 3, 3, np.ones(words), np.full(words, 1 / words)), track=False)
    first, second = (step(half.ravel().astype(np.int32), (0.1, 0.1), 0) for half in np.split(text, 2))
    assert second[0] / second[1] < first[0] / first[1]
    unit = torch.nn.functional.normalize(W.cpu())
    nearest = (unit @ unit.T).topk(size).indices
    assert torch.equal(nearest // size, (torch.arange(words) // size)[:, None].expand(-1, size))


@pytest.mark.parametrize("too_much", [{"window": MAX_WINDOW + 1}, {"negatives": MAX_NEGATIVES + 1}], ids=str)
def test_refuses_shapes_past_the_limits(too_much):
    case = Case()
    with pytest.raises(SettingsError, match="takes a window of up to"):
        GpuStep(*case.tables(torch.device("cpu")), replace(case.spec, **too_much), track=False)


@pytest.mark.parametrize("context", ["left", "right", "line"])
@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_other_contexts_match_autograd(device, architecture, context):
    errors = kernel_errors(Case(architecture, words=300, length=30, line=4, context=context), device, PRECISE)
    assert all(error < 1e-5 for error in errors.values()), errors


def test_subwords_and_frozen_inputs_around_the_gpu_step(device):
    case, composition = Case(length=30), Composition.of(np.arange(12) % 3, np.ones(12, int))
    lr_factors = np.float32([[0, 1] if word == 0 else [1, 0] for word in range(12)])
    spec, (composed, V) = replace(case.spec, lr_factors=lr_factors), case.tables(device)
    table = zero_table(15, case.dim, device).copy_(torch.cat([composed, V[:3]]))
    inner = GpuStep(composed, V, spec, True, PRECISE)
    frozen_rows = np.array([0, 12])  # the first word's row, and that of its n-gram
    pieces = Pieces.of(composition, spec, case.counts, 0.1, frozen_rows=frozen_rows)
    step, before = ComposedStep(inner, composed, table, pieces), (table.clone(), V.clone())
    step(case.tokens(), (0.1, 0.1), 0)
    moved = [(new != old).any(1).cpu() for new, old in zip((table, V), before, strict=True)]
    assert moved[0][[0, 12, 1, 13]].tolist() == [False, False, True, True]
    assert moved[1].nonzero().tolist() == [[0]]
    assert all(
        torch.equal(changed_rows, updates.cpu() > 0)
        for changed_rows, updates in zip(moved, step.updates, strict=True)
    )
