"""Encode a corpus, and pack it with the benchmarks into the one file that gpu_check.py reads."""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.gpu.bundle import Bundle
from w2v.config.settings import Settings
from w2v.corpus.encoding import encode_corpus
from w2v.corpus.sources import open_source
from w2v.corpus.tokenizers import Tokenizer
from w2v.errors import W2VError
from w2v.evaluation.benchmarks import load_benchmarks
from w2v.io.folder import Folder


def prepare(settings: Settings) -> Bundle:
    with tempfile.TemporaryDirectory() as cache:
        corpus = encode_corpus(open_source(settings.corpus), Tokenizer(), settings, Folder.at(cache))
        return Bundle(corpus.ids(), corpus.words(), corpus.counts(), corpus.tokens, load_benchmarks())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--corpus", help="a file, folder or glob; the demo corpus if left out")
    parser.add_argument("--column", help="as corpus.column")
    parser.add_argument("--max-size", type=int, help="as vocab.max_size")
    arguments = parser.parse_args()
    source = "demo" if arguments.corpus is None else "local"
    corpus = {"source": source, "path": arguments.corpus, "column": arguments.column}
    try:
        bundle = prepare(Settings.from_dict({"corpus": corpus, "vocab": {"max_size": arguments.max_size}}))
        bundle.save(arguments.output)
    except (W2VError, OSError) as error:
        sys.exit(str(error))
    size = arguments.output.stat().st_size / 1e6
    print(f"{arguments.output}: {bundle.tokens:,} tokens, {len(bundle.vocabulary):,} words, {size:.1f} MB")


if __name__ == "__main__":
    main()
