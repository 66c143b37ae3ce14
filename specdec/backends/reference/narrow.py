"""Keeps a float32 model's large weights in the 16 bits in which they were stored.

Widening loses nothing, so the model computes what it would have, from half of the bytes.
"""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._pytree import tree_map_only
from transformers.modeling_utils import load_state_dict

from ..cpu.kernels.formats import WIDENED_BF16
from ..cpu.kernels.isa import ISA
from ..cpu.kernels.packed_linear import PackedLinear
from ..cpu.kernels.packing import aligned_zeros
from ..model import Weights
from .linear_layers import is_matrix, matrices, suits
from .products import Linear, linear_of, product

_VIEWS = {Tensor.T.__get__, Tensor.t, Tensor.transpose, Tensor.__getitem__}  # type: ignore[attr-defined]
# On ARM, torch reads a long prompt from unpacked weights, since it may have units for matrices.
_PACKED = None if ISA.neon else torch.bfloat16
_UNPACKED_AT_ONCE = 1024  # rows


class Narrow(Tensor):
    """To a model it is a float32 tensor that cannot be written to.

    Products and look-ups read the `stored` values. Any other operation gets a widened copy.
    """

    stored: Tensor

    def __new__(cls, stored: Tensor) -> "Narrow":
        self = Tensor._make_wrapper_subclass(
            cls, stored.shape, stored.stride(), dtype=torch.float32, device=stored.device
        )
        self.stored = stored
        return self

    @property
    def kept_bytes(self) -> int:
        return self.stored.nbytes

    @functools.cached_property
    def linear(self) -> Linear | None:
        return linear_of(self.stored)

    def look_up(self, ids: Tensor) -> Tensor:
        return torch.nn.functional.embedding(ids, self.stored).float()

    def twin(self) -> "Narrow":
        return Narrow(self.stored)

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if (y := product(_linear_of, func, args, kwargs)) is not None:
            return y
        if func in _VIEWS and isinstance(args[0], Narrow):
            part = func(args[0].stored, *args[1:], **kwargs or {})
            either_way = suits(part.shape) or suits(part.shape[::-1])
            return Narrow(part) if either_way else part.float()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is torch.ops.aten.embedding.default:
            return args[0].look_up(args[1])
        if func is torch.ops.aten.detach.default:  # `Parameter` wants the same class back.
            return args[0].twin()
        if func._schema.is_mutable and isinstance(args[0], Narrow):
            raise TypeError(f"{func} cannot change a weight that is kept as it was stored.")
        args, kwargs = tree_map_only(Narrow, lambda each: each.stored.float(), (args, kwargs))
        return func(*args, **kwargs or {})


class Packed(Narrow):
    """It keeps bfloat16 in the fused runner's layout, in which further rows cost less."""

    matrix: PackedLinear

    def __new__(cls, matrix: PackedLinear) -> "Packed":
        shape, cpu = (matrix.outputs, matrix.inputs), torch.device("cpu")
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=torch.float32, device=cpu)
        self.matrix = matrix
        return self

    @functools.cached_property
    def stored(self) -> Tensor:  # type: ignore[override]
        """Only a model that goes around its layer to the weight needs this second copy."""
        parts = torch.arange(len(self), device="cpu").split(_UNPACKED_AT_ONCE)
        return torch.cat([self.matrix.rows(part).bfloat16() for part in parts])

    @property
    def kept_bytes(self) -> int:
        return self.matrix.matrices.nbytes

    @functools.cached_property
    def linear(self) -> Linear:
        return Linear(self.matrix)

    def look_up(self, ids: Tensor) -> Tensor:
        """A panel's padding would pass for rows of zeros, where torch refuses the id."""
        if not all(0 <= each < self.matrix.outputs for each in ids.flatten().tolist()):
            raise IndexError(f"An id is not among the {self.matrix.outputs:,} rows of the table.")
        return self.matrix.rows(ids)

    def twin(self) -> "Packed":
        return Packed(self.matrix)


def _linear_of(weight: Tensor) -> Linear | None:
    return weight.linear if isinstance(weight, Narrow) else None


def loses_nothing(weights: Weights, dtype: torch.dtype) -> bool:
    """A config may name one dtype while the files hold another."""
    files = weights.weight_files()
    try:
        stored = [each for file in files for each in load_state_dict(file, "meta").values()]
        return all(t.dtype is dtype for t in stored if t.is_floating_point() and suits(t.shape))
    except Exception:  # A file is damaged, as loading it will say.
        return False


def load(weights: Weights, dtype: torch.dtype) -> Any:
    """Returns the float32 model, whose large weights were never wider than `dtype`."""
    thread = threading.current_thread()

    def narrowed(layer: Any, _name: str, weight: Tensor) -> Tensor | None:
        # transformers first builds the model empty, and loads each weight in its empty one's dtype.
        is_ours = threading.current_thread() is thread and weight.is_meta
        if is_ours and weight.dtype is torch.float32 and is_matrix(layer, weight):
            return torch.nn.Parameter(weight.to(dtype))
        return None

    with register_module_parameter_registration_hook(narrowed):  # type: ignore[arg-type]
        module = weights.load_module(dtype=torch.float32)
    linear_layers = (layer for layer in module.modules() if type(layer) is torch.nn.Linear)
    packs = {id(layer.weight) for layer in linear_layers if dtype is _PACKED}
    wrapped = {
        id(weight): torch.nn.Parameter(_kept(weight, id(weight) in packs), requires_grad=False)
        for weight in matrices(module)
        if weight.dtype is dtype
    }
    for layer in module.modules():
        for name, weight in list(layer.named_parameters(recurse=False)):
            setattr(layer, name, wrapped.get(id(weight), weight))
        if type(layer) is torch.nn.Linear and (linear := _linear_of(layer.weight)):
            vars(layer)["forward"] = functools.partial(_forward, linear, layer.weight, layer.bias)
    return module


def _forward(linear: Linear, weight: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """This skips torch's dispatch, which counts in a small model's pass."""
    y = linear(x, bias)
    return torch.nn.functional.linear(x, weight, bias) if y is None else y


def _kept(weight: Tensor, packs: bool) -> Narrow:
    """transformers may leave a weight in a map of its file, which its owner could overwrite."""
    if packs:
        matrix = PackedLinear.of(weight.data, None, WIDENED_BF16)
        weight.data = weight.data.new_empty(0)
        return Packed(matrix)
    room = torch.from_numpy(aligned_zeros((weight.nbytes,), np.uint8))  # NumPy asks for huge pages.
    weight.data = room.view(weight.dtype).view(weight.shape).copy_(weight.data)
    return Narrow(weight.data)
