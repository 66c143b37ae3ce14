"""A KV cache that appends in place. transformers' own copies all of itself in every pass."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

_SPARE_SLOTS = 64  # A layer grows by a quarter, and by this many more.


class _RoomyLayer(DynamicLayer):
    """Its keys and values are the first slots of larger tensors. Cutting their ends is free."""

    _rooms: Sequence[Tensor] = ()  # Each is [1, heads, slots, head_dim].

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        if torch.compiler.is_compiling():  # It fails on a write to a tensor whose view it reads.
            self._rooms = ()
            return super().update(key_states, value_states, *args, **kwargs)
        added, start = (key_states, value_states), self.get_seq_length()
        end = start + key_states.shape[2]
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
            self.keys, self.values = (part[:, :, :0] for part in added)
        if not self._rooms or end > self._rooms[0].shape[2]:
            slots = end * 5 // 4 + _SPARE_SLOTS
            self._rooms = _room_for(self.keys, slots), _room_for(self.values, slots)
        for room, part in zip(self._rooms, added, strict=True):
            room.narrow(2, start, end - start).copy_(part)
        self.keys, self.values = (room.narrow(2, 0, end) for room in self._rooms)
        return self.keys, self.values


def _room_for(kept: Tensor, slots: int) -> Tensor:
    room = kept.new_empty(*kept.shape[:2], slots, kept.shape[3])
    room[:, :, : kept.shape[2]] = kept
    return room


def roomy_cache() -> DynamicCache:
    cache = DynamicCache()
    cache.layer_class_to_replicate = _RoomyLayer
    return cache
