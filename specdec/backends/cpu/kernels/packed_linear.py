"""Multiplies torch's tensors by one packed matrix, between torch's own operations."""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import openmp, packing, team
from .formats import Format, format_of
from .isa import COLUMNS, GROUP, RUN, STREAMS, TILE_ROWS
from .jit import callback, kernel
from .matmul import linear
from .packing import Matrices
from .team import COUNTERS
from .vectors import Pointer, address, as_array, on_stack, pointer_to, row_elements

ROWS_AT_ONCE = 8 * TILE_ROWS  # Memory does not limit so many rows, yet their inputs stay cached.
# A job is an array of these numbers, and then the counters that its threads share.
_X, _Y, _STAGED, _ROWS, _THREADS, _INPUTS, _PANELS, _DEALS, _GROUPS, _W = range(10)
_SCALES, _BALANCE, _BIAS, _SHARED = range(_W + 1, _W + 5)
_Job = ctypes.c_int64 * (_SHARED + COUNTERS)


class PackedLinear:
    def __init__(self, matrices: Matrices, outputs: int, inputs: int) -> None:
        """`matrices` has a single layer."""
        self.matrices, self.outputs, self.inputs = matrices, outputs, inputs
        self._width = matrices.bias.shape[1]
        sizes = inputs, *matrices.panels.shape[2:4], matrices.scales.shape[2]
        self._fixed = *sizes, *(part.ctypes.data for part in matrices)

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, kind: torch.dtype | Format) -> "PackedLinear":
        outputs, inputs = weight.shape
        matrices = packing.allocate(1, outputs, inputs, kind)
        packing.fill(matrices, 0, weight)
        if bias is not None:
            matrices.bias[0, :outputs] = bias.float().numpy()
        return cls(matrices, outputs, inputs)

    def __call__(self, x: Tensor) -> Tensor:
        """Takes [..., inputs], and returns [..., outputs] in the same dtype."""
        if x.shape[-1] != self.inputs:  # The kernels check no bounds.
            raise ValueError(f"The matrix takes {self.inputs} inputs, not {x.shape[-1]}.")
        return self.times(x.float().contiguous(), openmp.size()).to(x.dtype)

    def times(self, x: Tensor, threads: int) -> Tensor:
        """Returns x @ weight.T + bias. x is contiguous float32 on the CPU, [..., inputs]."""
        y, rows = x.new_empty(*x.shape[:-1], self._width), x.numel() // self.inputs
        for first in range(0, rows, ROWS_AT_ONCE):
            count = min(ROWS_AT_ONCE, rows - first)
            ends = x.data_ptr() + 4 * first * self.inputs, y.data_ptr() + 4 * first * self._width
            staged = openmp.room(packing.staged_size(count, self.inputs))
            openmp.run(self._work, _Job(*ends, staged, count, threads, *self._fixed), threads)
        return y if self._width == self.outputs else y[..., : self.outputs].contiguous()

    def rows(self, outputs: Tensor) -> Tensor:
        """Returns the weights of these outputs as float32, [..., inputs]."""
        if not outputs.numel():
            return torch.empty(*outputs.shape, self.inputs, dtype=torch.float32)
        rows = packing.read_rows(self.matrices, outputs.flatten().numpy(), self.inputs)
        return torch.from_numpy(rows).reshape(*outputs.shape, self.inputs)

    @functools.cached_property
    def _work(self) -> Any:
        return _compiled(format_of(self.matrices.panels))


@functools.cache
def _compiled(form: Format) -> Any:
    """Returns the C function that each thread runs. Only the formats in use are compiled."""
    kind = form.element

    def work(job: Pointer) -> None:
        _work(job, pointer_to(job[_W], kind))

    work.__qualname__ = f"packed_{kind.__name__}"  # Cached code is linked by name.
    return callback(work).ctypes


@kernel
def _work(job: Pointer, w: Pointer) -> None:
    rows, inputs, panels = job[_ROWS], job[_INPUTS], job[_PANELS]
    matrices = Matrices(
        as_array(w, (1, STREAMS, panels, job[_DEALS], RUN, row_elements(w))),
        as_array(pointer_to(job[_SCALES], np.uint16), (1, panels, job[_GROUPS], COLUMNS)),
        as_array(pointer_to(job[_BALANCE], np.float32), (1, job[_GROUPS] * GROUP)),
        as_array(pointer_to(job[_BIAS], np.float32), (1, panels * COLUMNS)),
    )
    x = as_array(pointer_to(job[_X], np.float32), (rows, inputs))
    y = as_array(pointer_to(job[_Y], np.float32), (rows, panels * COLUMNS))
    staged = as_array(pointer_to(job[_STAGED], np.float32), (0,))  # Only its start counts.
    own = on_stack(np.int64, COUNTERS)
    worker = team.joined(job[_THREADS], address(job, _SHARED), own)
    linear(worker, matrices, len(matrices.panels) - 1, x, staged, y)
    team.await_earlier_stages(worker)
