import shlex

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import w2v
from tests.planted import CLASSES, WORDS, model_purity, planted_lines
from tests.training.group import on_ranks
from tests.training.shortcuts import fit
from tests.training.test_subwords import CORPUS, StopAt
from w2v.cli import main
from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.nn.huffman import Tree
from w2v.training.earlier import EarlierTables
from w2v.training.engine import Worker
from w2v.training.result import model_of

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
    loaded = w2v.load(tmp_path / "first")
    loaded.wv.most_similar("w40")  # its norms are now cached, and must not reach the new model
    model = w2v.train(text, init=loaded, **SMALL)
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
def test_frozen_vectors_keep_their_bits_and_their_rows(options, monkeypatch):
    def watched(settings, corpus, tables, earlier):
        as_trained.append(model_of(settings, corpus, tables).W)  # without the frozen rows copied back
        return model_of(settings, corpus, tables, earlier)

    as_trained = []
    monkeypatch.setattr("w2v.api.model_of", watched)
    old = w2v.train(lines(lambda word: word < OLD), dim=16, **SMALL, **options)
    old.W[0, 0] = -0.0
    model = w2v.train(lines(lambda _: True, 1), init=old, freeze=True, **SMALL, **options)
    assert model.words[:OLD] == old.words and model.W[:OLD].tobytes() == old.W.tobytes()
    np.testing.assert_allclose(as_trained[-1][:OLD], old.W, atol=1e-5 if old.subwords else 0, rtol=0)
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
    return EarlierTables(np.arange(OLD), CORPUS.counts(), np.zeros(OLD), W)


@pytest.mark.parametrize("engine", ["fused", "autograd"])
def test_without_outputs_they_are_fitted_before_any_old_input_moves(engine):
    origin = origin_without_outputs()
    settings = Settings().changed(
        {"model.dim": 16, "model.sample": 0, "train.init": "x", "train.engine": engine}
    )
    early, later = (fit(settings, CORPUS, observer=StopAt(n), earlier=origin) for n in (1, 2))
    assert np.array_equal(early.W[:OLD], origin.W) and early.V.all() and np.abs(early.W[OLD:]).max() > 0.1
    assert (later.W[:OLD] != origin.W).any(1).all()


def test_two_workers_freeze_and_resume_to_the_same_bits(tmp_path):
    origin, changes = (
        origin_without_outputs(),
        {"train.init": "x", "train.freeze": True, "train.round_tokens": 4000},
    )
    settings = Settings().changed({"model.dim": 16, "model.sample": 0} | changes)

    def both(rank):
        how = {"worker": Worker(rank=rank, workers=2), "earlier": origin}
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


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "nce", "negatives": 7, "exponent": 0.5},
        {"context": "right", "window": 1, "sample": 0.2},
        {"architecture": "cbow", "cbow_gradient": "exact"},
        {"tied": True},
    ],
    ids=str,
)
def test_the_models_and_the_losss_settings_are_inherited_unless_given(options):
    text = lines(lambda _: True, count=200)
    old = w2v.train(text, dim=16, epochs=1, **options)
    continued, changed = (w2v.train(text, init=old, epochs=1, **more) for more in ({}, {"window": 5}))
    for group in ("model", "loss"):
        assert continued.info["settings"][group] == old.info["settings"][group]
    assert changed.info["settings"]["model"] == old.info["settings"]["model"] | {"window": 5}


def test_another_loss_has_its_own_number_of_negatives(first):
    continued = w2v.train(lines(lambda _: True, count=200), init=first, loss="nce", epochs=1)
    assert (first.info["settings"]["loss"]["negatives"], continued.info["settings"]["loss"]["negatives"]) == (
        5,
        15,
    )


def chains(items, users, prefix, seed=0):
    """A log in which each user goes round `items` in order, from a random start."""
    starts = np.random.default_rng(seed).integers(len(items), size=users)
    return [
        (f"{prefix}{user}", items[(start + step) % len(items)], step)
        for user, start in enumerate(starts)
        for step in range(10)
    ]


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("loss", ["negative_sampling", "hierarchical_softmax"])
def test_items_that_a_new_log_never_mentions_keep_their_recommendations(loss, freeze, tmp_path):
    def hit_rate(model):
        asked = [item for item in range(200) if item not in (50, 120)]
        answers = model.recommend([[f"i{item}"] for item in asked], 1)
        return np.mean([found[0][0] == f"i{(i + 1) % 200}" for i, found in zip(asked, answers, strict=True)])

    shape = {"loss": loss, "context": "right", "window": 1, "dim": 32}
    old = w2v.train(chains([f"i{item}" for item in range(200)], 2000, "a"), kind="events", threads=1, **shape)
    new_log = chains(["i50", "new", "i120"], 500, "b")
    w2v.train(new_log, kind="events", init=old, freeze=freeze, threads=1).save(tmp_path)
    model = w2v.load(tmp_path)
    assert model.dim == 32 and hit_rate(old) == 1 and hit_rate(model) > 0.97
    assert "new" in dict(model.recommend(["i50"], 2)) and model.recommend(["new"], 1)[0][0] == "i120"


def test_a_frozen_item_is_not_followed_by_new_items_that_it_never_met(tmp_path):
    shape = {"loss": "hierarchical_softmax", "context": "right", "window": 1, "dim": 32}
    model = w2v.train(chains([f"i{item}" for item in range(40)], 800, "a"), kind="events", threads=1, **shape)
    for new_items in (["i1", "first"], ["i20", "second"], ["i1", "third"]):
        w2v.train(chains(new_items, 200, "b"), kind="events", init=model, freeze=True, threads=1).save(
            tmp_path
        )
        model = w2v.load(tmp_path)

    def new_items_after(item):
        return {key for key, chance in model.recommend([item], 50) if chance > 1e-20 and key.isalpha()}

    assert new_items_after("i1") == {"first", "third"}
    assert new_items_after("i20") == {"second"} and new_items_after("i30") == set()


def test_items_without_an_output_vector_get_a_warning_and_the_popular_answer():
    old = w2v.train(chains([f"i{item}" for item in range(40)], 800, "a"), kind="events", dim=32, threads=1)
    new_log = chains(["i1", "i2", "i3"], 200, "b")
    with pytest.warns(UserWarning, match="37 of its keys are not in the corpus"):
        model = w2v.train(new_log, kind="events", init=old, loss="hierarchical_softmax", threads=1)
    assert model.recommend(["i30"], 3) == model.recommend(["i31"], 3)
    assert {key for key, chance in model.recommend(["i1"], 40) if chance > 1e-20} == {"i2", "i3"}


@pytest.mark.parametrize(
    "options", [{}, {"optimizer": "adam"}, {"optimizer": "adagrad", "max_n": 3}, {"loss": "softmax"}], ids=str
)
def test_old_words_move_more_slowly_with_any_optimizer_unless_that_is_switched_off(options):
    old = w2v.train(lines(lambda _: True), dim=16, **SMALL, **options)
    shuffled = np.random.default_rng(0).choice(old.words, (30, 10)).tolist()  # a fiftieth of the old text

    def moved(**more):
        model = w2v.train(shuffled, init=old, **SMALL | {"epochs": 1}, **options, **more)
        return np.mean([np.linalg.norm(model.wv[word] - old.wv[word]) for word in old.words])

    assert 0 < moved() < 0.1 * moved(slow_old_words=False)


def test_a_frozen_fasttext_file_keeps_the_vectors_of_unseen_words(tmp_path):
    from gensim.models.fasttext import FastText, save_facebook_model

    theirs = FastText(lines(lambda word: word < OLD), vector_size=16, bucket=5000, epochs=1, workers=1)
    save_facebook_model(theirs, str(tmp_path / "model.bin"))
    model = w2v.train(lines(lambda _: True), init=tmp_path / "model.bin", freeze=True, **SMALL)
    for unseen in ("elsewhere", "w799"):  # the second shares n-grams with the new word w79
        np.testing.assert_allclose(model.wv[unseen], theirs.wv[unseen], atol=1e-7)
    assert "w79" in model.words and not np.allclose(model.wv["w79"], theirs.wv["w79"], atol=0.01)


@pytest.mark.parametrize("vectors_only", [False, True])
def test_a_gensim_model_or_its_vectors_are_continued(vectors_only):
    from gensim.models import Word2Vec

    theirs = Word2Vec(lines(lambda word: word < OLD), vector_size=16, sg=1, window=3, sample=0, workers=1)
    model = w2v.train(
        lines(lambda _: True, 1), init=theirs.wv if vectors_only else theirs, freeze=True, **SMALL
    )
    assert np.array_equal(model.W[:OLD], theirs.wv.vectors) and model_purity(model) > 0.95
    assert vectors_only or (np.array_equal(model.V[:OLD], theirs.syn1neg) and model.window == 3)


def test_the_advice_for_a_file_that_is_not_utf8_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.txt").write_bytes("2 2\ncafé 1 0\nw1 0 1\n".encode("latin-1"))
    with pytest.raises(w2v.W2VError, match="not UTF-8") as refusal:
        w2v.train(lines(lambda _: True), init="old.txt")
    _w2v, *arguments = shlex.split(str(refusal.value).rpartition(": ")[2])
    assert main(arguments) == 0
    assert w2v.train(lines(lambda _: True), init=arguments[2], **SMALL).words[:2] == ["café", "w1"]


@given(st.lists(st.integers(1, 50), min_size=2, max_size=30), st.integers(0, 10), st.randoms())
def test_grafting_keeps_every_old_path_and_gives_each_word_its_own(old_counts, new_words, random):
    words = len(old_counts) + new_words
    old_rows, tree = np.array(random.sample(range(words), len(old_counts))), Tree.of(np.array(old_counts))
    grown, node_rows = tree.grafted(old_rows, np.ones(words, np.int64))
    paths = grown.paths().toarray().reshape(words, words - 1, 2)
    assert np.array_equal(paths[old_rows][:, node_rows].reshape(len(old_rows), -1), tree.paths().toarray())
    assert (0.5 ** paths.sum((1, 2))).sum() == 1 and len(np.unique(paths, axis=0)) == words
