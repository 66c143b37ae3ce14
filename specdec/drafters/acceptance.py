"""Estimates how likely a guess is to be accepted, and learns as the text is written.

Each kind of guess has a few hypotheses, from useless to perfect, weighed by Bayes' rule. That takes
a handful of tokens, where an average of hits would take dozens. The priors were fitted to SmolLM2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

CHILDREN = 4  # A node has at most this many children.
_AMONG_OTHERS = 0.7  # Where a confident draft errs, one of its next guesses is right this often.
_DRIFT = 0.01  # This is the chance, at each token, that the text has changed its nature.


class Belief:
    def __init__(self, prior: Sequence[float]) -> None:
        self._prior = np.array(prior) / sum(prior)
        self.weights = self._prior

    def score(self, chances: np.ndarray, hit: int | None) -> None:
        """Updates the weights, given which guess was right. `chances` is [hypotheses, guesses]."""
        likelihoods = 1 - chances.sum(1) if hit is None else chances[:, hit]
        weights = self.weights * np.maximum(likelihoods, 1e-6)
        self.weights = weights * ((1 - _DRIFT) / weights.sum()) + _DRIFT * self._prior


class LookupAcceptance:
    """A longer match is right more often. Each hypothesis scales the odds at every length."""

    _BY_LENGTH = np.array([0.16, 0.44, 0.53, 0.57, 0.64, 0.68, 0.72, 0.76])
    _ODDS = np.outer([0.1, 0.5, 1, 2.5, 10], _BY_LENGTH / (1 - _BY_LENGTH))
    _CHANCES = _ODDS / (1 + _ODDS)

    def __init__(self) -> None:
        self._belief = Belief([0.05, 0.3, 0.35, 0.2, 0.1])

    def chance(self, length: int) -> float:
        return float(self._belief.weights @ self._of(length))

    def observe(self, length: int, hit: bool) -> None:
        self._belief.score(self._of(length)[:, None], 0 if hit else None)

    def _of(self, length: int) -> np.ndarray:
        return self._CHANCES[:, min(length, len(self._BY_LENGTH)) - 1]


class Guesses(NamedTuple):
    """What may follow a node that the draft model has read, likeliest first."""

    tokens: list[int]
    chances: list[float]
    by_hypothesis: np.ndarray  # [hypotheses, tokens]
    unaided: np.ndarray  # the same for the model's first two guesses, without lookup's help


class ModelAcceptance:
    """Takes the target's logits to be the draft's with a blur, or sometimes unrelated to them."""

    # A hypothesis has a blur in logits, a share of related tokens, a rate of right first guesses
    # and a prior.
    _BLUR, _RELATED, _FIRST, _PRIOR = np.array(
        [
            (0.02, 0.995, 0.99, 0.02),
            (0.2, 0.995, 0.93, 0.03),
            (0.6, 0.99, 0.82, 0.15),
            (0.9, 0.99, 0.75, 0.38),
            (1.2, 0.97, 0.68, 0.3),
            (1.5, 0.8, 0.5, 0.07),
            (1.0, 0.4, 0.3, 0.02),
            (1.0, 0.005, 0.004, 0.03),
        ]
    ).T
    _MEMORY = 0.9

    def __init__(self, confident: bool = False) -> None:
        """For a `confident` draft, each hypothesis has a twin that takes it at its word."""
        copies = 2 if confident else 1
        self._belief = Belief(self._PRIOR.tolist() * copies)
        usual = np.column_stack([self._FIRST, 0.42 * (self._RELATED - self._FIRST)])
        self._usual = np.tile(usual, (copies, 1))
        self._related = np.tile(self._RELATED, copies)

    def expected(self) -> list[float]:
        """Returns the chances of the first two guesses after a node that has not been read yet."""
        return (self._belief.weights @ self._usual).tolist()

    def rate(
        self,
        tokens: np.ndarray,
        logits: np.ndarray,
        copied: int | None,
        copy_chance: float,
        confidence: float | None = None,
    ) -> Guesses:
        """Rates the draft's best tokens, which come best first, together with lookup's guess."""
        weights = np.exp((logits - logits[0]) / self._BLUR[:, None])
        chances = weights * (self._RELATED / weights.sum(1))[:, None]
        if confidence is not None:
            chances = np.vstack([chances, self._RELATED[:, None] * _trusting(weights, confidence)])
        unaided = chances[:, :2].copy()
        if copied is not None:  # A sound draft has seen the repeat, so lookup helps only the rest.
            if copied not in tokens:
                tokens, chances = np.append(tokens, copied), np.pad(chances, ((0, 0), (0, 1)))
            chances[:, tokens == copied] += ((1 - self._related) * copy_chance)[:, None]
        overall = self._belief.weights @ chances
        best = np.argsort(-overall, kind="stable")[:CHILDREN]
        return Guesses(tokens[best].tolist(), overall[best].tolist(), chances[:, best], unaided)

    def observe(self, guesses: Guesses, token: int) -> None:
        hit = guesses.tokens.index(token) if token in guesses.tokens else None
        self._belief.score(guesses.by_hypothesis, hit)
        self._usual *= self._MEMORY
        self._usual[:, : guesses.unaided.shape[1]] += (1 - self._MEMORY) * guesses.unaided


def _trusting(weights: np.ndarray, confidence: float) -> np.ndarray:
    """Gives the first guess this chance. The others share the rest, and none overtakes it."""
    others = weights[:, 1:] / (weights[:, 1:].sum(1, keepdims=True) + 1e-30)
    others = np.minimum(others * (1 - confidence) * _AMONG_OTHERS, confidence)
    return np.column_stack([np.full(len(weights), confidence), others])


class RankAcceptance:
    """Learns how often each rank of guess is right, for a draft whose logits stay on a device."""

    _FIRST = np.array([0.005, 0.3, 0.5, 0.65, 0.8, 0.9, 0.98])
    _OF_MISSES = np.outer(np.minimum(1, 3 * _FIRST), [0.42, 0.17, 0.1])
    _CHANCES = np.column_stack([_FIRST, (1 - _FIRST)[:, None] * _OF_MISSES])

    def __init__(self) -> None:
        self._belief = Belief([0.04, 0.04, 0.12, 0.3, 0.3, 0.16, 0.04])

    def chances(self) -> list[float]:
        return (self._belief.weights @ self._CHANCES).tolist()

    def observe(self, children: int, hit: int | None) -> None:
        self._belief.score(self._CHANCES[:, :children], hit)
