"""Retrieval tasks that are cut from a corpus of articles, so that they need no labels."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z가-힣])")


class Task(NamedTuple):
    corpus: list[str]
    """The texts to train on. They hold the documents, and none of the queries."""
    queries: list[str]
    documents: list[str]


def passage_task(folder: Path, seed: int = 0, size: int = 5000) -> Task:
    """The first sentence of a paragraph of four or more looks for the rest, within the whole corpus."""
    articles = pq.read_table(folder, columns=["text"])["text"].to_pylist()
    corpus = [line for article in articles for line in article.split("\n") if line.strip()]
    long_enough = [number for number, line in enumerate(corpus) if len(_SENTENCE_END.split(line)) >= 4]
    queries, documents = [], []
    for number in np.random.default_rng(seed).permutation(long_enough)[:size]:
        first, corpus[number] = _SENTENCE_END.split(corpus[number], maxsplit=1)
        queries.append(first)
        documents.append(corpus[number])
    return Task(corpus, queries, documents)


def short_task(folder: Path, seed: int = 0, size: int = 7600) -> Task:
    """The task in which a first sentence looks for the next two. Those short documents are its corpus."""
    task = passage_task(folder, seed, size)
    documents = [" ".join(_SENTENCE_END.split(document)[:2]) for document in task.documents]
    return Task(documents, task.queries, documents)


def recall(queries: np.ndarray, documents: np.ndarray, k: int = 10) -> float:
    """The share of the queries whose document is among the k nearest, given unit vectors. Ties are misses."""
    cosines = queries @ documents.T
    cosines = cosines.toarray() if hasattr(cosines, "toarray") else cosines
    return float(((cosines >= cosines.diagonal()[:, None]).sum(1) <= k).mean())
