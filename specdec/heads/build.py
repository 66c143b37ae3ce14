"""Builds a head from its spec and its stored weights."""

import functools
from typing import Any

from ..backends.model import MakeLinear, Tables
from ..backends.tables import torch_linear
from .block import BlockHead
from .protocol import Head, HeadSpec
from .specs import BlockSpec, EagleSpec, MtpSpec
from .stepwise import EagleHead, MtpHead
from .weights import HeadWeights, Tensors

_HEADS: dict[type, Any] = {BlockSpec: BlockHead, EagleSpec: EagleHead, MtpSpec: MtpHead}


def build_head(
    spec: HeadSpec, tensors: Tensors, tables: Tables, linear: MakeLinear | None = None
) -> Head:
    """The head runs where the target's `tables` are, and its matrices on `linear`, or on torch.

    `tensors` has a reader for each stored name. For MTP, they are the target's own.
    """
    assert isinstance(spec, BlockSpec | EagleSpec | MtpSpec)
    linear = linear or functools.partial(torch_linear, tables.device, tables.dtype)
    weights = HeadWeights(spec, spec.layers, tensors, tables, linear)
    return _HEADS[type(spec)](spec, weights)
