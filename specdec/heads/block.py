"""DFlash and DSpark: one pass over the anchor and a row of masks drafts a whole block.

The text reaches the layers only as keys and values, which are made from the target's features.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .layers import Cache, Layer, Rotary
from .markov import Confidence, Markov
from .protocol import Guesses
from .specs import BlockSpec
from .state import State
from .tokens import Tokens
from .weights import HeadWeights


class BlockHead:
    def __init__(self, spec: BlockSpec, weights: HeadWeights) -> None:
        self.spec, self.device = spec, weights.device
        self.tokens = Tokens(spec, weights)
        self.markov = Markov(spec, weights) if spec.markov_rank else None
        self.confidence = Confidence(spec, weights) if spec.has_confidence else None
        self._rotary = Rotary(spec.layers.rope, self.device)
        self._fc, self._context_norm = weights.linear("fc"), weights.norm("hidden_norm")
        self._layers = [Layer(spec.layers, weights, i) for i in range(len(spec.causal))]
        self._norm = weights.norm("norm")
        self.memory_bytes = weights.bytes_read

    def cache_bytes(self, capacity: int) -> int:
        return Cache.size(self.spec.layers, capacity + self.spec.slots)

    def state(self, capacity: int) -> "BlockState":
        return BlockState(self, capacity)

    def store(self, features: Tensor, cache: Cache, start: int) -> None:
        stop = start + len(features)
        cache.reserve(stop)
        context, rotation = self._context_norm(self._fc(features)), self._rotary.span(start, stop)
        for layer in self._layers:
            layer.store(context, rotation, cache, start)

    def fill(self, anchor: int, cache: Cache, start: int) -> Tensor:
        """Returns the backbone's output for every slot of the block that begins at `start`."""
        spec, stop = self.spec, start + self.spec.slots
        cache.reserve(stop)
        ids = self.tokens.ids([anchor, *[spec.mask_token] * (spec.slots - 1)])
        x, rotation = self.tokens.embed(ids) * spec.embedding_scale, self._rotary.span(start, stop)
        kinds = list(zip(spec.layers.windows, spec.causal, strict=True))
        views = {kind: self._view(start, *kind) for kind in set(kinds)}
        for layer, kind in zip(self._layers, kinds, strict=True):
            inputs = layer.input_norm(x)
            layer.store(inputs, rotation, cache, start)
            x = layer.attend(x, inputs, rotation, cache, *views[kind])
        return self._norm(x)

    def logits(self, slots: Tensor) -> Tensor:
        logits, scale, cap = self.tokens.logits(slots), self.spec.logit_scale, self.spec.logit_cap
        if cap:
            return (logits * (scale / cap)).tanh_().mul_(cap)
        return logits if scale == 1 else logits * scale

    def _view(self, start: int, window: int | None, causal: bool) -> tuple[slice, Tensor | None]:
        """Returns the positions that any slot sees, and which of them each one does."""
        stop, fixed = start + self.spec.slots, self.spec.window_from_anchor
        first = 0 if window is None else max(0, start - (window if fixed else window - 1))
        sliding = None if fixed else window
        if not causal and sliding is None:
            return slice(first, stop), None
        positions = torch.arange(first, stop, device=self.device)
        behind = positions[start - first :, None] - positions  # [slots, seen]
        mask = behind.abs() < (sliding or stop)
        return slice(first, stop), mask & (behind >= 0) if causal else mask


class BlockState(State):
    _head: BlockHead

    def __init__(self, head: BlockHead, capacity: int) -> None:
        super().__init__()
        self._head = head
        self._cache = Cache(head.spec.layers, capacity + head.spec.slots, head.device)

    def _read(self, tokens: Sequence[int], features: Tensor) -> None:
        self._head.store(features, self._cache, self.length)

    def _begin(self, anchor: int, depth: int) -> Guesses:
        head, spec = self._head, self._head.spec
        slots = head.fill(anchor, self._cache, self.length)
        first = spec.slots - (spec.block or 0)
        self._slots = slots[first : first + depth]  # by depth, as are the logits
        self._logits = head.logits(self._slots)
        memory = slots.new_zeros(1, spec.markov_rank)
        if head.markov and first:  # In training, the recurrence runs over the idle slot too.
            previous = head.markov.embed(head.tokens.ids([anchor]))
            _, memory = head.markov.step(previous, slots[:1], memory)
        self._memories: list[Tensor] = []  # by node
        return self._guess([anchor], [0], [memory[0]])

    def _extend(self, tokens: Sequence[int], lineages: list[list[int]]) -> Guesses:
        memories = [self._memories[line[-2]] for line in lineages] if self._head.markov else []
        return self._guess(tokens, [len(line) - 1 for line in lineages], memories)

    def _guess(self, tokens: Sequence[int], depths: list[int], memories: list[Tensor]) -> Guesses:
        head, rows, previous = self._head, self._head.tokens.ids(depths), None
        logits, slots = self._logits.index_select(0, rows), self._slots.index_select(0, rows)
        if head.markov:
            previous = head.markov.embed(head.tokens.ids(tokens))
            mixed, memory = head.markov.step(previous, slots, torch.stack(memories))
            self._memories.extend(memory)
            logits += head.markov.logits(mixed)
        confidence = head.confidence(slots, previous) if head.confidence else None
        return Guesses(head.tokens.widened(logits), confidence)
