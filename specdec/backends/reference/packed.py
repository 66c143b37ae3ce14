"""Runs several sequences in one pass of a transformers model, side by side under one mask."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from ...core.interfaces import Features, Runner
from ...core.tree import Tree
from ..model import Tables
from ..slots import HIDDEN, Slots
from ..taps import Taps

# A pass attends over the slots of all its sequences, so its cost grows with their number squared.
# Past this many slots for each unit of the model's width, a further pass is cheaper on a CPU.
_SLOTS_A_WIDTH, _FEW_SLOTS = 8, 2048


class _Network(Protocol):
    """A batch needs this much of a `ReferenceModel`."""

    config: Any
    device: torch.device
    last_logits_only: dict[str, int]

    @property
    def tables(self) -> Tables: ...

    def read(self, cache: Any, tokens: Sequence[int], start: int, **extra: Any) -> np.ndarray: ...

    def read_nodes(
        self,
        cache: Any,
        tokens: Sequence[int],
        positions: np.ndarray,
        distances: np.ndarray,
        **extra: Any,
    ) -> np.ndarray: ...


class _Pool(DynamicCache):
    """It holds every sequence's keys and values, in the slots where they were first written."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._home = device
        self._parts: dict[tuple[int, int], Tensor] = {}  # [1, heads, slots, head_dim]

    def aim(self, written: np.ndarray, shown: np.ndarray) -> None:
        """Sets the slots that the next pass fills, and those that it attends to, in order."""
        self._written = torch.from_numpy(written).to(self._home)
        self._past, self._end = len(shown) - len(written), int(shown.max()) + 1
        needs_no_copy = np.array_equal(shown, np.arange(self._end))
        self._shown = None if needs_no_copy else torch.from_numpy(shown).to(self._home)

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        return self._write((layer_idx, 0), key_states), self._write((layer_idx, 1), value_states)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._past

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return self._past + query_length, 0

    def _write(self, key: tuple[int, int], states: Tensor) -> Tensor:
        part = self._parts.get(key, states[:, :, :0])
        if (size := part.shape[2]) < self._end:
            # Spare room makes growing rare. It is zeroed, since a mask does not hide a NaN.
            more = self._end * 5 // 4 - size
            part = self._parts[key] = torch.nn.functional.pad(part, (0, 0, 0, more))
        part.index_copy_(2, self._written.to(part.device), states.to(part.dtype))
        if self._shown is None:
            return part[:, :, : self._end]
        return part.index_select(2, self._shown.to(part.device))


@dataclass
class _PooledSlots(Slots):
    pooled: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # pool slot of each


class PackedRunner(Runner):
    """It reads a batch as a forest, so its model must take trees. Prompts are read one by one."""

    def __init__(self, model: _Network, places: int) -> None:
        self._model = model
        self._pool = _Pool(model.device)
        self._places = [_PooledSlots() for _ in range(places)]
        self._taps = Taps()

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            own = self._places[place]
            self._pool.aim(self._allot(own, len(tokens)), own.pooled)
            wanted = {"receiver": self._taps.receiver({place: range(len(tokens))})}
            self._model.read(self._pool, tokens, own.used, **wanted, **self._model.last_logits_only)
            self._taps.commit(place, range(len(tokens)), own.committed)
            own.commit(len(tokens))

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        most = max(_FEW_SLOTS, _SLOTS_A_WIDTH * self._model.config.hidden_size)
        groups: list[dict[int, Tree]] = []
        slots = 0
        for place, tree in trees.items():
            slots += (size := self._places[place].committed + len(tree))
            # A GPU has arithmetic to spare, and would pay more for a second pass.
            if not groups or (slots > most and self._model.device.type == "cpu"):
                groups.append({})
                slots = size
            groups[-1][place] = tree
        return dict(item for group in groups for item in self._pass(group).items())

    def _pass(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        parts = [(self._places[place], tree) for place, tree in trees.items()]
        receiver = self._taps.receiver(
            {p: range(self._places[p].tentative, len(tree)) for p, tree in trees.items()}
        )
        written = [self._allot(own, len(tree) - own.tentative) for own, tree in parts]
        shown = np.sort(np.concatenate([own.pooled for own, _ in parts]))
        if 2 * len(shown) > shown[-1]:  # Masking the slots in between costs less than a copy.
            shown = np.arange(shown[-1] + 1)
        tokens: list[int] = []
        positions, distances = [], []
        for own, tree in parts:
            own_positions, own_distances = own.locate(tree)
            spread = np.full((len(own_positions), len(shown)), HIDDEN, np.int32)
            spread[:, np.searchsorted(shown, own.pooled)] = own_distances
            tokens += tree.tokens[own.tentative :]
            positions.append(own_positions)
            distances.append(spread)
            own.tentative = len(tree)
        self._pool.aim(np.concatenate(written), shown)
        logits = self._model.read_nodes(
            self._pool,
            tokens,
            np.concatenate(positions),
            np.concatenate(distances),
            receiver=receiver,
        )
        ends = np.cumsum([len(slots) for slots in written])
        return dict(zip(trees, np.split(logits, ends[:-1]), strict=True))

    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        for place, path in paths.items():
            own = self._places[place]
            text, tree = np.split(own.pooled, [own.committed])
            own.pooled = np.concatenate([text, tree[list(path)]])
            self._taps.commit(place, path, own.committed)
            own.commit(len(path))

    def clear(self, place: int) -> None:
        self._places[place] = _PooledSlots()
        self._taps.rewind(place, 0)

    def tap(self, taps: Sequence[int]) -> None:
        self._taps.choose(taps, self._model.tables)

    def features(self, place: int) -> Features:
        return self._taps.take(place, self._places[place].committed)

    @torch.inference_mode()
    def fork(self) -> "PackedRunner":
        return copy.deepcopy(self, {id(self._model): self._model})

    def _allot(self, own: _PooledSlots, count: int) -> np.ndarray:
        """Takes the lowest free slots, so the pool grows only to the most ever held at once."""
        taken = np.concatenate([other.pooled for other in self._places])
        is_free = np.bincount(taken, minlength=len(taken) + count) == 0
        slots = np.flatnonzero(is_free)[:count]
        own.pooled = np.concatenate([own.pooled, slots])
        return slots
