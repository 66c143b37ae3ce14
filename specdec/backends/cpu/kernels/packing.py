"""Packs weights in the order that the kernels read: panels of COLUMNS outputs, input by input."""

from typing import NamedTuple

import numpy as np
import torch

from . import integers, rounding, team
from .formats import BFLOAT16, FLOAT32, INT4, INT8, INT16, Format, format_of
from .instructions import CACHE_LINE
from .isa import COLUMNS, DEAL, GROUP, RUN, STREAMS
from .jit import entry_point
from .vectors import address, transpose

_BLOCK = 32 * DEAL  # This many inputs are transposed together, within the first-level cache.
_PACKED_AT_ONCE = 2**22  # Copies of this many weights take little memory.
_FORMATS = {
    torch.float32: FLOAT32,
    torch.bfloat16: BFLOAT16,
    torch.int8: INT8,
    torch.int4: INT4,  # type: ignore[attr-defined]
}
_COLUMNS_AS = {2: np.uint16, 4: np.uint32}  # These move a column's bytes, whatever they mean.


class Matrices(NamedTuple):
    """It holds one linear map of every layer: y = x @ weights.T + bias."""

    panels: np.ndarray  # [layers, STREAMS, panels, deals, RUN, a row]; see formats.py
    scales: np.ndarray  # [layers, panels, groups, COLUMNS] of bf16; see `allocate`
    balance: np.ndarray  # [layers, inputs]: a quantised matrix first multiplies its inputs by these
    bias: np.ndarray  # [layers, outputs]

    @property
    def nbytes(self) -> int:
        return self.panels.nbytes + self.scales.nbytes


def panel_count(outputs: int) -> int:
    return -(-outputs // COLUMNS)


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Returns zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def allocate(layers: int, outputs: int, inputs: int, kind: torch.dtype | Format) -> Matrices:
    """Returns room for weights, padded to whole panels, deals and groups.

    A dtype gets this CPU's fastest format for it.
    """
    form, panels = kind if isinstance(kind, Format) else _FORMATS[kind], panel_count(outputs)
    groups = -(-inputs // GROUP) if form.integer else 0
    scales = groups if form.quantised else int(form.integer)  # for each output
    deals = -(-max(inputs, groups * GROUP) // form.deal_inputs)
    return Matrices(
        aligned_zeros((layers, STREAMS, panels, deals, RUN, form.row_elements), form.element),
        aligned_zeros((layers, panels, scales, COLUMNS), np.uint16),
        np.ones((layers, groups * GROUP * form.quantised), np.float32),
        np.zeros((layers, panels * COLUMNS), np.float32),
    )


def fill(
    matrices: Matrices, layer: int, *weights: torch.Tensor, usual: torch.Tensor | None = None
) -> None:
    """Packs one layer's [outputs, inputs] weights, which may come as parts of its outputs.

    `usual` holds the mean square of each input, with which quantised weights round better.
    """
    if any(len(weight) % COLUMNS for weight in weights[:-1]):  # Two parts would share a panel.
        weights = (torch.cat(weights),)
    inputs, first = weights[0].shape[1], 0
    outputs = panel_count(-(-_PACKED_AT_ONCE // inputs)) * COLUMNS
    parts = [part for weight in weights for part in weight.split(outputs)]
    if usual is not None:
        matrices.balance[layer, :inputs] = rounding.balance(parts, usual).numpy()
    for part in parts:
        _fill_panels(matrices, layer, first, part)
        first += panel_count(len(part))


def _fill_panels(matrices: Matrices, layer: int, first: int, weight: torch.Tensor) -> None:
    form, panels = format_of(matrices.panels), _as_columns(matrices.panels[layer])
    deals, count = panels.shape[2], panel_count(len(weight))
    padding = (0, deals * form.deal_inputs - weight.shape[1], 0, -len(weight) % COLUMNS)
    if any(padding):
        weight = torch.nn.functional.pad(weight, padding)
    if form.integer:
        weight, scales = _integers(form, weight, torch.from_numpy(matrices.balance[layer]))
        bits = scales.view(torch.uint16).numpy().reshape(count, COLUMNS, -1)
        matrices.scales[layer, first : first + count] = bits.swapaxes(1, 2)
    else:
        weight = weight.float() if form is FLOAT32 else weight.bfloat16()
    rows = weight.contiguous().view(torch.uint8).numpy().view(panels.dtype)
    team.run(_deal, team.size(), rows.reshape(count, COLUMNS, deals * DEAL), panels, first)


def _integers(
    form: Format, weight: torch.Tensor, balance: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns each output's bytes in the order of its steps, and its scales."""
    if form is INT16:
        return integers.converted(weight)
    whole, scales = rounding.rounded(weight, balance, form.bits)
    words = whole.view(torch.uint8).add_(form.offset).view(torch.int32)  # A word is a step.
    return words[:, ::2] | words[:, 1::2] << 4 if form is INT4 else words, scales


def _as_columns(panels: np.ndarray) -> np.ndarray:
    """Returns a view in which a panel's row has one element for each output."""
    return panels.view(_COLUMNS_AS[format_of(panels).column_bytes])


@entry_point
def _deal(worker: team.Worker, rows: np.ndarray, panels: np.ndarray, first: int) -> None:
    """Transposes weights into panels. It is much of a start's time, and torch is slower at it."""
    count, _, depth = rows.shape
    gap = panels.size // STREAMS
    while team.take_task(worker, count):
        source = address(rows, team.task(worker) * COLUMNS * depth)
        out = address(panels, (first + team.task(worker)) * COLUMNS * depth // STREAMS)
        for start in range(0, depth, _BLOCK):
            for column in range(0, COLUMNS, DEAL):
                for k in range(start, min(start + _BLOCK, depth), DEAL):
                    place = address(out, k // STREAMS * COLUMNS + column)
                    transpose(address(source, column * depth + k), depth, place, gap)
    team.await_earlier_stages(worker)


def read_rows(matrices: Matrices, outputs: np.ndarray, inputs: int) -> np.ndarray:
    """Unpacks rows of the first layer as float32, so an embedding table needs no second copy."""
    form, (panel, column) = format_of(matrices.panels), np.divmod(outputs, COLUMNS)
    dealt = _as_columns(matrices.panels[0])[:, panel, :, :, column]
    rows = np.ascontiguousarray(dealt.swapaxes(1, 2)).reshape(len(outputs), -1)
    if form is INT8:  # A table never has 4 bits.
        whole = (rows.view(np.uint8) - np.uint8(form.offset)).view(np.int8)
        scales = _widened(matrices.scales[0, panel, :, column, None])
        groups = rounding.unmixed(whole.reshape(len(rows), -1, GROUP)) * scales
        rows = groups.reshape(len(rows), -1) * matrices.balance[0]
    elif form is INT16:
        rows = rows.view(np.int16) * _widened(matrices.scales[0, panel, :, column])
    else:
        rows = rows.view(np.float32) if form is FLOAT32 else _widened(rows.view(np.uint16))
    return rows[:, :inputs]


def _widened(bf16: np.ndarray) -> np.ndarray:
    return (bf16.astype(np.uint32) << 16).view(np.float32)


def staged_size(rows: int, inputs: int) -> int:
    """Returns the floats that stage `rows` rows of up to `inputs` inputs each, in any format."""
    return rows * (inputs + GROUP)


def staging(rows: int, inputs: int) -> np.ndarray:
    return np.empty(staged_size(rows, inputs), np.float32)
