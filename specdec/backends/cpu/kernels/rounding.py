"""Rounds weights to 8 or 4 bits, with a bfloat16 scale for each group of inputs.

Four bits would lose too much by plain rounding, so two changes come first. The kernels make the
opposite changes to the inputs, which leaves the product the same.

- The weights of an input that is usually large are scaled up, and the input is scaled down by its
  *balance*. So the weights that matter most keep the most digits (Lin et al., arXiv 2306.00978).
- A Hadamard matrix mixes each group. That spreads an outlier over the whole group, in the weights
  and in the inputs (Ashkboos et al., arXiv 2404.00456).
"""

import functools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .isa import GROUP

_AT_ONCE = 2**17 // GROUP  # This many groups fit the second-level cache.
_TINY = 1e-30
# A group's largest weight is tried at each of these levels. Past -8 it is clipped, for the sake of
# finer steps for the others.
_LEVELS = (-7.6, -8.05, -8.5, -8.95, -9.4)
_FLOOR = 0.1  # No input counts for less than this share of the median one, as a sample may miss it.


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Returns whole numbers from -127 to 127, and their scales as [outputs, groups]."""
    whole, scales = _room(weight)
    for groups, out, scale in _parts(weight, whole, scales):
        top = torch.maximum(groups.amax(1, True), -groups.amin(1, True))
        scale.copy_(top.clamp_min(_TINY) * (1 + 2**-8) / 127)  # Rounding cannot make it too small.
        out.copy_(groups.div_(scale.float()).round_())
    return whole, scales


def to_int4(weight: Tensor, balance: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the balanced and mixed weights as whole numbers from -8 to 7, and their scales."""
    whole, scales = _room(weight)
    for groups, out, scale in _parts(weight / balance, whole, scales):
        mixed = groups @ (hadamard() / GROUP)
        scale.copy_(_best_scale(mixed))
        out.copy_(mixed.div_(scale.float()).round_().clamp_(-8, 7))
    return whole, scales


def balance(weights: Sequence[Tensor], usual: Tensor) -> Tensor:
    """Returns the factor for each input that makes the expected error of the outputs least.

    That error is the product of two sums of squares: of the inputs, and of the weights.
    """
    columns = torch.stack([weight.float().square().sum(0) for weight in weights]).sum(0)
    inputs, columns = (each + _FLOOR * each.median() + _TINY for each in (usual, columns))
    factors = (columns / columns.mean() / (inputs / inputs.mean())) ** 0.25
    return factors.nan_to_num(1, 1).clamp(2**-8, 2**8)


@functools.cache
def hadamard() -> Tensor:
    """Returns the matrix of ones and minus ones whose square is GROUP times the identity."""
    smallest = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
    return functools.reduce(torch.kron, [smallest] * (GROUP.bit_length() - 1))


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


def _room(weight: Tensor) -> tuple[Tensor, Tensor]:
    scales = torch.empty(len(weight), weight.shape[1] // GROUP, dtype=torch.bfloat16)
    return torch.empty(weight.shape, dtype=torch.int8), scales


def _parts(weight: Tensor, whole: Tensor, scales: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Yields a few groups at a time, as a float32 copy, with the places for their results."""
    room = torch.empty(_AT_ONCE, GROUP)  # It is reused, as fresh memory is slow to touch.
    views = weight.reshape(-1, GROUP), whole.view(-1, GROUP), scales.view(-1, 1)
    for groups, *results in zip(*(view.split(_AT_ONCE) for view in views), strict=True):
        yield room[: len(groups)].copy_(groups), *results
