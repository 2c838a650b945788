import numpy as np
import pytest
import torch

import w2v
from tests.planted import CLASSES, planted_lines, purity
from tests.training.group import on_ranks
from tests.training.shortcuts import fit
from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.corpus import ArrayCorpus
from w2v.training.engine import Worker
from w2v.training.fit import Observer
from w2v.training.fused import FusedEngine
from w2v.training.lexicon import Lexicon

STEMS = ["walk", "jump", "먹었", "sing", "read", "cook", "swim", "달렸"]
ENDINGS = ["", "s", "ed", "ing", "er", "다", "고", "ly", "est", "ness"]
WORDS = [stem + ending for ending in ENDINGS for stem in STEMS]
LINES = [[WORDS[word] for word in line] for line in planted_lines()]
SMALL = {"model.dim": 16, "model.sample": 0, "train.epochs": 3, "model.max_n": 5}
COMPOSITION = Composition.of(*Ngrams(3, 5, 2_000_000).hashed(WORDS))
IDS = np.pad(planted_lines(), ((0, 0), (0, 1)), constant_values=BREAK).ravel()


class StemCorpus(ArrayCorpus):
    def words(self):
        return WORDS


CORPUS = StemCorpus(IDS, np.bincount(IDS[IDS != BREAK]))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"architecture": "cbow"},
        {"engine": "autograd"},
        {"loss": "softmax"},
        {"loss": "hierarchical_softmax"},
    ],
    ids=str,
)
def test_an_unseen_form_lies_among_its_stems(options, tmp_path):
    w2v.train(LINES, dim=16, sample=0, epochs=3, max_n=5, jamo=True, **options).save(tmp_path / "model")
    vectors = w2v.load(tmp_path / "model").wv
    assert purity(vectors[WORDS]) > 0.95
    for stem, word in (("walk", "walkable"), ("먹었", "먹었지만")):
        assert word not in vectors
        assert all(near.startswith(stem) for near, _ in vectors.most_similar(word, topn=5))
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < 200_000


def test_the_gpus_way_of_composing_gives_the_cpus_tables():
    settings = Settings().changed(SMALL)
    engines = [FusedEngine(settings, Lexicon.of(settings, CORPUS), Worker()) for _ in range(2)]
    engines[1].step._by_torch = True
    for engine in engines:
        engine.step(IDS, (0.05, 0.05), 0)
    assert engines[0].tables[0][len(WORDS) :].abs().max() > 0.2
    for ours, theirs in zip(engines[0].tables, engines[1].tables, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


class StopAt(Observer):
    def __init__(self, rounds):
        self.left, self.seen = rounds, 0

    def wants_stop(self):
        self.seen += 1
        return self.seen == self.left


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_learn_and_resume_to_the_same_bits(workers, tmp_path):
    settings = Settings().changed(SMALL | {"train.round_tokens": 2000})

    def both(rank):
        worker, folder, later = Worker(rank=rank, workers=workers), Folder.at(tmp_path), StopAt(0)
        whole = fit(settings, CORPUS, worker)
        fit(settings, CORPUS, worker, StopAt(4), checkpoints=folder)
        if workers > 1:
            torch.distributed.barrier()
        resumed = fit(settings, CORPUS, worker, later, checkpoints=folder)
        return whole.tables["W"], resumed.tables["W"], whole.progress.rounds - later.seen

    whole, resumed, skipped = on_ranks(2, both)[1] if workers > 1 else both(0)
    assert skipped == 4 and np.array_equal(whole, resumed)
    assert purity(COMPOSITION.composed(whole)) > 0.95
    ngrams_alone = COMPOSITION.composed(whole * (np.arange(len(whole)) >= len(WORDS))[:, None])
    assert purity(ngrams_alone) > 0.9 and len(STEMS) == CLASSES


@pytest.mark.parametrize(
    ("options", "message"), [({"tied": True}, "tied"), ({"min_n": 7}, "at least model.min_n")]
)
def test_settings_that_do_not_go_with_subwords(options, message):
    with pytest.raises(w2v.W2VError, match=message):
        w2v.train(LINES, max_n=5, **options)
