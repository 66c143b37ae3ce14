"""Computes torch's products of a few rows and a large matrix with our CPU kernel instead.

This module needs Numba, so it is imported only for a model whose plan has the kernel.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..cpu.kernels import in_place, openmp
from ..cpu.kernels.isa import ISA
from ..cpu.kernels.packed_linear import PackedLinear
from .linear_layers import matrices, suits

_TILE = in_place.HEIGHT
PASS_SIZES = (1, 2, *range(_TILE - 3, _TILE + 2), 2 * _TILE)
# torch's own matmul takes a pass of more rows than this. On CPUs that may have units for matrices,
# which only torch can use, that is as soon as arithmetic is the limit.
_FEW_ROWS = 48 if ISA.neon or ISA.bf16_dot else 256
_SLAB = 2**20  # For torch's matmul, this many weights are widened at a time.
_REPAYS_ONE_ROW = 2**22  # bytes in a model's average matrix
_PLAIN = Tensor, torch.nn.Parameter


class Linear:
    """It multiplies by weights, [outputs, inputs], that the kernel takes. Sums are float32."""

    def __init__(self, weight: Tensor | PackedLinear) -> None:
        self._weight = weight if isinstance(weight, Tensor) else None
        self._matrix = in_place.Matrix(weight) if isinstance(weight, Tensor) else weight

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor | None:
        """Returns None for inputs that it does not take."""
        inputs = self._matrix.inputs
        if type(x) is not Tensor or not x.is_cpu or x.shape[-1:] != (inputs,):
            return None
        kind = x.dtype
        wide = (x if kind is torch.float32 else x.float()).contiguous()
        if self._weight is None or x.numel() <= _FEW_ROWS * inputs:
            y = self._matrix.times(wide, openmp.size())
        elif kind is self._weight.dtype and _is_native(kind):
            return None
        else:
            y = _by_slabs(wide.view(-1, inputs), self._weight).view(*x.shape[:-1], -1)
        if bias is not None:
            y += bias
        return y if kind is torch.float32 else y.to(kind)


def _by_slabs(x: Tensor, weight: Tensor) -> Tensor:
    y, size = x.new_empty(len(x), len(weight)), max(1, _SLAB // x.shape[1])
    room = torch.empty_like(weight[:size], dtype=torch.float32)
    for slab, out in zip(weight.split(size), y.split(size, 1), strict=True):
        torch.mm(x, room[: len(slab)].copy_(slab).T, out=out)
    return y


def _is_native(dtype: torch.dtype) -> bool:
    """Without instructions for a 16-bit dtype, torch is far slower in it than in float32."""
    return dtype is torch.float32 or (dtype is torch.bfloat16 and ISA.bf16_dot)


def linear_of(weight: Tensor) -> Linear | None:
    takes = type(weight) in _PLAIN and weight.is_cpu and weight.layout is torch.strided
    return Linear(weight) if takes and suits(weight.shape) and in_place.takes(weight) else None


Finder = Callable[[Tensor], Linear | None]


def _linear(find: Finder, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    linear = find(weight)
    return linear(x, bias) if linear else None


def _matmul(find: Finder, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    return _linear(find, x, weight.T, bias) if weight.ndim == 2 else None


def _each_expert(find: Finder, parts: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
    products = []
    for expert, x in enumerate(parts):
        if len(x):  # An expert that no token chose is not read.
            y = _matmul(find, x, weight := weights[expert])
            products.append(torch.mm(x, weight) if y is None else y)
    return products


def _are_experts(weights: Tensor) -> bool:
    return weights.ndim == 3 and suits(weights.shape)


def _grouped(find: Finder, x: Tensor, weights: Tensor, offs: Any = None, **more: Any) -> Any:
    is_plain = offs is not None and all(value is None for value in more.values())
    if not is_plain or x.ndim != 2 or not _are_experts(weights) or not 0 < len(x) == offs[-1]:
        return None
    return torch.cat(_each_expert(find, x.tensor_split(offs[:-1].tolist()), weights))


def _batched(find: Finder, x: Tensor, weights: Tensor) -> Tensor | None:
    if not _are_experts(weights) or len(x) != len(weights) or not x.numel():
        return None
    return torch.stack(_each_expert(find, x.unbind(), weights))


# For each of torch's functions, these are ours and how many arguments ours takes by position.
_PRODUCTS: dict[Any, tuple[Callable[..., Tensor | None], tuple[int, ...]]] = {
    torch.nn.functional.linear: (_linear, (2, 3)),
    torch.addmm: (lambda find, bias, x, weight: _matmul(find, x, weight, bias), (3,)),
    torch.matmul: (_matmul, (2,)),
    Tensor.matmul: (_matmul, (2,)),
    Tensor.__matmul__: (_matmul, (2,)),
    torch.bmm: (_batched, (2,)),
    torch._grouped_mm: (_grouped, (2,)),
}


def product(find: Finder, func: Any, args: Sequence[Any], kwargs: Any) -> Tensor | None:
    """Returns what torch's `func` would, or None if it is not a product that the kernel takes."""
    ours, counts = _PRODUCTS.get(func, (None, ()))
    if not ours or len(args) not in counts or (kwargs and ours is not _grouped):
        return None
    return ours(find, *args, **kwargs or {})


class Diverted(TorchFunctionMode):
    """The context affects only this thread, and leaves the model as it is."""

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in _PRODUCTS and _is_ordinary():
            y = product(linear_of, func, args, kwargs)
            if y is not None:
                return y
        return func(*args, **kwargs) if kwargs else func(*args)


def diverting(module: Any) -> Callable[[int], contextlib.AbstractContextManager[Any]]:
    """Returns the context for a pass of so many rows.

    Diverting sends every operation through Python. torch is quick at a single row, so there only
    large matrices repay that.
    """
    sizes = [weight.nbytes for weight in matrices(module)]
    return functools.partial(_context, 1 if sum(sizes) >= _REPAYS_ONE_ROW * len(sizes) else 2)


def _context(fewest: int, rows: int) -> contextlib.AbstractContextManager[Any]:
    return Diverted() if rows >= fewest else contextlib.nullcontext()


def _is_ordinary() -> bool:
    """A caller's model may ask torch for more than a product."""
    return not (
        torch.compiler.is_compiling() or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    )
