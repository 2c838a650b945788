"""gensim's `Word2Vec` and `FastText`, trained by our kernels: `from w2v.gensim import Word2Vec`.

Only counting and the training of an epoch are replaced. The vocabulary, the tables, the learning rate's
schedule and the callbacks stay gensim's.
"""

from __future__ import annotations

import math
import os
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, islice, product, repeat
from typing import IO, Any

import numpy as np
from gensim.models import fasttext, word2vec
from gensim.models.word2vec import LineSentence, PathLineSentences, Text8Corpus

from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.errors import SettingsError
from w2v.io.machine import usable_cores
from w2v.nn.huffman import ABOVE_ROOT, Tree
from w2v.tables.ngrams import Composition
from w2v.training.job import prepare
from w2v.training.lexicon import Lexicon

__all__ = ["FastText", "LineSentence", "PathLineSentences", "Text8Corpus", "Word2Vec"]

BATCH_TOKENS = 1 << 18
"""The tokens that are counted or encoded at once."""
LEAST_STRETCHES = 10
"""With two losses, the epochs together are cut into at least this many stretches. Both losses train each."""
_UNKNOWN = BREAK - 1
"""The id that marks a token outside the vocabulary, until it is dropped."""
_SAME_EACH_EPOCH = (list, tuple, np.ndarray, LineSentence, PathLineSentences, Text8Corpus)
"""The corpus types that are encoded once. Any other may give new sentences each epoch, as random walks do."""


class _OnOurKernels(word2vec.Word2Vec):
    def train(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        with ExitStack() as files:
            _TRAINING[id(self)] = _Training(files)
            try:
                return super().train(*args, **kwargs)
            finally:
                del _TRAINING[id(self)]

    train.__doc__ = word2vec.Word2Vec.train.__doc__
    train.__wrapped__ = word2vec.Word2Vec.train  # type: ignore[attr-defined]  # so that help() has its signature

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save as gensim's own class, so that the file also opens where w2v is not installed."""
        gensim_classes = {ours: theirs for theirs, ours in _OURS.items()}
        plain = object.__new__(gensim_classes.get(type(self), type(self)))
        plain.__dict__ = self.__dict__
        word2vec.Word2Vec.save(plain, *args, **kwargs)

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Any:
        """Open a model that this class or gensim's saved. It trains on with our kernel."""
        model = super().load(*args, **kwargs)
        model.__class__ = _OURS.get(type(model), type(model))
        return model

    def _scan_vocab(self, sentences: Iterable[Any], progress_per: int, trim_rule: Any) -> tuple[int, int]:
        sentences = iter(sentences)
        first = list(islice(sentences, 1))
        sentences = chain(first, sentences)
        # What gensim prunes depends on the sentence at which it does so. It also warns of plain strings.
        if self.max_vocab_size or (first and isinstance(first[0], str)):
            return super()._scan_vocab(sentences, progress_per, trim_rule)
        counts: Counter[Any] = Counter()
        lines = 0
        for tokens, lengths in _batches(sentences):
            counts.update(tokens)
            lines += len(lengths)
        self.raw_vocab = defaultdict(int, counts)
        return counts.total(), lines

    def _train_epoch(self, data_iterable: Iterable[Any], **given: Any) -> tuple[int, int, int]:
        return self._fit_epoch(data_iterable, **given) or super()._train_epoch(data_iterable, **given)

    def _train_epoch_corpusfile(self, corpus_file: str, **given: Any) -> tuple[int, int, int]:
        if not given["total_words"]:
            raise ValueError("total_words must be provided alongside corpus_file argument.")
        counts = self._fit_epoch(
            LineSentence(os.fspath(corpus_file)), given["cur_epoch"], None, given["total_words"]
        )
        return counts or super()._train_epoch_corpusfile(corpus_file, **given)

    def _fit_epoch(
        self,
        sentences: Iterable[Any],
        cur_epoch: int,
        total_examples: int | None,
        total_words: int | None,
        **_: Any,
    ) -> tuple[int, int, int] | None:
        """Train an epoch, and return the words trained, the words read and the rounds.

        Returns None if our kernel does not support the model's options, so that gensim trains the epoch.
        """
        training, started = _TRAINING[id(self)], time.perf_counter()
        try:
            settings = self._settings(cur_epoch)
        except SettingsError as reason:
            if not training.warned:
                training.warned = True
                warnings.warn(f"Training on gensim's own, slower code: {reason}.", stacklevel=5)
            return None
        if training.stream is None or not isinstance(sentences, _SAME_EACH_EPOCH):
            training.files.close()
            file = training.files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            training.stream = _Stream.encode(sentences, self.wv, file)
        stream = training.stream

        # gensim's learning rate falls with the share that has been read of the totals that it was given.
        share = stream.lines / total_examples if total_examples else stream.tokens / (total_words or 1)
        last_lr_share = max(self._get_next_alpha(share, cur_epoch), 0) / settings.lr
        keep = (self.wv.expandos["sample_int"] + 1.0) / 2**32 if self.sample else np.ones(len(self.wv))
        if self.hs and training.tree is None:
            training.tree = _tree_of(self.wv)
        rounds = self._fit(settings, stream, keep, training.tree, last_lr_share)

        kept, seconds = round(stream.occurrences @ keep), time.perf_counter() - started
        self._log_epoch_end(
            cur_epoch, stream.lines, total_examples, stream.tokens, total_words, kept, seconds, False
        )
        self.total_train_time += seconds
        return kept, stream.tokens, rounds

    def _fit(
        self, settings: Settings, stream: _Stream, keep: np.ndarray, tree: Tree | None, last_lr_share: float
    ) -> int:
        """Train gensim's tables on the stream, and return the number of rounds.

        `keep` is each word's chance of surviving subsampling. `last_lr_share` is the learning rate at the end
        of the epoch, as a share of `settings.lr`.

        With both `hs` and `negative`, gensim trains both losses on each pair. Here each stretch of the text
        is trained with one loss and then with the other.
        """
        from w2v.training.engine import Worker
        from w2v.training.fit import fit

        outputs = {}
        if self.hs:
            outputs["hierarchical_softmax"] = self.syn1[-2::-1]  # our tree has its root first
        if self.negative:
            outputs["negative_sampling"] = self.syn1neg
        stretches = 1 if len(outputs) == 1 else math.ceil(LEAST_STRETCHES / self.epochs)
        edges, lr_shares = np.linspace((0, 1), (stream.length, last_lr_share), stretches + 1).T
        worker = Worker(threads=max(1, min(self.workers, usable_cores())))
        rounds = 0
        for index, (loss, V) in product(range(stretches), outputs.items()):
            part = replace(stream, first=int(edges[index]), length=int(edges[index + 1]) - int(edges[index]))
            if not part.length or lr_shares[index] <= 0:
                continue
            changes = {
                "loss.name": loss,
                "train.lr": settings.lr * float(lr_shares[index]),
                "seed": settings.seed + index,
            }
            final_lr_share = float(lr_shares[index + 1] / lr_shares[index])
            job = prepare(settings.changed(changes), part, worker.layout, final_lr_share=final_lr_share)
            composition, W = self._inputs()
            lexicon = Lexicon.of_counts(
                job.settings, part.counts(), keep=keep, tree=tree, composition=composition
            )
            # This job is one epoch, but the pieces of subwords follow the length of the whole training.
            lexicon = replace(lexicon, corpus_counts=stream.occurrences * self.epochs)
            tables = {"W": W, "V": V.copy() if job.settings.loss.kind.has_tree else V}
            trained = fit(job, part, worker, lexicon=lexicon, start=tables)
            self._set_inputs(composition, trained.tables["W"])
            V[:] = trained.tables["V"]
            if self.compute_loss:
                self.running_training_loss += trained.progress.epoch_totals[0][0]
            rounds += len(job.plan)
        return rounds

    def _inputs(self) -> tuple[Composition | None, np.ndarray]:
        """How words are composed of n-grams, if they are, and gensim's input vectors as our W."""
        return None, self.wv.vectors

    def _set_inputs(self, composition: Composition | None, W: np.ndarray) -> None:
        self.wv.vectors[:] = W

    def _settings(self, epoch: int) -> Settings:
        """Our settings for one epoch. Raises `SettingsError`, naming what our kernel cannot do."""
        unserved = {
            "hs=1 on one word": self.hs and len(self.wv) < 2,
            "cbow_mean=0": not (self.sg or self.cbow_mean),
            "shrink_windows=False": not self.shrink_windows,
            **{
                f"wv.{name}": (factors != 1).any()
                for name, factors in vars(self.wv).items()
                if name.endswith("_lockf")
            },
            "read-only tables": not self.wv.vectors.flags.writeable,
        }
        if reasons := [name for name, applies in unserved.items() if applies]:
            raise SettingsError(f"w2v's kernel does not serve {' or '.join(reasons)}")
        model = {
            "architecture": "skipgram" if self.sg else "cbow",
            "dim": self.vector_size,
            "window": self.window,
            "sample": 0,  # gensim's vocabulary supplies each word's chance of being kept
        }
        return Settings.from_dict(
            {
                "model": model,
                "loss": {"negatives": self.negative or 1, "exponent": float(self.ns_exponent)},
                "train": {"engine": "fused", "epochs": 1, "lr": float(self._get_next_alpha(0.0, epoch))},
                "seed": int(self.random.randint(1 << 31)),
            }
        )


class Word2Vec(_OnOurKernels):
    __doc__ = word2vec.Word2Vec.__doc__


class FastText(_OnOurKernels, fasttext.FastText):
    __doc__ = fasttext.FastText.__doc__

    def _inputs(self) -> tuple[Composition | None, np.ndarray]:
        wv = self.wv
        if not wv.bucket:
            return None, wv.vectors_vocab
        sizes = np.array(list(map(len, wv.buckets_word)))
        composition = Composition.of(np.concatenate(wv.buckets_word).astype(np.int64), sizes)
        return composition, np.concatenate([wv.vectors_vocab, wv.vectors_ngrams[composition.buckets]])

    def _set_inputs(self, composition: Composition | None, W: np.ndarray) -> None:
        self.wv.vectors_vocab[:] = W[: len(self.wv)]
        if composition:
            self.wv.vectors_ngrams[composition.buckets] = W[len(self.wv) :]


_OURS = {word2vec.Word2Vec: Word2Vec, fasttext.FastText: FastText}


@dataclass
class _Stream:
    """Sentences as word ids in a temporary file, since gensim's corpora may be larger than memory."""

    file: IO[bytes]
    word_counts: np.ndarray
    occurrences: np.ndarray
    """Each word's count in these sentences. `word_counts` are those that built the vocabulary."""
    lines: int = 0
    tokens: int = 0
    """The number of tokens read, including those outside the vocabulary."""
    length: int = 0
    """The number of ids in the stream: the known tokens, and a `BREAK` after each line."""
    first: int = 0
    """The position in the file, counted in ids, at which the stream starts."""

    @classmethod
    def encode(cls, sentences: Iterable[Any], wv: Any, file: IO[bytes]) -> _Stream:
        stream = cls(file, wv.expandos["count"], np.zeros(len(wv), np.int64))
        for tokens, lengths in _batches(sentences):
            ids = np.fromiter(map(wv.key_to_index.get, tokens, repeat(_UNKNOWN)), np.int32, len(tokens))
            np.add.at(stream.occurrences, ids[ids != _UNKNOWN], 1)
            ids = np.insert(ids, np.cumsum(lengths), BREAK)
            stream.length += file.write(ids[ids != _UNKNOWN].data) // 4
            stream.lines += len(lengths)
            stream.tokens += len(tokens)
        return stream

    def words(self) -> list[str]:
        raise NotImplementedError("gensim has hashed the n-grams already")

    def counts(self) -> np.ndarray:
        return self.word_counts

    def read_into(self, start: int, out: np.ndarray) -> None:
        self.file.seek(4 * (self.first + start))
        out[:] = np.frombuffer(self.file.read(out.nbytes), np.int32)


@dataclass
class _Training:
    """The state that one call of `train` keeps from one epoch to the next."""

    files: ExitStack
    stream: _Stream | None = None
    tree: Tree | None = None
    warned: bool = False


_TRAINING: dict[int, _Training] = {}
"""The trainings in progress, by their model's `id`. An attribute would be pickled by a saving callback."""


def _tree_of(wv: Any) -> Tree:
    """gensim's Huffman tree, so that `syn1` stays true to it. Its paths run down from its last node."""
    words, paths = len(wv), wv.expandos["point"]
    rows = words - 2 - np.concatenate(paths).astype(np.int64)
    codes = np.concatenate(wv.expandos["code"])
    children = words + np.roll(rows, -1)
    children[np.cumsum(list(map(len, paths))) - 1] = np.arange(words)
    links = np.full(2 * words - 1, ABOVE_ROOT, np.int32)
    links[children] = 2 * rows + (codes == 0)
    return Tree(links)


def _batches(sentences: Iterable[Any]) -> Iterator[tuple[list[Any], list[int]]]:
    """The tokens of some sentences end to end, and the sentences' lengths."""
    tokens: list[Any] = []
    lengths: list[int] = []
    for sentence in sentences:
        tokens.extend(sentence)
        lengths.append(len(sentence))
        if len(tokens) + len(lengths) >= BATCH_TOKENS:
            yield tokens, lengths
            tokens, lengths = [], []
    if lengths:
        yield tokens, lengths
