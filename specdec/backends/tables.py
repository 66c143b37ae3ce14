"""Gives a head its linear maps in plain torch."""

import functools

import torch
from torch import Tensor

from .model import LinearMap


def torch_linear(
    device: torch.device, dtype: torch.dtype, weight: Tensor, bias: Tensor | None = None
) -> LinearMap:
    weight, bias = weight.to(device, dtype), None if bias is None else bias.to(device, dtype)
    return functools.partial(torch.nn.functional.linear, weight=weight, bias=bias)
