"""Keeps the sequences of a batch side by side in one cache, so that one pass reads them all."""

import numpy as np
import torch
from torch import Tensor

from .graphs import Eager
from .kernels.operations import COLUMNS, DEEPEST, SLOT, TOKEN, Operations, Rows
from .network import CudaNetwork
from .tables import bucket
from .workspace import Workspace

WIDEST = 384  # tokens in a pass


class SharedWorkspace(Workspace):
    """One graph for each size of pass is enough, since the table names each row's sequence."""

    def __init__(
        self, network: CudaNetwork, ops: Operations, graphs: type[Eager], slots: int, places: int
    ) -> None:
        cache = network.allocate(places * slots)
        super().__init__(network, ops, graphs(cache.device), slots, cache)
        self.parts = [
            Workspace(network, ops, graphs(cache.device), slots, part)
            for part in cache.split(slots, dim=3)
        ]
        self._widest = min(WIDEST, bucket(places * DEEPEST))
        # Every graph writes here, since separate results would take three times the memory.
        shape = self._widest, len(network.head.weights[0])
        self._logits = self.buffer("logits", shape, torch.float32)

    def join(self, tables: dict[int, np.ndarray]) -> Tensor:
        """Joins the sequences' unpadded tables into one on the GPU."""
        whole = np.concatenate(list(tables.values()))
        whole[:, SLOT] += self.slots * np.repeat(list(tables), list(map(len, tables.values())))
        return torch.from_numpy(whole).pin_memory().to(self.cache.device, non_blocking=True)

    def read(self, table: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Returns the table's logits, and the tapped states of each pass that it took.

        Parents come first, so a long table may be cut anywhere.
        """
        pieces, logits, states = table.split(self._widest), [], []
        for piece in pieces:
            own = self._pass(piece, size := bucket(len(piece)))
            logits.append(own.clone() if len(pieces) > 1 else own)
            if self.taps:
                states.append(self.tapped(size)[: len(piece)].clone())
        return torch.cat(logits) if len(pieces) > 1 else logits[0], states

    @torch.inference_mode()
    def capture_passes(self, tokens: int) -> None:
        """Captures passes of up to this many rows. The widest goes first, as it sizes the pool."""
        nothing = self.cache.new_zeros((0, COLUMNS), dtype=torch.int64)
        for size in sorted({bucket(n + 1) for n in range(min(tokens, self._widest))}, reverse=True):
            if ("pass", size) not in self.captured:
                self._pass(nothing, size)
                self.captured.add(("pass", size))

    def _pass(self, rows: Tensor, size: int) -> Tensor:
        table = self.upload("pass", Rows.straight(0, 0, size, self.spare_slot))
        table[: len(rows)] = rows

        def work() -> tuple[Tensor, ...]:
            self._logits[:size] = self.logits(table[:, TOKEN], table)
            return ()

        self.graphs.run(("pass", size), work)
        return self._logits[: len(rows)]
