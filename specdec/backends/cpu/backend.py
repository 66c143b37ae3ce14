"""Numba may be missing and is slow to import, so each method imports the kernels that it uses."""

import importlib.util
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ...events import Report
from ...settings import LoadOptions
from .. import llama_family, processor
from ..model import MakeLinear, Model, Weights
from ..plan import INT8, OURS, ModelPlan
from ..protocol import Backend


class CpuBackend(Backend):
    kind = "cpu"
    packages = ("numba",)

    def facts(self) -> dict[str, Any]:
        if not importlib.util.find_spec("numba"):
            return {"kernels": None}
        from .kernels import isa, team

        return {"kernels": {"instruction_set": isa.ISA.name, "threads": team.size()}}

    def device_name(self, device: str) -> str:
        threads = torch.get_num_threads()
        return f"{processor.name()}, {threads} {'thread' if threads == 1 else 'threads'}"

    def bandwidth(self, device: str) -> float:
        from .kernels import bandwidth, team

        return bandwidth.measure(team.size())

    def plan(self, weights: Weights, plan: ModelPlan, options: LoadOptions) -> ModelPlan:
        own = "our CPU kernels take no float16" if options.dtype == "float16" else None
        missing = None if importlib.util.find_spec("numba") else "Numba is not installed"
        as_stored = replace(plan, quantization=weights.quantization)
        if obstacle := llama_family.obstacle(weights, as_stored, own) or missing:
            return replace(plan, reason=obstacle)
        from .kernels.isa import ISA

        if options.dtype == "auto":  # float16 does not fit in bfloat16, so it is widened.
            dtype = "bfloat16" if weights.stored_dtype == "bfloat16" else "float32"
            plan = replace(plan, dtype=dtype)
        if options.quantize:
            plan = replace(plan, quantization=OURS[options.quantize])
        elif options.draft_quantize:
            plan = replace(plan, quantization=INT8)
        return replace(plan, fused=True, reason=f"{ISA.name} kernels", fixed_order=True)

    def load(self, weights: Weights, plan: ModelPlan, report: Report) -> Model:
        from . import kept, llama, runner

        kind, loading = getattr(torch, plan.precision), f"Loading {weights.name}"
        copy = kept.copy_of(weights, plan.precision) if plan.quantization else None
        network = copy.read(partial(report, loading)) if copy else None
        if network is None:
            rounding = f"Quantising {weights.name} to {plan.precision}"
            with torch.autocast("cpu", enabled=False):  # A caller's would coarsen the rounding.
                network = llama.pack(weights, kind, partial(report, rounding if copy else loading))
            if copy:
                copy.write(network, partial(report, f"Keeping {weights.name} for the next start"))
        return runner.FusedModel(network, weights.config)

    def linear_maker(self, device: str, dtype: torch.dtype, quantize: bool) -> MakeLinear:
        if not importlib.util.find_spec("numba"):
            return super().linear_maker(device, dtype, quantize)
        from .tables import kernel_linear

        return partial(kernel_linear, dtype, quantize)

    def warm_up(self, model: Model, plan: ModelPlan, report: Report) -> tuple[Model, ModelPlan]:
        from .kernels import progress

        activity = f"Compiling the {plan.precision} kernels, on this start only"
        with progress.told(lambda done: report(activity, done)):
            return super().warm_up(model, plan, report)


BACKEND = CpuBackend()
