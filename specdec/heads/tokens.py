"""The two ends of a head: from the target's ids to vectors, and from vectors to its logits."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .protocol import HeadSpec
from .specs import EMBEDDING, OUTPUT
from .weights import HeadWeights


class Tokens:
    """Uses the target's tables, unless the head has trained or reduced ones of its own."""

    def __init__(self, spec: HeadSpec, weights: HeadWeights) -> None:
        tables, own = weights.tables, spec.shapes()
        self._device, self._vocab_size = tables.device, spec.vocab_size
        self.embed = lambda ids: tables.embed(ids).float()
        self.logits = lambda hidden: tables.logits(hidden.to(tables.dtype))  # in the head's ids
        if EMBEDDING in own:
            self.embed = weights.table(EMBEDDING)
        self._targets = _targets(spec, weights) if spec.draft_vocab_size < spec.vocab_size else None
        borrowable = self._targets is None and own["norm.weight"] == (spec.tap_width,)
        if OUTPUT in own and (weights.stores(OUTPUT) or not borrowable):
            self.logits = weights.linear("lm_head")

    def ids(self, tokens: Sequence[int]) -> Tensor:
        return torch.tensor(tokens, dtype=torch.long, device=self._device)

    def widened(self, logits: Tensor) -> Tensor:
        """Moves logits from the head's ids to the target's."""
        if self._targets is None:
            return logits
        whole = logits.new_full((len(logits), self._vocab_size), -math.inf)
        return whole.index_copy_(1, self._targets, logits)


def _targets(spec: HeadSpec, weights: HeadWeights) -> Tensor:
    """Returns the target's id for each of the head's. `d2t` holds offsets, not ids."""
    count = spec.draft_vocab_size
    targets = torch.arange(count) + weights.read("d2t", (count,)).long().cpu()
    if targets.min() < 0 or targets.max() >= spec.vocab_size or len(targets.unique()) < count:
        raise weights.unfit("d2t does not lead to different tokens of the target")
    return targets.to(weights.device)
