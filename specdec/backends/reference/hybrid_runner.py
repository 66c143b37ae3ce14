"""Runs a hybrid model through transformers, and takes its state back after a rejected draft."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.tree import Tree
from . import hybrids
from .runner import ReferenceModel, ReferenceRunner
from .snapshots import SnapshotCache

# A chat template may rewrite the end of a prompt in the next turn, as Qwen3.5's drops the tags for
# thinking. So a prompt's snapshot is taken this many tokens before its end.
_TAIL = 8


def model_of(module: Any, linear_dtype: str | None) -> ReferenceModel:
    kind = HybridModel if hybrids.is_hybrid(module.config) else ReferenceModel
    return kind(module, linear_dtype)


class HybridModel(ReferenceModel):
    def __init__(self, module: Any, linear_dtype: str | None = None) -> None:
        super().__init__(module, linear_dtype)
        self._sizes = hybrids.Sizes.of(module.config, module.dtype)
        self._has_matrices = module.config.model_type in hybrids.DELTA_NETS

    def cache_bytes(self, capacity: int) -> int:
        return self._sizes.cache_bytes(capacity)

    def new_cache(self) -> SnapshotCache:
        return SnapshotCache(self.config.layer_types, self._sizes.spacing)

    def free_snapshots(self, rows: int) -> range:
        """A pass can give snapshots after these numbers of its rows at next to no cost."""
        return range(rows, 0, -rows if self._has_matrices else -self._sizes.spacing)

    def _separate(self, places: int) -> "HybridRunner":
        return HybridRunner(self, places)


@dataclass
class _Marks:
    """These are the lengths at which a sequence's last two prompts have their snapshots."""

    earlier: int = 0
    latest: int = 0
    is_prompt: bool = True  # What a draft model catches up on, between rounds, is not a prompt.


class HybridRunner(ReferenceRunner):
    """It takes only chains, since no mask keeps a tree's branches apart in a recurrence."""

    _model: HybridModel

    def __init__(self, model: HybridModel, places: int) -> None:
        super().__init__(model, places)
        self._marks = [_Marks() for _ in range(places)]

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            (cache, slots), marks, rows = self._places[place], self._marks[place], len(tokens)
            tail = min(rows, _TAIL) if marks.is_prompt else 0
            ends = {*self._model.free_snapshots(rows), rows - tail} - {0}
            cache.begin(slots.used, sorted(ends))
            super().prefill({place: tokens})
            cache.end()
            if marks.is_prompt:
                marks.latest = slots.committed - tail
            self._thin(place)

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        logits: dict[int, np.ndarray] = {}
        for place, tree in trees.items():
            cache, slots = self._places[place]
            self._marks[place].is_prompt, rows = False, len(tree) - slots.tentative
            cache.begin(slots.used, range(1, rows + 1))
            logits |= super().extend({place: tree})
            cache.end()
        return logits

    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        super().commit(paths)
        for place in paths:
            self._thin(place)

    def clear(self, place: int) -> None:
        super().clear(place)
        self._marks[place] = _Marks()

    def rewind(self, place: int, length: int) -> int:
        (cache, slots), marks = self._places[place], self._marks[place]
        kept = cache.nearest(min(length, slots.committed))
        mark = max(each for each in (0, marks.earlier, marks.latest) if each <= kept)
        self._marks[place] = _Marks(mark, mark)
        return super().rewind(place, kept)

    def _thin(self, place: int) -> None:
        (cache, slots), marks = self._places[place], self._marks[place]
        cache.keep(slots.committed, (marks.earlier, marks.latest))
