"""Text vectors beside their peers: `python -m benchmarks.texts KIND ARTICLES`.

ARTICLES is a folder of Parquet files with a column `text`.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import w2v
from benchmarks.passages import Task, passage_task, recall, short_task
from w2v.vectors.formats import write_vectors
from w2v.vectors.strategies import POOLINGS, unit

Encode = Callable[[list[str]], Any]


def options_for_texts() -> dict[str, Any]:
    """The settings of `+experiment=texts` that shape the model, as options of `w2v.train`."""
    experiment = yaml.safe_load((files("w2v.conf") / "experiment/texts.yaml").read_text())
    return experiment["model"] | experiment["vocab"]


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(), time.perf_counter() - started


def show(name: str, task: Task, encode: Encode, training_seconds: float) -> None:
    vectors, seconds = timed(lambda: encode(task.queries + task.documents))
    score = recall(vectors[: len(task.queries)], vectors[len(task.queries) :])
    print(
        f"{name}: recall {score:.3f}, training {training_seconds:.1f} s, encoding {seconds:.2f} s", flush=True
    )


def ours(task: Task) -> None:
    """Every strategy and pooling, at the defaults and with the settings for texts, and TF-IDF."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    tfidf, seconds = timed(lambda: TfidfVectorizer(sublinear_tf=True).fit(task.documents))
    show("TF-IDF", task, tfidf.transform, seconds)
    for name, options in (("defaults", {}), ("texts", options_for_texts())):
        model, seconds = timed(partial(w2v.train, task.corpus, **options))
        for strategy in ("W", "mean", "concat"):
            for pooling in POOLINGS:
                encode = partial(model.encode, pooling=pooling, strategy=strategy)
                show(f"{name}, {strategy}, {pooling}", task, encode, seconds)
        noise = np.random.default_rng(0).standard_normal(model.W.shape, np.float32)
        show(f"{name}, untrained, whitened", task, w2v.Vectors(model.keys, noise, model.counts).encode, 0)


def peers(task: Task) -> None:
    """gensim's Doc2Vec as PV-DBOW, which retrieves best, and a pretrained transformer."""
    from gensim.models.doc2vec import Doc2Vec, TaggedDocument
    from gensim.utils import simple_preprocess
    from sentence_transformers import SentenceTransformer

    def trained() -> Doc2Vec:
        documents = [TaggedDocument(simple_preprocess(text), [tag]) for tag, text in enumerate(task.corpus)]
        return Doc2Vec(documents, dm=0, vector_size=256, sample=1e-4, epochs=10, workers=2)

    doc2vec, seconds = timed(trained)

    def inferred(texts: list[str]) -> np.ndarray:
        return unit(np.stack([doc2vec.infer_vector(simple_preprocess(text)) for text in texts]))

    show("Doc2Vec", task, inferred, seconds)
    show(
        "all-MiniLM-L6-v2",
        task,
        SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode,
        0,
    )


def shipping(task: Task) -> None:
    """The size and the recall of exported folders, and the speed of `encode` beside model2vec's."""
    from model2vec import StaticModel

    vectors = w2v.train(task.corpus).wv
    with tempfile.TemporaryDirectory() as scratch:
        for dtype, limit in (("int8", 30_000), ("int8", None), ("float16", None), ("float32", None)):
            write_vectors(vectors, folder := Path(scratch, "folder"), "model2vec", dtype=dtype, limit=limit)
            peer = StaticModel.from_pretrained(folder)
            megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
            show(f"{dtype}, {len(peer.tokens) - 1:,} words, {megabytes:.1f} MB", task, peer.encode, 0)
    for name, texts in (
        ("paragraphs", task.corpus[:100_000]),
        ("sentences", task.queries * 20),
        ("sentences", task.queries[:100]),
        ("sentence", task.queries[:1]),
    ):
        seconds = [[timed(partial(model.encode, texts))[1] for model in (vectors, peer)] for _ in range(5)]
        own, of_peer = np.median(seconds, axis=0)
        print(f"{len(texts):,} {name}: {own:.5f} s, and model2vec {of_peer:.5f} s", flush=True)


def main() -> None:
    kinds = {"ours": ours, "peers": peers, "shipping": shipping}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("articles", type=Path)
    parser.add_argument("--short", action="store_true", help="train only on short documents")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    kinds[arguments.kind]((short_task if arguments.short else passage_task)(arguments.articles))


if __name__ == "__main__":
    main()
