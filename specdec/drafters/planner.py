"""Sizes each round's draft for the most tokens a second.

A draft adds its chance of being kept to a round's expected tokens. Seconds are priced in tokens, at
the speed that the text is reaching: a step or a row is bought only if it adds more than it costs.
"""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..events import Step
from ..methods import Method
from ..settings import MAX_GAMMA
from .costs import Costs

_MEMORY = 0.9  # of earlier rounds, each round
_FIRST_SPEEDUP = 1.5
# How far a round's time moves the costs: of all sizes, as the text grows or the machine gets busy,
# and of its own size alone.
_COMMON, _OWN = 0.3, 0.06
# A draft model that does not pay is tried again with these shares of all time and of time saved.
_TRIAL_SHARE, _TRIAL_SHARE_OF_SAVINGS = 0.01, 0.1


@dataclass(frozen=True)
class Scope:
    """What a method lets the planner choose from."""

    costs: Costs
    depth: int
    branches: bool  # whether a node may have several children
    copies: bool  # whether lookup guesses
    optional: bool  # whether a round may go without a draft
    timed: bool  # whether the costs are seconds, which the rounds then correct

    @classmethod
    def of(cls, method: Method, costs: Costs | None, takes_trees: bool) -> "Scope":
        name, gamma = method
        branches, copies = name in ("auto", "tree") and takes_trees, name in ("auto", "lookup")
        if gamma == "auto":
            assert costs is not None
            return cls(costs, MAX_GAMMA, branches, copies, optional=name == "auto", timed=True)
        nodes = max(gamma + 1, costs.budget) if costs else gamma
        return cls(Costs.flat(nodes), gamma, branches, copies, optional=False, timed=False)

    @property
    def nodes(self) -> int:
        return len(self.costs.target_pass) - 1


class Planner:
    """For one text."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._passes = np.array(scope.costs.target_pass)
        self._step = scope.costs.draft_step
        self._tokens, self._plain_passes = _FIRST_SPEEDUP, 1.0  # of a usual round
        self._credit: float | None = None  # seconds for trials; the first is free
        self._price()

    def best(self, chances: Sequence[float], steps: int = 0, least: int = 0) -> tuple[float, int]:
        """The greatest worth of a round with the first so many of these drafts, and how many."""
        totals = itertools.accumulate(chances, initial=0.0)
        worths = list(map(operator.sub, totals, self._pass_prices))
        least = min(max(least, not self.scope.optional), len(worths) - 1)
        size = worths.index(max(worths[least:]), least)
        return worths[size] - (steps * self._step_price if steps else 0.0), size

    def could_repay_step(self, tokens: float) -> bool:
        return tokens > self._step_price

    def owes_trial(self, unread: int) -> bool:
        """Whether to take a step that does not seem to pay, and reads so many tokens."""
        if not self.scope.optional or self._credit is None:
            return True
        return self._credit >= self._trial(unread)

    def observe(self, last: Step, drafts: int, steps: int, unread: int) -> None:
        """A round checked so many drafts, after steps of which the first read `unread` tokens."""
        if not self.scope.timed:
            return
        seconds, tokens = last.seconds, len(last.token_ids)
        spent = self._passes[drafts] + (steps * self._step if steps else 0.0)
        plain = self._passes[0]
        self._tokens = _MEMORY * self._tokens + (1 - _MEMORY) * tokens
        self._plain_passes = _MEMORY * self._plain_passes + (1 - _MEMORY) * spent / plain
        earned = _TRIAL_SHARE * plain + _TRIAL_SHARE_OF_SAVINGS * max(0, tokens * plain - spent)
        credit = self._credit or 0.0
        self._credit = earned + (max(0.0, credit - self._trial(unread)) if steps else credit)

        surprise = _clipped(seconds.target / self._passes[drafts])
        self._passes *= surprise**_COMMON
        self._passes[drafts] *= surprise**_OWN
        self._passes[:drafts] = np.minimum(self._passes[:drafts], self._passes[drafts])
        self._passes[drafts:] = np.maximum(self._passes[drafts:], self._passes[drafts])
        if steps:
            expected = self._trial(unread) + (steps - 1) * self._step
            self._step *= _clipped(seconds.draft / expected) ** _COMMON
        else:
            self._step *= surprise**_COMMON
        self._price()

    def _trial(self, unread: int) -> float:
        return self._step + max(0, unread - 1) * self.scope.costs.draft_token

    def _price(self) -> None:
        speed = max(1.0, self._tokens / self._plain_passes) / self._passes[0]
        self._pass_prices: list[float] = (speed * self._passes).tolist()
        self._step_price = speed * self._step


def _clipped(ratio: float) -> float:
    """One stall says little about the next round."""
    return min(max(ratio, 0.7), 1.4)
