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
from w2v.corpus.sources.cells import is_text
from w2v.corpus.sources.columns import Source
from w2v.errors import W2VError
from w2v.tables.ngrams import to_jamo

FASTTEXT_RATE = 0.05


def write_tokens(bench: Bench) -> Path:
    """Write every token of the corpus, rare ones too, to the text file that the peers read."""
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
    """The seconds that a gensim user spends to turn the raw rows into a `corpus_file`."""
    word = re.compile(r"[^\W_]+")
    started = time.perf_counter()
    with (bench.scratch / "re.txt").open("w", encoding="utf-8") as file:
        for shard in cast(Source, open_source(bench.settings.corpus)).shards():
            for rows in shard.rows():
                for row in rows.drop_null().to_pylist():
                    text = row if is_text(rows.type) else " ".join(map(str, row))
                    file.writelines(" ".join(word.findall(line)) + "\n" for line in text.lower().splitlines())
    return time.perf_counter() - started


def gensim_options(bench: Bench) -> dict[str, Any]:
    """The arguments of gensim's `Word2Vec` that match the benchmark's settings."""
    settings = bench.chosen
    has_tree = settings.loss.kind.has_tree
    return {
        "sg": settings.model.architecture == "skipgram",
        "vector_size": settings.model.dim,
        "window": settings.model.window,
        "sample": settings.model.sample,
        "hs": int(has_tree),
        "negative": 0 if has_tree else settings.loss.negatives,
        "ns_exponent": settings.loss.exponent,
        "alpha": settings.lr,
        "min_count": settings.vocab.min_count,
        "max_final_vocab": settings.vocab.max_size,
        "workers": bench.threads,
        "epochs": settings.train.epochs,
        "seed": settings.seed % 2**32,
    }


def run_gensim(bench: Bench) -> dict[str, Any]:
    """Time gensim on a `corpus_file`. The total includes its own scoring, as the workflow's does."""
    from gensim.models import Word2Vec
    from gensim.test.utils import datapath

    settings = bench.chosen
    file = str(write_tokens(bench))
    model = Word2Vec(**gensim_options(bench))
    epochs = bench.options.gensim_epochs or settings.train.epochs
    started = time.perf_counter()
    model.build_vocab(corpus_file=file)
    counted = time.perf_counter()
    model.train(corpus_file=file, total_words=model.corpus_total_words, epochs=epochs)
    trained = time.perf_counter()
    for name in ("wordsim353.tsv", "simlex999.txt"):
        with suppress(ValueError):  # too few pairs are covered
            model.wv.evaluate_word_pairs(datapath(name))
    model.wv.evaluate_word_analogies(datapath("questions-words.txt"), settings.evaluation.analogy_vocabulary)
    scored = time.perf_counter()
    model.wv.save_word2vec_format(bench.scratch / "gensim.bin", binary=True)
    return {
        "tokens_per_second": model.corpus_total_words * epochs / (trained - counted),
        "vocab_seconds": counted - started,
        "total_seconds": scored - started,
    } | bench.scores(w2v.load_vectors(bench.scratch / "gensim.bin"))


def run_fasttext(bench: Bench) -> dict[str, Any]:
    """Run the fastText program with the same n-grams, and time its training by its progress lines.

    Its noise distribution is always count^0.5. Its learning rate is its own default, unless one is given.
    """
    settings = bench.chosen
    epochs = bench.options.fasttext_epochs or int(settings.train.epochs)
    text = write_tokens(bench)
    if settings.model.jamo:  # fastText cuts n-grams from the characters that it is given
        text = bench.scratch / "jamo.txt"
        text.write_text(to_jamo(write_tokens(bench).read_text(encoding="utf-8")), encoding="utf-8")
    options = {
        "input": text,
        "output": bench.scratch / "fasttext",
        "dim": settings.model.dim,
        "ws": settings.model.window,
        "t": settings.model.sample or 1,
        "neg": settings.loss.negatives,
        "lr": FASTTEXT_RATE if settings.train.lr == "auto" else settings.lr,
        "minCount": settings.vocab.min_count,
        "epoch": epochs,
        "thread": bench.threads,
        "loss": "hs" if settings.loss.kind.has_tree else "ns",
        "minn": settings.model.min_n,
        "maxn": settings.model.max_n,
        "bucket": settings.model.buckets if settings.model.max_n else 0,
    }
    command = ["fasttext", settings.model.architecture]
    for name, value in options.items():
        command += [f"-{name}", str(value)]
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
        "tokens_per_second": bench.corpus.tokens * epochs / (ticks[-1] - ticks[0]),
        "total_seconds": time.perf_counter() - started,
    } | bench.scores(w2v.load_vectors(bench.scratch / "fasttext.bin"))
