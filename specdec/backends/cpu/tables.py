"""Gives a head its linear maps, and a fused target's tables, on our CPU kernels."""

import torch
from torch import Tensor

from ..model import LinearMap
from ..reference import products
from ..reference.linear_layers import LARGE
from ..tables import torch_linear
from .kernels.forward import Network
from .kernels.packed_linear import PackedLinear
from .kernels.packing import read_rows

_CPU = torch.device("cpu")


class PackedTables:
    device, dtype = _CPU, torch.float32

    def __init__(self, network: Network, vocab_size: int) -> None:
        self.width, self.depth = len(network.final_norm), len(network.windows)
        self._embedding = network.embedding
        self._output = PackedLinear(network.head, vocab_size, self.width)

    def embed(self, ids: Tensor) -> Tensor:
        if not ids.numel():
            return torch.empty(*ids.shape, self.width, dtype=self.dtype)
        rows = read_rows(self._embedding, ids.flatten().numpy(), self.width)
        return torch.from_numpy(rows).reshape(*ids.shape, self.width)

    def logits(self, hidden: Tensor) -> Tensor:
        return self._output(hidden.float())


def kernel_linear(
    dtype: torch.dtype, quantize: bool, weight: Tensor, bias: Tensor | None = None
) -> LinearMap:
    """A large weight is rounded to 8 bits, or else kept as it was stored. torch takes the rest."""
    weight, bias = weight.detach().cpu(), None if bias is None else bias.detach().to(_CPU, dtype)
    if quantize and weight.numel() >= LARGE:
        return PackedLinear.of(weight, bias, torch.int8)
    weight = weight.clone()  # It may lie in a map of its file.
    if not (in_place := products.linear_of(weight)):
        return torch_linear(_CPU, dtype, weight, bias)

    def linear(x: Tensor) -> Tensor:
        y = in_place(x, bias) if x.numel() else x.new_empty(*x.shape[:-1], len(weight))
        return torch.nn.functional.linear(x, weight, bias) if y is None else y

    return linear
