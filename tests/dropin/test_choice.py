"""Which code trains a call: gensim's if it is small, or if our kernel would ignore something."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import gensim
import numpy as np
import pytest

from tests.planted import planted_lines, planted_text
from w2v.dropin import choice, classes
from w2v.dropin.trainer import Trainer
from w2v.errors import SettingsError
from w2v.gensim import FastText, Word2Vec

WALKS = [line.split() for line in planted_text().splitlines()]
SMALL = {"vector_size": 16, "sample": 0, "workers": 1, "sg": 1, "epochs": 2}


@pytest.fixture
def kernel_epochs():
    with mock.patch.object(Trainer, "train_epoch", autospec=True, side_effect=Trainer.train_epoch) as epochs:
        yield epochs


@pytest.fixture
def quick_loading(monkeypatch):
    """Six copies of the walks, for two epochs, repay the loading of the kernel."""
    monkeypatch.setattr(choice, "FIRST_WORK", 1_000_000)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Word2Vec", "FastText"])
@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_small_call_is_gensims_own_bit_for_bit(name, in_a_file, tmp_path):
    (tmp_path / "a.txt").write_text(planted_text(10))
    options = SMALL | {"min_count": 1} | ({"bucket": 100} if name == "FastText" else {})
    options |= {"corpus_file": str(tmp_path / "a.txt")} if in_a_file else {"sentences": WALKS[:10]}
    ours, theirs = globals()[name](**options), getattr(gensim.models, name)(**options)
    assert np.array_equal(ours.wv.vectors, theirs.wv.vectors)
    assert np.array_equal(ours.syn1neg, theirs.syn1neg)


def test_a_small_call_imports_neither_torch_nor_numba():
    script = (
        "import sys; from w2v.gensim.models import FastText, Word2Vec; lines = [list('abcde')] * 1000\n"
        "Word2Vec(lines); FastText(lines, bucket=100); assert not {'torch', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.usefixtures("quick_loading")
def test_the_kernel_takes_over_as_calls_grow_or_add_up(kernel_epochs):
    Word2Vec(WALKS * 6, **SMALL)
    assert kernel_epochs.call_count == 2
    model, on_kernel = Word2Vec(WALKS, **SMALL), []
    for _ in range(6):
        kernel_epochs.reset_mock()
        model.train(iter(WALKS), total_examples=len(WALKS), epochs=1)
        on_kernel.append(kernel_epochs.called)
        model.train_count += 1
    assert on_kernel == [False] * 5 + [True]


def test_a_small_call_takes_arrays_and_long_sentences_whole():
    assert (
        Word2Vec(planted_lines(), **SMALL).train(planted_lines(), total_words=15_000, epochs=1)[0] == 15_000
    )
    for options, corpus in (({}, [planted_lines().ravel().tolist()]), ({"batch_words": 50_000}, WALKS)):
        model = Word2Vec(corpus, **SMALL | options)
        assert model.train(corpus, total_examples=len(corpus), epochs=1) == (15_000, 15_000)


def test_fasttext_has_a_loss_however_small_the_call():
    model = FastText(WALKS[:50], **SMALL, bucket=100)
    model.train(WALKS[:50], total_examples=50, epochs=1, compute_loss=True)
    assert model.get_latest_training_loss() > 1000


def walking(base):
    """A subclass that turns each start node into a walk as it trains, as fastnode2vec does."""

    class Walking(base):
        def _do_train_job(self, sentences, alpha, inits):
            return super()._do_train_job([WALKS[start] for (start,) in sentences], alpha, inits)

    model = Walking(**SMALL)
    model.build_vocab(WALKS)
    return model


def test_a_subclass_that_our_kernel_would_ignore_trains_on_gensims_code_with_one_warning():
    ours, theirs = walking(Word2Vec), walking(gensim.models.Word2Vec)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours.train([[start] for start in range(1500)], total_examples=1500, epochs=3)
    assert [str(warning.message).endswith("an override of _do_train_job.") for warning in caught] == [True]
    assert caught[0].filename == __file__
    theirs.train([[start] for start in range(1500)], total_examples=1500, epochs=3)
    assert np.array_equal(ours.wv.vectors, theirs.wv.vectors)


@pytest.mark.usefixtures("quick_loading")
def test_a_method_set_on_the_model_is_honoured_and_a_harmless_subclass_stays_fast(kernel_epochs):
    class Named(Word2Vec):
        def __str__(self):
            return "named"

    model = Named(WALKS * 6, **SMALL)
    before = model.wv.vectors.copy()
    model._get_next_alpha = lambda progress, epoch: 0.0
    with pytest.warns(UserWarning, match="_get_next_alpha"):
        model.train(WALKS * 6, total_examples=9000, epochs=2)
    assert kernel_epochs.call_count == 2 and np.array_equal(model.wv.vectors, before)


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        (Word2Vec, {"negative": 1001}, "negative over 1,000"),
        (Word2Vec, {"min_alpha": -0.002}, "min_alpha below 0"),
        (FastText, {"cbow_mean": 0, "bucket": 9}, "n-grams"),
    ],
)
def test_other_unserved_models_are_named(kind, options, reason):
    with pytest.warns(UserWarning, match=reason):
        kind(WALKS[:50], **SMALL | {"sg": 0} | options)


def test_a_model_that_is_mapped_read_only_is_refused(tmp_path):
    Word2Vec(WALKS, **SMALL).save(str(tmp_path / "model"), sep_limit=0)
    with pytest.raises(SettingsError, match="without mmap"):
        Word2Vec.load(str(tmp_path / "model"), mmap="r").train(WALKS, total_examples=1500, epochs=1)


@pytest.mark.usefixtures("quick_loading")
@pytest.mark.parametrize("copies", [1, 6], ids=["gensim's code", "our kernel"])
def test_assigned_arrays_train_as_plain_ones_do_or_are_refused(copies):
    plain, other = (Word2Vec(WALKS, **SMALL) for _ in range(2))
    other.wv.vectors = np.asfortranarray(other.wv.vectors, np.float64)
    other.wv.vectors_lockf, other.cum_table = np.ones(80), other.cum_table.astype(np.int64)
    for model in (plain, other):
        model.train(WALKS * copies, total_examples=1500 * copies, epochs=2)
    assert np.array_equal(plain.wv.vectors, other.wv.vectors)
    other.wv.vectors = other.wv.vectors[:, :8]
    with pytest.raises(
        SettingsError, match=r"vectors has the shape \(80, 8\), but the model needs \(80, 16\)"
    ):
        other.train(WALKS * copies, total_examples=1500 * copies, epochs=2)


def test_a_patch_on_gensims_own_class_is_honoured():
    with (
        mock.patch.object(gensim.models.Word2Vec, "_do_train_job", return_value=(0, 0)) as job,
        pytest.warns(UserWarning, match="_do_train_job"),
    ):
        Word2Vec(WALKS, **SMALL)
    assert job.called


def test_a_small_call_takes_a_path_and_all_cores(tmp_path):
    (tmp_path / "a.txt").write_text(planted_text())
    assert Word2Vec(corpus_file=tmp_path / "a.txt", **SMALL | {"workers": -1}).syn1neg.any()


def test_a_small_call_goes_on_after_add_vectors():
    model = Word2Vec(WALKS, **SMALL, hs=1, negative=0)
    model.wv.add_vectors(["added"], np.ones((1, 16), np.float32))
    assert model.train([[*walk, "added"] for walk in WALKS], total_examples=1500, epochs=1)[1] == 16_500
    model = FastText(WALKS, **SMALL, bucket=100)
    model.wv.add_vectors(["added"], np.ones((1, 16), np.float32))
    with pytest.raises(SettingsError, match="after add_vectors"):
        model.train(WALKS, total_examples=1500, epochs=1)


@pytest.mark.parametrize("in_a_file", [False, True])
def test_gensims_epoch_keeps_other_threads_from_copying_the_tables(in_a_file, tmp_path):
    def epoch(model, corpus, **options):
        with ThreadPoolExecutor(1) as other:
            was_free.append(other.submit(classes._kept(model).lock.acquire, blocking=False).result())
        return 1, 1, 1

    was_free = []
    (tmp_path / "a.txt").write_text(planted_text())
    corpus = {"corpus_file": tmp_path / "a.txt"} if in_a_file else {"sentences": WALKS}
    with mock.patch.multiple(gensim.models.Word2Vec, _train_epoch=epoch, _train_epoch_corpusfile=epoch):
        Word2Vec(**corpus, **SMALL | {"epochs": 1})
    assert was_free == [False]


@pytest.mark.parametrize(("lines", "compositions"), [(1, 2), (1500, 6)])
def test_fasttext_composes_for_callbacks_after_its_last_epoch_and_after_long_ones(lines, compositions):
    model = FastText(**SMALL, bucket=100, min_count=1)
    model.build_vocab([*WALKS, [f"rare{number}" for number in range(1000)]])
    with mock.patch.object(classes, "composed_vectors", wraps=classes.composed_vectors) as composed:
        model.train(WALKS[:lines], total_examples=lines, epochs=5, callbacks=[mock.Mock()])
    assert composed.call_count == compositions
