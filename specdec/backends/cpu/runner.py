"""The fused runner runs the Llama family on our own CPU kernels."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ...core.interfaces import Features, Runner
from ...core.tree import Tree
from ..model import context_length
from ..slots import HIDDEN, Slots
from ..taps import Taps
from .kernels import attention, team
from .kernels.forward import Layout, Network, forward
from .kernels.isa import ISA, TILE_ROWS
from .kernels.packed_linear import ROWS_AT_ONCE
from .tables import PackedTables

# Narrow vectors and fast memory can make NEON pay for rows well before its tile is full.
_FIRST_DEAR_PASS = 2 if ISA.neon else TILE_ROWS - 2


class FusedModel:
    prefill_chunk = ROWS_AT_ONCE
    pass_sizes: Sequence[int] = (1, *range(_FIRST_DEAR_PASS, TILE_ROWS + 2), 2 * TILE_ROWS)
    takes_trees = shares_passes = True
    draws_shapes = False

    def __init__(self, network: Network, config: Any) -> None:
        self.network = network
        self.vocab_size: int = config.vocab_size
        self.tables = PackedTables(network, self.vocab_size)
        self.context = context_length(config)
        read = (network.qkv, network.output, network.gate_up, network.down, network.head)
        self.weight_bytes = sum(matrices.nbytes for matrices in read)
        untied = network.embedding is not network.head
        self.memory_bytes = self.weight_bytes + untied * network.embedding.nbytes

    def cache_bytes(self, capacity: int) -> int:
        return sum(part.nbytes for part in self.allocate(1, capacity))  # Untouched pages are free.

    def allocate(self, places: int, capacity: int) -> attention.Cache:
        net = self.network
        kind = np.float32 if net.qkv.panels.dtype == np.float32 else np.uint16
        size = 2 * len(net.frequencies)
        return attention.allocate(places, len(net.windows), net.kv_heads, capacity, size, kind)

    def runner(self, places: int, capacity: int) -> "FusedRunner":
        return FusedRunner(self, places, capacity)


class FusedRunner(Runner):
    def __init__(self, model: FusedModel, places: int, capacity: int) -> None:
        self._model = model
        self._capacity = capacity
        self._threads = team.size()
        self._slots = [Slots() for _ in range(places)]
        self._taps = Taps()
        self._cache = model.allocate(places, capacity)

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            self._pass({place: Tree.chain(tokens)}, logits=False)
            self._taps.commit(place, range(len(tokens)), self._slots[place].committed)
            self._slots[place].commit(len(tokens))

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        return self._pass(trees, logits=True)

    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        for place, path in paths.items():
            for source, slot in self._slots[place].moves(path):
                attention.move(self._cache, place, source, slot)
            self._taps.commit(place, path, self._slots[place].committed)
            self._slots[place].commit(len(path))

    def clear(self, place: int) -> None:
        self._taps.rewind(place, self._slots[place].rewind(0))

    def rewind(self, place: int, length: int) -> int:
        kept = self._slots[place].rewind(length)
        self._taps.rewind(place, kept)
        return kept

    def tap(self, taps: Sequence[int]) -> None:
        self._taps.choose(taps, self._model.tables)

    def features(self, place: int) -> Features:
        return self._taps.take(place, self._slots[place].committed)

    def fork(self) -> "FusedRunner":
        return self._copy(self._capacity)

    def grown(self, capacity: int) -> "FusedRunner":
        return self._copy(capacity) if capacity > self._capacity else self

    def _copy(self, capacity: int) -> "FusedRunner":
        other = FusedRunner(self._model, len(self._slots), capacity)
        other._slots, other._taps = copy.deepcopy((self._slots, self._taps))
        attention.copy(self._cache, other._cache, max(slots.used for slots in self._slots))
        return other

    def _pass(self, trees: Mapping[int, Tree], logits: bool) -> dict[int, np.ndarray]:
        tokens: list[int] = []
        spans, located, nodes = [], [], {}
        for place, tree in trees.items():
            slots = self._slots[place]
            slots.require_room(len(tree), self._capacity)
            unread = tree.tokens[slots.tentative :]
            spans.append((place, len(tokens), len(unread), slots.used))
            located.append(slots.locate(tree))
            tokens += unread
            nodes[place] = range(slots.tentative, len(tree))
            slots.tentative = len(tree)

        distances = np.full((len(tokens), max(d.shape[1] for _, d in located)), HIDDEN, np.int32)
        for (_, first, count, _), (_, own) in zip(spans, located, strict=True):
            distances[first : first + count, : own.shape[1]] = own
        positions = np.concatenate([own for own, _ in located])
        layout = Layout(positions, np.array(spans, np.int64), distances)
        model, ids, taps = self._model, np.array(tokens), self._taps.layers
        out, states = forward(model.network, self._cache, ids, layout, self._threads, logits, taps)
        if taps:
            self._taps.read(nodes, torch.from_numpy(states))
        return {place: out[first : first + n, : model.vocab_size] for place, first, n, _ in spans}
