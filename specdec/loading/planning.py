"""Decides from configs alone whether each model can run, and on which runner, device and dtype."""

import importlib.util
from dataclasses import replace
from typing import Any

from ..backends import devices
from ..backends.plan import BITSANDBYTES, INT8, ModelPlan, Quantization
from ..backends.reference import linear_layers
from ..backends.reference.runner import input_device
from ..errors import SpecdecError
from ..events import Report, quiet
from ..settings import LoadOptions
from . import apple, placement
from .architecture import check_architecture
from .head_source import HeadSource, open_draft
from .placement import PlannedModel
from .source import Source

_MPS_LEFT_OUT = (
    "Apple's GPU is left out: it has not been found to be better for these models. To find out, "
    "run specdec doctor with them."
)


def plan_pair(
    target: Any,
    draft: Any,
    options: LoadOptions,
    report: Report = quiet,
    glance: bool = False,
    must_fit: bool = True,
) -> list[PlannedModel]:
    """Plans the target, and then the draft if there is one. `Source` explains `glance`."""
    large = Source(target, report, glance)
    drafts = [] if draft is None else [open_draft(draft, lambda: large, report, glance)]
    sources = [large, *drafts]
    models = [plan_model(s, options, _device(s, options), i > 0) for i, s in enumerate(sources)]
    if options.device == "auto" and all(source.module is None for source in sources):
        models = _over_gpus(models, options) if devices.gpus() else _without_a_gpu(models, options)
    if (smaller := in_8_bits(models, options)) and not placement.shortage(smaller):
        models = smaller
    if must_fit and options.check_memory:
        placement.check_memory(models)
    return models


def in_8_bits(models: list[PlannedModel], options: LoadOptions) -> list[PlannedModel] | None:
    """Returns the pair with an 8-bit target, if memory is short and the precision is left to us."""
    (source, plan), *drafts = models
    is_open = options.check_memory and options.dtype == "auto" and not plan.quantization
    if not (is_open and plan.fused and plan.device == "cpu" and placement.shortage(models)):
        return None
    # The note leaves out what is free: a plan that changed at every start would be timed anew.
    need = sum(model.needs_bytes for model in models) / 1e9
    note = (
        f"8 bits were taken for lack of memory: with the target in {plan.dtype}, about "
        f"{need:.1f} GB would have to be free."
    )
    plan = replace(plan, quantization=INT8, left_out=(*plan.left_out, note))
    return [PlannedModel(source, plan), *drafts]


def plan_model(
    source: Source | HeadSource,
    options: LoadOptions,
    device: str,
    is_draft: bool,
    shares: tuple[tuple[str, int], ...] = (),
) -> PlannedModel:
    """Starts from the reference back end's plan, and offers the model to the device's back end."""
    if isinstance(source, HeadSource):
        return PlannedModel(source, _plan_head(source, options, device))
    check_architecture(source)
    # `quantize` is for the target alone, and `draft_quantize` for the draft.
    options = options.model_copy(update={"quantize" if is_draft else "draft_quantize": None})
    quantization = _quantization(source, options.quantize)
    dtype = _module_dtype(source, device) if options.dtype == "auto" else options.dtype
    plan = ModelPlan(source.name, device, dtype, "as asked", False, quantization, shares=shares)
    if options.runner != "reference" and shares:
        plan = replace(plan, reason="it is too large for one GPU")
    elif options.runner != "reference":
        plan = devices.backend_of(device).plan(source, plan, options)
    if options.runner == "fused" and not plan.fused:
        raise SpecdecError(
            f"The fused runner cannot run {source.name}: {plan.reason}. Use the reference runner."
        )
    if plan.quantization in BITSANDBYTES.values():
        plan = _with_bitsandbytes(source, plan)
    return PlannedModel(source, plan if plan.fused else linear_layers.planned(source, plan))


def _plan_head(head: HeadSource, options: LoadOptions, device: str) -> ModelPlan:
    """A head's passes are torch's, but on a CPU our kernels multiply its weights."""
    may_fuse = device == "cpu" and options.runner != "reference"
    if may_fuse and devices.backend_of(device).facts()["kernels"]:
        asked = head.stored_dtype if options.dtype == "auto" else options.dtype
        dtype = "bfloat16" if asked == "bfloat16" else "float32"
        reason = f"{head.spec.title} head, its matrices on our kernels"
        rounding = INT8 if options.draft_quantize else None
        return ModelPlan(head.name, device, dtype, reason, True, rounding)
    dtype = _module_dtype(head.target, device) if options.dtype == "auto" else options.dtype
    return ModelPlan(head.name, device, dtype, f"{head.spec.title} head, on torch")


def _over_gpus(models: list[PlannedModel], options: LoadOptions) -> list[PlannedModel]:
    target, *drafts = models
    # Neither bitsandbytes nor the fused runner can run offloaded layers.
    offload = not target.plan.quantization and options.runner != "fused"
    draft_bytes = sum(draft.needs_bytes for draft in drafts)
    shares, home = placement.arrange(target.needs_bytes, draft_bytes, devices.gpus(), offload)
    if any(isinstance(draft.source, HeadSource) for draft in drafts):  # It stays with the target.
        shares, _ = placement.arrange(target.needs_bytes + draft_bytes, 0, devices.gpus(), offload)
        home = shares[0][0]
    spread = shares if len(shares) > 1 else ()
    target = plan_model(target.source, options, shares[0][0], False, spread)
    return [target, *(plan_model(draft.source, options, home, True) for draft in drafts)]


def _without_a_gpu(on_cpu: list[PlannedModel], options: LoadOptions) -> list[PlannedModel]:
    """Takes the CPU, where both lanes write the same text, unless Apple's GPU is known to win."""
    notes = devices.left_out()
    if devices.is_present("mps") and options.runner != "fused":

        def on_mps() -> list[PlannedModel]:  # It may need bitsandbytes where the CPU does not.
            return [plan_model(s, options, "mps", i > 0) for i, (s, _) in enumerate(on_cpu)]

        if apple.has_won([model.plan.name for model in on_cpu], options):
            return on_mps()
        if not on_cpu[0].plan.fused:
            # On the CPU the model may be widened to float32, so it may fit only the GPU.
            if placement.shortage(on_cpu) and not placement.shortage(on_mps()):
                return on_mps()
            notes += (_MPS_LEFT_OUT,)
    return [PlannedModel(source, replace(plan, left_out=notes)) for source, plan in on_cpu]


def _device(source: Source | HeadSource, options: LoadOptions) -> str:
    source = source.target if isinstance(source, HeadSource) else source
    if options.device != "auto":
        return devices.check_device(options.device)
    device = devices.best_device() if source.module is None else str(input_device(source.module))
    has_no_kernels = options.runner == "fused" and not devices.backend_of(device).is_gpu
    return "cpu" if has_no_kernels else device


def _quantization(source: Source, setting: str | None) -> Quantization | None:
    asked, stored = BITSANDBYTES[setting] if setting else None, source.quantization
    if asked and stored not in (None, asked):
        raise SpecdecError(f"{source.name} is already quantised ({stored}). Leave quantize out.")
    return asked or stored


def _with_bitsandbytes(source: Source, plan: ModelPlan) -> ModelPlan:
    """Refuses what bitsandbytes cannot load, and says in the plan that it does the rounding."""
    why = f"{source.name} gets the reference runner ({plan.reason})"
    if not source.quantization:
        if source.module is not None:
            raise SpecdecError(f"{why}, where quantize needs a hub id or a folder.")
        plan = replace(plan, reason=f"{plan.reason}; bitsandbytes quantises it")
    if importlib.util.find_spec("bitsandbytes") is None:
        raise SpecdecError(
            f"{why}, where {plan.quantization} weights need bitsandbytes: pip install bitsandbytes."
        )
    return plan


def _module_dtype(source: Source, device: str) -> str:
    """Returns the dtype in which transformers should run a model when none is asked for."""
    if source.module is not None:
        return source.stored_dtype
    if device == "cpu":  # Half precision is slow on most CPUs, and the lanes' texts could differ.
        return "float32"
    if source.stored_dtype == "bfloat16":
        return devices.backend_of(device).half_dtype(device)
    return source.stored_dtype
