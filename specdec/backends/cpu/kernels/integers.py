"""Holds bfloat16 weights as int16, which x86 multiplies up to twice as fast as float32.

Each output's weights are divided by one power of two. A bfloat16 has 8 significant bits, so every
weight of 128 units or more stays exact, and a smaller one moves by half a unit at most. A usual
weight has a few thousand units.
"""

import numpy as np
import torch
from torch import Tensor

from . import team
from .elementwise import F, nearest_int
from .formats import INT16_WEIGHTS_LENGTH
from .isa import COLUMNS, GROUP
from .jit import entry_point, kernel
from .records import group_length
from .vectors import Pointer, address

_SHORTEST = F(1e-15)  # Below this, squares would vanish before the weights do.
_INFINITE = 255  # This exponent lets a weight that is not finite reach the outputs.


def converted(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Takes whole panels and groups. Returns their int16, and [outputs, 1] scales of bfloat16."""
    whole = torch.empty(weight.shape, dtype=torch.int16)
    scales = torch.empty(len(weight), 1, dtype=torch.uint16)
    bits = weight.bfloat16().contiguous().view(torch.uint16)
    team.run(_convert, team.size(), bits.numpy(), whole.numpy(), scales.numpy())
    return whole, scales.view(torch.bfloat16)


@entry_point
def _convert(worker: team.Worker, bits: np.ndarray, whole: np.ndarray, scales: np.ndarray) -> None:
    outputs, inputs = bits.shape
    while team.take_task(worker, outputs // COLUMNS):
        for output in range(team.task(worker) * COLUMNS, (team.task(worker) + 1) * COLUMNS):
            source, out = address(bits, output * inputs), address(whole, output * inputs)
            exponent = _exponent(source, inputs)
            scales[output, 0] = exponent << 7
            factor = F(1) / np.uint32(exponent << 23).view(F)
            for k in range(inputs):
                out[k] = nearest_int(np.uint32(source[k] << 16).view(F) * factor)
    team.await_earlier_stages(worker)


@kernel
def _exponent(w: Pointer, inputs: int) -> int:
    """Returns the exponent bits of the least power of two at which no group's sum can overflow."""
    longest = F(_SHORTEST).view(np.uint32)  # Lengths order as their bits do, with a NaN last.
    for start in range(0, inputs, GROUP):
        longest = max(longest, F(group_length(address(w, start))).view(np.uint32))
    least = np.uint32(longest).view(F) / F(INT16_WEIGHTS_LENGTH)
    return min(int(F(least).view(np.uint32) >> 23) + 1, _INFINITE)
