"""Keeps the hidden states that a head reads, from the pass that makes them until it takes them."""

import copy
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from ..core.interfaces import Features
from .model import Tables

Nodes = Mapping[int, range]  # A pass reads these nodes of each place's tree, in this order.
Receiver = Callable[[Sequence[Tensor]], None]


class Taps:
    """A runner tells it of every pass, commit and rewind. Without `layers` it keeps nothing.

    No tensor in it is ever written to, so copies share them.
    """

    layers: tuple[int, ...] = ()
    _tables: Tables

    def __init__(self) -> None:
        self._trees: dict[int, Tensor] = {}  # By place, these have a row for each node.
        self._kept: dict[int, list[Features]] = {}

    def choose(self, layers: Sequence[int], tables: Tables) -> None:
        if any(not 0 <= layer <= tables.depth for layer in layers):
            raise ValueError(f"The model's hidden states are 0 to {tables.depth}, not {layers}.")
        if tuple(layers) != self.layers:
            self.layers, self._tables, self._trees, self._kept = tuple(layers), tables, {}, {}

    def read(self, nodes: Nodes, states: Tensor) -> None:
        """Takes a pass's [rows, taps * width]."""
        parts = states.split([len(own) for own in nodes.values()])
        for (place, own), part in zip(nodes.items(), parts, strict=True):
            earlier = self._trees[place][: own.start] if own.start else None
            self._trees[place] = part if earlier is None else torch.cat([earlier, part])

    def receiver(self, nodes: Nodes) -> Receiver | None:
        """Returns what takes a pass's `hidden_states` from transformers, if any are wanted."""

        def receive(states: Sequence[Tensor]) -> None:
            home = self._tables.device, self._tables.dtype
            self.read(nodes, torch.cat([states[layer][0].to(*home) for layer in self.layers], 1))

        return receive if self.layers else None

    def commit(self, place: int, path: Sequence[int], start: int) -> None:
        """Keeps a path whose root has this position. The runner counts it only afterwards."""
        tree = self._trees.pop(place, None)
        if tree is not None and path:
            states = tree if len(path) == len(tree) else torch.stack([tree[node] for node in path])
            self._kept.setdefault(place, []).append(Features(start, states))

    def rewind(self, place: int, length: int) -> None:
        self._trees.pop(place, None)
        kept = self._kept.pop(place, [])
        self._kept[place] = [Features(at, rows[: length - at]) for at, rows in kept if at < length]

    def take(self, place: int, length: int) -> Features:
        """Hands over what is kept of a sequence that has this many committed tokens."""
        if not self.layers:
            raise ValueError("This runner has not been asked for any hidden states.")
        if kept := self._kept.pop(place, None):
            return Features(kept[0].start, torch.cat([part.states for part in kept]))
        tables = self._tables
        width = len(self.layers) * tables.width
        return Features(length, torch.empty(0, width, dtype=tables.dtype, device=tables.device))

    def __deepcopy__(self, _memo: object) -> "Taps":
        other = copy.copy(self)
        other._trees = dict(self._trees)
        other._kept = {place: list(parts) for place, parts in self._kept.items()}
        return other
