"""Weights in the order that the kernels read them: panels of COLUMNS outputs, input by input."""

from typing import NamedTuple

import numpy as np
import torch

from . import team
from .isa import COLUMNS, DEAL, ISA, RUN, STREAMS
from .jit import entry_point
from .vectors import address

_CACHE_LINE = 64
_BLOCK = 32  # deals transposed together, within the first-level cache
_FORMATS: dict[torch.dtype, type] = {
    torch.float32: np.float32,
    torch.bfloat16: np.uint32 if ISA.bf16_dot else np.uint16,
    torch.int8: np.int16,
}
_PAIRED_INPUTS: dict[type, type] = {np.uint32: np.uint16, np.int16: np.int16}


class Matrices(NamedTuple):
    """The same linear map in each layer: y = (x @ weights.T) * scale + bias."""

    panels: np.ndarray  # [layers, STREAMS, panels, deals, RUN, COLUMNS]; formats: see vectors.py
    scale: np.ndarray  # [layers, outputs]
    bias: np.ndarray  # [layers, outputs]


class Staging(NamedTuple):
    """Inputs in the type and order that the weights are multiplied by."""

    inputs: np.ndarray
    scale: np.ndarray  # [rows]: what one unit of an int16 input is worth; otherwise 1


def panel_count(outputs: int) -> int:
    return -(-outputs // COLUMNS)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def allocate(layers: int, outputs: int, inputs: int, dtype: torch.dtype) -> Matrices:
    """Room for float32, bfloat16 or int8 weights, padded to whole panels and deals."""
    kind = _FORMATS[dtype]
    panels, deals = panel_count(outputs), -(-inputs // _inputs_a_deal(kind))
    return Matrices(
        aligned_zeros((layers, STREAMS, panels, deals, RUN, COLUMNS), kind),
        np.ones((layers, panels * COLUMNS), np.float32),
        np.zeros((layers, panels * COLUMNS), np.float32),
    )


def fill(matrices: Matrices, layer: int, weight: torch.Tensor) -> None:
    """Pack one layer's [outputs, inputs] weights. int8 is rounded with a scale for each output."""
    panels = matrices.panels[layer]
    _, count, deals, _, _ = panels.shape
    if panels.dtype == np.int16:
        scale = weight.abs().amax(1).float().clamp_min(1e-30) / 127
        matrices.scale[layer, : len(scale)] = scale.numpy()
        weight = (weight / scale[:, None]).round_().to(torch.int8)
    else:
        weight = weight.float() if panels.dtype == np.float32 else weight.bfloat16()
    outputs, inputs = weight.shape
    padding = (0, deals * _inputs_a_deal(panels.dtype.type) - inputs, 0, count * COLUMNS - outputs)
    if any(padding):
        weight = torch.nn.functional.pad(weight, padding)
    rows = weight.contiguous().view(torch.uint8).numpy().view(panels.dtype)
    team.run(_deal, team.size(), rows.reshape(count, COLUMNS, deals, STREAMS, RUN), panels)


@entry_point
def _deal(worker: team.Worker, rows: np.ndarray, panels: np.ndarray) -> None:
    """A transposition, faster than torch's, since it is a large part of starting up."""
    while team.take_task(worker, len(rows)):
        panel, deals = team.task(worker), rows.shape[2]
        out, gap = address(panels[0, panel], 0), panels[0].size
        for start in range(0, deals, _BLOCK):
            for column in range(COLUMNS):
                source = address(rows[panel, column], 0)
                for deal in range(start, min(start + _BLOCK, deals)):
                    for k in range(DEAL):
                        place = k // RUN * gap + (deal * RUN + k % RUN) * COLUMNS + column
                        out[place] = source[deal * DEAL + k]
    team.await_earlier_stages(worker)


def read_rows(matrices: Matrices, outputs: np.ndarray, inputs: int) -> np.ndarray:
    """Rows of the first layer's weights in float32: an embedding table needs no second copy."""
    dealt = matrices.panels[0][:, outputs // COLUMNS, :, :, outputs % COLUMNS]
    rows = np.ascontiguousarray(dealt.swapaxes(1, 2)).reshape(len(outputs), -1)
    if rows.dtype.kind == "u":
        rows = (rows.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif rows.dtype == np.int16:
        rows = rows.view(np.int8)
    return rows[:, :inputs] * matrices.scale[0, outputs, None]


def staging(matrices: Matrices, rows: int, inputs: int) -> Staging:
    """Room for so many rows of up to so many inputs."""
    kind = _PAIRED_INPUTS.get(matrices.panels.dtype.type, np.float32)
    return Staging(np.empty(rows * (inputs + 2 * DEAL), kind), np.ones(rows, np.float32))


def _inputs_a_deal(kind: type) -> int:
    return 2 * DEAL if kind in _PAIRED_INPUTS else DEAL
