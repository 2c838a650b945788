"""Each architecture and loss against its formula, written with one-hot vectors in float64."""

import heapq
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from w2v.config.groups import LossSettings, ModelSettings
from w2v.nn import partition
from w2v.nn.architectures import Predictions
from w2v.nn.huffman import Tree, huffman_tree
from w2v.nn.losses import HierarchicalSoftmax
from w2v.nn.windows import batches
from w2v.nn.word2vec import Word2Vec

COUNTS = np.array([40, 21, 9, 9, 4, 2, 1])
N, D, K = len(COUNTS), 4, 3
Q = COUNTS**0.75 / (COUNTS**0.75).sum()
LOSSES = ["softmax", "negative_sampling", "sampled_softmax", "nce", "hierarchical_softmax"]
CASES = [
    case
    for case in itertools.product(["skipgram", "cbow"], LOSSES, [False, True])
    if case[1:] != ("hierarchical_softmax", True)
]
LINES = [[0, 3, 3, 1, 6], [2], [5, 0, 4, 0, 2, 1]]
REACH = [[2, 1, 2, 2, 1], [2], [1, 2, 2, 1, 2, 2]]
NOISE = np.random.default_rng(0).integers(N, size=(12, K))


def one_hot(word):
    return np.eye(N)[word]


def log_sigmoid(x):
    return -np.log1p(np.exp(-x))


def prediction_loss(name, V, h, o, noise):
    if name == "hierarchical_softmax":
        parent, side = huffman_tree(COUNTS)
        total, node = 0, o
        while side[node]:
            total -= log_sigmoid(side[node] * np.eye(N - 1)[parent[node] - N] @ V @ h)
            node = parent[node]
        return total
    u, others = V @ h, [n for n in noise if n != o]
    if name == "softmax":
        return -np.log(one_hot(o) @ (np.exp(u) / np.exp(u).sum()))
    if name == "negative_sampling":
        return -log_sigmoid(one_hot(o) @ u) - sum(log_sigmoid(-one_hot(n) @ u) for n in others)
    if name == "sampled_softmax":
        weight = np.exp(u) / (K * Q)
        return -np.log(one_hot(o) @ weight / sum(one_hot(w) @ weight for w in [o, *others]))
    from_data = (np.exp(u) / N) / (np.exp(u) / N + K * Q)
    return -np.log(one_hot(o) @ from_data) - sum(np.log(1 - one_hot(n) @ from_data) for n in noise)


def formula(architecture, name, W, V):
    total, noises = 0.0, iter(NOISE)
    for line, reaches in zip(LINES, REACH, strict=True):
        for i, (centre, reach) in enumerate(zip(line, reaches, strict=True)):
            context, noise = line[max(0, i - reach) : i] + line[i + 1 : i + 1 + reach], next(noises)
            if architecture == "cbow":
                pairs = [(np.mean([one_hot(c) for c in context], 0), centre)] if context else []
            elif name == "softmax":
                pairs = [(one_hot(centre), c) for c in context]
            else:
                pairs = [(one_hot(c), centre) for c in context]
            total += sum(prediction_loss(name, V, x @ W, o, noise) for x, o in pairs)
    return total


def build(architecture, name, tied, gradient="exact"):
    settings = ModelSettings(architecture=architecture, dim=D, window=2, tied=tied, cbow_gradient=gradient)
    model = Word2Vec(settings, LossSettings(name=name, negatives=K), COUNTS).double()
    generator = torch.Generator().manual_seed(1)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.7, generator=generator)
    tokens, reach = (torch.tensor([x for line in lines for x in [*line, -1]]) for lines in (LINES, REACH))
    (windows,) = batches(tokens, reach, (-2, 2), 1)
    return model, windows, model(windows, torch.from_numpy(NOISE))[0]


@pytest.mark.parametrize(("architecture", "name", "tied"), CASES)
def test_value_and_finite_differences(architecture, name, tied, monkeypatch):
    monkeypatch.setattr(partition, "LEAST_ROWS", 5)
    monkeypatch.setitem(partition.CHUNK_CELLS, "cpu", 1)
    model, _, loss = build(architecture, name, tied)
    W, V = model.W.weight.detach().numpy(), model.V.weight.detach().numpy()
    assert loss.item() == pytest.approx(formula(architecture, name, W, V), rel=1e-12)
    loss.backward()
    for parameter in model.parameters():
        table, numeric = parameter.detach().numpy(), np.zeros(parameter.shape)
        for cell in np.ndindex(table.shape):
            value = table[cell]
            for step in (1e-6, -1e-6):
                table[cell] = value + step
                numeric[cell] += formula(architecture, name, W, V) / (2 * step)
            table[cell] = value
        np.testing.assert_allclose(parameter.grad.to_dense(), numeric, atol=1e-6)


@pytest.mark.parametrize(("architecture", "name", "tied"), CASES)
def test_gradients_are_sparse_except_for_full_softmax_outputs(architecture, name, tied):
    model, _, loss = build(architecture, name, tied)
    loss.backward()
    assert model.V.weight.grad.is_sparse == (name != "softmax")
    assert model.W.weight.grad.is_sparse == (name != "softmax" or not tied)


def test_classic_cbow_has_the_same_loss_and_an_undivided_gradient():
    gradients = {}
    for kind in ("exact", "classic"):
        model, windows, _ = build("cbow", "negative_sampling", False, kind)
        first = type(windows)(windows.centre[:1], windows.context[:1], windows.mask[:1])
        loss, _ = model(first, torch.from_numpy(NOISE[:1]))
        loss.backward()
        gradients[kind] = loss.item(), model.W.weight.grad.to_dense()
    assert gradients["classic"][0] == pytest.approx(gradients["exact"][0])
    torch.testing.assert_close(gradients["classic"][1], 2 * gradients["exact"][1])


def test_hierarchical_probabilities_sum_to_one_and_favour_frequent_words():
    def probabilities(V):
        loss, table = HierarchicalSoftmax(Tree.of(COUNTS)), torch.nn.Embedding.from_pretrained(V)
        each = (Predictions(h, torch.tensor([[o]]), torch.ones(1, 1, 1)) for o in range(N))
        return [float(torch.exp(-loss(table, predictions, None))) for predictions in each]

    generator = torch.Generator().manual_seed(0)
    V, h = torch.randn(N - 1, D, generator=generator), torch.randn(1, 1, D, generator=generator)
    assert sum(probabilities(V)) == pytest.approx(1)
    # At V = 0 each turn has the chance ½. These are the depths of a Huffman tree for COUNTS.
    assert sorted(probabilities(0 * V), reverse=True) == pytest.approx(0.5 ** np.array([1, 2, 3, 4, 5, 6, 6]))
    assert probabilities(0 * V)[0] == pytest.approx(0.5)


@given(st.lists(st.integers(1, 2**40), min_size=2, max_size=40))
def test_huffman_codes_are_the_shortest(counts):
    parent, side = huffman_tree(np.array(counts))
    length = 0
    for node, count in enumerate(counts):
        while side[node]:
            length, node = length + count, parent[node]
    heap, best = sorted(counts), 0
    while len(heap) > 1:
        merged = heapq.heappop(heap) + heapq.heappop(heap)
        best += merged
        heapq.heappush(heap, merged)
    assert length == best
