"""Turns a head's stored tensors into the functions that its passes call, all on float32."""

import functools
import itertools
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from ..backends.model import LinearMap, MakeLinear, Tables
from ..errors import SpecdecError
from .protocol import HeadSpec
from .specs import EMBEDDING, OUTPUT, Experts, Layers

Tensors = Mapping[str, Callable[[], Tensor]]
Norm = Callable[[Tensor], Tensor]
# A head's files may hold these though it does not read them: copies of the target's weights, the
# maps of a vocabulary that is not reduced, and RoPE's frequencies.
_SPARE = (EMBEDDING, OUTPUT, "verifier_norm.weight", "d2t", "t2d", "inv_freq")


class HeadWeights:
    """Reads each tensor once, when it is asked for, and checks it against the spec."""

    def __init__(
        self, spec: HeadSpec, layers: Layers, tensors: Tensors, tables: Tables, make: MakeLinear
    ) -> None:
        self._spec, self._layers, self._make = spec, layers, make
        self._shapes = spec.shapes()
        self._tensors = _by_our_names(spec, tensors)
        if layers.experts:
            self._tensors = _unstacked(self._tensors, layers.experts)
        self.tables, self.device = tables, tables.device
        self.bytes_read = 0
        for name in sorted(self._tensors.keys() - self._shapes.keys()):
            if not name.endswith(_SPARE):  # Skipping a weight would silently lower acceptance.
                raise self.unfit(f"{name:.100} has no place in it")

    def stores(self, name: str) -> bool:
        return name in self._tensors

    def read(self, name: str, shape: tuple[int, ...] | None = None) -> Tensor:
        if name not in self._tensors:
            raise self.unfit(f"{name} is missing")
        tensor, shape = self._tensors[name]().detach(), shape or self._shapes[name]
        if tensor.shape != shape:
            raise self.unfit(f"{name} has the shape {list(tensor.shape)}, not {list(shape)}")
        self.bytes_read += tensor.nbytes
        return tensor

    def unfit(self, fault: str) -> SpecdecError:
        spec = self._spec
        owner = f"the MTP head of {spec.trained_for}" if spec.kind == "mtp" else spec.name
        return SpecdecError(
            f"The weights of {owner} do not fit {spec.layout}'s layout of {spec.title}: {fault}."
        )

    def linear(self, *names: str) -> LinearMap:
        """Returns one map on the back end's kernels, with these layers' outputs side by side."""
        biased = f"{names[0]}.bias" in self._shapes
        bias = self._joined(names, "bias") if biased else None
        apply, dtype = self._make(self._joined(names, "weight"), bias), self.tables.dtype
        return apply if dtype == torch.float32 else lambda x: apply(x.to(dtype)).float()

    def small_linear(self, name: str) -> LinearMap:
        """Returns a map that is too small to be worth packing or rounding."""
        bias = self._float(f"{name}.bias") if f"{name}.bias" in self._shapes else None
        return functools.partial(F.linear, weight=self._float(f"{name}.weight"), bias=bias)

    def norm(self, name: str) -> Norm:
        weight = self._float(f"{name}.weight") + self._layers.norm_offset
        shape, epsilon = weight.shape, self._layers.epsilon
        return lambda x: torch.rms_norm(x, shape, weight, epsilon)

    def table(self, name: str) -> Callable[[Tensor], Tensor]:
        rows = self.read(name).to(self.device)
        return lambda ids: F.embedding(ids, rows).float()

    def _float(self, name: str) -> Tensor:
        return self.read(name).to(self.device, torch.float32, copy=True)

    def _joined(self, names: tuple[str, ...], part: str) -> Tensor:
        tensors = [self.read(f"{name}.{part}") for name in names]
        return torch.cat(tensors) if len(tensors) > 1 else tensors[0]


def _by_our_names(spec: HeadSpec, tensors: Tensors) -> Tensors:
    if spec.kind == "mtp":
        return {n.removeprefix("mtp."): get for n, get in tensors.items() if n.startswith("mtp.")}
    # SpecForge has its own name for EAGLE-3's layer, and once kept DSpark's heads in a wrapper.
    return {
        name.removeprefix("logit_head.").replace("midlayer.", "layers.0."): get
        for name, get in tensors.items()
    }


def _unstacked(tensors: Tensors, experts: Experts) -> Tensors:
    """Some checkpoints store each expert's matrices apart, and others stack them all in two."""
    each, prefix, half = dict(tensors), "layers.0.mlp.experts", experts.intermediate
    stacks = {
        "gate_up_proj": {"gate_proj": slice(half), "up_proj": slice(half, None)},
        "down_proj": {"down_proj": slice(None)},
    }

    def cut(stack: Callable[[], Tensor], expert: int, rows: slice) -> Tensor:
        return stack()[expert : expert + 1, rows].squeeze(0)  # A short stack gives a wrong shape.

    for stacked, parts in stacks.items():
        if read := each.pop(f"{prefix}.{stacked}", None):
            stack = functools.cache(read)
            for expert, (part, rows) in itertools.product(range(experts.count), parts.items()):
                each[f"{prefix}.{expert}.{part}.weight"] = functools.partial(
                    cut, stack, expert, rows
                )
    return each
