"""Says how likely a few tokens were, without building a whole distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .sampling import Logits, Sampler

_FAINTEST = -80.0  # Lower logits add nothing to a sum, and their exp would be a slow denormal.


class Question(NamedTuple):
    """Asks about some of the tokens that could follow a node."""

    logits: Logits
    node: int
    context: Sequence[int]
    tokens: list[int]


# For each token of a Question, its log-probability as the model gave it and as the sampler left it.
Answer = list[tuple[float, float]]


def answer(question: Question, sampler: Sampler) -> Answer:
    row, tokens = question.logits[question.node], question.tokens
    scores, raw = sampler.scores(row, question.context), _log_softmax(row, tokens)
    return list(zip(raw, raw if scores is row else _log_softmax(scores, tokens), strict=True))


def _log_softmax(scores: np.ndarray, tokens: list[int]) -> list[float]:
    best = scores.max()
    weights = np.maximum(scores - best, _FAINTEST).astype(np.float32, copy=False)
    return (scores[tokens] - best - np.log(np.exp(weights, out=weights).sum())).tolist()
