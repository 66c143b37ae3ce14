"""The decoder layer that every head is made of, with its rotation and its cache."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from .mlp import Mixture, Mlp
from .specs import Layers, Rope
from .weights import HeadWeights


class Rotation(NamedTuple):
    """RoPE at the positions of one pass, which all its layers share."""

    cos: Tensor  # [rows, 1, channels that rotate]
    sin: Tensor  # It is negated for the first channel of each pair.
    adjacent: bool

    def apply(self, x: Tensor) -> Tensor:
        """Rotates [rows, heads, head_dim] in place."""
        part = x[..., : self.cos.shape[-1]]
        pairs, axis = ((-1, 2), -1) if self.adjacent else ((2, -1), -2)
        partners = part.unflatten(-1, pairs).flip(axis).flatten(-2)
        part.mul_(self.cos).addcmul_(partners, self.sin)
        return x


class Rotary:
    def __init__(self, rope: Rope, device: torch.device) -> None:
        speeds = torch.tensor(rope.frequencies, dtype=torch.float32, device=device)
        self._speeds = torch.stack([-speeds, speeds], dim=int(rope.adjacent)).flatten()
        self._rope = rope

    def at(self, positions: Tensor) -> Rotation:
        angles, gain = positions.view(-1, 1, 1) * self._speeds, self._rope.gain
        return Rotation(angles.cos() * gain, angles.sin() * gain, self._rope.adjacent)

    def span(self, start: int, stop: int) -> Rotation:
        return self.at(torch.arange(start, stop, device=self._speeds.device))


class Cache:
    """Keys and values by position. A draft is written past the text, and is later written over."""

    def __init__(self, layers: Layers, capacity: int, device: torch.device) -> None:
        shape = len(layers.windows), 2, layers.kv_heads, capacity, layers.head_dim
        self.rows = torch.empty(shape, dtype=torch.float32, device=device)

    def reserve(self, capacity: int) -> None:
        self.rows = with_room(self.rows, capacity, dim=3)

    @staticmethod
    def size(layers: Layers, capacity: int) -> int:
        return 4 * len(layers.windows) * 2 * layers.kv_heads * capacity * layers.head_dim


class Layer:
    """Storing and attending are apart, as most rows need only their keys and values."""

    def __init__(self, shape: Layers, weights: HeadWeights, index: int) -> None:
        self._shape, self._index = shape, index
        self.window = shape.windows[index]
        attention, mlp = f"layers.{index}.self_attn", f"layers.{index}.mlp"
        self.input_norm = weights.norm(f"layers.{index}.input_layernorm")
        self._q = weights.linear(f"{attention}.q_proj")
        self._kv = weights.linear(f"{attention}.k_proj", f"{attention}.v_proj")
        self._q_norm, self._k_norm = (
            weights.norm(f"{attention}.{part}_norm") if shape.head_norms else lambda x: x
            for part in "qk"
        )
        self._o = weights.linear(f"{attention}.o_proj")
        self._mlp_norm = weights.norm(f"layers.{index}.post_attention_layernorm")
        self._mlp = Mixture(shape.experts, weights, mlp) if shape.experts else Mlp(weights, mlp)

    def store(self, inputs: Tensor, rotation: Rotation, cache: Cache, start: int) -> None:
        """Writes the keys and values of these rows, which are already normed, from `start` on."""
        rows = len(inputs)
        keys, values = self._kv(inputs).reshape(rows, 2, self._shape.kv_heads, -1).unbind(1)
        room = cache.rows[self._index, :, :, start : start + rows].transpose(1, 2)
        room[0], room[1] = rotation.apply(self._k_norm(keys)), values

    def attend(
        self,
        residual: Tensor,
        inputs: Tensor,
        rotation: Rotation,
        cache: Cache,
        seen: slice,
        mask: Tensor | None,
    ) -> Tensor:
        """Finishes the layer for rows that are stored. `mask` is boolean, [rows, len(seen)]."""
        shape, rows = self._shape, len(inputs)
        queries = self._q(inputs).reshape(rows, shape.heads, -1)
        if shape.gated:
            queries, gates = queries.chunk(2, dim=-1)
        queries = rotation.apply(self._q_norm(queries))
        # The heads that share keys become rows of one head, so that no key is copied.
        group = shape.heads // shape.kv_heads
        queries = queries.transpose(0, 1).reshape(1, shape.kv_heads, group * rows, -1)
        keys, values = cache.rows[self._index, :, None, :, seen]
        mask = None if mask is None else mask.repeat(group, 1)
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask)
        mixed = mixed.reshape(shape.heads, rows, -1).transpose(0, 1)
        if shape.gated:
            mixed = mixed * gates.sigmoid()
        x = residual + self._o(mixed.reshape(rows, -1))
        return x.add_(self._mlp(self._mlp_norm(x)))


def with_room(buffer: Tensor, capacity: int, dim: int) -> Tensor:
    """Returns the buffer if it is long enough, and else a copy at least half as long again."""
    if capacity <= (size := buffer.shape[dim]):
        return buffer
    shape = list(buffer.shape)
    shape[dim] = max(capacity, size * 3 // 2)
    larger = buffer.new_empty(shape)
    larger.narrow(dim, 0, size).copy_(buffer)
    return larger
