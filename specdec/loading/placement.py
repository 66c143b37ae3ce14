"""Works out how much memory a pair needs, whether it fits, and which GPUs should hold it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..backends import devices
from ..backends.model import Model
from ..backends.plan import ModelPlan
from ..backends.reference import hybrids, linear_layers
from ..errors import SpecdecError
from ..events import Report
from .head_source import HeadSource, weight_bytes
from .source import Source

_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}
_HEADROOM = 1.15  # This leaves room for caches and activations.
TO_TRY_ANYWAY = "To try it anyway, set check_memory to false (--no-check-memory)."


class PlannedModel(NamedTuple):
    source: Source | HeadSource
    plan: ModelPlan

    @property
    def model(self) -> Source:
        """Returns the source where it cannot be a head's, as a target's cannot."""
        assert isinstance(self.source, Source)
        return self.source

    @property
    def needs_bytes(self) -> int:
        """Estimates the memory that loading and running it would take."""
        if isinstance(self.source, HeadSource):
            return int(weight_bytes(self.source.spec, self.plan) * _HEADROOM)
        if self.source.module is not None:
            return 0
        return self._with_headroom + hybrids.snapshot_bytes(self.source.config, self.plan.dtype)

    @property
    def _with_headroom(self) -> int:
        source, plan = self.model, self.plan
        if not plan.quantization:
            spared = linear_layers.bytes_spared(source, plan)
            return int((source.parameters * _BYTES[plan.dtype] - spared) * _HEADROOM)
        # The embeddings and the output layer are kept finer. Parts of a bit are for the scales.
        has_4_bits = plan.quantization.bits == 4
        if plan.has_our_rounding:
            layer_bits, end_bits = 4.25 if has_4_bits else 8.25, 8.25
        else:
            layer_bits, end_bits = 4.5 if has_4_bits else 8, 8 * _BYTES[plan.dtype]
        ends = source.skeleton.get_input_embeddings(), source.skeleton.get_output_embeddings()
        at_ends = sum(weight.numel() for weight in {end.weight for end in ends})
        bits = (source.parameters - at_ends) * layer_bits + at_ends * end_bits
        return int(bits / 8 * _HEADROOM)

    @property
    def could_shrink(self) -> bool:
        """Says whether quantize 4bit would make it smaller."""
        rounding = self.plan.quantization
        return not self.model.quantization and (rounding is None or rounding.bits != 4)

    def load(self, report: Report) -> Model:
        return devices.backend_for(self.plan).load(self.model, self.plan, report)


def check_memory(models: Sequence[PlannedModel]) -> None:
    if lack := shortage(models):
        names, target = " with ".join(model.plan.name for model in models), models[0].plan
        is_wide = (target.linear_dtype or target.precision) == "float32"
        halve = ", set dtype to bfloat16" if is_wide else ""
        round_off = ", set quantize to 4bit" if models[0].could_shrink else ""
        raise SpecdecError(
            f"{names} {lack}. Pick a smaller pair{halve}{round_off} or close other programs. "
            f"{TO_TRY_ANYWAY}"
        )


def shortage(models: Sequence[PlannedModel]) -> str | None:
    """If the models do not fit, returns the words that say so, to follow their name."""
    for _, plan in models:
        size = sum(model.needs_bytes for model in models if model.plan.devices == plan.devices)
        if not size:
            continue
        shared = sum(share for _, share in plan.shares) * _HEADROOM
        if size > (free := shared if plan.shares else devices.free_bytes(plan.device)):
            needed = f"needs about {size / 1e9:.1f} GB on {plan.location}"
            return f"{needed}, but {free / 1e9:.1f} GB is free"
    return None


def arrange(
    target: int, draft: int, gpus: Sequence[str], offload: bool
) -> tuple[tuple[tuple[str, int], ...], str]:
    """From the bytes that each model needs, returns the target's shares and the draft's device.

    The target has first choice, since both lanes wait for it. If it may `offload`, what the GPUs
    cannot hold stays in the CPU's memory. The shares may still be too small.
    """
    free = {}
    for gpu in gpus:  # Asking takes memory on that GPU, so this stops at the first that will do.
        free[gpu] = devices.free_bytes(gpu)
        if target + draft <= free[gpu]:
            return ((gpu, target),), gpu
    largest = max(free, key=free.__getitem__)
    whole = target <= free[largest]
    homes = [gpu for gpu in gpus if draft <= free[gpu] and not (whole and gpu == largest)]
    home = homes[-1] if homes else "cpu"
    if whole:
        return ((largest, target),), home
    room = free | {"cpu": devices.free_bytes("cpu")}
    room[home] -= draft
    if not offload or target <= sum(room[gpu] for gpu in gpus):
        del room["cpu"]
    return tuple((device, int(size / _HEADROOM)) for device, size in room.items()), home
