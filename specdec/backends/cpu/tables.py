"""Gives a head its linear maps, and a fused target's tables, on our CPU kernels."""

import torch
from torch import Tensor

from ..model import LinearMap
from ..tables import torch_linear
from .kernels import in_place, openmp
from .kernels.forward import Network
from .kernels.packed_linear import PackedLinear

_CPU = torch.device("cpu")
_LARGE = 2**16  # torch multiplies a smaller matrix sooner than it is handed to a kernel.


class PackedTables:
    device, dtype = _CPU, torch.float32

    def __init__(self, network: Network, vocab_size: int) -> None:
        self.width, self.depth = len(network.final_norm), len(network.windows)
        self._embedding = PackedLinear(network.embedding, vocab_size, self.width)
        self._output = PackedLinear(network.head, vocab_size, self.width)

    def embed(self, ids: Tensor) -> Tensor:
        return self._embedding.rows(ids)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._output(hidden.float())


def kernel_linear(
    dtype: torch.dtype, quantize: bool, weight: Tensor, bias: Tensor | None = None
) -> LinearMap:
    """A large weight is rounded to 8 bits, or else kept as it was stored. torch takes the rest."""
    weight, bias = weight.detach().cpu(), None if bias is None else bias.detach().to(_CPU, dtype)
    is_large = weight.numel() >= _LARGE
    if quantize and is_large:
        return PackedLinear.of(weight, bias, torch.int8)
    weight = weight.clone()  # It may lie in a map of its file.
    if not (is_large and in_place.takes(weight)):
        return torch_linear(_CPU, dtype, weight, bias)
    matrix = in_place.Matrix(weight)

    def linear(x: Tensor) -> Tensor:
        if x.shape[-1] != matrix.inputs:  # The kernels check no bounds.
            raise ValueError(f"The matrix takes {matrix.inputs} inputs, not {x.shape[-1]}.")
        if not x.numel():
            return x.new_empty(*x.shape[:-1], matrix.outputs)
        y = matrix.times(x.float().contiguous(), openmp.size())
        return (y if bias is None else y + bias).to(dtype)

    return linear
