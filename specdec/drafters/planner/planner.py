"""Sizes each round's drafts for the most tokens a second.

A draft adds its chance of being kept to the tokens that a round is expected to give. It also takes
time, and that time could have written tokens at the Session's present speed. So every cost has a
*price* in tokens, and a step or a row is bought only if it adds more tokens than its price.
A batch is fast already, and has filled the cheap rows of the pass, so it buys few drafts.
"""

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.sequence import TokenSequence
from ...events import Seconds, Step
from ...methods import Method
from ...settings import MAX_GAMMA
from .costs import MOST_NODES, Costs

_MEMORY = 0.9  # The running averages keep this share of the past in each round.
# A round that was faster or slower than expected corrects the costs of all sizes of pass, since the
# text grows and the machine gets busy. It corrects the cost of its own size a little further.
_COMMON, _OWN, _OWN_MEMORY = 0.3, 0.06, 0.98
# A draft model that seems not to pay is still tried now and then, out of a credit of seconds.
_MOST_CREDIT = 2.0  # The time that the model has saved is credited, up to this many plain passes.
_TRIAL_SHARE = 0.008  # This share of all time is credited too.
_CATCH_UP_SHARE = 0.025  # Up to this share is added for catching up on the tokens that it missed.
_GOOD_GUESS = 0.8  # A good draft model's first guess is kept this often.
_BATCH_MARKUP = 1.15  # Prices are higher in a batch, where a sequence gains less by getting ahead.
_SMALLEST_TREE = 2  # It takes this many drafts to branch.
_USEFUL_ROUNDS = 0.25  # Catching up is repaid over this many rounds for each token that remains.


@dataclass(frozen=True)
class DraftBudget:
    """The limits within which a method drafts."""

    method: Method
    costs: Costs
    depth: int  # of the deepest draft
    nodes: int  # the most drafts of one sequence
    places: int  # the most sequences in a pass
    cheap: int  # A pass of one sequence has room for this many drafts at almost no cost.

    @classmethod
    def of(cls, method: Method, costs: Costs | None, places: int = 1) -> "DraftBudget":
        """A numeric gamma sets a chain's length, but only limits a tree's depth.

        Such a tree gets the cheap rows of a pass, and buys further ones only where they pay.
        """
        gamma = method.gamma
        if costs is None:
            assert gamma != "auto"
            return cls(method, Costs.flat(places * (gamma + 1)), gamma, gamma, places, gamma)
        nodes = min(len(costs.target_pass) - 1, MOST_NODES)
        if gamma == "auto":
            return cls(method, costs, MAX_GAMMA, nodes, places, costs.budget)
        cheap = max(_SMALLEST_TREE, costs.budget)
        return cls(method, costs.with_free(cheap), gamma, nodes, places, cheap)

    @property
    def timed(self) -> bool:
        """Whether the planner corrects the costs by the clock, so that two runs may differ."""
        return self.method.gamma == "auto"


@dataclass
class _Round:
    """What the planner has bought in one round."""

    sequences: Sequence[TokenSequence]
    drafts: int = 0
    drafting: float = 0.0  # the seconds that the draft model should take
    behind: int = 0  # the most tokens that a trial would have had to catch up on


class Planner:
    """Plans for one Session, whose sequences share each pass."""

    def __init__(self, budget: DraftBudget) -> None:
        self._budget = budget
        self._usual = np.array(budget.costs.target_pass)
        self._own = np.ones_like(self._usual)
        self._passes = self._usual * self._own
        self._step, self._opening = budget.costs.draft_step, budget.costs.opening
        # These are running averages of a round's tokens a sequence, and of its cost in passes.
        self._tokens, self._plain_passes = 1 + 1 / budget.places, 1.0
        self._credit = self._passes[0] + self._first_step(0)
        self._round = _Round([])

    def start(self, sequences: Mapping[int, TokenSequence]) -> None:
        """Learns from the last round, and sets this one's prices."""
        last = [sequence.last_round for sequence in self._round.sequences if sequence.last_round]
        if last:
            self._observe(last)
        self._round = _Round(list(sequences.values()))
        passes = self._passes[len(sequences) - 1 :]
        speed = max(1.0, self._tokens / self._plain_passes) * len(sequences) / passes[0]
        speed *= _BATCH_MARKUP if len(sequences) > 1 else 1
        self._pass_prices: list[float] = (speed * passes).tolist()
        self.step_price = speed * self._step
        self.opening_price = speed * self._opening  # A sequence's first step adds this.
        self.row_price = speed * self._budget.costs.draft_token  # of one more row in a step

    @property
    def room(self) -> int:
        """The most drafts that may still join the pass."""
        return len(self._pass_prices) - 1

    def best(self, chances: Sequence[float], steps: int = 0, least: int = 0) -> tuple[float, int]:
        """Returns a round's greatest worth, and the number of drafts that reaches it.

        Drafts are taken in the order of `chances`. The worth is their expected tokens, less the
        price of the pass and of so many steps of the draft model.
        """
        totals = itertools.accumulate(chances, initial=0.0)
        worths = list(map(operator.sub, totals, self._pass_prices))
        least = min(max(least, not self._budget.method.optional), len(worths) - 1)
        size = worths.index(max(worths[least:]), least)
        return worths[size] - (steps * self.step_price if steps else 0.0), size

    def take(self, drafts: int) -> None:
        """Adds this many drafts to the pass."""
        self._round.drafts += drafts
        del self._pass_prices[:drafts]

    def spend(self, steps: int, behind: Sequence[int], opened: int = 0) -> None:
        """Records the model's steps, which are the round's first for `opened` sequences.

        `behind` has the tokens that it catches up on, by sequence.
        """
        token, others = self._budget.costs.draft_token, len(behind) - 1
        batching = others * (token if self._budget.costs.shared_steps else self._step)
        self._round.drafting += steps * (self._step + batching) + sum(behind) * token
        self._round.drafting += opened * self._opening

    def batching_price(self, sequences: int) -> float:
        """Returns what a step for this many sequences costs beyond a step for one."""
        each = self.row_price if self._budget.costs.shared_steps else self.step_price
        return (sequences - 1) * each

    def catch_up_price(self, behind: int, remaining: int) -> float:
        """Returns this round's share of the price of reading the tokens that the model missed.

        The model is usually one token behind, so a step's own price already covers the first.
        """
        return max(0, behind - 1) * self.row_price / max(1.0, _USEFUL_ROUNDS * remaining)

    def takes_trial(self, behind: int, remaining: int) -> bool:
        """Whether to try a step of a model that seems not to pay, and is so many tokens behind."""
        self._round.behind = max(self._round.behind, behind)
        if not self._budget.method.optional:
            return True
        if self._budget.places > 1:  # A trial is pointless if even a good model would not pay.
            hoped, _ = self.best([_GOOD_GUESS], steps=1)
            if hoped - self.catch_up_price(behind, remaining) <= self.best([])[0]:
                return False
        return self._credit >= self._first_step(behind)

    def _observe(self, last: Sequence[Step]) -> None:
        size = len(last) - 1 + self._round.drafts
        plain, spent = self._passes[len(last) - 1], self._passes[size] + self._round.drafting
        tokens = sum(len(step.token_ids) for step in last) / len(last)
        self._tokens = _MEMORY * self._tokens + (1 - _MEMORY) * tokens
        self._plain_passes = _MEMORY * self._plain_passes + (1 - _MEMORY) * spent / plain
        self._fund_trials(last, spent, tokens)
        if self._budget.timed:
            self._correct_costs(last[0].seconds, size)

    def _fund_trials(self, last: Sequence[Step], spent: float, tokens: float) -> None:
        plain, drafting = self._passes[len(last) - 1], self._round.drafting
        kept = (node for step in last for node in step.nodes if node.verdict == "accepted")
        saved = sum(node.source == "model" for node in kept) * plain / len(last)
        credit = self._credit + _TRIAL_SHARE * spent + saved - drafting
        if not drafting:
            credit += min(tokens * self._budget.costs.draft_token, _CATCH_UP_SHARE * spent)
        most = _MOST_CREDIT * plain + self._first_step(self._round.behind + tokens)
        self._credit = min(max(0.0, credit), most)

    def _correct_costs(self, seconds: Seconds, size: int) -> None:
        surprise, drafting = _clipped(seconds.target / self._passes[size]), self._round.drafting
        slower = (_clipped(seconds.draft / drafting) if drafting else surprise) ** _COMMON
        self._step, self._opening = self._step * slower, self._opening * slower
        self._usual *= surprise**_COMMON
        self._own **= _OWN_MEMORY  # Otherwise a size that once seemed slow is never tried again.
        self._own[size] *= surprise**_OWN
        self._passes = self._usual * self._own

    def _first_step(self, behind: float) -> float:
        return self._opening + self._step + behind * self._budget.costs.draft_token


def _clipped(ratio: float) -> float:
    """Limits a correction, since one stall says little about the next round."""
    return min(max(ratio, 0.7), 1.4)
