"""Which tokens each worker trains in each round, at what learning rate and with what seed.

A plan is a pure function of its fields, so the number of finished rounds is all that a checkpoint needs
to restore the position in the data, the learning rate and the random state.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from w2v.config.limits import BREAK

Span = tuple[int, int]
"""The start and end of a stretch of the encoded corpus."""
Read = Callable[[int, np.ndarray], None]
"""`read(start, out)` fills `out` with the corpus's ids from `start` on."""


@dataclass(frozen=True)
class Round:
    """The stretch of training between two exchanges, and so between two chances to stop or to save."""

    index: int
    epoch: int
    ends_epoch: bool
    start: int
    end: int
    """The workers divide tokens `start` to `end` of the epoch's shuffled corpus among themselves."""
    done: tuple[float, float]
    """The share of the whole run that is trained before, and after, this round."""


@dataclass(frozen=True)
class Plan:
    """The rounds of a training. `len(plan)` counts them, and `plan[index]` is one."""

    length: int
    """The number of ids in the encoded corpus, line breaks included."""
    epochs: int
    workers: int
    round_tokens: int
    """The most tokens that one worker trains in one round of the first epoch."""
    seed: int
    longest_round: int = 0
    """The most tokens that one worker trains in a round of a later epoch. With 0, rounds do not grow."""
    final_rate: float = 1e-4
    """The learning rate at the end, as a share of that at the start."""
    held_epochs: float = 0.0
    """For how many epochs the learning rate stays at its first value, before it falls."""
    first_round: int = 0
    first_epoch: int = 0
    first_token: int = 0
    """The place at which a plan from `continued_by` begins. Such a plan has no earlier rounds."""
    earlier_workers: int = 1
    """The number of workers that trained up to that place."""

    def __len__(self) -> int:
        return self._first_rounds[-1]

    def __getitem__(self, index: int) -> Round:
        begun = bisect_right(self._first_rounds, index) - 1
        epoch = self.first_epoch + begun
        rounds_in_epoch = self._first_rounds[begun + 1] - self._first_rounds[begun]
        place = index - self._first_rounds[begun]
        tokens = self._tokens_left(epoch)
        start = self.length - tokens + tokens * place // rounds_in_epoch
        end = self.length - tokens + tokens * (place + 1) // rounds_in_epoch
        done_before = (epoch + start / self.length) / self.epochs
        done_after = (epoch + end / self.length) / self.epochs
        return Round(index, epoch, end == self.length, start, end, (done_before, done_after))

    def continued_by(self, other: Plan, rounds: int) -> Plan:
        """The plan for what is left after `rounds`, with the workers and the round lengths of `other`."""
        epoch, token = self._place_after(rounds)
        return replace(
            self,
            workers=other.workers,
            round_tokens=other.round_tokens,
            longest_round=other.longest_round,
            first_round=rounds,
            first_epoch=epoch,
            first_token=token,
            earlier_workers=self.workers_before(rounds),
        )

    def workers_before(self, index: int) -> int:
        """The number of workers that trained the round before this one."""
        return self.workers if index > self.first_round else self.earlier_workers

    def has_place(self, rounds: int, done: float) -> bool:
        """Whether this share of the run is `done` after this many `rounds`."""
        if not self.first_round <= rounds <= len(self):
            return False
        epoch, token = self._place_after(rounds)
        return abs(done * self.epochs - epoch - token / self.length) * self.length < 0.5

    @property
    def rounds_from_start(self) -> int:
        """The rounds that the whole run would have had on these workers."""
        return len(replace(self, first_round=0, first_epoch=0, first_token=0))

    def spans(self, index: int, rank: int) -> list[Span]:
        """One worker's share of a round, as stretches of the encoded corpus."""
        round_ = self[index]
        size = round_.end - round_.start
        low = round_.start + size * rank // self.workers
        high = round_.start + size * (rank + 1) // self.workers
        sources, edges = _shuffled_blocks(self.length, self.seed, round_.epoch)
        spans = []
        for block in range(np.searchsorted(edges, low, "right") - 1, np.searchsorted(edges, high)):
            shift = sources[block] - edges[block]
            spans.append((int(max(low, edges[block]) + shift), int(min(high, edges[block + 1]) + shift)))
        return spans

    def tokens(self, index: int, rank: int, read: Read) -> np.ndarray:
        """One worker's word ids for a round."""
        return gather(self.spans(index, rank), read)

    def lr_range(self, index: int, lr: float) -> tuple[float, float]:
        """The learning rate before and after a round. After `held_epochs` it falls linearly from `lr`."""
        held_share = self.held_epochs / self.epochs

        def lr_at(done: float) -> float:
            fallen = max(done - held_share, 0) / (1 - held_share)
            return lr * (1 - (1 - self.final_rate) * fallen)

        done_before, done_after = self[index].done
        return lr_at(done_before), lr_at(done_after)

    def round_seed(self, index: int, rank: int) -> int:
        """The seed of one worker's random draws in a round."""
        return int(np.random.SeedSequence([self.seed, 1, index, rank]).generate_state(1, np.uint64)[0] >> 1)

    def tokens_a_round(self, epoch: int) -> int:
        """The most tokens that one worker trains in a round of this epoch.

        Workers drift apart by learning rate × round length. Rounds grow as the learning rate falls, so that
        this product stays constant.
        """
        grown = self.round_tokens * self.epochs // (self.epochs - epoch)
        return max(self.round_tokens, min(grown, self.longest_round))

    def _place_after(self, rounds: int) -> tuple[int, int]:
        """The epoch and the token at which training goes on after this many rounds."""
        if rounds == self.first_round:
            return self.first_epoch, self.first_token
        last = self[rounds - 1]
        return (last.epoch + 1, 0) if last.ends_epoch else (last.epoch, last.end)

    def _tokens_left(self, epoch: int) -> int:
        """The tokens of an epoch that this plan's rounds cover."""
        return self.length - self.first_token if epoch == self.first_epoch else self.length

    @cached_property
    def _first_rounds(self) -> list[int]:
        """The index of the first round of each epoch from `first_epoch` on, and then the number of rounds."""
        rounds = (
            math.ceil(self._tokens_left(epoch) / (self.tokens_a_round(epoch) * self.workers))
            for epoch in range(self.first_epoch, self.epochs)
        )
        return list(accumulate(rounds, initial=self.first_round))


@lru_cache(2)
def _shuffled_blocks(length: int, seed: int, epoch: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each block of an epoch starts in the corpus, and the blocks' edges in the shuffled stream."""
    # Hundreds of blocks mix a corpus well. Larger ones make fewer reads and cut fewer windows.
    size = min(max(length // 256, 1 << 12), 1 << 20)
    sources = np.random.default_rng([seed, 0, epoch]).permutation(np.arange(0, length, size))
    return sources, np.concatenate([[0], np.minimum(size, length - sources).cumsum()])


def gathered_length(spans: list[Span]) -> int:
    """The length of what `gather` returns."""
    return sum(end - start + 1 for start, end in spans)


def gather(spans: list[Span], read: Read, map_: Callable[..., Iterable[Any]] = map) -> np.ndarray:
    """The spans' tokens, with a break after each. With a thread pool's `map`, several are read at once."""
    tokens = np.empty(gathered_length(spans), np.int32)
    targets, place = [], 0
    for start, end in spans:
        targets.append(tokens[place : place + end - start])
        place += end - start + 1
        tokens[place - 1] = BREAK
    list(map_(read, [start for start, _ in spans], targets))
    return tokens
