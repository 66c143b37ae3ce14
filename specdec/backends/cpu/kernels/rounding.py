"""Rounds weights to 8 or 4 bits, with a bfloat16 scale for each group of inputs.

A model's few large inputs make plain rounding lose too much, so two changes come first. The kernels
make the opposite changes to the inputs, which leaves the product the same.

- The weights of an input that is usually large are scaled up, and the input is scaled down by its
  *balance*. So the weights that matter most keep the most digits (Lin et al., arXiv 2306.00978).
- A Hadamard matrix mixes each group. That spreads an outlier over the whole group, in the weights
  and in the inputs (Ashkboos et al., arXiv 2404.00456).
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from .formats import SHORT_SUMS, WEIGHTS_LENGTH
from .isa import GROUP

# This matrix of ones and minus ones has GROUP times the identity as its square.
HADAMARD = np.array(
    [[(-1) ** (row & column).bit_count() for column in range(GROUP)] for row in range(GROUP)],
    np.float32,
)
# This matrix adds up what goes to each short sum.
_TO_SUMS = torch.from_numpy(np.eye(2, dtype=np.float32)[np.arange(GROUP) // 2 % 2])
_AT_ONCE = 2**17  # This many weights fit the second-level cache.
_TINY = 1e-30
# At 4 bits, a group's largest weight is tried at each of these levels. Past -8 it is clipped, for
# the sake of finer steps for the others.
_LEVELS = (-7.6, -8.05, -8.5, -8.95, -9.4)
_FLOOR = 0.1  # No input counts for less than this share of the median one, as a sample may miss it.


def rounded(weight: Tensor, balance: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Returns the balanced and mixed weights as int8, and their scales as [outputs, groups]."""
    whole = torch.empty(weight.shape, dtype=torch.int8)
    scales = torch.empty(len(weight), weight.shape[1] // GROUP, dtype=torch.bfloat16)
    choose, limit = _finest_scale if bits == 8 else _best_scale, 2 ** (bits - 1)
    mixer, rows = torch.from_numpy(HADAMARD / GROUP), -(-_AT_ONCE // weight.shape[1])
    for part, out, scale in zip(
        *(each.split(rows) for each in (weight, whole, scales)), strict=True
    ):
        mixed = (part / balance).reshape(-1, GROUP).float() @ mixer
        scale.copy_(choose(mixed).view_as(scale))
        out.copy_(
            mixed.div_(scale.view(-1, 1).float()).round_().clamp_(-limit, limit - 1).view_as(out)
        )
    return whole, scales


def unmixed(groups: np.ndarray) -> np.ndarray:
    """Undoes the mixing of whole numbers. That is exact, so any number of rows gives one result."""
    return np.einsum("rgi,ij->rgj", groups.astype(np.float32), HADAMARD)


def balance(weights: Sequence[Tensor], usual: Tensor) -> Tensor:
    """Returns the factor for each input that makes the expected error of the outputs least.

    That error is the product of two sums of squares: of the inputs, and of the weights.
    """
    columns = torch.stack([vector_norm(weight.float(), dim=0) ** 2 for weight in weights]).sum(0)
    inputs, columns = (each + _FLOOR * each.median() + _TINY for each in (usual, columns))
    factors = (columns / columns.mean() / (inputs / inputs.mean())) ** 0.25
    return factors.nan_to_num(1, 1).clamp(2**-8, 2**8)


def _finest_scale(groups: Tensor) -> Tensor:
    """Returns the least scale at which the weights fit int8, and no sum can overflow."""
    scale = groups.abs().amax(1) / 127
    if SHORT_SUMS:
        squares = groups.square() @ _TO_SUMS
        scale = torch.maximum(scale, squares.amax(1).sqrt_() / WEIGHTS_LENGTH)
    return scale.clamp_min_(_TINY) * (1 + 2**-8)  # Rounding to bfloat16 cannot make it too small.


def _best_scale(groups: Tensor) -> Tensor:
    """Returns the scale with the least squared error. Its sign gives the largest weight the -8."""
    highest, lowest = groups.amax(1, True), groups.amin(1, True)
    top = torch.where(highest > -lowest, highest.clamp_min(_TINY), lowest.clamp_max(-_TINY))
    unit = groups / top
    most, best = torch.zeros_like(top), torch.full_like(top, 1 / _LEVELS[0])
    for level in _LEVELS:
        whole = (unit * level).round_().clamp_(-8, 7)
        agreement = (whole * unit).sum(1, True)
        fitted = agreement / whole.square_().sum(1, True)
        better = fitted * agreement > most
        most, best = (
            torch.where(better, fitted * agreement, most),
            torch.where(better, fitted, best),
        )
    return best * top
