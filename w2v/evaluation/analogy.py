"""The analogy benchmark, by 3CosAdd.

The answer to "a is to b as c is to what?" is the word w with the highest cos(w, b) − cos(w, a) + cos(w, c).
"""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, repeat

import numpy as np

from w2v.evaluation.analogy_search import QuestionBatch
from w2v.evaluation.outcomes import Outcomes, search_half
from w2v.evaluation.space import MISSING, Space, fold
from w2v.evaluation.threads import task_threads

_TERM_CELLS = 1 << 23
"""The most numbers in a thread's buffer, which has a row for each term of a `QuestionBatch`."""


@dataclass(frozen=True, eq=False, repr=False)
class Analogies:
    """A `Benchmark` of analogy questions. Its score is the share that are answered correctly."""

    name: str
    questions: list[tuple[str, ...]]
    """The words a, b, c and the expected answer."""
    categories: list[str]
    """The category of each question."""
    ignore_case: bool = False
    """Whether a word matches its most frequent upper- or lower-case form, even if it is a key as written."""

    @property
    def score_names(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def in_search(self) -> np.ndarray:
        """Whether each question is in the search half. Questions of the same four words share a half."""
        folded = cache(fold)
        return search_half("\t".join(sorted(map(folded, words))).encode() for words in self.questions)

    def run(self, space: Space, asked: np.ndarray) -> dict[str, Outcomes]:
        """Answer the questions whose words are all in the analogy vocabulary, or can be composed."""
        size = space.analogy_size
        rows = space.rows(list(chain.from_iterable(self.questions)), self.ignore_case, size).reshape(-1, 4)
        is_composed = rows >= space.size
        answerable = ((rows != MISSING) & ((rows < size) | is_composed)).all(axis=1)
        covered = asked & answerable
        # Questions that end in the same pair c : d mostly succeed or fail together.
        groups = rows[:, 2] * (rows.max() + 2) + rows[:, 3]

        categories = np.array(self.categories)
        has_composed = rows.max(axis=1) >= space.size
        # Composed words are candidate answers only to the questions that have one, so that they leave the
        # score on known words alone.
        no_rows, composed_rows = np.zeros(0, np.intp), np.unique(rows[is_composed & answerable[:, None]])
        on_known = _answer_among(space, no_rows, rows, covered & ~has_composed, categories)
        on_composed = _answer_among(space, composed_rows, rows, covered & has_composed, categories)
        correct = {strategy: on_known[strategy] + on_composed[strategy] for strategy in on_known}
        outcomes = Outcomes(
            correct, covered, self.in_search, groups=groups, categories=categories, composed=has_composed
        )
        return {self.name: outcomes}


def _answer_among(
    space: Space, composed_rows: np.ndarray, rows: np.ndarray, asked: np.ndarray, categories: np.ndarray
) -> dict[str, np.ndarray]:
    """Answer the asked questions, from the analogy vocabulary and these composed words.

    `rows` is [questions, 4]. Returns, by strategy, 1 for each correct answer.
    """
    if not asked.any():
        return {strategy: np.zeros(len(rows)) for strategy in space.strategies}
    # The composed words are numbered after the analogy vocabulary.
    size = space.analogy_size
    candidates = np.append(np.arange(size), composed_rows) if len(composed_rows) else slice(size)
    spellings = np.append(space.spellings(rows, size), size + np.arange(len(composed_rows)))
    questions = np.where(rows >= space.size, size + np.searchsorted(composed_rows, rows), rows)
    batches: list[np.ndarray] = []
    for category in np.unique(categories[asked]):  # the questions of a category share the most terms
        numbers = np.flatnonzero(asked & (categories == category))
        batches += _fitting_batches(numbers, questions, len(spellings))
    return _answer(space, candidates, spellings, questions, batches)


def _answer(
    space: Space,
    candidates: np.ndarray | slice,
    spellings: np.ndarray,
    questions: np.ndarray,
    batch_numbers: list[np.ndarray],
) -> dict[str, np.ndarray]:
    """Answer each batch of question numbers, on threads. Returns, by strategy, 1 for each correct answer."""
    correct = {strategy: np.zeros(len(questions)) for strategy in space.strategies}
    batches = [(numbers, QuestionBatch(questions[numbers], spellings)) for numbers in batch_numbers]
    batches.sort(key=lambda entry: -entry[1].terms)  # the largest first, so that the threads end together
    most_terms = max(batch.terms for _, batch in batches)
    # Each thread keeps one buffer: fresh pages would cost more than the products that fill them.
    this_thread = threading.local()

    def answer(vectors: np.ndarray, batch: QuestionBatch) -> np.ndarray:
        if not hasattr(this_thread, "buffer"):
            this_thread.buffer = np.empty((most_terms, len(spellings)), np.float32)
        return batch.answer(vectors, this_thread.buffer)

    with task_threads() as pool:
        for strategy in space.strategies:
            table = space.unit(strategy, candidates)
            answers = pool.map(answer, repeat(table), (batch for _, batch in batches))
            for (numbers, _), is_right in zip(batches, answers, strict=True):
                correct[strategy][numbers] = is_right
    return correct


def _fitting_batches(numbers: np.ndarray, questions: np.ndarray, candidates: int) -> Iterator[np.ndarray]:
    """Halve a list of question numbers until the terms of each part fit the buffer."""
    a, b, c, _ = questions[numbers].T
    terms = len(np.unique(a * candidates + b)) + len(np.unique(c))
    if len(numbers) == 1 or terms * candidates <= _TERM_CELLS:
        yield numbers
    else:
        for half in np.array_split(numbers, 2):
            yield from _fitting_batches(half, questions, candidates)
