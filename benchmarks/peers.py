"""gensim and fastText, on the same tokens with the same settings and threads."""

from __future__ import annotations

import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

import w2v
from benchmarks.bench import Bench
from w2v.corpus.sources import open_source
from w2v.corpus.sources.columns import Source, is_text
from w2v.errors import W2VError


def write_tokens(bench: Bench) -> Path:
    """Every token of the corpus, rare ones too, as the lines of text that the peers read."""
    path = bench.scratch / "tokens.txt"
    if not path.exists():
        corpus = bench.encode(
            bench.settings.changed({"vocab.min_count": 1, "vocab.max_size": None}), bench.scratch / "all"
        )
        spelled = np.array([*("_".join(word.split()) + " " for word in corpus.words()), "\n"], object)
        with path.open("w", encoding="utf-8") as file:
            for start in range(0, corpus.length, 1 << 20):
                ids = np.empty(min(1 << 20, corpus.length - start), np.int32)
                corpus.read_into(start, ids)
                file.write("".join(spelled[ids]))
    return path


def tokenize_with_re(bench: Bench) -> float:
    """Seconds that a gensim user spends to turn the raw rows into a `corpus_file`."""
    word, started = re.compile(r"[^\W_]+"), time.perf_counter()
    with (bench.scratch / "re.txt").open("w", encoding="utf-8") as file:
        for shard in cast(Source, open_source(bench.settings.corpus)).shards():
            for rows in shard.rows():
                for row in rows.drop_null().to_pylist():
                    text = row if is_text(rows.type) else " ".join(map(str, row))
                    file.writelines(" ".join(word.findall(line)) + "\n" for line in text.lower().splitlines())
    return time.perf_counter() - started


def gensim_options(bench: Bench) -> dict[str, Any]:
    s, tree = bench.settings, bench.settings.loss.name == "hierarchical_softmax"
    return dict(
        sg=s.model.architecture == "skipgram", vector_size=s.model.dim, window=s.model.window,
        sample=s.model.sample, hs=int(tree), negative=0 if tree else s.loss.negatives,
        ns_exponent=s.loss.exponent, alpha=s.lr,
        min_count=s.vocab.min_count, max_final_vocab=s.vocab.max_size, workers=bench.threads,
        epochs=s.train.epochs, seed=s.seed % 2**32,
    )  # fmt: skip


def run_gensim(bench: Bench) -> dict[str, Any]:
    from gensim.models import Word2Vec
    from gensim.test.utils import datapath

    s, file = bench.settings, str(write_tokens(bench))
    model, epochs = Word2Vec(**gensim_options(bench)), bench.own.gensim_epochs or s.train.epochs
    marks = [time.perf_counter()]
    model.build_vocab(corpus_file=file)
    marks.append(time.perf_counter())
    model.train(corpus_file=file, total_words=model.corpus_total_words, epochs=epochs)
    marks.append(time.perf_counter())
    for name in ("wordsim353.tsv", "simlex999.txt"):
        with suppress(ValueError):  # too few pairs are covered
            model.wv.evaluate_word_pairs(datapath(name))
    model.wv.evaluate_word_analogies(datapath("questions-words.txt"), s.evaluation.analogy_vocabulary)
    marks.append(time.perf_counter())
    model.wv.save_word2vec_format(bench.scratch / "gensim.bin", binary=True)
    return {
        "tokens_per_second": model.corpus_total_words * epochs / (marks[2] - marks[1]),
        "vocab_seconds": marks[1] - marks[0],
        "total_seconds": marks[3] - marks[0],
    } | bench.scores(w2v.load_vectors(bench.scratch / "gensim.bin"))


def run_fasttext(bench: Bench) -> dict[str, Any]:
    """With our n-grams. Its noise is always count^0.5, and it is timed by its progress lines."""
    s = bench.settings
    options = {
        "input": write_tokens(bench), "output": bench.scratch / "fasttext", "dim": s.model.dim,
        "ws": s.model.window, "t": s.model.sample or 1, "neg": s.loss.negatives, "lr": s.lr,
        "minCount": s.vocab.min_count, "epoch": s.train.epochs, "thread": bench.threads,
        "loss": "hs" if s.loss.name == "hierarchical_softmax" else "ns",
        "minn": s.model.min_n, "maxn": s.model.max_n, "bucket": s.model.buckets * bool(s.model.max_n),
    }  # fmt: skip
    command = [
        "fasttext",
        s.model.architecture,
        *(str(word) for k, v in options.items() for word in (f"-{k}", v)),
    ]
    started = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        ticks = [
            time.perf_counter()
            for line in process.stderr
            if line.startswith(("Progress", "Number of labels"))
        ]
    if process.returncode:
        raise W2VError(f"fasttext failed with status {process.returncode}")
    return {
        "tokens_per_second": bench.corpus.tokens * s.train.epochs / (ticks[-1] - ticks[0]),
        "total_seconds": time.perf_counter() - started,
    } | bench.scores(w2v.load_vectors(bench.scratch / "fasttext.bin"))
