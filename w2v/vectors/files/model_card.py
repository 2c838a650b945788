"""The README of an exported folder, which the HuggingFace Hub shows as its model card."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from w2v.io.text import as_typed, markdown_text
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
        _table(["Property", "Value"], [*facts.items(), *([("strategy", strategy)] if info else [])]),
    ]
    if limits:
        sections += ["## What this folder cannot do", "\n".join(f"- {limit}" for limit in limits)]
    scorer = centred(strategy) if info.get("center") else strategy
    if rows := _score_rows(info.get("scores", {}), pooled(scorer, facts["pooling"]), scorer):
        note = (
            "" if is_whole else "These scores are those of the whole model, before it was made smaller.\n\n"
        )
        sections += ["## Scores", note + _table(["Score", "This model", "TF-IDF", "Untrained"], rows)]
    settings = [
        (key, value) for key, value in as_typed(info.get("settings", {})) if key not in _PRIVATE_SETTINGS
    ]
    if settings:
        sections += ["## Training", _table(["Setting", "Value"], [("tokens", info.get("tokens")), *settings])]
    return "\n\n".join(sections) + "\n"


def _score_rows(
    scores: Mapping[str, Mapping[str, float | None]], of_texts: str, of_words: str
) -> list[list[str]]:
    """A row for each score. One that TF-IDF has too is on texts, and so depends on the pooling."""
    rows = []
    for name in scores.get("W", {}):
        baseline = scores.get(TFIDF, {}).get(name)
        own = scores.get(of_words if baseline is None else of_texts, {}).get(name)
        if own is not None:
            figures = own, baseline, scores.get("untrained", {}).get(name)
            rows.append([name, *("" if figure is None else f"{figure:.3f}" for figure in figures)])
    return rows


def _table(titles: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(f"| {' | '.join(markdown_text(str(cell)) for cell in line)} |" for line in lines)
