"""Decides which weights of a transformers model our CPU kernel reads, and in which dtype."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from ..model import Weights
from ..plan import ModelPlan

LARGE = 2**16  # With fewer weights than this, a matrix takes longer to hand over than to multiply.
_MULTIPLE = 32  # The kernel's sides are multiples of this, which is known without importing Numba.


def suits(shape: Sequence[int]) -> bool:
    """Says whether a matrix, [outputs, inputs], or a stack of them, is worth the kernel."""
    return len(shape) >= 2 and shape[-2] * shape[-1] >= LARGE and not shape[-1] % _MULTIPLE


def is_matrix(layer: Any, weight: torch.Tensor) -> bool:
    """Says whether the kernel takes this weight of the layer, whichever way the layer reads it."""
    if isinstance(layer, torch.nn.Linear | torch.nn.Embedding):
        return weight.ndim == 2 and suits(weight.shape)
    is_expert = weight.ndim == 3 and type(layer).__name__.endswith("Experts")
    either_way = suits(weight.shape) and not weight.shape[-2] % _MULTIPLE
    return either_way and (is_expert or isinstance(layer, Conv1D))


def matrices(module: Any) -> list[torch.Tensor]:
    """Returns each once, even if two layers share it."""
    owned = ((layer, w) for layer in module.modules() for w in layer.parameters(recurse=False))
    return list(
        {id(weight): weight for layer, weight in owned if is_matrix(layer, weight)}.values()
    )


def planned(weights: Weights, plan: ModelPlan) -> ModelPlan:
    """Adds the kernel to the reference runner's plan, if it can take the model's linear layers."""
    if plan.devices != ["cpu"] or plan.quantization or not importlib.util.find_spec("numba"):
        return plan
    if not matrices(weights.skeleton if weights.module is None else weights.module):
        return plan
    from ..cpu.kernels.in_place import FORMATS

    # As an adapter is applied, it may rewrite the weights, or train copies of them in float32.
    may_stay = weights.module is None and plan.dtype == "float32" and not weights.adapter
    choices = [weights.stored_dtype] * may_stay + [plan.dtype]
    kept = next((name for name in choices if getattr(torch, name) in FORMATS), None)
    return replace(plan, linear_dtype=kept)


def bytes_spared(weights: Weights, plan: ModelPlan) -> int:
    """Returns how much smaller the model is than if all its weights were of the plan's dtype."""
    if plan.linear_dtype in (None, plan.dtype):
        return 0
    return 2 * sum(weight.numel() for weight in matrices(weights.skeleton))  # They have 16 bits.
