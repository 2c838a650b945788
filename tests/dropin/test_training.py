"""Our `Word2Vec` and `FastText` on our kernel, beside gensim's own classes."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import gensim
import numpy as np
import pytest
from gensim.models.callbacks import CallbackAny2Vec

from tests.planted import planted_lines, planted_text, purity
from tests.training.test_subwords import LINES, WORDS
from w2v.dropin import sentences, trainer
from w2v.errors import DivergedError
from w2v.gensim import FastText, Word2Vec
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.pieces import Pieces
from w2v.parallel import threads

WALKS = planted_lines().tolist()
SMALL = {"vector_size": 16, "sample": 0, "workers": 1, "sg": 1, "epochs": 2}


pytestmark = pytest.mark.usefixtures("on_our_kernel")


def quality(model):
    return purity(model.wv.vectors, [int(str(key).lstrip("w")) for key in model.wv.index_to_key])


class Recorder(CallbackAny2Vec):
    def __init__(self):
        self.seen = []

    def on_epoch_end(self, model):
        self.seen.append((model.get_latest_training_loss(), quality(pickle.loads(pickle.dumps(model)))))


@pytest.mark.parametrize("sg", [0, 1])
def test_integer_keys_callbacks_and_the_loss_are_as_in_gensim(sg):
    recorders = Recorder(), Recorder()
    ours, theirs = (
        kind(WALKS, **SMALL | {"sg": sg, "epochs": 4}, compute_loss=True, callbacks=[recorder])
        for kind, recorder in zip((Word2Vec, gensim.models.Word2Vec), recorders, strict=True)
    )
    assert ours.wv.key_to_index == theirs.wv.key_to_index and vars(ours).keys() == vars(theirs).keys()
    assert (ours.corpus_count, ours.corpus_total_words) == (theirs.corpus_count, theirs.corpus_total_words)
    (our_losses, our_quality), (their_losses, _) = (np.transpose(recorder.seen) for recorder in recorders)
    np.testing.assert_allclose(our_losses, their_losses, rtol=0.12)
    assert our_quality[-1] == quality(ours) > 0.95
    totals = {"total_examples": len(WALKS), "epochs": 2}
    assert ours.train(WALKS, **totals) == theirs.train(WALKS, **totals) == (30_000, 30_000)


def test_integer_keys_are_drawn_as_noise_by_their_own_counts(tmp_path):
    counts = {key: 5 + 7 * key for key in range(50)}
    ours, of_text = Word2Vec(), gensim.models.Word2Vec()
    ours.build_vocab_from_freq(counts)
    of_text.build_vocab_from_freq({f"w{key}": count for key, count in counts.items()})
    assert np.array_equal(ours.cum_table, of_text.cum_table)
    ours.save(str(tmp_path / "model"))
    assert np.array_equal(Word2Vec.load(str(tmp_path / "model")).cum_table, of_text.cum_table)


@pytest.mark.parametrize(("sg", "negative"), [(1, 0), (0, 0), (1, 5)])
def test_hierarchical_softmax_trains_gensims_own_tree(sg, negative):
    options = SMALL | {"sg": sg, "hs": 1, "negative": negative, "epochs": 4}
    theirs = gensim.models.Word2Vec(WALKS, **options)
    ours = Word2Vec(WALKS, **options)
    assert quality(ours) > 0.95
    assert ours.score(WALKS, len(WALKS)).mean() == pytest.approx(
        theirs.score(WALKS, len(WALKS)).mean(), rel=0.03
    )
    if negative:
        assert all((word - WALKS[0][0]) % 8 == 0 for word, _ in ours.predict_output_word(WALKS[0][:1], 5))


def test_a_file_trains_as_its_sentences_do(tmp_path):
    (tmp_path / "a.txt").write_text(planted_text())
    from_file = Word2Vec(corpus_file=str(tmp_path / "a.txt"), **SMALL)
    sentences = list(map(str.split, planted_text().splitlines()))
    assert np.array_equal(from_file.wv.vectors, Word2Vec(sentences, **SMALL).wv.vectors)
    assert not np.array_equal(from_file.wv.vectors, Word2Vec(sentences, **SMALL, seed=2).wv.vectors)


def test_gensim_opens_a_saved_model_and_ours_trains_it_on_with_new_words(tmp_path):
    lines = list(map(str.split, planted_text().splitlines()))
    Word2Vec([line for line in lines if int(line[0][1:]) % 8], **SMALL).save(str(tmp_path / "m"))
    assert b"w2v.gensim" not in (tmp_path / "m").read_bytes()
    model = Word2Vec.load(str(tmp_path / "m"))
    assert len(model.wv) == 70
    model.build_vocab(lines, update=True)
    model.train(lines, total_examples=model.corpus_count, epochs=3)
    assert len(model.wv) == 80 and quality(model) > 0.95


def test_an_iterable_is_read_anew_each_epoch():
    class Halves:
        reads = 0

        def __iter__(self):
            self.reads += 1
            return (walk for walk in WALKS if self.reads == 1 or walk[0] % 2 == self.reads % 2)

    assert quality(Word2Vec(Halves(), **SMALL | {"epochs": 4})) > 0.95


class AfterEachEpoch(CallbackAny2Vec):
    def __init__(self, action):
        self.on_epoch_end = action


def untrained(kind=Word2Vec, corpus=WALKS, **options):
    model = kind(**SMALL | options)
    model.build_vocab(corpus)
    return model


def train(model, corpus=WALKS, epochs=2, **options):
    return model.train(corpus, total_examples=len(corpus), epochs=epochs, **options)


EVEN, ODD = ([list(walk) for walk in WALKS if walk[0] % 2 == parity] for parity in (0, 1))


def moved_keys(model, before):
    return {key for key, old in zip(model.wv.index_to_key, before, strict=False) if any(model.wv[key] != old)}


@pytest.mark.parametrize("change", ["the list", "its sentences"])
def test_a_list_that_a_callback_refills_is_read_again(change):
    def refill(_):
        if change == "the list":
            corpus[:] = ODD[:500]
        for sentence, other in zip(corpus, ODD, strict=False):
            sentence[:] = other

    model, corpus = untrained(), [list(walk) for walk in EVEN[:500]]
    before = model.wv.vectors.copy()
    train(model, corpus, callbacks=[AfterEachEpoch(refill)])
    assert len(moved_keys(model, before)) == 80


def test_a_list_that_a_subclass_refills_is_read_again():
    class Refilling(Word2Vec):
        def _train_epoch(self, corpus, cur_epoch, **given):
            corpus[:] = (EVEN, ODD)[cur_epoch]
            return super()._train_epoch(corpus, cur_epoch=cur_epoch, **given)

    model = untrained(Refilling)
    before = model.wv.vectors.copy()
    train(model, list(EVEN))
    assert len(moved_keys(model, before)) == 80


def test_a_file_of_blank_lines_trains_nothing(tmp_path):
    (tmp_path / "blank.txt").write_text("\n" * 100)
    assert untrained().train(corpus_file=tmp_path / "blank.txt", total_words=100, epochs=1) == (0, 0)


def test_a_rebuilt_tree_is_the_one_that_trains():
    scores = []
    for kind in (Word2Vec, gensim.models.Word2Vec):
        model = untrained(kind, LINES, hs=1, negative=0)
        train(model, LINES)
        train(model, LINES)
        model.wv.expandos["count"][:] = np.random.default_rng(0).integers(5, 500, len(model.wv))
        model.create_binary_tree()
        train(model, LINES)
        scores.append(model.score(LINES, len(LINES)).mean())
    assert scores[0] == pytest.approx(scores[1], rel=0.05)


def test_a_subclass_of_list_is_read_anew_each_epoch():
    class Changing(list):
        def __iter__(self):
            return iter(self.pop())

    model = untrained()
    before = model.wv.vectors.copy()
    model.train(Changing([EVEN, ODD]), total_examples=len(EVEN), epochs=2)
    assert len(moved_keys(model, before)) == 80


@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_corpus_is_read_once_until_it_or_the_vocabulary_changes(in_a_file, tmp_path):
    lines, path = list(map(str.split, planted_text().splitlines())), tmp_path / "a.txt"
    path.write_text(planted_text())
    corpus = {"corpus_file": str(path)} if in_a_file else {"corpus_iterable": lines}
    model, idle = Word2Vec(**SMALL), [AfterEachEpoch(lambda _: None)]

    def reads_of_a_call():
        with mock.patch.object(sentences, "_id_blocks", wraps=sentences._id_blocks) as reads:
            model.train(**corpus, total_words=15_000, epochs=2, callbacks=idle)
        return reads.call_count

    model.build_vocab(**corpus)
    assert [reads_of_a_call() for _ in range(3)] == [0, 1, 0]  # nothing is kept after a model's first call
    lines.append(["w1", "w2"])
    path.write_text(planted_text() + "w1 w2\n")
    assert reads_of_a_call() == 1
    model.wv.key_to_index["other"] = model.wv.key_to_index.pop("w1")
    assert reads_of_a_call() == 1


@pytest.mark.parametrize("seed", range(4))
def test_counts_and_ids_are_gensims_for_any_keys(seed, monkeypatch):
    monkeypatch.setattr(sentences, "BLOCK", 7)
    monkeypatch.setattr(sentences, "BATCH", 1 + seed)
    random = np.random.default_rng(seed)
    keys = ["a", b"a", 1, -1, -2, None, ("a", 1), "\ud800", *range(2, 40)]
    corpus = [
        [keys[min(n, 45) - 1] for n in random.geometric(0.1, size)] for size in random.integers(9, size=60)
    ]
    ours, theirs = (kind(min_count=3, vector_size=4) for kind in (Word2Vec, gensim.models.Word2Vec))
    for given in (corpus, iter(corpus)):
        assert ours.scan_vocab(given) == theirs.scan_vocab(corpus)
        assert list(ours.raw_vocab.items()) == list(theirs.raw_vocab.items())
    rows = {key: row for row, key in enumerate(keys[::2])}
    expected = [row for line in corpus for row in [*(rows[key] for key in line if key in rows), -1]]
    counting = sentences.Reader()
    counting.count(corpus, corpus)
    for reader in (counting, sentences.Reader()):
        stream = reader.encode(corpus, corpus, rows, len(rows), True)
        assert np.concatenate([*stream.blocks()]).tolist() == expected
        assert (stream.lines, stream.tokens) == (60, sum(map(len, corpus)))


@pytest.fixture
def lr_ranges():
    """A function that gives the learning rates of each round so far."""
    with mock.patch.object(CpuStep, "__call__", autospec=True, side_effect=CpuStep.__call__) as step:
        yield lambda: [call.args[2] for call in step.call_args_list if len(call.args[1])]


def test_the_learning_rate_and_subsampling_are_gensims(lr_ranges):
    ours, theirs = (
        untrained(kind, sample=20, batch_words=1500) for kind in (Word2Vec, gensim.models.Word2Vec)
    )
    for model in (ours, theirs):
        schedule = {"start_alpha": 0.03, "end_alpha": 0.01, "compute_loss": True}
        model.kept = model.train(WALKS, total_words=15_000, epochs=2, **schedule)[0]
    np.testing.assert_allclose(lr_ranges(), [(0.03, 0.021), (0.02, 0.011)])
    assert ours.min_alpha_yet_reached == pytest.approx(theirs.min_alpha_yet_reached)
    assert ours.kept == pytest.approx(theirs.kept, rel=0.03) and ours.kept < 27_000
    assert ours.running_training_loss == pytest.approx(theirs.running_training_loss, rel=0.12)


def test_a_total_that_is_too_low_ends_the_schedule_early_as_in_gensim(lr_ranges):
    untrained(batch_words=10).train(WALKS, total_examples=len(WALKS) // 4, epochs=1)
    assert np.mean(lr_ranges()) == pytest.approx(0.025 / 8, rel=0.05)


OTHER_MODELS = [{"sg": 0, "cbow_mean": 0}, {"shrink_windows": False}, {"sg": 0, "shrink_windows": False}]


@pytest.mark.parametrize("options", OTHER_MODELS, ids=str)
def test_fixed_windows_and_summed_contexts_learn_as_in_gensim(options):
    options = SMALL | {"epochs": 4, "window": 3, "compute_loss": True} | options
    ours, theirs = Word2Vec(WALKS, **options), gensim.models.Word2Vec(WALKS, **options)
    assert quality(ours) > 0.95
    assert ours.running_training_loss == pytest.approx(theirs.running_training_loss, rel=0.08)
    assert np.linalg.norm(ours.wv.vectors) == pytest.approx(np.linalg.norm(theirs.wv.vectors), rel=0.2)


@pytest.mark.parametrize(("sg", "locks"), [(1, np.arange(80) % 2), (0, [0, 1]), (1, [0.2])])
def test_locks_scale_each_rows_learning_as_in_gensim(sg, locks):
    moves = []
    for kind in (Word2Vec, gensim.models.Word2Vec):
        model = untrained(kind, sg=sg)
        model.wv.vectors_lockf, before = np.array(locks, np.float32), model.wv.vectors.copy()
        train(model)
        moves.append(np.linalg.norm(model.wv.vectors - before, axis=1))
    assert np.array_equal(moves[0] > 0, np.resize(locks, 80) > 0)
    assert moves[0].mean() == pytest.approx(moves[1].mean(), rel=0.15)


@pytest.mark.parametrize(("locked", "free"), [("vocab", "ngrams"), ("ngrams", "vocab")])
def test_fasttext_locks_words_and_ngrams_apart(locked, free):
    moves = []
    for kind in (FastText, gensim.models.FastText):
        model = untrained(kind, LINES, bucket=2000)
        setattr(model.wv, f"vectors_{locked}_lockf", np.zeros(1, np.float32))
        before = {name: getattr(model.wv, f"vectors_{name}").copy() for name in (locked, free)}
        train(model, LINES)
        assert np.array_equal(getattr(model.wv, f"vectors_{locked}"), before[locked])
        moves.append(np.linalg.norm(getattr(model.wv, f"vectors_{free}") - before[free]))
    assert moves[0] == pytest.approx(moves[1], rel=0.35)


def test_noise_comes_from_a_custom_cum_table():
    model = untrained()
    train(model, EVEN)
    noise = model.wv.key_to_index[1]
    model.cum_table[:] = np.where(np.arange(80) >= noise, 1000, 0)
    before = model.syn1neg.copy()
    train(model, EVEN)
    changed = {model.wv.index_to_key[row] for row in np.flatnonzero((model.syn1neg != before).any(1))}
    assert changed == {1, *range(0, 80, 2)}


@pytest.mark.parametrize("options", [{}, {"sample": 0.1}, {"hs": 1, "negative": 0}], ids=str)
def test_training_goes_on_after_add_vectors(options):
    model = untrained(**options)
    model.wv.add_vectors(["added"], np.ones((1, 16), np.float32))
    train(model, [[*walk, "added"] for walk in WALKS], epochs=4)
    assert purity(model.wv.vectors[:80], model.wv.index_to_key[:80]) > 0.95
    assert (model.wv["added"] == 1).all() == bool(model.hs)  # the tree has no path to an added key


@pytest.mark.parametrize("kind", [Word2Vec, FastText])
def test_two_threads_train_one_model(kind):
    model = untrained(kind, **({"bucket": 2000} if kind is FastText else {}))
    with ThreadPoolExecutor(2) as pool:
        counts = list(pool.map(lambda half: train(model, half, epochs=6), (EVEN, ODD)))
    assert [read for _, read in counts] == [60 * len(EVEN), 60 * len(ODD)]
    assert quality(model) > 0.9


@pytest.mark.parametrize("options", [{"vector_size": 100}, {"vector_size": 16, "hs": 1}], ids=str)
def test_tables_are_trained_in_place_by_one_trainer(options):
    model = untrained(**options)
    vectors = model.wv.vectors
    train(model)
    with (
        mock.patch.object(trainer, "zero_table", side_effect=AssertionError("a table was copied")),
        mock.patch.object(trainer, "make_step", wraps=trainer.make_step) as built,
    ):
        for alpha in (0.02, 0.01):
            train(model, start_alpha=alpha)
        assert built.call_count == 1 + model.hs
        model.window = 3
        train(model)
        assert built.call_count == 2 * (1 + model.hs)
    assert model.wv.vectors is vectors and quality(model) > 0.95


@pytest.mark.parametrize("options", [{}, {"hs": 1, "negative": 0}], ids=str)
def test_a_copy_trains_to_the_same_vectors(options):
    plain, other = untrained(**options), untrained(**options)
    train(plain)
    with mock.patch.object(trainer, "has_working_sets", return_value=True):
        train(other)
    outputs = "syn1" if plain.hs else "syn1neg"
    assert np.array_equal(plain.wv.vectors, other.wv.vectors)
    assert np.array_equal(getattr(plain, outputs), getattr(other, outputs))


def test_a_long_call_on_threads_has_working_sets(monkeypatch):
    monkeypatch.setattr(trainer.choice, "usable_cores", lambda: 2)
    monkeypatch.setattr(threads, "LEAST_TOKENS", 1000)
    moments = threads.WorkingSets._moments
    with mock.patch.object(threads.WorkingSets, "_moments", autospec=True, side_effect=moments) as merges:
        model = Word2Vec(WALKS, **SMALL | {"workers": 2, "epochs": 20})
    assert merges.call_count == 20 and quality(model) > 0.95


@pytest.mark.parametrize("kind", [Word2Vec, FastText])
def test_a_callback_gets_true_cosines(kind):
    def query(model):
        (nearest, cosine), *_ = model.wv.most_similar(WORDS[0])
        seen.append((cosine, model.wv.similarity(WORDS[0], nearest)))

    seen = []
    options = SMALL | ({"bucket": 2000} if kind is FastText else {})
    kind(LINES, **options, callbacks=[AfterEachEpoch(query)])
    np.testing.assert_allclose(*np.transpose(seen), rtol=1e-5)
    assert seen[0] != seen[1]


def test_divergence_is_an_error_in_gensims_terms():
    with pytest.raises(DivergedError, match="Lower alpha"):
        Word2Vec(WALKS, **SMALL, alpha=1e6)


@pytest.mark.parametrize("sg", [0, 1])
def test_fasttext_trains_gensims_own_tables(sg, tmp_path, monkeypatch):
    from gensim.models import fasttext

    monkeypatch.delattr(fasttext, "train_batch_any")
    FastText(LINES, sg=sg, vector_size=16, sample=0, bucket=20_000).save(str(tmp_path / "model"))
    assert type(fasttext.FastText.load(str(tmp_path / "model"))) is fasttext.FastText
    model = FastText.load(str(tmp_path / "model"))
    assert type(model) is FastText and purity(model.wv[WORDS]) > 0.95
    assert all(near.startswith("walk") for near, _ in model.wv.most_similar("walkable", topn=5))
    composed = model.wv.vectors
    model._clear_post_train()
    assert np.array_equal(model.wv.vectors, composed)  # loading has composed them with gensim's code
    more = [["zebra", *line] for line in LINES if line[0].startswith("jump")]
    model.build_vocab(more, update=True)
    model.train(more, total_examples=len(more), epochs=3)
    assert model.wv.most_similar("zebra")[0][0].startswith("jump")


def test_fasttexts_pieces_follow_all_its_epochs():
    with mock.patch.object(Pieces, "of", wraps=Pieces.of) as pieces:
        FastText(LINES, vector_size=16, bucket=2000, epochs=3, workers=1)
    assert [call.args[2].sum() for call in pieces.call_args_list] == [3 * sum(map(len, LINES))]
