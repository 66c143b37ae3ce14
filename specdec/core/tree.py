"""Every draft is a tree of tokens: a chain has one child a node, and plain decoding is the root."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0, the root, is the last token of the text. A parent comes before its children.

    Of siblings, the likeliest comes first.
    """

    tokens: tuple[int, ...]
    parents: tuple[int, ...] = (-1,)
    sources: tuple[str, ...] = ("target",)
    q: tuple[np.ndarray | None, ...] = (None,)  # what each was drawn from; None is a point mass

    @classmethod
    def chain(cls, tokens: Sequence[int]) -> "Tree":
        size = len(tokens)
        return cls(tuple(tokens), tuple(range(-1, size - 1)), ("target",) * size, (None,) * size)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def is_chain(self) -> bool:
        return all(parent == node - 1 for node, parent in enumerate(self.parents))

    def grow(self, parent: int, token: int, source: str, q: np.ndarray | None = None) -> "Tree":
        """This tree with one more node."""
        return Tree(
            (*self.tokens, token), (*self.parents, parent), (*self.sources, source), (*self.q, q)
        )

    def children(self, node: int) -> list[int]:
        return [child for child, parent in enumerate(self.parents) if parent == node]

    def branch(self, node: int) -> list[int]:
        """The tokens after the root, down to and with `node`."""
        return [] if node == 0 else [*self.branch(self.parents[node]), self.tokens[node]]
