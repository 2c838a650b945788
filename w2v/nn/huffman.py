"""The Huffman tree of hierarchical softmax."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from w2v.config.settings import Settings

ABOVE_ROOT = -1
"""The link of the root, which has no parent."""


@dataclass(frozen=True)
class Tree:
    """A binary tree over the words, in the form that the kernels walk from a word up to the root.

    Its inner nodes are the rows of V. The root and the busiest nodes come first, as frequent words do in the
    other tables.
    """

    links: np.ndarray
    """int32, for each word and then each inner node: 2 × its parent's row of V, plus 1 for the child whose
    probability is σ(V·h). The other child's is σ(−V·h). The root's link is `ABOVE_ROOT`."""

    @classmethod
    def of(cls, counts: np.ndarray) -> Tree:
        """Build the Huffman tree for these word counts."""
        parent, side = huffman_tree(counts)
        links = np.where(side == 0, ABOVE_ROOT, 2 * (len(parent) - 1 - parent) + (side > 0))
        return cls(np.concatenate([links[: len(counts)], links[len(counts) :][::-1]]).astype(np.int32))

    @classmethod
    def of_gensim(cls, vectors: Any, root_first: bool = True) -> Tree:
        """The tree in gensim's `KeyedVectors`, which lists each word's path down from the root.

        gensim's root is its last node. With `root_first`, the rows of V are its nodes in reverse.
        """
        words = gensim_leaves(vectors)
        paths = vectors.expandos["point"][:words]
        rows = np.concatenate(paths).astype(np.int64)
        if root_first:
            rows = words - 2 - rows
        codes = np.concatenate(vectors.expandos["code"][:words])
        children = words + np.roll(rows, -1)
        children[np.cumsum(list(map(len, paths))) - 1] = np.arange(words)
        links = np.full(2 * words - 1, ABOVE_ROOT, np.int32)
        links[children] = 2 * rows + (codes == 0)
        return cls(links)

    @property
    def words(self) -> int:
        """The number of leaves. The tree has one inner node fewer."""
        return (len(self.links) + 1) // 2

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path."""
        return sum(1 for _ in self._levels())

    def grafted(self, old_rows: np.ndarray, counts: np.ndarray) -> tuple[Tree, np.ndarray]:
        """Extend this tree to a larger vocabulary. Return the new tree, and the old nodes' rows in it.

        `counts` is the larger vocabulary's, and `old_rows` are the ids that this tree's words have there. The
        new words get a Huffman tree of their own. A new root joins the two, so that every old path stays as
        it is.
        """
        words = len(counts)
        new_rows = np.setdiff1d(np.arange(words), old_rows)
        links = np.full(2 * words - 1, ABOVE_ROOT, np.int32)

        def place(tree: Tree, word_rows: np.ndarray, first_row: int, root_link: int) -> np.ndarray:
            node_rows = first_row + np.arange(tree.words - 1)
            moved = np.where(tree.links == ABOVE_ROOT, root_link, tree.links + 2 * first_row)
            links[np.append(word_rows, words + node_rows)] = moved
            return node_rows

        if len(new_rows):
            node_rows = place(self, old_rows, first_row=1, root_link=1)
            place(Tree.of(counts[new_rows]), new_rows, first_row=self.words, root_link=0)
        else:
            node_rows = place(self, old_rows, first_row=0, root_link=ABOVE_ROOT)
        return Tree(links), node_rows

    def paths(self) -> Any:
        """Every word's path, as a SciPy sparse matrix of [words, 2 × inner nodes].

        A word's row is 1 in the column of each value of `links` on its path, which is 2 × node + side.
        """
        from scipy.sparse import csr_array

        words, links = (np.concatenate(parts) for parts in zip(*self._levels(), strict=True))
        return csr_array((np.ones(len(words), np.float32), (words, links)), (self.words, 2 * self.words - 2))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each inner node, the sum of `values` over the words below it."""
        return np.asarray(
            sum(np.bincount(links // 2, values[words], self.words - 1) for words, links in self._levels())
        )

    def _levels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Climb all paths at once. At each height, yield the words not yet at the root, and their links."""
        words = nodes = np.arange(self.words)
        while True:
            has_parent = self.links[nodes] != ABOVE_ROOT
            if not has_parent.any():
                return
            words = words[has_parent]
            links = self.links[nodes[has_parent]]
            yield words, links
            nodes = self.words + links // 2


def gensim_leaves(vectors: Any) -> int:
    """The number of words in the tree of gensim's `KeyedVectors`. Keys from `add_vectors` come after them."""
    first_path = vectors.expandos["point"][0]
    return int(first_path[0]) + 2 if len(first_path) else 1


def root_first(settings: Settings, V: np.ndarray) -> np.ndarray:
    """A view of an engine's V in the order of `Tree`. The autograd engine keeps a tree's root last.

    The rows are reversed for that engine with a tree, and otherwise unchanged. So the same call also converts
    any array by node from the order of `Tree` to the engine's.
    """
    return V[::-1] if settings.loss.kind.has_tree and settings.engine == "autograd" else V


def huffman_tree(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the parent of each node, and its side (±1) below that parent.

    The words are the first nodes. The root is the last; it is its own parent, and has side 0.
    """
    words = len(counts)
    weight = counts.tolist()
    parent = np.full(2 * words - 1, 2 * words - 2)
    side = np.zeros(2 * words - 1, np.int64)
    # Inner nodes are made in order of weight, so the lightest node heads one of two queues.
    leaves = np.argsort(-counts, kind="stable").tolist()
    next_inner = words
    for node in range(words, 2 * words - 1):
        total = 0
        for child_side in (-1, 1):
            if leaves and (next_inner == node or weight[leaves[-1]] <= weight[next_inner]):
                child = leaves.pop()
            else:
                child = next_inner
                next_inner += 1
            parent[child] = node
            side[child] = child_side
            total += weight[child]
        weight.append(total)
    return parent, side
