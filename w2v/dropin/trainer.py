"""Training a gensim model's tables on the CPU kernel, with gensim's vocabulary, noise and schedule."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from w2v.config.settings import Settings
from w2v.dropin import choice
from w2v.dropin.sentences import Stream
from w2v.dropin.tables import (
    HIERARCHICAL_SOFTMAX,
    GensimTables,
    composition_of,
    factors,
    keep_chances,
    noise_weights,
)
from w2v.errors import DivergedError
from w2v.kernels.pieces import Pieces
from w2v.kernels.step import Step, Tables
from w2v.nn.huffman import Tree
from w2v.tables.allocation import zero_table
from w2v.tables.ngrams import Composition
from w2v.training import sizing
from w2v.training.engine import Worker, torch_for_training
from w2v.training.fused import allocate_tables, has_working_sets, make_step, step_spec
from w2v.training.lexicon import Lexicon
from w2v.training.loop import has_exploded
from w2v.training.plan import Plan
from w2v.vectors.chunks import chunks

LEAST_ALTERNATIONS = 10
"""The fewest rounds in a call with two losses. Each round is trained with one loss and then the other."""
COPIED_BYTES_A_THREAD = 1 << 27
"""Working sets need a copy of the tables, and gain more with more threads. Larger tables do without them."""
LEAST_LR = 0.025
"""The kernel is set up for at least this learning rate. A lower one would change nothing in it."""
_NO_NGRAMS = np.zeros(0, np.uint32)


class Trainer:
    """The kernel's steps for one model. They train its own arrays, or copies that each epoch hands back."""

    def __init__(self, model: Any, tables: GensimTables, stream: Stream) -> None:
        self._tables = tables
        self._made_for = _description(model, tables)
        self._first_path = _first_path(model)
        self._stream = stream if tables.ngrams is not None else None
        self._worker = Worker(threads=choice.threads(model))
        self._kernel_tables: dict[str, torch.Tensor] = {}
        self._settings = settings = _settings(model)
        self._lexicon = lexicon = _lexicon(model, tables, stream)
        self.keep = lexicon.keep

        is_summed = not (model.sg or model.cbow_mean)
        # The merge of working sets knows only one loss, and contexts that are averaged.
        may_merge = len(tables.outputs) == 1 and not is_summed
        is_small = (
            sum(table.nbytes for table in tables.of_words) < self._worker.threads * COPIED_BYTES_A_THREAD
        )
        calls = model.epochs * self._rounds(stream) if may_merge and is_small else 0
        merges = has_working_sets(settings, lexicon, self._worker.threads, calls)
        # Working sets and pieces lie in spare rows of the kernel's tables, which gensim's arrays lack.
        self.is_in_place = not merges and tables.ngrams is None

        self._steps: list[Step] = []
        for loss in tables.outputs:
            settings = settings.changed({"loss.name": loss})
            tree = Tree.of_gensim(model.wv, not self.is_in_place) if loss == HIERARCHICAL_SOFTMAX else None
            lexicon = replace(lexicon, tree=tree)
            spec = step_spec(settings, lexicon)
            spec = replace(spec, fixed_window=not model.shrink_windows, summed_cbow=is_summed)
            with torch_for_training(1):
                lend = partial(self._lend, loss)
                allocation = allocate_tables(settings, lexicon, self._worker, spec, calls, lend)
                if allocation.pieces:
                    allocation = replace(allocation, pieces=_locked(allocation.pieces, tables))
                self._steps.append(make_step(settings, lexicon, self._worker, spec, allocation, False))

    def suits(self, model: Any, tables: GensimTables, stream: Stream) -> bool:
        """Whether this trainer still fits the model. With n-grams, it holds only those of its stream."""
        return (
            self._stream in (None, stream)
            and self._first_path is _first_path(model)
            and self._made_for == _description(model, tables)
        )

    def train_epoch(
        self, model: Any, stream: Stream, lr_at: Callable[[float], float], least_rounds: int
    ) -> tuple[float, int]:
        """Train on the stream once, and return the summed loss and the number of rounds.

        `lr_at` gives the learning rate after a share of the stream. Within a round it falls linearly.
        """
        if len(self._steps) > 1:
            least_rounds = max(least_rounds, math.ceil(LEAST_ALTERNATIONS / model.epochs))
        round_tokens = math.ceil(stream.length / max(least_rounds, self._rounds(stream)))
        plan = Plan(stream.length, 1, 1, round_tokens, seed=int(model.random.randint(1 << 31)))
        total = 0.0
        with torch_for_training(1), self._copied():
            for index in range(len(plan)):
                tokens = plan.tokens(index, 0, stream.read_into)
                first_lr, last_lr = map(lr_at, plan[index].done)
                for number, step in enumerate(self._steps):
                    loss, predictions = step(
                        tokens, (first_lr, last_lr), plan.round_seed(index, number)
                    ).tolist()
                    if has_exploded(self._settings, loss / max(predictions, 1)):
                        raise DivergedError(f"Training diverged at alpha={model.alpha:g}. Lower alpha.")
                    total += loss
        return total, len(plan)

    def _rounds(self, stream: Stream) -> int:
        most = sizing.round_tokens(self._settings, stream.length, self._tables.words, self._worker.layout)
        return math.ceil(stream.length / most)

    def _lend(self, loss: str, rows: list[int]) -> Tables:
        """The kernel's W and V for a loss. Both losses share one W."""
        if self.is_in_place:
            return torch.from_numpy(self._tables.inputs), torch.from_numpy(self._tables.outputs[loss])
        for name, count in zip(("W", loss), rows, strict=True):
            if name not in self._kernel_tables:
                self._kernel_tables[name] = zero_table(count, self._settings.model.dim, self._worker.device)
        return self._kernel_tables["W"], self._kernel_tables[loss]

    @contextmanager
    def _copied(self) -> Iterator[None]:
        """Copy the model's rows to the kernel's tables, and afterwards back, even after Ctrl-C."""
        for table, rows, copy in self._copies():
            copy[:] = table[rows]
        try:
            yield
        finally:
            for table, rows, copy in self._copies():
                table[rows] = copy

    def _copies(self) -> Iterator[tuple[np.ndarray, slice | np.ndarray, np.ndarray]]:
        """Each of the model's tables that is copied, some of its rows, and the kernel's copy of those."""
        if self.is_in_place:
            return
        tables, W = self._tables, self._kernel_tables["W"].numpy()
        yield tables.inputs, slice(None), W[: tables.words]
        for loss, outputs in tables.outputs.items():
            in_order = outputs[::-1] if loss == HIERARCHICAL_SOFTMAX else outputs  # the root comes first
            yield in_order, slice(None), self._kernel_tables[loss].numpy()[: len(outputs)]
        if tables.ngrams is not None and self._lexicon.composition:
            buckets = self._lexicon.composition.buckets
            for chunk in chunks(len(buckets), W.shape[1]):
                yield tables.ngrams, buckets[chunk], W[tables.words :][chunk]


def _description(model: Any, tables: GensimTables) -> list[Any]:
    """All that a trainer is built from. A script or a callback may change any of it between two epochs."""
    names = "sg", "hs", "negative", "window", "shrink_windows", "cbow_mean", "workers", "sample", "epochs"
    places = [table.__array_interface__ for table in (*tables.of_words, tables.ngrams) if table is not None]
    lookups = tables.input_locks, tables.ngram_locks, model.cum_table, model.wv.expandos.get("sample_int")
    contents = [np.asarray(array).tobytes() for array in lookups if array is not None]
    return [*(getattr(model, name) for name in names), _highest_lr(model), places, contents]


def _first_path(model: Any) -> np.ndarray | None:
    """The first word's path in the model's tree, which is a new array whenever the tree is rebuilt."""
    return model.wv.expandos["point"][0] if model.hs else None


def _highest_lr(model: Any) -> float:
    return float(max(model.alpha, model.min_alpha, LEAST_LR))


def _settings(model: Any) -> Settings:
    return Settings.from_dict(
        {
            "model.architecture": "skipgram" if model.sg else "cbow",
            "model.dim": int(model.vector_size),
            "model.window": int(model.window),
            "loss.negatives": int(model.negative) or 1,
            "train.engine": "fused",
            "train.epochs": int(model.epochs),
            "train.lr": _highest_lr(model),
        }
    )


def _lexicon(model: Any, tables: GensimTables, stream: Stream) -> Lexicon:
    """gensim's vocabulary as a lexicon, without a tree. Only the words in the stream have their n-grams."""
    words, occurrences = tables.words, stream.occurrences(tables.words)
    composition = None
    if tables.ngrams is not None:
        pairs = zip(model.wv.buckets_word, occurrences.tolist(), strict=False)
        composition = composition_of([buckets if count else _NO_NGRAMS for buckets, count in pairs])

    lr_factors = None
    if any(np.any(locks != 1) for locks in (tables.input_locks, tables.ngram_locks) if locks is not None):
        lr_factors = np.ones((words, 2), np.float32)
        lr_factors[:, 0] = _word_factors(tables, composition)
    keep, noise = keep_chances(model, words), noise_weights(model, words)
    return Lexicon(occurrences, occurrences, keep, noise, composition=composition, lr_factors=lr_factors)


def _row_factors(tables: GensimTables, composition: Composition | None) -> np.ndarray:
    """The factor from gensim's locks for each row of the kernel's W."""
    of_words = factors(tables.input_locks, np.arange(tables.words))
    if composition is None or tables.ngram_locks is None:
        return of_words
    return np.concatenate([of_words, factors(tables.ngram_locks, composition.buckets)])


def _word_factors(tables: GensimTables, composition: Composition | None) -> np.ndarray:
    """How fast each word's vector moves: by the mean of its rows' factors."""
    of_rows = _row_factors(tables, composition)
    return composition.composed(of_rows[:, None])[:, 0] if composition else of_rows


def _locked(pieces: Pieces, tables: GensimTables) -> Pieces:
    """The pieces with each word's change shared among its rows in proportion to their factors."""
    of_words = _word_factors(tables, pieces.composition)
    word_shares = np.divide(pieces.word_shares, of_words, out=np.zeros_like(of_words), where=of_words != 0)
    row_shares = pieces.row_shares * _row_factors(tables, pieces.composition)
    return replace(pieces, word_shares=word_shares, row_shares=row_shares)
