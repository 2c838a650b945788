"""One pass of phrases beside gensim's `Phrases`, on the same tokens."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.peers import write_tokens
from w2v.corpus.mappers import ThreadMapper


def beside_gensim(bench: Bench) -> Iterator[dict[str, Any]]:
    """Our time is what the pass adds to encoding. gensim has its sentences in memory."""
    from gensim.models.phrases import Phrases

    with write_tokens(bench).open(encoding="utf-8") as file:
        sentences = [line.split() for line in file]
    own, mapper = bench.settings.phrases, ThreadMapper(bench.threads)
    for repeat in range(bench.own.repeats):
        marks = [time.perf_counter()]
        for passes in (0, 1):
            corpus = bench.encode(
                bench.settings.changed({"phrases.passes": passes}), bench.scratch / str(repeat), mapper
            )
            marks.append(time.perf_counter())
        theirs = Phrases(sentences, own.min_count, own.threshold).freeze()
        tokens = sum(map(len, theirs[sentences]))
        found = {"_".join(pair) for pair in corpus.tokenizer.phrases[0]}
        yield {
            "phrases": len(found),
            "same": found == set(theirs.phrasegrams) and tokens == corpus.tokens,
            "encode_seconds": marks[1] - marks[0],
            "pass_seconds": marks[2] - 2 * marks[1] + marks[0],
            "gensim_seconds": time.perf_counter() - marks[2],
        }
