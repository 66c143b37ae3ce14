"""Multiplies a few rows by a matrix of torch's own, which is neither copied nor repacked.

Every sum is float32 and has one order, so a row's bits do not depend on the other rows.
"""

import ctypes
import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import openmp
from .in_place_vectors import (
    DEPTH,
    GROUP,
    HEIGHT,
    STEP,
    WIDE_ROWS,
    add_columns,
    add_lanes,
    add_products,
    stage_step,
)
from .isa import FEATURES, ISA, LANES
from .jit import callback, kernel
from .team import await_count
from .tiles import share
from .vectors import Pointer, address, increment, on_stack, pointer_to

FORMATS: dict[torch.dtype, type] = {torch.float32: np.float32, torch.bfloat16: np.uint16}
if ISA.neon or "+f16c" in FEATURES.split(","):  # Others have no instruction that widens float16.
    FORMATS[torch.float16] = np.int16
MULTIPLE = 32  # On any CPU, a matrix's contiguous side must be a multiple of this.

_BLOCK = 512  # This many inputs of each row of a tile stay in the first-level cache.
_SUMS = HEIGHT * GROUP * LANES
_TASKS_A_THREAD = 4
_SMALL_BYTES = 2**22
# A job is an array of these numbers, since OpenMP hands its threads a single pointer.
_X, _Y, _STAGED, _ROWS, _TASKS, _W, _INPUTS, _OUTPUTS, _TRANSPOSED, _ISSUED, _DONE = range(11)
_Job = ctypes.c_int64 * 11


class Matrix:
    """It is a view of weights, [outputs, inputs], for which `takes` holds."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight  # This keeps the memory alive.
        self.outputs, self.inputs = weight.shape
        transposed = not weight.is_contiguous()
        self._fixed = weight.data_ptr(), self.inputs, self.outputs, transposed
        # A task begins with nothing prefetched, and a transposed matrix's is a part of every row.
        self._tasks_a_thread = 1 if transposed or weight.nbytes < _SMALL_BYTES else _TASKS_A_THREAD
        self._work = compiled(weight.dtype)

    def times(self, x: Tensor, threads: int) -> Tensor:
        """Returns x @ weight.T. x is contiguous float32 on the CPU, [..., inputs]."""
        count = x.numel()
        y = x.new_empty(*x.shape[:-1], self.outputs)
        rows, tasks = count // self.inputs, self._tasks_a_thread * threads
        job = _Job(x.data_ptr(), y.data_ptr(), openmp.room(count), rows, tasks, *self._fixed)
        openmp.run(self._work, job, threads)
        return y


def takes(weight: Tensor) -> bool:
    if weight.dtype not in FORMATS or weight.ndim != 2:
        return False
    outputs, inputs = weight.shape
    if inputs % MULTIPLE or not inputs or outputs < GROUP:
        return False
    return weight.is_contiguous() or (weight.stride() == (1, outputs) and not outputs % MULTIPLE)


@functools.cache
def compiled(dtype: torch.dtype) -> Any:
    """Returns the C function that each thread runs. Only the formats in use are compiled."""
    kind = FORMATS[dtype]

    def work(job: Pointer) -> None:
        _work(job, pointer_to(job[_W], kind))

    work.__qualname__ = f"work_{kind.__name__}"  # Cached code is linked by name.
    return callback(work).ctypes


@kernel
def _work(job: Pointer, w: Pointer) -> None:
    """Takes tasks until all are done. The first ones each stage a tile's inputs."""
    x, y = pointer_to(job[_X], np.float32), pointer_to(job[_Y], np.float32)
    staged = pointer_to(job[_STAGED], np.float32)
    rows, inputs, outputs, tasks = job[_ROWS], job[_INPUTS], job[_OUTPUTS], job[_TASKS]
    tiles = 0 if job[_TRANSPOSED] else -(-rows // HEIGHT)
    while True:
        ticket = increment(address(job, _ISSUED))
        if ticket >= tiles + tasks:
            break
        if ticket < tiles:
            first, height = share(rows, tiles, ticket)
            _stage(address(x, first * inputs), w, address(staged, first * inputs), height, inputs)
        elif job[_TRANSPOSED]:
            first, count = share(outputs // MULTIPLE, tasks, ticket)
            weights, out = address(w, first * MULTIPLE), address(y, first * MULTIPLE)
            _multiply_columns(weights, x, out, rows, inputs, outputs, count * MULTIPLE)
        else:
            await_count(address(job, _DONE), tiles)
            first, count = share(-(-outputs // GROUP), tasks, ticket - tiles)
            for group in range(first, first + count):
                start = min(group * GROUP, outputs - GROUP)  # The last may repeat some outputs.
                weights, out = address(w, start * inputs), address(y, start)
                _multiply_group(weights, staged, out, rows, inputs, outputs)
        increment(address(job, _DONE))
    await_count(address(job, _DONE), tiles + tasks)


@kernel
def _stage(x: Pointer, w: Pointer, staged: Pointer, height: int, inputs: int) -> None:
    for row in range(height):
        for k in range(0, inputs, STEP):
            stage_step(address(x, row * inputs + k), w, address(staged, k * height + row * STEP))


@kernel
def _multiply_columns(
    w: Pointer, x: Pointer, y: Pointer, rows: int, inputs: int, outputs: int, count: int
) -> None:
    """Computes the first `count` outputs of weights that lie as [inputs, outputs]."""
    for row in range(rows):
        for output in range(count):
            y[row * outputs + output] = 0
    for k in range(0, inputs, DEPTH):
        for output in range(0, count, LANES):
            weights = address(w, k * outputs + output)
            add_columns(address(y, output), rows, weights, outputs, address(x, k), inputs)


@kernel
def _multiply_group(
    w: Pointer, staged: Pointer, y: Pointer, rows: int, inputs: int, outputs: int
) -> None:
    sums, tiles = on_stack(np.float32, _SUMS), -(-rows // HEIGHT)
    for tile in range(tiles):
        first, height = share(rows, tiles, tile)
        for i in range(height * GROUP * LANES):
            sums[i] = 0
        block = 2 * _BLOCK if height <= WIDE_ROWS else _BLOCK
        for k in range(0, inputs, block):
            x = address(staged, first * inputs + k * height)
            add_products(height, sums, w, inputs, x, k, min(block, inputs - k) // STEP)
        for row in range(height):
            add_lanes(address(sums, row * GROUP * LANES), address(y, (first + row) * outputs))
