"""One file with an encoded corpus and the built-in benchmarks, for a machine without the whole install."""

from __future__ import annotations

import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from w2v.config.limits import BREAK
from w2v.config.settings import Settings
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import FormatError
from w2v.evaluation.analogy import Analogies
from w2v.evaluation.outcomes import Benchmark
from w2v.evaluation.scores import evaluate
from w2v.evaluation.similarity import Similarity
from w2v.training.fit import Trained
from w2v.training.result import model_of


@dataclass(frozen=True)
class Bundle:
    """A corpus that `fit` trains on, with the benchmarks that score the result."""

    ids: np.ndarray
    """int32 word ids with `BREAK`s."""
    vocabulary: list[str]
    word_counts: np.ndarray
    tokens: int
    """The tokens in an epoch, before any were dropped."""
    benchmarks: list[Benchmark]
    name = "bundle"
    tokenizer = Tokenizer()
    account = None

    @property
    def length(self) -> int:
        return len(self.ids)

    def words(self) -> list[str]:
        return self.vocabulary

    def counts(self) -> np.ndarray:
        return self.word_counts

    def read_into(self, start: int, out: np.ndarray) -> None:
        out[:] = self.ids[start : start + len(out)]

    def first(self, length: int) -> Bundle:
        """The start of the text, with the same vocabulary."""
        ids = self.ids[:length]
        return replace(self, ids=ids, tokens=self.tokens * len(ids) // self.length)

    def most_frequent(self, words: int) -> Bundle:
        """The text without its rarer words."""
        ids = self.ids[self.ids < words]
        return replace(
            self, ids=ids, vocabulary=self.vocabulary[:words], word_counts=self.word_counts[:words]
        )

    def results(self, settings: Settings, trained: Trained) -> dict[str, Any]:
        """A training's last loss, its throughput, and W's score on each benchmark that is covered."""
        model = model_of(settings, self, trained.tables)  # type: ignore[arg-type]
        scores = evaluate(model, self.benchmarks, intervals=False, strategies=["W"]).scores["W"]
        return {
            "loss": trained.progress.epoch_losses[-1],
            "tokens_per_second": self.tokens * int(settings.train.epochs) / trained.progress.seconds,
            "scores": {name: score for name, score in scores.items() if score is not None},
        }

    def save(self, path: Path) -> None:
        # Word ids fall with frequency, so their high bytes are mostly zero. Apart, they compress well.
        planes = np.ascontiguousarray((self.ids + 1).astype("<u4").view(np.uint8).reshape(-1, 4).T)
        described = {
            "words": self.vocabulary,
            "tokens": self.tokens,
            "similarity": [
                [found.name, found.pairs, found.ratings.tolist()]
                for found in self.benchmarks
                if isinstance(found, Similarity)
            ],
            "analogy": [
                [found.name, found.questions, found.categories]
                for found in self.benchmarks
                if isinstance(found, Analogies)
            ],
        }
        text = np.frombuffer(json.dumps(described).encode(), np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, planes=planes, counts=self.word_counts, json=text)

    @classmethod
    def load(cls, path: Path) -> Bundle:
        try:
            with np.load(path) as file:
                ids = np.ascontiguousarray(file["planes"].T).view("<i4").ravel() - 1
                counts, described = file["counts"], json.loads(file["json"].tobytes())
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            reason = error.strerror if isinstance(error, OSError) else "it is damaged, or of another kind"
            raise FormatError(
                f"Cannot read {path} as a file from this version's workflows/gpu_prepare.py: {reason}."
            ) from error
        if not len(ids) or ids.min() < BREAK or ids.max() >= len(counts):
            raise FormatError(f"{path} holds no tokens, or word ids outside its vocabulary.")
        benchmarks: list[Benchmark] = []
        for name, pairs, ratings in described["similarity"]:
            benchmarks.append(Similarity(name, pairs, np.array(ratings), ignore_case=True))
        for name, questions, categories in described["analogy"]:
            benchmarks.append(Analogies(name, questions, categories, ignore_case=True))
        return cls(ids, described["words"], counts, described["tokens"], benchmarks)
