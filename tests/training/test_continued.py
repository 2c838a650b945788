import numpy as np
import pytest
import torch

import w2v
from tests.planted import CLASSES, WORDS, model_purity, planted_lines
from tests.training.group import on_ranks
from tests.training.test_subwords import CORPUS, StopAt
from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.training.engine import Given, Worker
from w2v.training.fit import fit
from w2v.training.origin import Origin

SMALL = {"sample": 0, "epochs": 3, "threads": 1}
OLD = 64
ENGINES = [
    {},
    {"architecture": "cbow"},
    {"engine": "autograd"},
    {"loss": "softmax"},
    {"loss": "hierarchical_softmax"},
    {"max_n": 4},
    {"tied": True},
]


def lines(wanted, seed=0, count=1500):
    return [[f"w{word}" for word in line if wanted(word)] for line in planted_lines(count, seed=seed)]


@pytest.fixture(scope="module")
def first():
    return w2v.train(lines(lambda word: word < OLD), dim=16, **SMALL)


def test_words_are_added_kept_and_counted(first, tmp_path):
    first.save(tmp_path / "first")
    files = {file: file.read_bytes() for file in (tmp_path / "first").iterdir()}
    text = [*lines(lambda word: word >= 32, 1), ["w0", "once", "w40"]]
    first.wv.most_similar("w40")
    model = w2v.train(text, init=tmp_path / "first", **SMALL)
    assert len(model.words) == WORDS and model.dim == 16 and model_purity(model) > 0.95
    before = dict(zip(first.words, first.counts, strict=True))
    counts = [before.get(word, 0) + sum(line.count(word) for line in text) for word in model.words]
    assert model.counts.tolist() == counts == sorted(counts, reverse=True)
    assert np.array_equal(model.wv["w1"], first.wv["w1"])
    assert not any(np.array_equal(model.wv[word], first.wv[word]) for word in ("w0", "w40"))
    assert model.wv.most_similar("w40", topn=None).max() == pytest.approx(1)
    assert files == {file: file.read_bytes() for file in files}


def test_words_stay_near_those_that_the_new_text_never_mentions(first):
    model = w2v.train(lines(lambda word: word < 32, 1, 300), init=first, **SMALL | {"epochs": 30})
    pairs = [(f"w{word}", f"w{word + 32}") for word in range(32)]
    before, after = (np.mean([own.wv.similarity(*pair) for pair in pairs]) for own in (first, model))
    assert after > before - 0.003


@pytest.mark.parametrize("freeze", [False, True])
def test_a_text_on_one_subject_puts_its_new_words_there(first, freeze):
    model = w2v.train(lines(lambda word: word % CLASSES == 0, 1), init=first, freeze=freeze, **SMALL)
    assert model.wv.similarity("w64", "w0") > 0.9


@pytest.mark.parametrize("options", ENGINES, ids=str)
def test_frozen_vectors_keep_their_bits_and_their_rows(options):
    old = w2v.train(lines(lambda word: word < OLD), dim=16, **SMALL, **options)
    old.W[0, 0] = -0.0
    model = w2v.train(lines(lambda _: True, 1), init=old, freeze=True, **SMALL, **options)
    assert model.words[:OLD] == old.words and model.W[:OLD].tobytes() == old.W.tobytes()
    assert old.V is None or np.array_equal(model.V[:OLD], old.V)
    for word in range(OLD, WORDS):
        assert (
            int(model.wv.most_similar(f"w{word}", restrict_vocab=OLD)[0][0][1:]) % CLASSES == word % CLASSES
        )
    if old.subwords:
        assert np.array_equal(model.subwords.rows(old.subwords.buckets), old.subwords.table)


def test_a_vector_file_is_continued_in_its_own_order(first, tmp_path):
    first.wv.save_word2vec_format(tmp_path / "first.txt")
    model = w2v.train(lines(lambda word: word >= 16, 1), init=tmp_path / "first.txt", **SMALL)
    assert model.words[:OLD] == first.words and model_purity(model) > 0.95


def origin_without_outputs():
    W = np.random.default_rng(0).normal(0, 0.2, (OLD, 16)).astype(np.float32)
    return Origin(np.arange(OLD), CORPUS.counts(), np.ones(OLD), W)


@pytest.mark.parametrize("engine", ["fused", "autograd"])
def test_without_outputs_they_are_fitted_before_any_old_input_moves(engine):
    origin = origin_without_outputs()
    settings = Settings().changed(
        {"model.dim": 16, "model.sample": 0, "train.init": "x", "train.engine": engine}
    )
    early, later = (fit(settings, CORPUS, observer=StopAt(n), given=Given(origin=origin)) for n in (1, 2))
    assert np.array_equal(early.W[:OLD], origin.W) and early.V.all() and np.abs(early.W[OLD:]).max() > 0.1
    assert (later.W[:OLD] != origin.W).any(1).all()


def test_two_workers_freeze_and_resume_to_the_same_bits(tmp_path):
    origin, changes = (
        origin_without_outputs(),
        {"train.init": "x", "train.freeze": True, "train.round_tokens": 4000},
    )
    settings = Settings().changed({"model.dim": 16, "model.sample": 0} | changes)

    def both(rank):
        how = {"worker": Worker(rank=rank, workers=2), "given": Given(origin=origin)}
        fit(settings, CORPUS, observer=StopAt(2), checkpoints=Folder.at(tmp_path), **how)
        torch.distributed.barrier()
        return fit(settings, CORPUS, **how).W, fit(settings, CORPUS, checkpoints=Folder.at(tmp_path), **how).W

    whole, resumed = on_ranks(2, both)[1]
    assert np.array_equal(whole, resumed) and np.array_equal(whole[:OLD], origin.W)
    assert np.abs(whole[OLD:]).max(1).min() > 0.1


def test_what_does_not_fit_is_refused_with_the_reason(first):
    text = [" ".join(line) for line in lines(lambda _: True)]
    worded = w2v.train(text, dim=16, max_n=4, **SMALL)
    for init, options, message in [
        (first, {"dim": 128}, "model.dim=16.*cannot change their size"),
        (first, {}, "keys as they were written"),
        (worded, {"tokenizer": "whitespace"}, "tokenizer=words.*cut differently"),
        (worded, {"max_n": 5}, "model.max_n=4"),
        (None, {"freeze": True}, "needs train.init"),
        ("no-such-run", {}, "does not exist"),
    ]:
        with pytest.raises(w2v.W2VError, match=message):
            w2v.train(text, init=init, **options)
