"""Where the rows of a corpus come from: files, the Hub, or memory."""

from w2v.config.settings import CorpusSettings
from w2v.corpus.sources.columns import Source


def open_source(settings: CorpusSettings) -> Source:
    """Find the dataset and check what can be checked quickly. Its rows are not read here."""
    if settings.source == "hub":
        from w2v.corpus.sources.hub import HubSource

        return HubSource(settings)
    from w2v.corpus.sources.local import LocalSource

    return LocalSource(settings)
