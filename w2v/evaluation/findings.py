"""The warnings that a run gives about its vectors, and its verdict on which strategy is best."""

from typing import Any

import numpy as np

from w2v.evaluation.controls import CONTROLS, UNTRAINED
from w2v.evaluation.next_item import NAMES
from w2v.evaluation.run import text_names, trusted_names
from w2v.evaluation.scores import Evaluation
from w2v.evaluation.space import Space
from w2v.evaluation.texts import TEXT_NAMES
from w2v.vectors.model import Model
from w2v.vectors.strategies import TFIDF, centred, pooling_of, strategy_and_centring

COLLAPSED = 0.9
"""The mean cosine between keys, past which their neighbours say little."""
RARE = 5
UNTRAINED_SCORE = 0.1
"""Training starts with every score W·V near 0. If all are still below this, the loss has not moved."""


def findings(model: Model, evaluation: Evaluation, strategy: str, for_texts: bool = False) -> list[str]:
    """The warnings, usually none, about a model that is exported with `strategy`, which may be centred.

    A model `for_texts` gets none about the cosines of single words.
    """
    if for_texts:
        return list(filter(None, [_untrained(model)]))
    warnings = (
        _untrained(model) or _collapse(model, evaluation, strategy),
        _rare_neighbours(model, evaluation, strategy),
        _popularity(evaluation, strategy),
        _rival(evaluation, strategy),
    )
    return [text for text in warnings if text]


def recommend_verdict(evaluation: Evaluation) -> str | None:
    """One sentence on how well `recommend` predicts the next item, beside the best baseline."""
    name = NAMES[0]
    hit_rate = evaluation.scores.get("recommend", {}).get(name)
    if hit_rate is None:
        return None
    items, baseline = evaluation.scored[name], evaluation.rival("recommend", [name])
    sentence = (
        f"The first {items.k} recommendations hold the next item for {hit_rate:.1%} of "
        f"{items.covered.sum():,} sequences."
    )
    versus = evaluation.versus_rival("recommend", name)
    if not (baseline and versus):
        return sentence
    outcome = "is within noise of that" if versus.noise else "loses" if versus.difference > 0 else "wins"
    return (
        f"{sentence} The best baseline, {baseline}, {outcome} with {evaluation.scores[baseline][name]:.1%}."
    )


def verdicts(evaluation: Evaluation, model: Model, on_strategies: str | None = None) -> list[str]:
    """The sentences that sum a run up. `on_strategies` replaces the one on the words' strategies."""
    on_texts = text_verdict(evaluation, model.text_scorer)
    if not on_strategies and (trusted_names(evaluation) or not on_texts):
        on_strategies = strategy_verdict(evaluation)
    return list(filter(None, [recommend_verdict(evaluation), on_strategies, on_texts]))


def text_verdict(evaluation: Evaluation, chosen: str | None = None) -> str | None:
    """Two sentences on the `chosen` text vectors, or else on those that lead on the search half."""
    names = text_names(evaluation) or text_names(evaluation, "report")
    if not names:
        return None
    leader, reported = chosen or evaluation.half("search").ranked(names)[0], evaluation.half("report")
    own, baseline = reported.objective(leader, names), reported.objective(TFIDF, names)
    versus = reported.difference(leader, TFIDF, names)
    if own is None or baseline is None or versus is None:
        return None
    strategy, is_centred = strategy_and_centring(leader)
    measure = _measure(names)
    outcome = f"TF-IDF wins, with {baseline:.3f}."
    if versus.noise:
        outcome = f"That is within noise of TF-IDF's {baseline:.3f}."
    elif versus.difference > 0:
        outcome = f"That beats TF-IDF's {baseline:.3f}."
    return (
        f"For texts, {centred(strategy) if is_centred else strategy} with the pooling {pooling_of(leader)} "
        f"scores {own:.3f} on the reporting half of {measure}. {outcome}"
    )


def reported_on_texts(evaluation: Evaluation) -> dict[str, Any]:
    """The entry of a model's `info` with its scores on the reporting half of any texts."""
    on_texts = evaluation.only(TEXT_NAMES)
    return {"reported_on_texts": on_texts.half("report").scores} if on_texts.names else {}


def strategy_verdict(evaluation: Evaluation) -> str:
    """One sentence on which strategy is best.

    The leader on the search half is tested on the reporting half. It must beat the controls, and the better
    of W and centred W, since centring alone may explain a lead over W. To be called best, it must also beat
    the next strategy.
    """
    names = trusted_names(evaluation)
    if not names:
        return "No benchmark covers enough of this vocabulary to say which vectors are best."
    measure = _measure(names)
    evaluation = evaluation.without(TEXT_NAMES)
    ranked = evaluation.half("search").ranked(names)
    leader, reported = ranked[0], evaluation.half("report")
    better_W = next(name for name in ranked if strategy_and_centring(name)[0] == "W")

    def lead(scorer: str, rival: str) -> float | None:
        versus = reported.difference(scorer, rival, names)
        return versus.difference if versus and not versus.noise and versus.difference > 0 else None

    only_W = f"This model has only W, which scores {evaluation.objective('W', names):.3f} on {measure}."
    if len(ranked) == 1:
        return only_W
    if reported.difference(leader, "W", names) is None:
        return f"Too few items of {', '.join(names)} are covered to say which vectors are best."
    for control in CONTROLS:
        if control in evaluation.scorers and not lead(leader, control):
            untrained = "untrained ones" if control == UNTRAINED else control
            return f"With one seed, no vectors are clearly better than {untrained} on {measure}."
    others = [name for name in ranked if strategy_and_centring(name)[0] != strategy_and_centring(leader)[0]]
    runner_up = (others or ranked[1:])[0]
    rival = runner_up if leader == better_W else better_W
    if margin := lead(leader, rival):
        by_margin = f"{rival} by {margin:.3f} on {measure}"
        if lead(leader, runner_up):
            return f"With one seed, the best vectors are {leader}, which beat {by_margin}."
        return f"With one seed, {leader} beats {by_margin}, but is not reliably above {runner_up}."
    if better_W != "W" and (margin := lead(better_W, "W")):
        return (
            f"With one seed, centring raises W by {margin:.3f} on {measure}, and no strategy is clearly best."
        )
    if len(evaluation.strategies) == 1:
        return only_W
    return (
        f"With one seed, no vectors are clearly best on {measure}: {leader} leads, but is not reliably above "
        f"{rival}."
    )


def _untrained(model: Model) -> str | None:
    """A warning if the model still predicts as it did before training."""
    outputs = next(table for table in (model.V, model.nodes, model.W) if table is not None)
    scores = model.W[:: 1 + len(model.W) // 500] @ outputs[:: 1 + len(outputs) // 500].T
    if np.abs(scores).max() >= UNTRAINED_SCORE:
        return None
    return (
        "The loss never moved, so the vectors are close to their random start. Raise train.epochs, "
        "model.sample or train.lr, or give more data."
    )


def _collapse(model: Model, evaluation: Evaluation, strategy: str) -> str | None:
    """A warning if all vectors point nearly the same way."""
    size = len(model.words)
    sample = np.arange(0, size, 1 + size // 10_000)
    vectors = Space(model, [strategy], evaluation.center).unit(strategy, sample)
    # The squared length of the sum holds the dot product of every pair, and of each vector with itself.
    summed_cosines = np.square(vectors.sum(0)).sum() - np.square(vectors).sum()
    cosine = summed_cosines / max(1, len(vectors) * (len(vectors) - 1))
    if cosine < COLLAPSED:
        return None
    return (
        f"The vectors have collapsed: under {strategy}, the mean cosine between two keys is {cosine:.3f}. "
        "Train more epochs, rank with recommend, or centre them: evaluation.center=true in a workflow, and "
        "model.vectors(center=True) in Python."
    )


def _rare_neighbours(model: Model, evaluation: Evaluation, strategy: str) -> str | None:
    """A warning if the nearest neighbour of most frequent keys is one that was hardly seen."""
    is_rare = model.counts[:200_000] < RARE
    frequent = np.flatnonzero(~is_rare)[:50]
    if not is_rare.any() or not len(frequent):
        return None
    cosines = Space(model, [strategy], evaluation.center).cosines(strategy, frequent.tolist(), len(is_rare))
    cosines[np.arange(len(frequent)), frequent] = -1
    if is_rare[cosines.argmax(1)].mean() <= 0.5:
        return None
    return (
        f"Most nearest neighbours are keys that occur fewer than {RARE} times, whose vectors say little. To "
        f"leave them out, search with --restrict-vocab {np.count_nonzero(model.counts >= RARE)} "
        f"(restrict_vocab in Python), or train with vocab.min_count={RARE}."
    )


def _popularity(evaluation: Evaluation, strategy: str) -> str | None:
    """A warning if the next item is predicted better by popularity, or by cosine than by `recommend`."""
    hit_rates = {scorer: row.get(NAMES[0]) for scorer, row in evaluation.scores.items()}
    popular, recommended, cosine = (
        hit_rates.get("popularity"),
        hit_rates.get("recommend"),
        hit_rates.get(strategy),
    )
    if popular is None or cosine is None:
        return None
    if recommended is not None and recommended < popular:
        versus = evaluation.difference("recommend", "popularity", NAMES[:1])
        caveat = " The difference may be noise." if versus and versus.noise else ""
        return (
            f"This model loses to popularity: recommend has a next-item hit rate of {recommended:.3f}, and "
            f"the most popular items {popular:.3f}.{caveat}"
        )
    versus = evaluation.difference("recommend", strategy, NAMES[:1]) if recommended is not None else None
    if versus and not versus.noise and versus.difference < 0:
        return (
            f"Cosine on {strategy} clearly beats recommend: a hit rate of {cosine:.3f} "
            f"against {recommended:.3f}."
        )
    if cosine < popular and recommended is None:  # cosine is for similar items, if the model can recommend
        return (
            f"Cosine on {strategy} loses to popularity, with a next-item hit rate of {cosine:.3f} "
            f"against {popular:.3f}."
        )
    return None


def _rival(evaluation: Evaluation, strategy: str) -> str | None:
    """A warning if another strategy leads on the search half, and clearly wins on the reporting half."""
    names = trusted_names(evaluation)
    best = evaluation.half("search").ranked(names)[0]
    if not names or best == strategy:
        return None
    versus = evaluation.half("report").difference(best, strategy, names)
    if not versus or versus.noise or versus.difference < 0:
        return None
    name, is_centred = strategy_and_centring(best)
    options = f"--strategy {name} --center" if is_centred else f"--strategy {name}"
    return (
        f"The export uses {strategy}, but {best} clearly beats it: by {versus.difference:.3f} in the mean of "
        f"{', '.join(names)}. Export with {options}, or set export.strategy=best."
    )


def _measure(names: list[str]) -> str:
    """What a verdict calls the objective of these scores."""
    return names[0] if len(names) == 1 else f"the mean of {', '.join(names)}"
