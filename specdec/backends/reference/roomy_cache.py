"""A KV cache that appends in place. transformers' own copies all of itself in every pass."""

from typing import Any

from torch import Tensor
from transformers import DynamicCache, DynamicLayer

_SPARE_SLOTS = 64  # A layer grows by a quarter, and by this many more.


class _RoomyLayer(DynamicLayer):
    """Its keys and values are the first slots of larger tensors. Cutting their ends is free."""

    _rooms: list[Tensor]  # Each is [1, heads, slots, head_dim].

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        added, start = (key_states, value_states), self.get_seq_length()
        end = start + key_states.shape[2]
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
            self._rooms = [part[:, :, :0] for part in added]
        if end > self._rooms[0].shape[2]:
            self._rooms = [_grown(room, start, end * 5 // 4 + _SPARE_SLOTS) for room in self._rooms]
        for room, part in zip(self._rooms, added, strict=True):
            room.narrow(2, start, end - start).copy_(part)
        self.keys, self.values = (room.narrow(2, 0, end) for room in self._rooms)
        return self.keys, self.values


def _grown(room: Tensor, used: int, slots: int) -> Tensor:
    larger = room.new_empty(*room.shape[:2], slots, room.shape[3])
    larger[:, :, :used] = room[:, :, :used]
    return larger


def roomy_cache() -> DynamicCache:
    cache = DynamicCache()
    cache.layer_class_to_replicate = _RoomyLayer
    return cache
