"""One pass of phrases beside gensim's `Phrases`, on the same tokens."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.peers import write_tokens
from w2v.corpus.mappers import ThreadMapper


def beside_gensim(bench: Bench) -> Iterator[dict[str, Any]]:
    """Time what one pass adds to our encoding, and gensim's pass over sentences already in memory."""
    from gensim.models.phrases import Phrases

    with write_tokens(bench).open(encoding="utf-8") as file:
        sentences = [line.split() for line in file]
    settings = bench.settings
    mapper = ThreadMapper(bench.threads)
    for repeat in range(bench.options.repeats):
        encode_seconds = []
        for passes in (0, 1):
            started = time.perf_counter()
            cache = bench.scratch / str(repeat)
            corpus = bench.encode(settings.changed({"phrases.passes": passes}), cache, mapper)
            encode_seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
        gensim_phrases = Phrases(sentences, settings.phrases.min_count, settings.phrases.threshold).freeze()
        tokens = sum(map(len, gensim_phrases[sentences]))
        our_phrases = {"_".join(pair) for pair in corpus.tokenizer.phrases[0]}
        yield {
            "phrases": len(our_phrases),
            "same": our_phrases == set(gensim_phrases.phrasegrams) and tokens == corpus.tokens,
            "encode_seconds": encode_seconds[0],
            "pass_seconds": encode_seconds[1] - encode_seconds[0],
            "gensim_seconds": time.perf_counter() - started,
        }
