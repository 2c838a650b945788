"""The Huffman tree of hierarchical softmax."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

ABOVE_ROOT = -1


@dataclass(frozen=True)
class Tree:
    """As the kernels walk it. Inner nodes are rows of V, the busiest first, as words are in other tables."""

    links: np.ndarray
    """int32, for each word and then each row: 2 × the parent's row, plus 1 on the side where σ(V·h) leads."""

    @classmethod
    def of(cls, counts: np.ndarray) -> Tree:
        parent, side = huffman_tree(counts)
        links = np.where(side == 0, ABOVE_ROOT, 2 * (len(parent) - 1 - parent) + (side > 0))
        return cls(np.concatenate([links[: len(counts)], links[len(counts) :][::-1]]).astype(np.int32))

    @property
    def words(self) -> int:
        return (len(self.links) + 1) // 2

    @property
    def depth(self) -> int:
        return sum(1 for _ in self._levels())

    def paths(self) -> Any:
        """A sparse [words, 2 × rows]: 1 at the links above each word."""
        from scipy.sparse import csr_array

        words, links = (np.concatenate(parts) for parts in zip(*self._levels(), strict=True))
        return csr_array((np.ones(len(words), np.float32), (words, links)), (self.words, 2 * self.words - 2))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of `values` over the words below it."""
        return np.asarray(
            sum(np.bincount(links // 2, values[words], self.words - 1) for words, links in self._levels())
        )

    def _levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Step by step upward: the words that have a node so far above them, and the link to it."""
        words = nodes = np.arange(self.words)
        while (below := self.links[nodes] != ABOVE_ROOT).any():
            words, links = words[below], self.links[nodes[below]]
            yield words, links
            nodes = self.words + links // 2


def huffman_tree(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(parent, side) of each node. Nodes below N are the words; the root is the last, and its own parent."""
    words = len(counts)
    weight = counts.tolist()
    parent, side = np.full(2 * words - 1, 2 * words - 2), np.zeros(2 * words - 1, np.int64)
    # Inner nodes are made in order of weight, so the lightest node heads one of two queues.
    leaves, next_inner = np.argsort(-counts, kind="stable").tolist(), words
    for node in range(words, 2 * words - 1):
        total = 0
        for turn in (-1, 1):
            if leaves and (next_inner == node or weight[leaves[-1]] <= weight[next_inner]):
                child = leaves.pop()
            else:
                child, next_inner = next_inner, next_inner + 1
            parent[child], side[child] = node, turn
            total += weight[child]
        weight.append(total)
    return parent, side
