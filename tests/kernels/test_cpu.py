import mmap
import re
import sys
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch

from tests.planted import planted_stream
from w2v.config.settings import Settings
from w2v.kernels.cpu.draws import look_up, walk_paths
from w2v.kernels.cpu.simd import Shape, compiled
from w2v.kernels.cpu.step import CHUNK, NODES, CpuStep, Scratch, train_windows
from w2v.kernels.step import StepSpec
from w2v.nn.windows import Windows, batches
from w2v.nn.word2vec import Word2Vec
from w2v.tables.allocation import initial_tables, padded
from w2v.training.fused import step_spec
from w2v.training.lexicon import Lexicon

CPU, NONE = torch.device("cpu"), np.zeros(0, np.float32)


def run_windows(W, V, spec, tokens, reach, noise, lr, lanes=16):
    outputs = NODES[lanes] if spec.tree else spec.width
    shape = Shape(
        W.stride(0), outputs, spec.cbow, lanes, outputs - 1, spec.loss.name, bool(len(spec.lr_factors))
    )
    width, kept = -(-spec.width // outputs) * outputs, tokens.astype(np.int32)
    scratch = Scratch.allocate(shape, spec.window, width)
    scratch.kept[: len(tokens)], scratch.reach[: len(tokens)] = tokens, reach
    if spec.tree:
        walk_paths(spec.tree.links, kept, width, scratch.outputs, scratch.offsets_or_sides, scratch.lengths)
    else:
        scratch.outputs[: len(tokens) * width] = np.column_stack([np.maximum(tokens, 0), noise]).ravel()
        look_up(spec.offsets, scratch.outputs[: len(tokens) * width], scratch.offsets_or_sides)
    tables, how = (
        (padded(W), padded(V), NONE, NONE, spec.lr_factors),
        (spec.bands[0], lr, spec.cbow, spec.cbow_divides),
    )
    train_windows(shape, *tables, len(tokens), width, *how, scratch)
    return scratch.totals


CBOW, EXACT = {"model.architecture": "cbow"}, {"model.architecture": "cbow", "model.cbow_gradient": "exact"}
SAMPLED, NCE, TREE = ({"loss.name": name} for name in ("sampled_softmax", "nce", "hierarchical_softmax"))
TIED = {"model.tied": True}


@pytest.mark.parametrize(
    ("changes", "dim", "window", "negatives", "lanes", "band"),
    [
        ({}, 128, 5, 5, 16, None),
        ({}, 100, 12, 16, 16, None),
        ({}, 1, 1, 1, 16, None),
        ({}, 300, 3, 12, 8, None),
        ({}, 128, 9, 5, 16, (3, 7)),
        ({}, 128, 9, 5, 16, (-4, -2)),
        (TIED, 128, 5, 5, 16, None),
        (CBOW, 128, 5, 5, 16, None),
        (EXACT, 128, 5, 5, 16, None),
        (EXACT, 150, 7, 20, 8, None),
        (SAMPLED, 20, 5, 18, 16, None),
        (SAMPLED | TIED, 20, 5, 18, 16, None),
        (SAMPLED | CBOW, 20, 5, 7, 8, None),
        (NCE, 20, 5, 9, 8, None),
        (NCE | EXACT | TIED, 20, 5, 5, 16, None),
        (TREE, 20, 5, 5, 16, None),
        (TREE | CBOW, 20, 5, 5, 8, None),
    ],
    ids=str,
)
def test_kernel_takes_the_autograd_models_steps(changes, dim, window, negatives, lanes, band):
    """Twelve words, so windows repeat them and the noise often hits the centre. Paths have 1 to 11 nodes.

    A repeated word's second change starts from its first, which differs from autograd by the square of `lr`.
    """
    random, counts, lr = np.random.default_rng(0), 2 ** np.arange(12, 0, -1), 0.0001
    tokens = np.where(random.random(90) < 0.12, -1, random.integers(12, size=90))
    reach, noise = random.integers(1, window + 1, 90), random.integers(12, size=(90, negatives))
    sizes = {"model.dim": dim, "model.window": window, "loss.negatives": negatives, "model.sample": 1e-4}
    settings, band = Settings().changed(changes | sizes), band or (-window, window)
    spec = replace(step_spec(settings, Lexicon.of_counts(settings, counts)), given_bands=(band,))
    model = Word2Vec(settings.model, settings.loss, counts).double()
    tables = initial_tables([len(parameter) for parameter in model.parameters()], dim, 0, CPU)
    orders = [torch.arange(len(table)) for table in tables]
    orders[-1] = orders[-1].flip(0) if spec.tree else orders[-1]  # the kernel has the root first
    for table, parameter, order in zip(tables, model.parameters(), orders, strict=True):
        table.copy_(torch.from_numpy(random.normal(0, dim**-0.25, table.shape)))
        parameter.data.copy_(table[order])

    before = [table.clone() for table in tables]
    totals = run_windows(tables[0], tables[-1], spec, tokens, reach, noise, lr, lanes)

    (windows,) = batches(torch.from_numpy(tokens), torch.from_numpy(reach), band, 1)
    optimizer, expected = torch.optim.SGD(model.parameters(), lr), np.zeros(2)
    for i, window_noise in enumerate(torch.from_numpy(noise[tokens >= 0])):
        one = Windows(windows.centre[[i]], windows.context[[i]], windows.mask[[i]])
        loss, predictions = model(one, window_noise[None])
        optimizer.zero_grad()
        loss.backward()
        for parameter in model.parameters() if len(spec.lr_factors) else ():
            parameter.grad = parameter.grad.to_dense() * torch.from_numpy(spec.lr_factors)[:, :1]
        optimizer.step()
        expected += loss.item(), predictions.item()
    np.testing.assert_allclose(totals, expected, rtol=5e-4)
    for table, old, parameter, order in zip(tables, before, model.parameters(), orders, strict=True):
        change = parameter.detach()[order] - old
        np.testing.assert_allclose(table - old, change, atol=0.005 * float(change.abs().max()))
        assert not padded(table)[:, dim:].any()


@pytest.mark.parametrize(("dim", "lanes", "cbow"), [(100, 16, False), (13, 8, False), (139, 16, True)])
def test_rows_without_padding_train_as_padded_ones_do(dim, lanes, cbow):
    """Odd rows are in no window, so a store past the end of an even row would show in them."""
    random = np.random.default_rng(dim)
    tables = initial_tables((40, 40), dim, 0, CPU)
    for table in tables:
        table.copy_(torch.from_numpy(random.normal(0, 0.3, table.shape)))
        table[1::2] = 1000
    tight = [table.contiguous() for table in tables]
    tokens, noise = 2 * random.integers(20, size=90), 2 * random.integers(20, size=(90, 5))
    spec = StepSpec(cbow, 9, 5, NONE, NONE)
    totals = [run_windows(*pair, spec, tokens, 9, noise, 0.01, lanes) for pair in (tables, tight)]
    np.testing.assert_allclose(*totals, rtol=1e-5)
    torch.testing.assert_close(tight, list(tables))


def test_summed_cbow_scores_the_sum_and_divides_the_error():
    W, V = initial_tables((6, 6), 32, 0, CPU)
    V.copy_(torch.from_numpy(np.random.default_rng(0).normal(size=(6, 32))))
    old_W, old_V = W.clone(), V.clone()
    spec = StepSpec(True, 2, 1, NONE, NONE, summed_cbow=True)
    run_windows(W, V, spec, np.arange(5), np.array([0, 0, 2, 0, 0]), np.full((5, 1), 5), 0.1)
    context, outputs = [0, 1, 3, 4], [2, 5]
    hidden = old_W[context].sum(0)
    steps = 0.1 * (torch.tensor([1, 0]) - (old_V[outputs] @ hidden).sigmoid())
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(V[outputs], old_V[outputs] + steps[:, None] * hidden, **close)
    torch.testing.assert_close(W[context], old_W[context] + steps @ old_V[outputs] / 4, **close)


@pytest.mark.parametrize("lanes", [8, 16])
def test_every_context_word_meets_the_outputs_as_they_were_before_the_step(lanes):
    """V starts at zero, so the first window must leave W as it is, however many blocks its context has."""
    W, V = initial_tables((40, 40), 32, 0, CPU)
    before, spec = W.clone(), StepSpec(False, 12, 5, np.ones(40), np.ones(40))
    tokens, reach = np.arange(25), np.where(np.arange(25) == 12, 12, 0)
    totals = run_windows(W, V, spec, tokens, reach, np.tile(np.arange(30, 35), (25, 1)), 0.5, lanes)
    assert totals[1] == 24 and torch.equal(W, before)
    torch.testing.assert_close(V[12], 0.25 * (before[:25].sum(0) - before[12]))


def step_on(words, threads=1, window=5, keep=1.0, track=False, **changes):
    tables = initial_tables((words, words), 128, 0, CPU)
    spec = StepSpec(False, window, 5, np.full(words, keep), np.arange(words) < 50)
    return tables, CpuStep(*tables, replace(spec, **changes), threads, track)


@pytest.mark.parametrize("threads", [1, 3])
def test_chunks_cut_no_window_and_drop_no_token(threads):
    ids, counts = planted_stream(2 * CHUNK)
    _, step = step_on(len(counts), threads, window=1)
    assert step(ids, (0.01, 0.01), 0)[1] == 2 * CHUNK * 18


def test_window_sizes_are_uniform_and_subsampling_keeps_its_share():
    _, step = step_on(60, keep=0.25)
    pairs = step(np.arange(200_000, dtype=np.int32) % 60, (0.0, 0.0), 0)[1]
    assert pairs / 200_000 == pytest.approx(0.25 * 6, rel=0.02)


def test_the_loss_is_true_and_keeps_its_precision():
    """With V at zero each score is zero. No noise word is among the tokens, so none is skipped."""
    _, step = step_on(100)
    loss, pairs = step(50 + np.arange(6_000_000, dtype=np.int32) % 50, (0.0, 0.0), 0).tolist()
    assert loss > 2**27
    assert loss / pairs == pytest.approx(6 * np.log(2), rel=2e-4)


@pytest.mark.parametrize("changes", [{}, {"cbow": True}, {"noise_uses": 5}])
def test_updates_are_counted_on_every_changed_row(changes):
    tables, step = step_on(500, track=True, **changes)
    before = [table.clone() for table in tables]
    _, predictions = step(100 + np.arange(30_000, dtype=np.int32) % 30, (0.05, 0.05), 0)
    for table, old, updates in zip(tables, before, step.updates, strict=True):
        assert torch.equal((table != old).any(1), updates > 0)
        assert updates.sum().item() == pytest.approx(0.05 * 6 * predictions.item(), rel=1e-3)


def test_private_rows_are_trained_in_place_of_the_shared_ones():
    ids, _ = planted_stream()
    (W, V), step = step_on(100, given_bands=((-2, 2), (3, 5), (-5, -3)))
    (private_W, private_V), private = step_on(100, given_bands=step.spec.given_bands)
    private_W[90:] = start = W[:10].clone()
    assert torch.equal(step(ids, (0.05, 0.05), 0), private(ids, (0.05, 0.05), 0, private_rows=10))
    assert torch.equal(private_W[:10], start) and not private_V[:10].any()
    for private_table, table in ((private_W, W), (private_V, V)):
        assert torch.equal(torch.cat([private_table[90:], private_table[10:90]]), table[:90])


def test_not_a_number_spreads_without_a_crash():
    ids, counts = planted_stream()
    _, step = step_on(len(counts))
    assert not step(ids, (1e30, 1e30), 0)[0] < 1e20
    assert step(ids, (0.01, 0.01), 0)[0].isnan()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_rows_past_two_to_the_31_cells():
    rows = 2**31 // 128 + 9

    def lazy_table():
        memory = mmap.mmap(-1, rows * 512, flags=mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
        return torch.frombuffer(memory, dtype=torch.float32).view(rows, 128)

    random = np.random.default_rng(0)
    tokens, noise = random.integers(8, size=30), random.integers(8, size=(30, 5))
    small, large = initial_tables((8, 8), 128, 0, CPU), (lazy_table(), lazy_table())
    large[0][-8:] = small[0]
    spec = StepSpec(False, 2, 5, NONE, NONE)
    run_windows(*small, spec, tokens, 2, noise, 0.1)
    run_windows(*large, spec, tokens + rows - 8, 2, noise + rows - 8, 0.1)
    assert small[1].any()
    assert all(torch.equal(a, b[-8:]) for a, b in zip(small, large, strict=True))


@pytest.mark.parametrize(
    ("triple", "cpu", "fused_multiply_add"),
    [
        ("aarch64-linux-gnu", "neoverse-n1", r"fmla\s+v\d+\.4s"),
        ("x86_64-linux-gnu", "haswell", r"vfmadd\d+ps\s.*%ymm"),
    ],
)
def test_the_kernel_is_vectorized_for_neon_and_avx2(triple, cpu, fused_multiply_add):
    kernel = compiled(train_windows.py_func)
    shape, table = Shape(128, 6, False, 8, 1, "negative_sampling"), np.zeros((1, 128), np.float32)
    kernel(
        shape,
        table,
        table,
        NONE,
        NONE,
        NONE.reshape(0, 2),
        0,
        6,
        (-5, 5),
        0.1,
        False,
        (True, False),
        Scratch.allocate(shape, 5, 6),
    )
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu)
    module = llvm.parse_assembly(kernel.inspect_llvm(kernel.signatures[0]))
    module.triple, module.data_layout = triple, str(machine.target_data)
    # The count varies a little with the host, for which numba has already optimized the module.
    assert len(re.findall(fused_multiply_add, machine.emit_assembly(module))) >= 50
