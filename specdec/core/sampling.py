"""Turns logits into a token, with the meaning and the order of transformers' processors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import SpecdecError
from . import noise
from .noise import Purpose

NOT_FINITE = (
    "The target's logits are not finite. In half precision, try dtype float32; "
    "otherwise check its weights and repetition_penalty."
)
_OUT_OF_REACH = 14.0  # A token this many logits below the best wins about once in a million times.
_COLDEST = 1e-30  # In float32, a much lower temperature would round to zero.
_HANDICAP = 0.7  # A guess that the draft's own sampler would cut loses this many logits.


class Logits(Protocol):
    """What a pass returns: a float32 row for each node that it read, as [nodes, vocab].

    A NumPy array will do. A back end may instead keep the rows on its device until one is indexed.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, node: int, /) -> np.ndarray: ...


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
    min_p: float = 0.0

    @property
    def greedy(self) -> bool:
        return self.temperature == 0

    @property
    def floor(self) -> float:
        """Returns min-p as a score: the least that is kept, if the likeliest token has 0."""
        return math.log(self.min_p) if self.min_p else -math.inf

    def needs_q(self, draft_noise: Purpose) -> bool:
        """Whether drafts are checked by the p/q test, rather than by equality."""
        return not self.greedy and draft_noise is Purpose.DRAFT

    def scores(self, logits: np.ndarray, context: Sequence[int]) -> np.ndarray:
        """Returns log-probabilities up to a constant, with -inf for the tokens that are cut.

        When greedy, it returns the logits with only the repetition penalty applied.
        """
        logits = self._penalised(logits, context)
        if self.greedy:
            return logits
        tokens, kept = self._cut(logits)
        if len(kept) == len(logits):
            return kept
        scores = np.full(len(logits), -np.inf)
        scores[tokens] = kept
        return scores

    def choose(self, scores: np.ndarray, position: int, purpose: Purpose) -> Choice:
        """Draws an exact sample from `scores`, by the Gumbel-max trick."""
        if self.greedy:
            return _best(scores)
        tokens = np.flatnonzero(scores > -np.inf)
        best, lead = _best(scores[tokens] + noise.gumbel(self.seed, purpose, position, tokens))
        return Choice(int(tokens[best]), None if lead is None else lead * self.temperature)

    def guesses(
        self, logits: np.ndarray, context: Sequence[int], count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the best tokens under the target's noise, and their logits with that noise.

        Tokens that are cut are included without noise, since the target may keep them.
        """
        logits = self._penalised(logits, context)
        tokens = np.flatnonzero(logits >= logits.max() - _OUT_OF_REACH * max(1, self.temperature))
        standing = logits[tokens].astype(np.float64)
        if not self.greedy:
            is_left = np.zeros(len(logits), bool)
            is_left[self._cut(logits)[0]] = True
            kept = is_left[tokens]
            luck = noise.gumbel(self.seed, Purpose.TARGET, len(context), tokens[kept])
            standing[kept] += self.temperature * luck
            standing[~kept] = np.minimum(standing[~kept], standing[kept].max()) - _HANDICAP
        best = np.argpartition(-standing, min(count, len(tokens)) - 1)[:count]
        best = best[np.lexsort((best, -standing[best]))]
        return tokens[best], standing[best]

    def _penalised(self, logits: np.ndarray, context: Sequence[int]) -> np.ndarray:
        if self.repetition_penalty != 1:
            seen, logits = np.asarray(context), logits.copy()
            old, penalty = logits[seen], self.repetition_penalty
            logits[seen] = np.where(old < 0, old * penalty, old / penalty)
        if not np.isfinite(logits.max()):
            raise SpecdecError(NOT_FINITE)
        return logits

    def _cut(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Applies temperature, top-k, top-p and min-p. Returns the tokens left and their scores."""
        tokens, best = np.arange(len(logits)), logits.max()
        if 0 < self.top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
            logits = logits[tokens]
        with np.errstate(over="ignore"):  # A tiny temperature sends all but the best to -inf.
            if self.top_p < 1:  # Only the tokens of the nucleus are worth the time of float64.
                gaps = np.subtract(logits, best, dtype=np.float32)
                inside = _nucleus(gaps / max(self.temperature, _COLDEST), self.top_p)
                tokens, logits = tokens[inside], logits[inside]
            scores = (logits.astype(np.float64) - best) / self.temperature
        if self.min_p:
            likely = scores >= self.floor
            return tokens[likely], scores[likely]
        return tokens, scores


def probabilities(scores: np.ndarray) -> np.ndarray:
    kept = scores > -np.inf  # These are often few, and exp is slow in float64.
    weights = np.exp(scores - scores.max(), out=np.zeros_like(scores), where=kept.all() or kept)
    return weights / weights.sum()


def _best(scores: np.ndarray) -> Choice:
    best = int(scores.argmax())
    second = max(side.max(initial=-np.inf) for side in (scores[:best], scores[best + 1 :]))
    lead = float(scores[best]) - float(second)
    return Choice(best, lead if np.isfinite(lead) else None)


def _nucleus(scores: np.ndarray, top_p: float) -> np.ndarray:
    """Cuts the least likely while they add up to no more than 1 - top_p, and lists the rest."""
    weights = np.exp(scores)
    total = weights.sum(dtype=np.float64)
    # A token below an even share of the cut mass is sure to be cut, so only the rest are sorted.
    likely = np.flatnonzero(weights >= np.float32((1 - top_p) * total / len(scores)))
    ascending = likely[np.argsort(scores[likely], kind="stable")]
    sums = weights[ascending].cumsum(dtype=np.float64)
    cut = np.searchsorted(sums[:-1] + (total - sums[-1]), (1 - top_p) * total, side="right")
    return np.sort(ascending[cut:])
