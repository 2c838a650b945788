"""`w2v.gensim.Word2Vec` beside gensim's own class."""

import pickle
import warnings
from unittest import mock

import gensim
import numpy as np
import pytest
from gensim.models.callbacks import CallbackAny2Vec

from tests.planted import planted_lines, planted_text, purity
from w2v.gensim import Word2Vec
from w2v.kernels.pieces import Pieces

WALKS = planted_lines().tolist()
SMALL = {"vector_size": 16, "sample": 0, "workers": 1, "sg": 1, "epochs": 2}


@pytest.fixture
def without_gensims_training(monkeypatch):
    for name in ("_worker_loop", "_train_epoch", "_train_epoch_corpusfile"):
        monkeypatch.setattr(gensim.models.Word2Vec, name, None)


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


@pytest.mark.parametrize(("sg", "negative"), [(1, 0), (0, 0), (1, 5)])
def test_hierarchical_softmax_trains_gensims_own_tree(sg, negative, request):
    options = SMALL | {"sg": sg, "hs": 1, "negative": negative, "epochs": 4}
    theirs = gensim.models.Word2Vec(WALKS, **options)
    request.getfixturevalue("without_gensims_training")
    ours = Word2Vec(WALKS, **options)
    assert quality(ours) > 0.95
    assert ours.score(WALKS, len(WALKS)).mean() == pytest.approx(
        theirs.score(WALKS, len(WALKS)).mean(), rel=0.03
    )
    if negative:
        assert all((word - WALKS[0][0]) % 8 == 0 for word, _ in ours.predict_output_word(WALKS[0][:1], 5))


def test_a_file_trains_as_its_sentences_do(without_gensims_training, tmp_path):
    (tmp_path / "a.txt").write_text(planted_text())
    from_file = Word2Vec(corpus_file=str(tmp_path / "a.txt"), **SMALL)
    sentences = list(map(str.split, planted_text().splitlines()))
    assert np.array_equal(from_file.wv.vectors, Word2Vec(sentences, **SMALL).wv.vectors)
    assert not np.array_equal(from_file.wv.vectors, Word2Vec(sentences, **SMALL, seed=2).wv.vectors)


def test_gensim_opens_a_saved_model_and_ours_trains_it_on_with_new_words(without_gensims_training, tmp_path):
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


def test_the_rate_and_subsampling_are_gensims(monkeypatch):
    rates = []

    def step(self, tokens, share, ends, seed):
        rates.append(ends)
        return real(self, tokens, share, ends, seed)

    from w2v.training.fused import FusedEngine

    real = FusedEngine.train_round
    monkeypatch.setattr(FusedEngine, "train_round", step)
    ours, theirs = (kind(**SMALL | {"sample": 20}) for kind in (Word2Vec, gensim.models.Word2Vec))
    for model in (ours, theirs):
        model.build_vocab(WALKS)
        schedule = {"start_alpha": 0.03, "end_alpha": 0.01, "compute_loss": True}
        model.kept = model.train(WALKS, total_words=15_000, epochs=2, **schedule)[0]
    np.testing.assert_allclose(rates, [(0.03, 0.02), (0.02, 0.01)])
    assert ours.kept == pytest.approx(theirs.kept, rel=0.03) and ours.kept < 27_000
    assert ours.running_training_loss == pytest.approx(theirs.running_training_loss, rel=0.12)


@pytest.mark.parametrize("setting", [{"sg": 0, "cbow_mean": 0}, {"shrink_windows": False}])
def test_what_the_kernel_cannot_do_trains_on_gensims_code_with_one_warning(setting):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = Word2Vec(WALKS, **SMALL | setting)
    assert len(caught) == 1 and "gensim's own" in str(caught[0].message)
    assert np.array_equal(ours.wv.vectors, gensim.models.Word2Vec(WALKS, **SMALL | setting).wv.vectors)


def test_locked_vectors_stay():
    model = Word2Vec(WALKS, **SMALL)
    model.wv.vectors_lockf, before = np.arange(80, dtype=np.float32) % 2, model.wv.vectors.copy()
    with pytest.warns(UserWarning, match="vectors_lockf"):
        model.train(WALKS, total_examples=len(WALKS), epochs=1)
    assert np.array_equal((model.wv.vectors != before).any(1), np.arange(80) % 2)


@pytest.mark.parametrize("sg", [0, 1])
def test_fasttext_trains_gensims_own_tables(sg, tmp_path, monkeypatch):
    from gensim.models import fasttext

    from tests.training.test_subwords import LINES, WORDS
    from w2v.gensim import FastText

    monkeypatch.delattr(fasttext, "train_batch_any")
    FastText(LINES, sg=sg, vector_size=16, sample=0, bucket=20_000).save(str(tmp_path / "model"))
    assert type(fasttext.FastText.load(str(tmp_path / "model"))) is fasttext.FastText
    model = FastText.load(str(tmp_path / "model"))
    assert type(model) is FastText and purity(model.wv[WORDS]) > 0.95
    assert all(near.startswith("walk") for near, _ in model.wv.most_similar("walkable", topn=5))
    more = [["zebra", *line] for line in LINES if line[0].startswith("jump")]
    model.build_vocab(more, update=True)
    model.train(more, total_examples=len(more), epochs=3)
    assert model.wv.most_similar("zebra")[0][0].startswith("jump")


def test_fasttexts_pieces_follow_all_its_epochs():
    from tests.training.test_subwords import LINES
    from w2v.gensim import FastText

    with mock.patch.object(Pieces, "of", wraps=Pieces.of) as pieces:
        FastText(LINES, vector_size=16, bucket=2000, epochs=3, workers=1)
    assert [call.args[2].sum() for call in pieces.call_args_list] == [3 * sum(map(len, LINES))] * 3
