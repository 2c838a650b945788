from dataclasses import replace
from string import ascii_lowercase

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import w2v
from tests.planted import CLASSES, planted_lines, purity
from tests.training.group import on_ranks
from tests.training.shortcuts import fit
from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.io.folder import Folder
from w2v.kernels.cpu.compose import ABSENT
from w2v.kernels.cpu.step import CpuStep
from w2v.kernels.pieces import Pieces
from w2v.kernels.step import StepSpec
from w2v.tables.ngrams import Composition, Ngrams
from w2v.training.corpus import ArrayCorpus
from w2v.training.distributed import ReplicatedEngine, table_periods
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


def on_torch():
    """A worker that composes as a GPU does, around the CPU's kernel for whole words."""
    return Worker(kernel=lambda W, V, spec, track: CpuStep(W, V, spec, 1, track))


@pytest.mark.parametrize("frozen", [False, True])
def test_the_gpus_way_of_composing_gives_the_cpus_tables_and_updates(frozen):
    settings = Settings().changed(SMALL)
    lexicon = Lexicon.of(settings, CORPUS)
    if frozen:
        factors = np.float32([[word % 3, 1] for word in range(len(WORDS))])
        lexicon = replace(lexicon, lr_factors=factors, frozen_rows=np.arange(len(WORDS), len(WORDS) + 50))
    ours, theirs = (ReplicatedEngine(settings, lexicon, worker, 1) for worker in (Worker(), on_torch()))
    for seed, piece in enumerate(np.array_split(IDS, 20)):
        ours.step(piece, (0.05, 0.05), int(np.random.default_rng(seed).integers(1 << 62)))
        theirs.step(piece, (0.05, 0.05), seed)
    assert ours.tables[0][len(WORDS) :].abs().max() > 0.2
    torch.testing.assert_close(ours.tables, theirs.tables, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(ours.step.updates, theirs.step.updates, atol=1e-3, rtol=1e-3)
    assert (ours.step.updates[0][len(WORDS) : len(WORDS) + 50] == 0).all() == frozen


@given(st.integers(0, 10**13), st.integers(1, 4096), st.integers(1, 10_000))
def test_the_pieces_of_all_threads_together_have_a_length_that_follows_the_run(run_tokens, threads, window):
    spec = StepSpec(False, window, 5, np.ones(len(WORDS)), np.ones(len(WORDS)))
    occurrences = np.full(len(WORDS), run_tokens // len(WORDS))
    alone, shared = (Pieces.of(COMPOSITION, spec, occurrences, 0.05, count) for count in (1, threads))
    assert 1 <= shared.threads <= threads and shared.tokens >= 512
    assert alone.tokens - shared.threads < shared.threads * shared.tokens <= alone.tokens
    assert alone.tokens == 2048 or run_tokens > 18e6
    assert alone.tokens == 1 << 17 or run_tokens < 146e6


@pytest.mark.parametrize("run_tokens", [10**6, 3 * 10**7, 5 * 10**7])
def test_no_piece_outgrows_its_rows_wherever_the_lines_end(run_tokens):
    """Every token is a new word, and the lines make the first piece as long as it can be."""
    settings = Settings().changed(SMALL | {"train.epochs": 1})
    corpus = ArrayCorpus(np.zeros(0, np.int32), np.full(40_000, run_tokens // 40_000))
    engine = FusedEngine(settings, Lexicon.of(settings, corpus), Worker())
    (piece,), chunk = engine.step._pieces, engine.step._chunk_tokens
    planned = piece.tokens // chunk * chunk
    for tokens in (np.arange(planned + chunk // 2), np.arange(planned + 3 * chunk)):
        tokens[planned + chunk // 2 - 1] = BREAK
        engine.step(tokens, (0.05, 0.05), 0)
        assert planned < np.count_nonzero(piece.edges) < len(piece.words) and (piece.places == ABSENT).all()


def test_only_a_short_run_gives_a_common_ngram_its_words_whole_changes():
    stems = map("".join, np.random.default_rng(0).choice(list(ascii_lowercase), (5000, 8)))
    words = [stem + "ing" * (index < 100) for index, stem in enumerate(stems)]
    composition = Composition.of(*Ngrams(3, 6, 2_000_000).hashed(words))
    spec = StepSpec(False, 5, 5, np.ones(5000), np.ones(5000))
    short, long = (Pieces.of(composition, spec, np.full(5000, each), 0.04) for each in (10**3, 10**6))
    assert short.row_shares.min() == 1 and long.row_shares.min() == pytest.approx(0.21 / 0.04 / 100, rel=0.1)


@pytest.mark.parametrize("changes", [{}, {"loss.name": "hierarchical_softmax"}], ids=str)
def test_the_loss_of_a_small_vocabulary_does_not_swing(changes):
    losses = fit(Settings().changed(SMALL | changes | {"train.lr": 0.05}), CORPUS).progress.epoch_losses
    assert 3.5 > losses[0] > losses[1] > losses[2]


@pytest.mark.parametrize("options", [{}, {"loss": "sampled_softmax"}, {"loss": "nce"}], ids=str)
@pytest.mark.filterwarnings("ignore:The vectors have collapsed")
def test_keys_that_are_spelled_alike_do_not_diverge(options):
    lines = [
        [f"product_item_{key:05}" for key in line]
        for line in np.random.default_rng(0).integers(3000, size=(4000, 10))
    ]
    model = w2v.train(lines, dim=16, sample=0, epochs=2, max_n=6, threads=1, **options)
    assert np.abs(model.W).max() < 10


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


def test_in_a_short_run_every_round_is_the_turn_of_every_output_row():
    def longest_periods(changes):
        settings = Settings().changed(SMALL | changes)
        corpus = ArrayCorpus(IDS, 10**6 // np.arange(1, 2000) ** 2 + 1)
        lexicon = Lexicon.of(settings, corpus)
        tables = ReplicatedEngine(settings, lexicon, Worker(workers=2), 100).tables
        return [periods.max() for periods in table_periods(settings, lexicon, 100, list(map(len, tables)))]

    assert longest_periods({}) == [16, 1]
    assert longest_periods({"train.epochs": 20}) == longest_periods({"model.max_n": 0}) == [16, 16]


def test_many_threads_learn_what_one_does_and_leave_frozen_rows_alone():
    """The counts claim a long run, in which 64 threads all train every word at once."""
    settings = Settings().changed(SMALL)
    lexicon = Lexicon.of(settings, CORPUS)
    frozen = np.arange(len(WORDS), len(WORDS) + 50)
    lexicon = replace(lexicon, corpus_counts=lexicon.counts * 2000, frozen_rows=frozen)
    engine = FusedEngine(settings, lexicon, Worker(threads=64))
    W, before = engine.tables[0], engine.tables[0].clone()
    loss, pairs = engine.step(np.tile(IDS, 60), (0.035, 0.0), 0)
    assert engine.allocation.pieces.threads == 64 and engine.allocation.pieces.word_shares.max() < 0.04
    assert loss / pairs < 3 and purity(COMPOSITION.composed(W.numpy())) > 0.95
    assert torch.equal(W[frozen], before[frozen])
