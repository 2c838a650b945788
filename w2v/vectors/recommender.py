"""Predicting the next item after a history.

The model's loss defines a probability for every key. After a rare item those probabilities are too flat,
while the cosine is sharp. So keys are ranked by

    log probability + β × the cosine to the history, on (W + V) / 2

where β is the cosine weight.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from w2v.config.losses import DEFAULT_LOSS, LOSSES
from w2v.errors import SettingsError
from w2v.nn.distributions import keep_probability, noise_distribution
from w2v.nn.huffman import Tree
from w2v.vectors.generations import Generations
from w2v.vectors.strategies import unit

LAST = 5
"""How many of a history's last items predict the next, by default."""


def default_cosine_weight(keys: int) -> float:
    """β for a model that has no fitted one. The more keys there are, the more of them are rare.

    The best was about 4 for 2,000 items, 8 for 9,000 films, and 32 for 20,000 items and more. But 32 did harm
    on the films, and 16 loses little anywhere.
    """
    return min(keys / 1000, 16.0)


def recency(items: int) -> np.ndarray:
    """The weights of the last items, oldest first. They fall as 1 / distance from the next, and sum to 1."""
    weights = 1 / np.arange(items, 0, -1, dtype=np.float32)
    return weights / weights.sum()


def recent_means(table: np.ndarray, histories: Sequence[np.ndarray], last: int = LAST) -> np.ndarray:
    """The mean of each history's `last` rows of the table, weighted by `recency`."""
    return np.stack([recency(len(rows[-last:])) @ table[rows[-last:]] for rows in histories])


class Recommender:
    """Turns a model's scores into probabilities, by undoing what its loss and subsampling did to them."""

    def __init__(
        self,
        W: np.ndarray,
        V: np.ndarray | None,
        tree: Tree | None,
        counts: np.ndarray,
        generations: Generations | None,
        settings: Mapping[str, Any],
    ) -> None:
        """Keep what prediction needs from a `Model`. Raises SettingsError if it has no output vectors.

        `settings` is the model's `info["settings"]`, and the other arguments are its attributes. With a
        `tree`, V holds the vectors of the inner nodes.
        """
        model = settings.get("model", {})
        loss = settings.get("loss", {})
        outputs = W if model.get("tied") else V
        if outputs is None:
            raise SettingsError(
                "Recommending needs output vectors, which these vectors were saved without. "
                "Ask most_similar (w2v similar), or train the model again."
            )
        counts = np.maximum(counts, 1)
        self._W = W
        self._outputs = outputs
        self._V = None if tree else V
        self._cbow = model.get("architecture") == "cbow"
        self._paths = tree.paths() if tree else None
        self._generations = generations
        self._log_counts = np.log(counts, dtype=np.float32)
        self._log_keep = np.log(keep_probability(counts, model.get("sample", 0)), dtype=np.float32)
        self._loss = LOSSES[loss.get("name", DEFAULT_LOSS.name)]
        noise = loss.get("negatives", 5) * noise_distribution(counts, loss.get("exponent", 0.75))
        self._log_noise = np.log(noise, dtype=np.float32)
        """The logarithm of how often a window draws each key as noise."""

    def probabilities(
        self, histories: Sequence[np.ndarray], cosine_weight: float, last: int = LAST
    ) -> np.ndarray:
        """The probability of each key after each history, [histories, keys]. A history is rows of W.

        The history's own keys keep the loss's probabilities, since a key's cosine to itself says nothing. The
        others share the rest by their scores.
        """
        probabilities = self.by_loss(histories, last)
        if not cosine_weight:
            return probabilities
        scores = np.log(probabilities) + np.float32(cosine_weight) * self.cosines(histories, last)
        for row_scores, seen in zip(scores, histories, strict=True):
            row_scores[seen] = np.finfo(np.float32).min
        for sharpened, plain, seen in zip(_softmax(scores), probabilities, histories, strict=True):
            of_seen = plain[seen]
            plain[seen] = 0
            plain[:] = sharpened * plain.sum()
            plain[seen] = of_seen
        return probabilities

    def cosines(self, histories: Sequence[np.ndarray], last: int = LAST) -> np.ndarray:
        """The mean cosine of each key to each history's last items, weighted by `recency`."""
        means = recent_means(self._unit_means, histories, last)
        if self._generations is not None:  # where nothing is known of what follows, popularity stands alone
            means[[not self._generations.met_by(rows[-last:]).any() for rows in histories]] = 0
        return means @ self._unit_means.T

    @cached_property
    def _unit_means(self) -> np.ndarray:
        return unit(self._W if self._V is None else self._W + self._V)

    def by_loss(self, histories: Sequence[np.ndarray], last: int = LAST) -> np.ndarray:
        """The probabilities that the loss defines, [histories, keys].

        CBOW predicts from a mean. Skip-gram predicts from one item, so its predictions are averaged instead:
        a mean of its vectors would favour what goes with all the items, which is mostly what is popular.
        """
        recent = [rows[-last:] for rows in histories]
        if self._cbow:
            return self._predicted(recent_means(self._W, histories, last), recent)
        from scipy.sparse import csr_array

        # Each distinct item predicts once. A sparse [histories, items] matrix averages those predictions.
        items, columns = np.unique(np.concatenate(recent), return_inverse=True)
        weights = np.concatenate([recency(len(rows)) for rows in recent])
        row_starts = np.cumsum([0, *map(len, recent)])
        mixture = csr_array((weights, columns, row_starts), (len(recent), len(items)))
        return mixture @ self._predicted(self._W[items], items[:, None])

    def _predicted(self, hidden: np.ndarray, inputs: Iterable[np.ndarray]) -> np.ndarray:
        """Each hidden vector's probabilities. `inputs` are the rows of W that each is made of."""
        scores = hidden @ self._outputs.T
        if self._paths is not None:
            # A key's score is the sum over its path of log σ(s) or log σ(−s), by the side that it takes.
            sides = np.stack([scores.T, -scores.T], 1).reshape(-1, len(scores))
            scores = -(self._paths @ np.logaddexp(0, sides)).T
        if self._loss.estimates == "ratio to noise":
            scores += self._log_noise
        if self._loss.skips_target_as_noise:
            self._undo_skipping(scores)
        scores -= self._log_keep  # training saw frequent items less often than they occur
        if self._generations is not None:
            for key_scores, rows in zip(scores, inputs, strict=True):
                is_met = self._generations.met_by(rows)
                if is_met.any():
                    key_scores[~is_met] = -np.inf
                else:  # nothing is known of what follows these items, so popularity is the best guess
                    key_scores[:] = self._log_counts
        return _softmax(scores)

    def _undo_skipping(self, scores: np.ndarray) -> None:
        """Lower the scores of likely keys, in place.

        They come out too high, because training never pushes a target down as its own noise word.
        """
        if self._loss.softmax_over_noise:
            # Let q be a target's share of the softmax, and k·Q how often it is drawn as noise. The softmax's
            # sum should then be 1 + q / (k·Q), but is less by q.
            shares = _softmax(scores.copy())
            scores += np.log1p(-shares / (1.000001 + shares * np.exp(-self._log_noise)))
        else:  # the score is the logarithm of the odds, p / (1 − p)
            likely = scores > -5  # below this, the odds and p are nearly equal
            scores[likely] = -np.logaddexp(0, -scores[likely])


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Turn each row of scores into probabilities, in place."""
    scores -= scores.max(1, keepdims=True)
    # The floor keeps the exponentials clear of denormal floats, which are many times slower.
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    scores /= scores.sum(1, keepdims=True)
    return scores
