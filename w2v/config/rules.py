"""The rules that a setting carries beside its type and its default. All other code reads them from there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Needs(NamedTuple):
    """What a setting needs in order to have an effect."""

    what: str
    """The end of the sentence "It has no effect without ..."."""
    is_met: Callable[[Any], bool]
    """The test, which takes the whole `Settings`."""


class Unless(NamedTuple):
    """A setting enters the cache key unless it has this value.

    A new setting names the value that encodes as w2v did without it, so that existing keys stay valid. That
    value must stay the same if the default changes.
    """

    value: Any


@dataclass(frozen=True, kw_only=True)
class Rules:
    low: float = -math.inf
    high: float = math.inf
    above: float = -math.inf
    """The bounds of a number. `above` is a lower bound that the number may not equal."""
    cache_key: bool | Unless = False
    """Whether it changes the encoded corpus, and so enters that corpus's key in the cache."""
    free_on_resume: bool | Literal["in a run"] = False
    """Whether it may change when a run or a search is resumed. `in a run` rules out searches."""
    inherited: bool = False
    """Whether continued training takes it from the earlier model, unless it is given."""
    searchable: bool = False
    """Whether a search may vary it. Trials share one encoded corpus and one layout of workers."""
    needs: Needs | None = None
    kind: Literal["text", "events", "graph"] | None = None
    """The only kind of corpus that takes it."""
    option: bool | str = True
    """Its name as an option of `w2v.train`. True is the last part of its key, and False means no option."""
    is_path: bool = False
    """Whether it may name a local file, which a repeat of the run must find from another working folder."""
    reported: bool = True
    """Whether the report shows it. It leaves out those that only concern where and how w2v runs."""

    def check_bounds(self, value: float) -> None:
        if math.isfinite(value) and self.low <= value <= self.high and value > self.above:
            return
        lower = f"above {self.above:,}" if math.isfinite(self.above) else f"at least {self.low:,}"
        upper = f" and at most {self.high:,}" if math.isfinite(self.high) else ""
        raise ValueError(f"must be {lower}{upper}")
