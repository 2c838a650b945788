"""The sources of a corpus: files, the Hub, or memory. Their rows are texts, events or edges."""

from typing import Any

from w2v.config.groups import IN_MEMORY, CorpusSettings
from w2v.corpus.sources.columns import MadeSource, Source


def open_source(settings: CorpusSettings, in_memory: Any = None) -> Source | MadeSource:
    """Find the dataset, and check what can be checked without reading all its rows.

    `in_memory` is the corpus itself, where a Python caller gave one instead of a path.
    """
    if settings.kind == "events":
        from w2v.corpus.sources.events import EventSource

        return EventSource(settings, in_memory)
    if settings.kind == "graph":
        from w2v.corpus.sources.graph import GraphSource

        return GraphSource(settings, in_memory)
    if settings.path == IN_MEMORY:
        from w2v.corpus.sources.memory import MemorySource

        return MemorySource(in_memory, settings.column, read_twice=settings.holdout == "auto")
    if settings.source == "hub":
        from w2v.corpus.sources.hub import HubSource

        return HubSource(settings)
    from w2v.corpus.sources.local import LocalSource

    return LocalSource(settings)
