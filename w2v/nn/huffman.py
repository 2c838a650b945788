"""The Huffman tree of hierarchical softmax."""

from __future__ import annotations

import numpy as np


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
