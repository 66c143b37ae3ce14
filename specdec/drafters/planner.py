"""Sizes each round's draft for the most tokens a second.

A draft adds its chance of being kept to a round's expected tokens. Seconds are priced in tokens, at
the speed that the text is reaching: a step or a row is bought only if it adds more than it costs.
"""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..events import Seconds, Step
from ..methods import Method
from ..settings import MAX_GAMMA
from .costs import Costs

_MEMORY = 0.9  # of earlier rounds, each round
_FIRST_SPEEDUP = 2.0
# How far a round's time moves the costs: of all sizes, as the text grows or the machine gets busy,
# and of its own size alone.
_COMMON, _OWN, _OWN_MEMORY = 0.3, 0.06, 0.98
# A draft model that does not seem to pay is tried out of a credit: the seconds that it has saved,
# up to so many plain passes, and this share of all time. Up to the next share, its catching up on
# the text is paid too.
_MOST_CREDIT, _TRIAL_SHARE, _CATCH_UP_SHARE = 2.0, 0.008, 0.025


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
        self._usual = np.array(scope.costs.target_pass)
        self._own = np.ones_like(self._usual)
        self._passes = self._usual * self._own
        self._step = scope.costs.draft_step
        self._tokens, self._plain_passes = _FIRST_SPEEDUP, 1.0  # of a usual round
        self._credit = self._passes[0] + self._step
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

    def could_repay_row(self, tokens: float) -> bool:
        """Of a step that is taken anyway."""
        return tokens > self._row_price

    def takes_trial(self, unread: int) -> bool:
        """Whether to spend a step, of so many tokens, on a model that does not seem to pay."""
        return not self.scope.optional or self._credit >= self._first_step(unread)

    def observe(self, last: Step, drafts: int, steps: int, unread: int) -> None:
        """A round checked so many drafts, after steps of which the first read `unread` tokens."""
        if not self.scope.timed:
            return
        plain = self._passes[0]
        drafting = self._first_step(unread) + (steps - 1) * self._step if steps else 0.0
        spent = self._passes[drafts] + drafting
        self._tokens = _MEMORY * self._tokens + (1 - _MEMORY) * len(last.token_ids)
        self._plain_passes = _MEMORY * self._plain_passes + (1 - _MEMORY) * spent / plain
        self._fund_trials(last, spent, drafting, unread)
        self._correct_costs(last.seconds, drafts, drafting)
        self._price()

    def _fund_trials(self, last: Step, spent: float, drafting: float, unread: int) -> None:
        plain, tokens = self._passes[0], len(last.token_ids)
        hits = sum(node.verdict == "accepted" and node.source == "model" for node in last.nodes)
        credit = self._credit + _TRIAL_SHARE * spent + hits * plain - drafting
        if not drafting:
            credit += min(tokens * self.scope.costs.draft_token, _CATCH_UP_SHARE * spent)
        most = _MOST_CREDIT * plain + self._first_step(unread + tokens)
        self._credit = min(max(0.0, credit), most)

    def _correct_costs(self, seconds: Seconds, drafts: int, drafting: float) -> None:
        surprise = _clipped(seconds.target / self._passes[drafts])
        self._step *= (_clipped(seconds.draft / drafting) if drafting else surprise) ** _COMMON
        self._usual *= surprise**_COMMON
        self._own **= _OWN_MEMORY  # or a size that once seemed dear would never be tried again
        self._own[drafts] *= surprise**_OWN
        self._passes = self._usual * self._own

    def _first_step(self, unread: int) -> float:
        return self._step + max(0, unread - 1) * self.scope.costs.draft_token

    def _price(self) -> None:
        speed = max(1.0, self._tokens / self._plain_passes) / self._passes[0]
        self._pass_prices: list[float] = (speed * self._passes).tolist()
        self._step_price = speed * self._step
        self._row_price = speed * self.scope.costs.draft_token


def _clipped(ratio: float) -> float:
    """One stall says little about the next round."""
    return min(max(ratio, 0.7), 1.4)
