"""Tracks which cache slot holds which token: first the sequence, then its tentative tree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.tree import Tree

HIDDEN = np.iinfo(np.int32).max


@dataclass
class Slots:
    """It counts the slots in use in one sequence's part of a cache."""

    committed: int = 0
    tentative: int = 0  # This many nodes of the current tree have been read.

    @property
    def used(self) -> int:
        return self.committed + self.tentative

    def locate(self, tree: Tree) -> tuple[np.ndarray, np.ndarray]:
        """Returns the unread nodes' positions, and the attention mask as [nodes, slots].

        Each entry says how many positions before the node the slot's token stands, for a sliding
        window. A slot on another branch, or later on the same one, is HIDDEN.
        """
        lineage = np.eye(len(tree), dtype=bool)
        for node in range(1, len(tree)):
            lineage[node] |= lineage[tree.parents[node]]
        positions = self.committed + lineage.sum(1, dtype=np.int32) - 1
        of_slots = np.concatenate([np.arange(self.committed, dtype=np.int32), positions])
        distances = positions[self.tentative :, None] - of_slots
        distances[:, self.committed :][~lineage[self.tentative :]] = HIDDEN
        return positions[self.tentative :], distances

    def require_room(self, tokens: int, capacity: int) -> None:
        """The kernels check no bounds, so a runner calls this before a pass."""
        if self.committed + tokens > capacity:
            raise IndexError(f"The cache holds only {capacity} tokens.")

    def moves(self, path: Sequence[int]) -> list[tuple[int, int]]:
        """Returns the copies, from one slot to another, that put a path right after the text."""
        start = self.committed
        return [(start + node, start + depth) for depth, node in enumerate(path) if node != depth]

    def commit(self, nodes: int) -> None:
        self.committed += nodes
        self.tentative = 0

    def rewind(self, length: int) -> int:
        """Forgets all but the first tokens, and returns how many are left."""
        self.committed, self.tentative = min(self.committed, length), 0
        return self.committed
