"""The sections of a report that are particular to items: similar ones, and example recommendations."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from w2v.evaluation.next_item import NextItem
from w2v.evaluation.space import Space
from w2v.report.tables import escape, html_table
from w2v.vectors.examples import example_items, familiar_rows
from w2v.vectors.model import Model
from w2v.vectors.queries import best_rows
from w2v.vectors.recommender import LAST

SIMILAR_ITEMS = 6
HISTORIES = 4


class History(NamedTuple):
    """A held-out sequence, and what a model that never saw its last item recommends."""

    last_items: list[str]
    recommended: list[str]
    next_item: str


def example_histories(model: Model, benchmark: NextItem) -> list[History]:
    """A few sequences of familiar items. They are chosen before any is seen to be a hit."""
    _, histories, targets = benchmark.scorable(model.words)
    rarest = [
        model.counts[[*rows[-LAST:], target]].min() for rows, target in zip(histories, targets, strict=True)
    ]
    lengths = [min(len(rows), LAST) for rows in histories]
    examples = []
    for number in np.lexsort((rarest, lengths))[::-1][:HISTORIES]:
        keys = [model.words[row] for row in histories[number]]
        recommended = [key for key, _ in model.recommend(keys, min(benchmark.k, 10))]
        examples.append(History(keys[-LAST:], recommended, model.words[targets[number]]))
    return examples


def similar_items(space: Space, strategy: str, n: int) -> dict[str, list[str]]:
    """The nearest familiar items to each of `n` popular ones."""
    model = space.model
    familiar = familiar_rows(model)
    vectors = space.unit(strategy, familiar)
    similar = {}
    for item in example_items(model, n):
        row = model.keys.rows[item]
        cosines = vectors @ space.unit(strategy, np.array([row]))[0]
        nearest = familiar[best_rows(cosines, SIMILAR_ITEMS + 1)]
        similar[item] = [model.words[near] for near in nearest if near != row][:SIMILAR_ITEMS]
    return similar


def similar_cards(similar: Mapping[str, list[str]], labels: Mapping[str, str]) -> str:
    """A card for each item, which lists its neighbours."""
    cards = (
        f"<div><h3>{_named(item, labels)}</h3>{_list(near, labels)}</div>" for item, near in similar.items()
    )
    return f'<div class="row" id="similar">{"".join(cards)}</div>'


def histories_table(histories: list[History], labels: Mapping[str, str]) -> str:
    rows = []
    for last_items, recommended, next_item in histories:
        outcome = (
            '<span class="tag">hit</span>'
            if next_item in recommended
            else '<span class="dim">(missed)</span>'
        )
        rows.append(
            [
                _list(last_items, labels),
                _list(recommended, labels, next_item),
                f"{_named(next_item, labels)} {outcome}",
            ]
        )
    return html_table("histories", ["Last items, oldest first", "Recommended", "What came next"], rows)


def _list(items: list[str], labels: Mapping[str, str], marked: str | None = None) -> str:
    lines = (
        f"<li>{f'<b>{_named(item, labels)}</b>' if item == marked else _named(item, labels)}</li>"
        for item in items
    )
    return f"<ol>{''.join(lines)}</ol>"


def _named(item: str, labels: Mapping[str, str]) -> str:
    """An item by its name, if it has one. Hovering shows its id."""
    return f'<bdi title="{escape(item[:80])}">{escape(labels.get(item, item)[:80])}</bdi>'
