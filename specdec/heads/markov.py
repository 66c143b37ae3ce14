"""DSpark's two small heads, which let a slot's guess depend on the token that was drawn before."""

import torch
from torch import Tensor

from .specs import BlockSpec
from .weights import HeadWeights


class Markov:
    def __init__(self, spec: BlockSpec, weights: HeadWeights) -> None:
        self._type = spec.markov_type
        self.embed = weights.table("markov_head.markov_w1.weight")  # from the target's ids
        self.logits = weights.linear("markov_head.markov_w2")  # in the head's ids
        if self._type != "vanilla":
            name = "gate_proj" if self._type == "gated" else "joint_proj"
            self._mix = weights.small_linear(f"markov_head.{name}")

    def step(self, previous: Tensor, slots: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the input of `logits`, and the memory for the next slot, which only rnn uses.

        `previous` embeds the preceding tokens, and `slots` is the backbone's output.
        """
        if self._type == "vanilla":
            return previous, memory
        if self._type == "gated":
            return previous * self._mix(torch.cat([slots, previous], dim=1)).sigmoid(), memory
        keep, new, output = self._mix(torch.cat([memory, previous, slots], dim=1)).chunk(3, dim=1)
        return output.tanh(), torch.lerp(new.tanh(), memory, keep.sigmoid())


class Confidence:
    def __init__(self, spec: BlockSpec, weights: HeadWeights) -> None:
        self._score = weights.small_linear("confidence_head.proj")
        self._with_markov = spec.confidence_with_markov

    def __call__(self, slots: Tensor, previous: Tensor | None) -> Tensor:
        if self._with_markov and previous is not None:
            slots = torch.cat([slots, previous], dim=1)
        return self._score(slots)[:, 0].sigmoid()
