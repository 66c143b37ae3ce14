"""Does the work of core/sampling.py and core/noise.py in torch, for many rows and inside a graph.

No row's token depends on the number of rows, since maxima and integer sums ignore their order.

Work over the vocabulary is in float32, as in transformers: consumer cards run float64 at 1/64 of
that speed. So a token may differ from the host's where two are within float32's rounding.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...core import noise
from ...core.sampling import Sampler
from .workspace import Workspace

_UNITS = 2.0**40  # This is the likeliest token's weight. 8 million such weights fit in 63 bits.
_COLDEST, _HOTTEST = 1e-30, 1e30  # Temperatures beyond these act alike, and overflow float32.
_DRAWS = 2**52  # A uniform number takes one of this many values.


def variant(sampler: Sampler) -> tuple[bool, bool, bool, bool]:
    """Returns all that a graph depends on: whether it is greedy, sorts, has min-p and penalises."""
    sorts = not sampler.greedy and (sampler.top_k > 0 or sampler.top_p < 1)
    has_floor = not sampler.greedy and sampler.min_p > 0
    return sampler.greedy, sorts, has_floor, sampler.repetition_penalty != 1


class DeviceSampler:
    """Its numbers lie in static buffers, so a graph serves every sampler of the same `variant`."""

    def __init__(self, sampler: Sampler, text: Sequence[int], workspace: Workspace) -> None:
        self.greedy, self._sorts, self._has_floor, self.penalises = variant(sampler)
        if self.penalises or not self.greedy:
            top_k = min(sampler.top_k or 2**31, 2**31)
            temperature = min(max(sampler.temperature, _COLDEST), _HOTTEST)
            numbers = temperature, top_k, sampler.top_p, sampler.floor, sampler.repetition_penalty
            on_device = workspace.upload("sampler", np.array(numbers, np.float64)).unbind()
            self._temperature, self._top_k, self._top_p, self._floor, self._penalty = on_device
        if self.penalises:
            padded = np.pad(np.array(text, np.int64), (0, workspace.slots - len(text)), "edge")
            self._text = workspace.upload("text", padded)

    def scores(self, logits: Tensor, branches: Tensor) -> Tensor:
        """Mirrors `Sampler.scores`. A row's context is the text and its row of `branches`."""
        if self.penalises:
            seen = torch.zeros_like(logits, dtype=torch.bool).index_fill_(1, self._text, True)
            penalty = self._penalty.float()
            lowered = torch.where(logits < 0, logits * penalty, logits / penalty)
            logits = torch.where(seen.scatter_(1, branches, True), lowered, logits)
        if self.greedy:
            return logits
        scores = (logits - logits.amax(1, keepdim=True)) / self._temperature.float()
        if self._sorts:
            scores.masked_fill_(self._cut(logits, scores), -torch.inf)
        if self._has_floor:
            scores.masked_fill_(scores < self._floor.float(), -torch.inf)
        return scores

    def perturbed(self, scores: Tensor, keys: Tensor) -> Tensor:
        """Returns scores whose argmax is a sample. `keys` has a key a row, from `noise.keys`."""
        if self.greedy:
            return scores
        tokens = torch.arange(scores.shape[1], device=scores.device)
        return scores + gumbel(keys[:, None], tokens)

    def choose(self, scores: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each row's token and margin. The margin is NaN if the logits are not finite."""
        perturbed = self.perturbed(scores, keys)
        best, tokens = perturbed.max(1)
        second = perturbed.scatter(1, tokens[:, None], -torch.inf).amax(1)
        margins = best.double() - second + 0 * best
        return tokens, margins if self.greedy else margins * self._temperature

    def _cut(self, logits: Tensor, scores: Tensor) -> Tensor:
        """Marks the tokens that top-k, and then top-p, leave out."""
        ascending, order = logits.sort(dim=1, stable=True)
        kth = (logits.shape[1] - self._top_k).clamp(min=0).long()
        cut = ascending < ascending.index_select(1, kth[None])
        weights = (scores.gather(1, order).exp_() * _UNITS).long().masked_fill_(cut, 0)
        sums = weights.flatten().cumsum(0).view_as(weights)  # One long row scans far faster.
        sums = sums - (sums[:, :1] - weights[:, :1])
        total = sums[:, -1:]
        cut |= (sums <= ((1 - self._top_p) * total).long()) & (sums < total) & (self._top_p < 1)
        return torch.empty_like(cut).scatter_(1, order, cut)


def uniform(keys: Tensor, tokens: Tensor) -> Tensor:
    """Returns the very numbers of `noise.uniform`, in float64."""
    return (_draws(keys, tokens).double() + 0.5) / _DRAWS


def gumbel(keys: Tensor, tokens: Tensor) -> Tensor:
    """Returns `noise.gumbel` in float32, without losing its tails.

    A rare token wins by a uniform number so near 1 that float32 would round it there. So each
    number is held as its distance from the nearer end.
    """
    draws = _draws(keys, tokens)
    distance = (torch.minimum(draws, _DRAWS - 1 - draws).float() + 0.5) / _DRAWS
    log_uniform = torch.where(draws < _DRAWS // 2, distance.log(), distance.neg().log1p())
    return log_uniform.neg_().log_().neg_()


def _draws(keys: Tensor, tokens: Tensor) -> Tensor:
    """Hashes in signed integers, which wrap as the unsigned ones that torch lacks would."""
    bits = keys + tokens * _signed(noise.GOLDEN)
    for shift, factor in noise.MIXING:
        bits ^= _shifted(bits, shift)
        bits *= _signed(factor)
    return _shifted(bits, 12)


def _shifted(bits: Tensor, places: int) -> Tensor:
    return (bits >> places) & (2 ** (64 - places) - 1)


def _signed(number: int) -> int:
    return number - 2**64 if number >= 2**63 else number
