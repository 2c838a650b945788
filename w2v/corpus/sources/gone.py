"""A stand-in for the source of a resumed run that can no longer be opened, but whose corpus is cached."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from w2v.corpus.sources.listing import Listing
from w2v.errors import CorpusError


@dataclass
class GoneSource:
    """A source that has the recorded fingerprint, and so finds its entries in the cache. It has no rows."""

    name: str
    fingerprint: str
    error: CorpusError
    """Why the source could not be opened."""
    listing: Listing = field(default_factory=Listing)

    def shards(self) -> NoReturn:
        raise self.error


class GoneMadeSource(GoneSource):
    """The stand-in for a log or an edge list."""

    def prepare(self, *_: Any, **__: Any) -> NoReturn:
        raise self.error
