"""From logits to a token, with the meaning and order of transformers' processors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import SpecdecError
from . import noise
from .noise import Purpose

NOT_FINITE = (
    "The target's logits are not finite. In half precision, try dtype float32; "
    "otherwise check its weights and repetition_penalty."
)


class Choice(NamedTuple):
    token: int
    margin: float | None = None  # how far its logit could fall before another token won


@dataclass(frozen=True)
class Sampler:
    seed: int
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    def needs_q(self, draft_noise: Purpose) -> bool:
        """Whether drafts are checked by the p/q test, rather than by equality."""
        return not self.greedy and draft_noise is Purpose.DRAFT

    def scores(self, logits: np.ndarray, context: Sequence[int]) -> np.ndarray:
        """Log-probabilities but for a constant, -inf where cut off. Greedy: the logits."""
        if self.repetition_penalty != 1:
            seen, logits = np.asarray(context), logits.copy()
            old, penalty = logits[seen], self.repetition_penalty
            logits[seen] = np.where(old < 0, old * penalty, old / penalty)
        top = logits.max()
        if not np.isfinite(top):
            raise SpecdecError(NOT_FINITE)
        if self.greedy:
            return logits
        with np.errstate(over="ignore"):  # a tiny temperature sends all but the best to -inf
            scores = (logits.astype(np.float64) - top) / self.temperature
        if 0 < self.top_k < len(scores):
            scores[logits < np.partition(logits, -self.top_k)[-self.top_k]] = -np.inf
        if self.top_p < 1:
            _keep_nucleus(scores, self.top_p)
        return scores

    def choose(self, scores: np.ndarray, position: int, purpose: Purpose) -> Choice:
        """An exact sample from `scores`, by the Gumbel-max trick."""
        if self.greedy:
            return _best(scores)
        tokens = np.flatnonzero(scores > -np.inf)
        best, lead = _best(scores[tokens] + noise.gumbel(self.seed, purpose, position, tokens))
        return Choice(int(tokens[best]), None if lead is None else lead * self.temperature)

    def rank(
        self, scores: np.ndarray, position: int, purpose: Purpose, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The token that `choose` would take and its runners-up, with their standing in logits."""
        if self.greedy:
            best = _highest(scores, count)
            return best, scores[best]
        tokens = np.flatnonzero(scores > -np.inf)
        perturbed = scores[tokens] + noise.gumbel(self.seed, purpose, position, tokens)
        best = _highest(perturbed, count)
        return tokens[best], perturbed[best] * self.temperature


def probabilities(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def _best(scores: np.ndarray) -> Choice:
    best = int(scores.argmax())
    second = max(side.max(initial=-np.inf) for side in (scores[:best], scores[best + 1 :]))
    lead = float(scores[best]) - float(second)
    return Choice(best, lead if np.isfinite(lead) else None)


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of so many of the highest scores, best first."""
    places = (
        np.argpartition(scores, -count)[-count:] if count < len(scores) else np.arange(len(scores))
    )
    return places[np.lexsort((places, -scores[places]))]


def _keep_nucleus(scores: np.ndarray, top_p: float) -> None:
    """Cut the least likely tokens while they add up to no more than 1 - top_p."""
    ascending = np.sort(scores[scores > -np.inf])
    cut = int(np.searchsorted(probabilities(ascending).cumsum()[:-1], 1 - top_p, side="right"))
    lowest_kept = ascending[cut]
    ties_to_cut = cut - int(np.searchsorted(ascending, lowest_kept))
    scores[scores < lowest_kept] = -np.inf
    scores[np.flatnonzero(scores == lowest_kept)[:ties_to_cut]] = -np.inf
