"""The README of an exported folder, which the HuggingFace Hub shows as its model card."""

import json
from collections.abc import Mapping
from typing import Any

from w2v.io.text import as_typed, markdown_table, markdown_text
from w2v.vectors.strategies import TFIDF, centred, pooled

_OPENING = """---
library_name: model2vec
pipeline_tag: sentence-similarity
tags: [embeddings, static-embeddings, sentence-transformers, word2vec]
---

# {title}

These static text embeddings were exported by w2v. A text's vector is the sum of its words' rows, scaled to
length 1. Unknown words are skipped.

```python
from model2vec import StaticModel

vectors = StaticModel.from_pretrained({name}).encode(["A first text.", "Another one."])
```

`SentenceTransformer({name})` gives the same vectors."""
_PRIVATE_SETTINGS = ("train.init",)
"""A card is published, so it names no path, and holds nothing of the corpus."""


def model_card(
    name: str, facts: Mapping[str, Any], info: Mapping[str, Any], limits: list[str], is_whole: bool
) -> str:
    """The card of a folder with these `facts`. `info` is the model's, and `limits` what the folder lacks."""
    strategy = info.get("strategy") or "W"
    sections = [
        _OPENING.format(
            title=markdown_text(name), name=json.dumps(name.replace("`", ""), ensure_ascii=False)
        ),
        markdown_table(["Property", "Value"], [*facts.items(), *([("strategy", strategy)] if info else [])]),
    ]
    if limits:
        sections += ["## What this folder cannot do", "\n".join(f"- {limit}" for limit in limits)]
    scorer = centred(strategy) if info.get("center") else strategy
    on_texts = info.get("reported_on_texts", {})
    on_words = [
        row for row in _score_rows(info.get("scores", {}), scorer) if row[0] not in on_texts.get("W", {})
    ]
    if rows := _score_rows(on_texts, pooled(scorer, facts["pooling"])) + on_words:
        notes = []
        if on_texts:
            notes.append("Scores on texts are from the half that did not choose the strategy or the pooling.")
        if not is_whole:
            notes.append("They are those of the whole model, before it was made smaller.")
        notes += filter(None, [info.get("note_on_scores")])
        sections += [
            "## Scores",
            markdown_table(["Score", "This model", "TF-IDF", "Untrained"], rows),
            *notes,
        ]
    settings = [
        (key, value) for key, value in as_typed(info.get("settings", {})) if key not in _PRIVATE_SETTINGS
    ]
    if settings:
        sections += [
            "## Training",
            markdown_table(["Setting", "Value"], [("tokens", info.get("tokens")), *settings]),
        ]
    return "\n\n".join(sections) + "\n"


def _score_rows(scores: Mapping[str, Mapping[str, float | None]], scorer: str) -> list[list[str]]:
    """A row for each score that the scorer has, with those of the baseline and the control."""
    rows = []
    for name, own in scores.get(scorer, {}).items():
        if own is not None:
            figures = own, scores.get(TFIDF, {}).get(name), scores.get("untrained", {}).get(name)
            rows.append([name, *("" if figure is None else f"{figure:.3f}" for figure in figures)])
    return rows
