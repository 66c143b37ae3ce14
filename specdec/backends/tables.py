"""Gives a head its linear maps in plain torch."""

import functools

import torch
from torch import Tensor

from .model import LinearMap


def torch_linear(
    device: torch.device, dtype: torch.dtype, weight: Tensor, bias: Tensor | None = None
) -> LinearMap:
    weight, bias = (None if part is None else part.to(device, dtype) for part in (weight, bias))
    return functools.partial(torch.nn.functional.linear, weight=weight, bias=bias)
