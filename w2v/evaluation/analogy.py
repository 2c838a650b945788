"""Analogies by 3CosAdd: a is to b as c is to the word w with the highest cos(w, b) − cos(w, a) + cos(w, c).

Scoring every word for every question would be most of an evaluation's time. But questions share their
pairs (a, b) and their words c, and a question is wrong as soon as one word reaches the expected answer's
score. So each term is computed once, and a bound rules out most words without changing any result.
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, repeat

import numpy as np

from w2v.config.limits import MAX_VOCABULARY
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space, fold
from w2v.evaluation.threads import task_threads
from w2v.vectors.strategies import pieces

_TERM_CELLS = 1 << 23
_RIVALS = (128, 2048, MAX_VOCABULARY)


@dataclass(frozen=True, eq=False, repr=False)
class Analogies:
    name: str
    questions: list[tuple[str, ...]]
    """a, b, c and the expected answer."""
    categories: list[str]
    """One a question."""
    ignore_case: bool = False
    """A word stands for its most frequent case, even if the vocabulary has it as written."""

    @property
    def score_names(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def in_search(self) -> np.ndarray:
        """A question and its mirror image, c : d :: a : b, fall in the same half."""
        folded = cache(fold)
        return search_half("\t".join(sorted(map(folded, words))).encode() for words in self.questions)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        size = space.analogy_size
        rows = space.rows(list(chain.from_iterable(self.questions)), self.ignore_case, size).reshape(-1, 4)
        composed = rows >= space.size
        answerable = ((rows != MISSING) & ((rows < size) | composed)).all(axis=1)
        covered = asked & answerable
        # Questions that end in the same pair c : d mostly succeed or fail together.
        groups = rows[:, 2] * (rows.max() + 2) + rows[:, 3]
        # The composed words are possible answers too, and are numbered after the others.
        extra, spellings = np.unique(rows[composed & answerable[:, None]]), space.spellings(rows, size)
        candidates = np.append(np.arange(size), extra) if len(extra) else slice(size)
        rows = np.where(composed, size + np.searchsorted(extra, rows), rows)
        categories = np.array(self.categories)
        values = {strategy: np.zeros(len(rows)) for strategy in space.strategies}
        if covered.any():
            spellings = np.append(spellings, size + np.arange(len(extra)))
            kinds = (np.flatnonzero(covered & (categories == c)) for c in np.unique(categories[covered]))
            parts = (items for kind in kinds for items in _fitting(kind, rows, len(spellings)))
            blocks = [(items, _Block(rows[items], spellings)) for items in parts]
            blocks.sort(key=lambda entry: -entry[1].terms)
            # Each thread keeps one buffer: fresh pages would cost more than the products that fill them.
            shape, own = (blocks[0][1].terms, len(spellings)), threading.local()

            def answer(vectors: np.ndarray, block: _Block) -> np.ndarray:
                if not hasattr(own, "terms"):
                    own.terms = np.empty(shape, np.float32)
                return block.answer(vectors, own.terms)

            with task_threads() as pool:
                tables = pool.map(space.unit, space.strategies, repeat(candidates))
                answers = [[pool.submit(answer, table, block) for _, block in blocks] for table in tables]
                for strategy, futures in zip(space.strategies, answers, strict=True):
                    for (items, _), future in zip(blocks, futures, strict=True):
                        values[strategy][items] = future.result()
        return {
            self.name: Outcomes(
                values, covered, self.in_search, None, groups, categories, rows.max(1) >= size
            )
        }


def _fitting(items: np.ndarray, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Halve a list of questions until the terms of each part fit the buffer."""
    a, b, c, _ = rows[items].T
    if len(items) == 1 or (len(np.unique(a * size + b)) + len(np.unique(c))) * size <= _TERM_CELLS:
        yield items
    else:
        for part in np.array_split(items, 2):
            yield from _fitting(part, rows, size)


class _Block:
    """Questions of one category, as rows a, b, c, d."""

    def __init__(self, questions: np.ndarray, spellings: np.ndarray) -> None:
        self.questions, self.spellings = questions, spellings
        size = len(spellings)
        pairs, self.pair_of = np.unique(questions[:, 0] * size + questions[:, 1], return_inverse=True)
        self.a, self.b = np.divmod(pairs, size)
        self.c, self.c_of = np.unique(questions[:, 2], return_inverse=True)
        self.terms = len(pairs) + len(self.c)
        self.answers = _all_spellings(questions[:, 3], spellings)
        # The words of a question are never given as its answer.
        self.possible = (questions[:, :3] != questions[:, 3:]).all(axis=1)

    def answer(self, vectors: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        """Whether each question is answered correctly."""
        queries = np.concatenate([vectors[self.b] - vectors[self.a], vectors[self.c]])
        terms = np.matmul(queries, vectors.T, out=buffer[: self.terms])
        offsets, cosines = terms[: len(self.a)], terms[len(self.a) :]
        to_beat = offsets[self.pair_of[:, None], self.answers] + cosines[self.c_of[:, None], self.answers]
        to_beat = to_beat.max(axis=1)
        best_offset = offsets.max(axis=0)
        right = self.possible.copy()

        def challenge(items: np.ndarray, cosine: np.ndarray, rivals: np.ndarray) -> None:
            for piece in pieces(len(items), len(rivals)):
                part = items[piece]
                scores = offsets.take(self.pair_of[part, None] * len(cosine) + rivals) + cosine[rivals]
                item, rival = np.divmod(np.flatnonzero(scores >= to_beat[part, None]), max(1, len(rivals)))
                allowed = (self.questions[part[item]] != self.spellings[rivals[rival], None]).all(axis=1)
                right[part[item[allowed]]] = False

        for number, cosine in enumerate(cosines):
            items = np.flatnonzero((self.c_of == number) & right)
            bound = cosine + best_offset
            # The words with the highest bounds settle most answers, so the circle of rivals widens in steps.
            # An answer that stands can only be beaten by words whose bound reaches its score.
            ceiling = np.inf
            for rivals in _RIVALS:
                if not len(items):
                    break
                level = to_beat[items].min()
                if rivals < len(bound):
                    level = max(level, np.partition(bound, -rivals)[-rivals])
                challenge(items, cosine, np.flatnonzero((bound >= level) & (bound < ceiling)))
                items, ceiling = items[right[items] & (to_beat[items] < level)], level
        return right


def _all_spellings(words: np.ndarray, spellings: np.ndarray) -> np.ndarray:
    """For each word the rows that differ from it only in case, padded with repeats."""
    found = {word: [word] for word in np.unique(words).tolist()}
    for row in np.flatnonzero(spellings != np.arange(len(spellings))).tolist():
        if spellings[row] in found:
            found[spellings[row]].append(row)
    width = max(map(len, found.values()))
    padded = np.array([(rows * width)[:width] for rows in found.values()])
    return padded[np.searchsorted(padded[:, 0], words)]
