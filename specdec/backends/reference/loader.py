"""Has transformers load a model as its plan says, or borrows one that the caller has loaded."""

import copy
import importlib.util
import itertools
import logging
from typing import Any

import torch
import transformers

from ...errors import SpecdecError
from ..model import Weights
from ..plan import ModelPlan
from . import grouped_attention
from .hybrid_runner import HybridModel, model_of
from .runner import ReferenceModel, input_device


def load(weights: Weights, plan: ModelPlan) -> ReferenceModel:
    dtype = getattr(torch, plan.dtype)
    # This logger would report a cast in every matmul of every pass.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    if weights.module is not None:
        return model_of(_borrow(weights, torch.device(plan.device), dtype), plan.linear_dtype)
    if plan.linear_dtype and plan.linear_dtype != plan.dtype:
        from . import narrow  # It needs Numba.

        if narrow.loses_nothing(weights, stored := getattr(torch, plan.linear_dtype)):
            model = model_of(narrow.load(weights, stored), plan.linear_dtype)
            if model.takes_trees or isinstance(model, HybridModel):
                grouped_attention.install(model.config)
            return model
    options: dict[str, Any] = {"dtype": dtype}
    if plan.quantization and not weights.quantization:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_8bit=plan.quantization.bits == 8,
            load_in_4bit=plan.quantization.bits == 4,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    if plan.shares:  # accelerate knows a GPU by its number alone.
        shares = {at if at == "cpu" else torch.device(at).index: size for at, size in plan.shares}
        options |= {"device_map": "auto", "max_memory": shares}
    elif plan.quantization or plan.device != "cpu":
        options["device_map"] = plan.device
    if "device_map" in options and importlib.util.find_spec("accelerate") is None:
        raise SpecdecError(
            "A model that is quantised or not on the CPU needs accelerate: pip install accelerate."
        )
    module = weights.load_module(**options)
    for layer in module.modules():
        # With AVX-512 bf16, bitsandbytes repacks 4-bit weights, and fails on any but whole blocks.
        if getattr(layer, "support_avx512bf16_for_cpu", False) and (
            layer.out_features % 32 or layer.in_features % layer.weight.blocksize
        ):
            layer.support_avx512bf16_for_cpu = False
    return model_of(module, plan.linear_dtype and plan.dtype)


def _borrow(weights: Weights, device: torch.device, dtype: torch.dtype) -> Any:
    """Returns the caller's model, or a copy if it must be moved, converted or put in eval mode."""
    module, home = weights.module, input_device(weights.module)
    in_place = home.type == device.type and device.index in (None, home.index)
    if not in_place or module.dtype != dtype:
        if weights.quantization or len(set(getattr(module, "hf_device_map", {}).values())) > 1:
            raise SpecdecError(
                f"{weights.name} is quantised or spread over devices, so it cannot be moved or "
                "converted. Leave device and dtype on auto."
            )
        module = copy.deepcopy(module).to(device).eval()
        for parameter in module.parameters():  # Buffers keep their dtype, as RoPE needs float32.
            parameter.data = parameter.data.to(dtype)
    elif any(part.training for part in module.modules()):  # A new adapter's dropout often is.
        shared = {id(t): t for t in itertools.chain(module.parameters(), module.buffers())}
        module = copy.deepcopy(module, shared).eval()
    return module
