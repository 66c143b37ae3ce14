"""A plan says how one model is run. Code reads its fields, and all text is made from them."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any


@dataclass(frozen=True)
class Quantization:
    method: str  # This is transformers' `quant_method`, or "specdec" for our own.
    bits: int | None = None

    @property
    def is_ours(self) -> bool:
        return self.method == "specdec"

    def __str__(self) -> str:
        """Recordings hold these names: int8 and int4 are ours, and 8bit and 4bit bitsandbytes'."""
        if self in BITSANDBYTES.values():
            return f"{self.bits}bit"
        if self.is_ours:
            return f"int{self.bits}"
        return f"{self.method} {self.bits}bit" if self.bits else self.method


# Both tables are by the value of the setting `quantize`.
OURS = {f"{bits}bit": Quantization("specdec", bits) for bits in (8, 4)}
BITSANDBYTES = {f"{bits}bit": Quantization("bitsandbytes", bits) for bits in (8, 4)}
INT8 = OURS["8bit"]


@dataclass(frozen=True)
class ModelPlan:
    name: str
    device: str  # It takes the inputs, even if the model is spread over several.
    dtype: str
    reason: str  # It tells users why this runner was chosen.
    fused: bool = False  # If so, the device's back end runs it, and otherwise the reference one.
    quantization: Quantization | None = None
    fixed_order: bool = False  # If so, its sums have one order, however many rows a pass has.
    shares: tuple[tuple[str, int], ...] = ()  # A spread model may take these bytes of each device.
    left_out: tuple[str, ...] = ()  # Each tells users of a part that is missing or has failed.
    # If it is set, the reference runner gives our CPU kernel its large weights, kept in this dtype.
    linear_dtype: str | None = None

    @property
    def devices(self) -> list[str]:
        return [device for device, _ in self.shares] or [self.device]

    @property
    def repeatable(self) -> bool:
        """Says whether a position's best token is the same however many rows its pass has."""
        return self.fixed_order or (self.dtype == "float32" and not self.quantization)

    @property
    def has_our_rounding(self) -> bool:
        """Says whether the weights are quantised in a way that only our kernels read."""
        return self.quantization is not None and self.quantization.is_ours

    @property
    def runner(self) -> str:
        return "fused" if self.fused else "reference"

    @property
    def precision(self) -> str:
        return str(self.quantization or self.dtype)

    @property
    def location(self) -> str:
        return ", ".join(self.devices)

    @property
    def explanation(self) -> str:
        kernel = f"; our kernel runs its linear layers on {self.linear_dtype} weights"
        return self.reason + (kernel if self.linear_dtype else "")

    def as_data(self) -> dict[str, Any]:
        """Returns the plan as a recording holds it."""
        kept = "name", "runner", "reason", "dtype", "fixed_order", "shares", "left_out"
        data = {key: getattr(self, key) for key in kept} | {"device": self.location}
        data["reason"] = self.explanation
        return data | {"quantize": self.precision if self.quantization else None}

    def __str__(self) -> str:
        name, why = PurePath(self.name).name, self.explanation
        return f"{name}: {self.precision} on {self.location}, {self.runner} runner ({why})"
