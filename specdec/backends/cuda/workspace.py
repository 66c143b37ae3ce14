"""A workspace is a sequence's cache, with the buffers and graphs that are bound to its address."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .graphs import Eager
from .kernels.operations import Operations, Rows
from .network import CudaNetwork


class Workspace:
    def __init__(
        self,
        network: CudaNetwork,
        ops: Operations,
        graphs: Eager,
        slots: int,
        cache: Tensor | None = None,
    ) -> None:
        self.network = network
        self.graphs = graphs
        self.cache = network.allocate(slots) if cache is None else cache
        self.turns = network.turns(slots)
        self.slots = slots  # of one text
        self.texts = self.cache.shape[3] // slots
        self.spare_slot = slots - 1  # for the rows that pad a pass to its bucket
        self.captured: set[Hashable] = set()  # the keys of the work that has been warmed up
        self.taps: tuple[int, ...] = ()
        self._by_taps: dict[tuple[int, ...], tuple[Any, set[Hashable]]] = {
            (): (graphs, self.captured)
        }
        self._ops = ops
        self._buffers: dict[Hashable, Tensor] = {}

    def tap(self, taps: tuple[int, ...]) -> None:
        """Other taps need other passes, and so does each graph that reads a pass's logits."""
        if taps not in self._by_taps:
            self._by_taps[taps] = type(self.graphs)(self.cache.device), set()
        self.taps, (self.graphs, self.captured) = taps, self._by_taps[taps]

    def tapped(self, rows: int) -> Tensor:
        """Returns the buffer in which a pass of this size leaves its hidden states."""
        width = len(self.taps) * self.network.embedding.shape[1]
        return self.buffer("tapped", (rows, width), self.cache.dtype)

    def logits(self, tokens: Tensor, table: Tensor) -> Tensor:
        """Runs one pass, in a way that a graph can capture."""
        layout = Rows(table, self.texts)
        wanted = (self.taps, self.tapped(len(table))) if self.taps else ()
        hidden = self.network.read(self._ops, tokens, layout, self.cache, self.turns, *wanted)
        return self.network.logits(self._ops, hidden)

    def buffer(self, name: str, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """Returns the same memory whenever this name and shape are asked for."""
        if (name, shape) not in self._buffers:
            self._buffers[name, shape] = self.cache.new_zeros(shape, dtype=dtype)
        return self._buffers[name, shape]

    def upload(self, name: str, values: np.ndarray) -> Tensor:
        """Queues a copy into a static buffer, without waiting for the work that is ahead of it."""
        source = torch.from_numpy(values).pin_memory()
        return self.buffer(name, values.shape, source.dtype).copy_(source, non_blocking=True)

    def wait(self) -> None:
        torch.cuda.current_stream(self.cache.device).synchronize()


@dataclass(frozen=True)
class DeviceLogits:
    """These last until their workspace runs the same work again. Indexing fetches a row."""

    workspace: Workspace
    logits: Tensor  # [bucket, vocab]: a row for each node, and then padding
    nodes: int

    def __len__(self) -> int:
        return self.nodes

    def __getitem__(self, node: int) -> np.ndarray:
        return self.logits[: self.nodes][node].to("cpu", copy=True).numpy()


@dataclass(frozen=True)
class Pass(DeviceLogits):
    table: Tensor  # [bucket, COLUMNS]: the tokens that were read, and where each lies
