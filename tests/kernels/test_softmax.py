"""Full softmax's batched path, against the autograd model on the same windows."""

import numpy as np
import pytest
import torch

from tests.planted import planted_stream
from tests.training.shortcuts import make_engine
from w2v.config.groups import LossSettings, ModelSettings
from w2v.config.settings import Settings
from w2v.kernels.cpu.mean_softmax import MeanSoftmax
from w2v.kernels.softmax import adagrad, gradients
from w2v.nn.windows import WindowsOf
from w2v.nn.word2vec import Word2Vec
from w2v.training.engine import Worker

WORDS, DIM = 70, 9


def text(seed):
    random = np.random.default_rng(seed)
    tokens = np.where(random.random(300) < 0.2, -1, random.zipf(1.3, 300) % WORDS)
    return WindowsOf(torch.from_numpy(tokens), torch.from_numpy(random.integers(1, 5, 300)), (-4, 4))


def by_groups(W, V, windows, _):
    order = windows.tokens[windows.places].argsort()
    batch = windows.at(windows.places[order])
    return gradients.skipgram(W, V, batch, batch.centre.unique(return_inverse=True)[1])


def by_windows(W, V, windows, exact):
    return gradients.cbow(W, V, windows.at(windows.places), exact)


def by_words(W, V, windows, exact):
    batch = windows.at(torch.arange(len(windows.tokens)))
    return gradients.cbow_by_words(W, V, windows.padded, batch, MeanSoftmax(WORDS, WORDS, exact))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("path", "gradient"),
    [(by_groups, "exact"), *((path, how) for path in (by_windows, by_words) for how in ("classic", "exact"))],
)
def test_gradients_are_the_autograd_models(path, gradient, seed, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    settings = ModelSettings(
        architecture="skipgram" if path is by_groups else "cbow", dim=DIM, cbow_gradient=gradient
    )
    model, windows = Word2Vec(settings, LossSettings(name="softmax"), np.ones(WORDS)), text(seed)
    W, V = (
        table.data.normal_(generator=torch.Generator().manual_seed(i))
        for i, table in enumerate(model.parameters())
    )
    result = path(W, V, windows, gradient == "exact")

    loss, predictions = model(windows.at(windows.places), None)
    dW, dV = (
        table_gradient.to_dense() for table_gradient in torch.autograd.grad(loss, list(model.parameters()))
    )
    torch.testing.assert_close(
        result.totals, torch.stack([loss.detach(), predictions]).double(), rtol=1e-4, atol=0
    )
    torch.testing.assert_close(
        torch.zeros_like(W).index_add(0, result.rows, result.W), dW, rtol=1e-3, atol=2e-3
    )
    torch.testing.assert_close(result.V, dV, rtol=1e-3, atol=2e-3)


def test_threads_that_share_out_the_windows_lose_none(monkeypatch):
    W, V = torch.randn(2, WORDS, DIM, generator=torch.Generator().manual_seed(0))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    alone = by_words(W, V, text(0), False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 7)
    monkeypatch.setattr(
        "concurrent.futures.ThreadPoolExecutor.map", lambda _, *given: map(*given)
    )  # no races
    torch.testing.assert_close(by_words(W, V, text(0), False), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_without_damping_the_steps_are_torchs_adagrad(tied, monkeypatch):
    monkeypatch.setattr(adagrad, "_damp", lambda *_: None)
    model = Word2Vec(ModelSettings(dim=DIM, tied=tied), LossSettings(name="softmax"), np.ones(WORDS))
    tables = [parameter.detach().clone() for parameter in model.parameters()]
    ours = adagrad.DampedAdagrad(
        tables[0], tables[-1], torch.ones(WORDS) / WORDS, False, False, torch.zeros(0, 2)
    )
    theirs = torch.optim.Adagrad(model.parameters(), 0.3, initial_accumulator_value=0.1)
    for windows in map(text, range(3)):
        ours(by_groups(tables[0], tables[-1], windows, None), 0.3)
        theirs.zero_grad()
        model(windows.at(windows.places), None)[0].backward()
        with torch.sparse.check_sparse_tensor_invariants(False):
            theirs.step()
    torch.testing.assert_close(
        tables, [parameter.detach() for parameter in model.parameters()], atol=1e-3, rtol=0
    )


def test_damping_gives_the_implicit_step():
    sample, gradient = torch.randn(adagrad.SAMPLE + 2, DIM, generator=torch.Generator().manual_seed(0)).split(
        adagrad.SAMPLE
    )
    steps, curvature = torch.tensor([0.1, 30.0]), sample.T @ sample / adagrad.SAMPLE
    expected = torch.linalg.solve(torch.eye(DIM) + steps[:, None, None] * curvature, gradient)
    adagrad._damp(gradient, sample, steps)
    torch.testing.assert_close(gradient, expected)


@pytest.mark.parametrize(("architecture", "window"), [("skipgram", 1), ("cbow", 1), ("cbow", 40)])
def test_every_window_trains_once(architecture, window):
    ids, counts = planted_stream(200)
    changes = {
        "loss.name": "softmax",
        "model.architecture": architecture,
        "model.window": window,
        "model.sample": 0,
    }
    loss, predictions = make_engine(Settings().changed(changes), counts, Worker()).step(ids, (0, 0), 0)
    assert predictions == 200 * (18 if architecture == "skipgram" else 10)
    assert loss / predictions == pytest.approx(np.log(len(counts)), rel=1e-4)
