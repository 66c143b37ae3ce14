"""This back end takes the models that the others refuse, and owns Apple's GPU."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ...events import Report
from ...settings import LoadOptions
from .. import llama_family, memory
from ..model import Model, Weights
from ..plan import ModelPlan
from ..protocol import Backend
from . import loader
from .runner import ReferenceModel


class ReferenceBackend(Backend):
    kind = "mps"
    packages = ("bitsandbytes",)

    def devices(self) -> list[str]:
        return ["mps"] if torch.backends.mps.is_available() else []

    def facts(self) -> dict[str, Any]:
        return {"mps": bool(self.devices())}

    def free_bytes(self, device: str) -> int:
        if not device.startswith("mps"):
            return memory.free_on_host()
        torch.mps.empty_cache()
        allowed = torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
        return min(memory.free_on_host(), allowed)

    def memory_growth(self, device: str, work: Callable[[], object]) -> int:
        torch.mps.empty_cache()
        return memory.sampled_growth(work, torch.mps.driver_allocated_memory)

    def plan(self, weights: Weights, plan: ModelPlan, options: LoadOptions) -> ModelPlan:
        reason = llama_family.other_family(weights) or "our kernels are for CPUs and CUDA"
        return replace(plan, reason=reason)

    def load(self, weights: Weights, plan: ModelPlan, report: Report) -> Model:
        return loader.load(weights, plan)

    def warm_up(self, model: Model, plan: ModelPlan, report: Report) -> tuple[Model, ModelPlan]:
        assert isinstance(model, ReferenceModel)
        return super().warm_up(model, replace(plan, linear_dtype=model.linear_dtype), report)


BACKEND = ReferenceBackend()
