"""A back end is a folder here whose `backend.py` sets `BACKEND` to an instance of `Backend`."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import torch

from ..core.tree import Tree
from ..events import Report
from ..settings import LoadOptions
from . import memory, processor
from .model import MakeLinear, Model, Weights
from .plan import ModelPlan
from .tables import torch_linear


class Backend(Protocol):
    """Describes its devices and runs models on them. The defaults suit the host's memory."""

    kind: str  # It owns the device of this name, and those named `kind:N`.
    is_gpu: bool = False  # Device auto prefers a GPU, and may spread a model over several.
    has_self_check: bool = False  # If so, `warm_up` tests each part and leaves out those that fail.
    packages: tuple[str, ...] = ()  # The doctor and the benchmark report their versions.

    def devices(self) -> list[str]:
        """Returns those of its devices that work on this machine."""
        return [self.kind]

    def left_out(self) -> tuple[str, ...]:
        """Returns a sentence on each device that is present but cannot be used."""
        return ()

    def facts(self) -> dict[str, Any]:
        """Returns its entries in the `hardware` part of the doctor's JSON."""
        return {}

    def versions(self) -> dict[str, str | None]:
        """Returns the versions of what it needs apart from its `packages`."""
        return {}

    def device_name(self, device: str) -> str:
        return f"{processor.name()}, {device}"

    def half_dtype(self, device: str) -> str:
        return "bfloat16"

    def free_bytes(self, device: str) -> int:
        return memory.free_on_host()

    def memory_growth(self, device: str, work: Callable[[], object]) -> int:
        """Returns the most bytes in use during `work`, beyond those in use before it."""
        return memory.growth_on_host(work)

    def bandwidth(self, device: str) -> float | None:
        """Measures how many bytes a second the device's memory gives, if it has a way to."""
        return None

    def start(self, device: str) -> None:
        """Prepares the device before a pair's first pass, whichever back end runs the pair."""
        return None

    def plan(self, weights: Weights, plan: ModelPlan, options: LoadOptions) -> ModelPlan:
        """Turns the reference back end's plan into a `fused` one, or gives it a reason why not."""

    def load(self, weights: Weights, plan: ModelPlan, report: Report) -> Model:
        """Puts the weights on their device. It runs nothing, since ZeroGPU has no card yet."""

    def linear_maker(self, device: str, dtype: torch.dtype, quantize: bool) -> MakeLinear:
        """Returns what makes a head's linear maps, whose inputs and outputs have this dtype.

        `quantize` allows it to round the weights to 8 bits, if it has kernels for those.
        """
        return functools.partial(torch_linear, torch.device(device), dtype)

    def precompile(self, model: Model, plan: ModelPlan) -> None:
        """Does the part of `warm_up` that needs no device."""
        return None

    def warm_up(self, model: Model, plan: ModelPlan, report: Report) -> tuple[Model, ModelPlan]:
        """Returns a model that is ready to be timed, and the plan by which it really runs."""
        report("Warming up", None)
        model.runner(1, 1).extend({0: Tree.chain([0])})
        return model, plan
