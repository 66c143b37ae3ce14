"""Computes linear layers. The weights stream from memory once, however many rows there are."""

import numpy as np

from .elementwise import bf16_bits
from .isa import COLUMNS, DEAL, GROUP, RUN
from .jit import kernel
from .packing import Matrices
from .records import write_record
from .team import Worker, take_task, task
from .tiles import Walk, share, tile, tile_count
from .vectors import (
    Pointer,
    address,
    as_halves,
    deal_inputs,
    is_integer,
    lead_bytes,
    record_words,
    word_inputs,
)

_TASKS_A_THREAD = 4
_TASK_BYTES = 2**20  # A task starts with nothing prefetched, so a small matrix is cut into few.


@kernel
def linear(
    worker: Worker,
    matrices: Matrices,
    layer: int,
    x: np.ndarray,  # [rows, inputs]
    staged: np.ndarray,
    y: np.ndarray,  # [rows, at least the padded outputs]
) -> None:
    panels, scales, rows = matrices.panels[layer], matrices.scales[layer], len(x)
    tiles, padded = tile_count(rows), panels.shape[2] * deal_inputs(panels)
    while take_task(worker, tiles):
        first, height = share(rows, tiles, task(worker))
        out, balance = address(staged, first * padded), address(matrices.balance[layer], 0)
        if is_integer(panels):
            _round(panels, x[first : first + height], balance, out)
        else:
            _interleave(panels, x[first : first + height], padded, out)

    each = min(1 + panels.nbytes // (_TASK_BYTES * worker.team_size), _TASKS_A_THREAD)
    tasks = min(panels.shape[1], each * worker.team_size)
    while take_task(worker, tasks):
        first, count = share(panels.shape[1], tasks, task(worker))
        for panel in range(first, first + count):
            _multiply_panel(panels, scales, panel, staged, padded, y)
        start, end = first * COLUMNS, (first + count) * COLUMNS
        bias = matrices.bias[layer][start:end]
        for row in range(rows):
            outputs = y[row][start:end]
            for i in range(len(outputs)):
                outputs[i] += bias[i]


@kernel
def _interleave(w: np.ndarray, x: np.ndarray, padded: int, out: Pointer) -> None:
    """Lays a tile's inputs out as [steps, rows], so that the inner loop reads one stream."""
    rows, inputs = x.shape
    words = padded // word_inputs(w)
    for i in range((words - DEAL) * rows, words * rows):  # The last deal may end in padding.
        out[i] = 0
    for row in range(rows):
        source = address(x, row * inputs)
        if word_inputs(w) == 1:
            for k in range(inputs):
                out[k * rows + row] = source[k]
        else:
            for k in range(inputs):
                as_halves(out)[2 * (k // 2 * rows + row) + k % 2] = bf16_bits(source[k])


@kernel
def _round(w: np.ndarray, x: np.ndarray, balance: Pointer, out: Pointer) -> None:
    """Lays a tile's inputs out as [groups, rows] of records."""
    rows, inputs = x.shape
    for start in range(0, inputs, GROUP):
        for row in range(rows):
            source = address(x, row * inputs + start)
            if start + GROUP > inputs:  # A short group is padded in the room of its record.
                for k in range(GROUP):
                    out[k] = source[k] if start + k < inputs else 0
                source = out
            write_record(w, source, address(balance, start), out)
            out = address(out, record_words(w))


@kernel
def _multiply_panel(
    panels: np.ndarray,
    scales: np.ndarray,
    panel: int,
    staged: np.ndarray,
    padded: int,
    y: np.ndarray,
) -> None:
    rows, stride = y.shape
    tiles, step = tile_count(rows), RUN * panels.shape[4]
    groups = padded // GROUP if is_integer(panels) else 1
    length = panels.shape[2] * step  # elements of one panel in one stream
    w, own = address(panels, panel * length), address(scales[panel], 0)
    # Several tiles read a panel from the cache. They share the fetching of the next one, so that
    # memory never idles.
    lead = length if tiles > 1 else lead_bytes(panels) // panels.itemsize
    for index in range(tiles):
        first, height = share(rows, tiles, index)
        ahead, pace = lead + length * index // tiles, -(-step // tiles)
        walk = Walk(groups, panels.shape[2] // groups, step, panels.shape[1] * length, ahead, pace)
        x, out = address(staged, first * padded), address(y, first * stride + panel * COLUMNS)
        tile(height, w, own, walk, x, out, stride)
