"""Multiplies torch's tensors by one packed matrix, outside the pass of a whole model."""

import numpy as np
import torch
from torch import Tensor

from . import packing, team
from .jit import entry_point
from .matmul import linear
from .packing import Matrices


class PackedLinear:
    def __init__(self, matrices: Matrices, outputs: int, inputs: int) -> None:
        self._matrices, self._outputs, self._inputs = matrices, outputs, inputs

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> "PackedLinear":
        outputs, inputs = weight.shape
        matrices = packing.allocate(1, outputs, inputs, dtype)
        packing.fill(matrices, 0, weight)
        if bias is not None:
            matrices.bias[0, :outputs] = bias.float().numpy()
        return cls(matrices, outputs, inputs)

    def __call__(self, x: Tensor) -> Tensor:
        """Takes [..., inputs], and returns [..., outputs] in the same dtype."""
        if x.shape[-1] != self._inputs:  # The kernels check no bounds.
            raise ValueError(f"The matrix takes {self._inputs} inputs, not {x.shape[-1]}.")
        rows = x.detach().reshape(-1, self._inputs).float().contiguous().numpy()
        y = np.empty((len(rows), self._matrices.bias.shape[1]), np.float32)
        if len(rows):
            staged = packing.staging(len(rows), self._inputs)
            team.run(_multiply, team.size(), self._matrices, rows, staged, y)
        outputs = torch.from_numpy(np.ascontiguousarray(y[:, : self._outputs]))
        return outputs.view(*x.shape[:-1], self._outputs).to(x.dtype)


@entry_point
def _multiply(
    worker: team.Worker, matrices: Matrices, x: np.ndarray, staged: np.ndarray, y: np.ndarray
) -> None:
    linear(worker, matrices, len(matrices.panels) - 1, x, staged, y)
    team.await_earlier_stages(worker)
