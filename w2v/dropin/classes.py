"""Our `Word2Vec` and `FastText`, and the loaders that return them.

Only counting and the training of an epoch are replaced. The vocabulary, the tables, the learning rate's
schedule and the callbacks stay gensim's.
"""

from __future__ import annotations

import os
import threading
import time
import warnings
import weakref
from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from gensim import downloader
from gensim.models import fasttext, word2vec

from w2v.dropin import choice
from w2v.dropin.collector import paused_collector
from w2v.dropin.sentences import Reader, Sentences, Stream, read_ahead
from w2v.dropin.tables import GensimTables, composed_vectors, has_ngrams, make_trainable
from w2v.io.machine import usable_cores

if TYPE_CHECKING:
    from w2v.dropin.trainer import Trainer

Counts = tuple[int, int, int]
"""What an epoch returns in gensim: the words trained, the words read, and its jobs."""
BYTES_A_TOKEN = 6
"""The size of a token in a `corpus_file`, by which its tokens are estimated without reading it."""
ROUNDS_PAST_SCHEDULE = 16
"""The fewest rounds in an epoch that outlasts its schedule, whose learning rate is then no straight line."""


@dataclass
class _Kept:
    """What is kept of a model between epochs and calls. It is no attribute, since those are pickled."""

    reader: Reader = field(default_factory=Reader)
    trainer: Trainer | None = None
    has_warned: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)
    """The lock that every epoch holds, gensim's too. Another thread's copy of the tables would undo it."""

    def trainer_for(self, model: Word2Vec, tables: GensimTables, stream: Stream) -> Trainer:
        """The trainer that is kept, or a new one if the model has changed."""
        trainer, self.trainer = self.trainer, None
        if not (trainer and trainer.suits(model, tables, stream)):
            trainer = None  # frees any copies of the tables before others are made
            with paused_collector():
                from w2v.dropin.trainer import Trainer

                trainer = Trainer(model, tables, stream)
        self.trainer = trainer
        return trainer


_KEPT: dict[int, _Kept] = {}


def _kept(model: Word2Vec) -> _Kept:
    if id(model) not in _KEPT:
        _KEPT.setdefault(id(model), _Kept())  # unless another thread has just done so
        weakref.finalize(model, _KEPT.pop, id(model), None)
    return _KEPT[id(model)]


class Word2Vec(word2vec.Word2Vec, ABC):
    __doc__ = word2vec.Word2Vec.__doc__
    __module__ = "w2v.gensim"  # the name that pickles record
    workers: int

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        """Make `isinstance` answer as it does for gensim's class, as for a `Doc2Vec` or a library's model."""
        gensim_class = _gensims(cls)
        return NotImplemented if gensim_class is cls else issubclass(other, gensim_class)

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save as gensim's own class, so that the file also opens where w2v is not installed."""
        plain: Any = object.__new__(_gensims(type(self)))
        plain.__dict__ = self.__dict__
        word2vec.Word2Vec.save(plain, *args, **kwargs)

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Any:
        """Open a model that this class or gensim's saved. It trains on with our kernel."""
        return _adopted(super().load(*args, **kwargs))

    def prepare_weights(self, update: bool = False) -> None:
        """Build the tables for a new or a grown vocabulary, as gensim does."""
        _kept(self).trainer = None  # it would hold on to the old tables
        super().prepare_weights(update)

    def make_cum_table(self, domain: int = 2**31 - 1) -> None:
        """Build gensim's table for drawing noise words, without its loops in Python.

        Those loops also take a row's number for a key, which gives integer keys each other's counts.
        """
        if not len(self.wv):
            super().make_cum_table(domain)
            return
        totals = np.cumsum(self.wv.expandos["count"][: len(self.wv)] ** float(self.ns_exponent))
        self.cum_table = np.rint(totals / totals[-1] * domain).astype(np.uint32)

    def _scan_vocab(self, sentences: Sentences, progress_per: int, trim_rule: Any) -> tuple[int, int]:
        rest = iter(sentences)
        first = list(islice(rest, 1))
        # What gensim prunes depends on the sentence at which it does so. It also warns of plain strings.
        if self.max_vocab_size or (first and isinstance(first[0], str)):
            return super()._scan_vocab(chain(first, rest), progress_per, trim_rule)
        self.raw_vocab, lines = _kept(self).reader.count(sentences, chain(first, rest))
        return sum(self.raw_vocab.values()), lines

    def _train_epoch(self, data_iterable: Sentences, cur_epoch: int = 0, **given: Any) -> Counts:
        sentences = data_iterable
        if self._begin_epoch(cur_epoch):
            rest = iter(data_iterable)
            head, is_all = read_ahead(rest, choice.least_tokens(self))
            if not is_all:
                runs_user_code = bool(given.get("callbacks")) or type(self) not in REPLACEMENTS.values()
                may_be_new = cur_epoch == 0 or runs_user_code
                counts = self._fit_epoch(data_iterable, chain(head, rest), may_be_new, cur_epoch, **given)
                return self._end_epoch(counts, cur_epoch, given)
            sentences = _uncut(head)
            if given.get("total_examples"):
                given["total_examples"] += len(sentences) - len(head)
        with _kept(self).lock:
            counts = super()._train_epoch(sentences, cur_epoch=cur_epoch, **given)
        return self._end_epoch(counts, cur_epoch, given)

    def _train_epoch_corpusfile(self, corpus_file: Any, cur_epoch: int = 0, **given: Any) -> Counts:
        path = os.fspath(corpus_file)  # gensim's threads would die of a `Path`, and it would wait for them
        is_served = self._begin_epoch(cur_epoch) and given.get("total_words")
        if is_served and os.path.getsize(path) > BYTES_A_TOKEN * choice.least_tokens(self, from_file=True):
            lines = word2vec.LineSentence(path)
            counts = self._fit_epoch(lines, lines, True, cur_epoch, total_words=given["total_words"])
        else:
            with _kept(self).lock:
                counts = super()._train_epoch_corpusfile(path, cur_epoch=cur_epoch, **given)
        return self._end_epoch(counts, cur_epoch, given)

    def _begin_epoch(self, epoch: int) -> bool:
        """Return whether our kernel serves the model as it now is. If not, warn once in each call."""
        make_trainable(self)
        if self.workers < 1:  # scripts give −1 for all cores, with which gensim would train nothing
            self.workers = usable_cores()
        kept, reasons = _kept(self), choice.unserved(self)
        if epoch == 0:
            kept.has_warned = False
        if reasons and not kept.has_warned:
            kept.has_warned = True
            message = (
                f"Training on gensim's own, slower code: w2v's kernel does not serve {' or '.join(reasons)}."
            )
            warnings.warn(message, stacklevel=4)
        return not reasons

    def _end_epoch(self, counts: Counts, epoch: int, given: dict[str, Any]) -> Counts:
        """Update the vectors for callbacks. After the last epoch, free what is not worth keeping."""
        kept, is_last = _kept(self), epoch + 1 == self.epochs
        if given.get("callbacks"):
            self.wv.norms = None
            if is_last or choice.may_compose(self, tokens=counts[1]):
                self._clear_post_train()
        if is_last and not self.train_count:  # most models are trained only once
            kept.reader, kept.trainer = Reader(), None
        elif is_last and kept.trainer and not kept.trainer.is_in_place:
            kept.trainer = None
        return counts

    def _fit_epoch(
        self,
        corpus: Sentences,
        sentences: Sentences,
        may_be_new: bool,
        epoch: int,
        total_examples: int | None = None,
        total_words: int | None = None,
        **_: Any,
    ) -> Counts:
        """Train an epoch on the kernel. The first three arguments are those of `Reader.encode`."""
        started = time.perf_counter()
        kept, tables = _kept(self), GensimTables.of(self)
        stream = kept.reader.encode(corpus, sentences, self.wv.key_to_index, tables.words, may_be_new)
        if not stream.length:
            return 0, 0, 0

        # gensim's learning rate falls with the share of the given total that has been read. It holds for a
        # whole batch, so it never reaches the value for the end of the last one.
        share = stream.lines / total_examples if total_examples else stream.tokens / (total_words or 1)
        share *= max(0, 1 - self.batch_words / max(stream.tokens, 1))

        def lr_at(done: float) -> float:
            return float(self._get_next_alpha(done * share, epoch))

        with kept.lock:
            trainer = kept.trainer_for(self, tables, stream)
            loss, rounds = trainer.train_epoch(self, stream, lr_at, ROUNDS_PAST_SCHEDULE if share > 1 else 1)
        if self.compute_loss:
            self.running_training_loss += loss

        trained = round(stream.occurrences(tables.words) @ trainer.keep)
        seconds = time.perf_counter() - started
        self._log_epoch_end(
            epoch, stream.lines, total_examples, stream.tokens, total_words, trained, seconds, False
        )
        self.total_train_time += seconds
        return trained, stream.tokens, rounds


class FastText(Word2Vec, fasttext.FastText):
    __doc__ = fasttext.FastText.__doc__
    __module__ = "w2v.gensim"

    @classmethod
    def load_fasttext_format(cls, *args: Any, **kwargs: Any) -> Any:
        """The older name of `load_facebook_model`."""
        return _adopted(super().load_fasttext_format(*args, **kwargs))

    def _clear_post_train(self) -> None:
        if not has_ngrams(self) or type(self.wv) is not fasttext.FastTextKeyedVectors:
            super()._clear_post_train()
            return
        self.wv.vectors, self.wv.norms = composed_vectors(self.wv), None


def _uncut(sentences: list[list[Any]]) -> list[list[Any]]:
    """The sentences, with each in parts if gensim would cut it off."""
    most = word2vec.MAX_WORDS_IN_BATCH
    if max(map(len, sentences), default=0) <= most:
        return sentences
    return [
        tokens[start : start + most] for tokens in sentences for start in range(0, len(tokens) or 1, most)
    ]


def _gensims(kind: type) -> type:
    """gensim's class for one of our two. Any other class stands for itself."""
    return next((theirs for theirs, ours in REPLACEMENTS.items() if ours is kind), kind)


def _adopted(loaded: Any) -> Any:
    """What a loader has returned, as our class if it is gensim's `Word2Vec` or `FastText`."""
    if type(loaded) in REPLACEMENTS:
        loaded.__class__ = REPLACEMENTS[type(loaded)]
        if loaded.negative:  # gensim has just built this table, in its own way
            loaded.make_cum_table()
    return loaded


def _adopting(loader: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(loader)
    def load(*args: Any, **kwargs: Any) -> Any:
        return _adopted(loader(*args, **kwargs))

    load.__module__ = f"w2v.{loader.__module__}"  # where pickle finds it
    return load


REPLACEMENTS: dict[Any, Any] = {
    word2vec.Word2Vec: Word2Vec,
    fasttext.FastText: FastText,
    **{loader: _adopting(loader) for loader in (fasttext.load_facebook_model, downloader.load)},
}
"""Everything of gensim's that `w2v.gensim` replaces."""
