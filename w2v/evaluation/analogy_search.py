"""Deciding quickly whether 3CosAdd answers analogy questions correctly.

For the question a : b :: c : ?, a word w scores offset(w) + cos(w, c), where offset(w) is
cos(w, b) − cos(w, a). Scoring every word for every question would take most of an evaluation's time. Two
things avoid that, and neither changes a result:

- Questions share their pairs (a, b) and their words c. So each of those two terms is computed only once.
- A question is wrong as soon as one rival word reaches the score of the expected answer. No word can score
  above cos(w, c) plus its largest offset, and that bound rules out most words.
"""

import numpy as np

from w2v.config.limits import MAX_VOCABULARY
from w2v.vectors.chunks import chunks

_RIVALS = (128, 2048, MAX_VOCABULARY)
"""An answer is checked against this many of the words with the highest bounds, and then against more."""


class QuestionBatch:
    """Questions that are answered together, because they share terms."""

    def __init__(self, questions: np.ndarray, spellings: np.ndarray) -> None:
        """`questions` is [questions, 4]: the rows of a, b, c and the expected answer.

        `spellings` gives, for each candidate row, the row of the word that it counts as, whatever its case.
        """
        self.questions = questions
        self.spellings = spellings
        candidates = len(spellings)
        pair_codes = questions[:, 0] * candidates + questions[:, 1]
        pairs, self.pair_of = np.unique(pair_codes, return_inverse=True)
        self.a, self.b = np.divmod(pairs, candidates)
        self.c, self.c_of = np.unique(questions[:, 2], return_inverse=True)
        self.terms = len(pairs) + len(self.c)
        """The number of distinct pairs (a, b) and words c. Each needs a row of the buffer."""
        self.answers = _all_spellings(questions[:, 3], spellings)
        # The words of a question are never given as its answer.
        self.possible = (questions[:, :3] != questions[:, 3:]).all(axis=1)

    def answer(self, vectors: np.ndarray, buffer: np.ndarray) -> np.ndarray:
        """Whether each question is answered correctly.

        `vectors` are the candidates' unit vectors. `buffer` is float32 scratch space, with at least `terms`
        rows and a column for each candidate.
        """
        queries = np.concatenate([vectors[self.b] - vectors[self.a], vectors[self.c]])
        terms = np.matmul(queries, vectors.T, out=buffer[: self.terms])
        offsets = terms[: len(self.a)]  # [pairs, candidates]
        cosines = terms[len(self.a) :]  # [words c, candidates]
        answer_offsets = offsets[self.pair_of[:, None], self.answers]
        answer_cosines = cosines[self.c_of[:, None], self.answers]
        to_beat = (answer_offsets + answer_cosines).max(axis=1)
        largest_offset = offsets.max(axis=0)
        correct = self.possible.copy()

        def mark_beaten(questions: np.ndarray, cosine: np.ndarray, rivals: np.ndarray) -> None:
            """Mark the questions as wrong in which one of the rivals reaches the expected answer's score."""
            for chunk in chunks(len(questions), len(rivals)):
                asked = questions[chunk]
                scores = offsets.take(self.pair_of[asked, None] * len(cosine) + rivals) + cosine[rivals]
                reaching = np.flatnonzero(scores >= to_beat[asked, None])
                question, rival = np.divmod(reaching, max(1, len(rivals)))
                # One of the question's four words, in whatever case, is no rival.
                rival_words = self.spellings[rivals[rival], None]
                is_rival = (self.questions[asked[question]] != rival_words).all(axis=1)
                correct[asked[question[is_rival]]] = False

        for c_number, cosine in enumerate(cosines):
            undecided = np.flatnonzero((self.c_of == c_number) & correct)
            bound = cosine + largest_offset
            # The words with the highest bounds settle most questions, so they are tried first. Each pass
            # takes the words whose bounds lie between a floor and the floor of the pass before.
            ceiling = np.inf
            for rivals in _RIVALS:
                if not len(undecided):
                    break
                floor = to_beat[undecided].min()
                if rivals < len(bound):
                    floor = max(floor, np.partition(bound, -rivals)[-rivals])
                mark_beaten(undecided, cosine, np.flatnonzero((bound >= floor) & (bound < ceiling)))
                undecided = undecided[correct[undecided] & (to_beat[undecided] < floor)]
                ceiling = floor
        return correct


def _all_spellings(words: np.ndarray, spellings: np.ndarray) -> np.ndarray:
    """The rows that count as each word, [words, most spellings]. A shorter list is padded with repeats."""
    rows_of = {word: [word] for word in np.unique(words).tolist()}
    for row in np.flatnonzero(spellings != np.arange(len(spellings))).tolist():
        if spellings[row] in rows_of:
            rows_of[spellings[row]].append(row)
    width = max(map(len, rows_of.values()))
    padded = np.array([(rows * width)[:width] for rows in rows_of.values()])
    return padded[np.searchsorted(padded[:, 0], words)]
