"""What a draft step and a pass of the target cost on this machine."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from ...backends.model import Model
from ...core.interfaces import Runner
from ...core.tree import Tree
from ...events import Report
from .head_costs import HeadSeconds

MOST_NODES = 31  # One sequence has at most this many drafts in a pass.
_WIDEST = 128  # No pass of more rows is ever timed.
_SWEEPS = 3
_TOO_DEAR = 3.0  # Once a size costs this many plain passes, larger ones are timed only once.
_NEARLY_FREE = 1.25  # A pass is nearly free if it costs at most this times one with one draft.
_EVEN = 1.08  # Between two sizes whose costs differ by less than this, no other is timed.
_BY_THE_ROW = 1.6  # Once doubling the rows multiplies the cost by this, each row is paid in full.
_CAUGHT_UP = 16  # The draft is timed on this many tokens, as when it catches up.
_TIMING = "Timing this machine, to size the drafts"


@dataclass(frozen=True)
class Costs:
    """All costs are in seconds."""

    target_pass: tuple[float, ...]  # The entry at index n is for a pass of n + 1 rows.
    draft_step: float = math.inf
    draft_token: float = 0.0  # for each further token that a step reads
    shared_steps: bool = True  # whether one step serves all the sequences of a batch
    opening: float = 0.0  # A sequence's first step of a round adds this, as for a head's block.

    @classmethod
    def flat(cls, rows: int) -> "Costs":
        """Makes up to this many rows cost what one does, so that no timing decides anything."""
        return cls((1.0,) * rows, 0.0)

    @classmethod
    def measure(cls, target: Model, draft: Model | None, report: Report) -> "Costs":
        """Takes minima, since a busy moment only adds time and more rows never cost less."""
        most = min(MOST_NODES + 1, target.context)
        sizes = sorted({min(rows, most) for rows in target.pass_sizes})
        runner, seconds = target.runner(1, most), np.full(len(sizes), np.inf)
        for sweep in range(_SWEEPS):
            for index, rows in enumerate(sizes):
                report(_TIMING, (sweep + index / len(sizes)) / _SWEEPS)
                seconds[index] = min(seconds[index], _time_pass(runner, Tree.chain([0] * rows)))
                # The first sweep goes to the end, since its times may include warming up.
                if sweep and index > 1 and seconds[index] > _TOO_DEAR * seconds[0]:
                    break
        timed = dict(zip(sizes, seconds.tolist(), strict=True))
        while doubted := _in_doubt(timed):
            report(_TIMING, 1.0)
            timed[doubted] = least_time(runner, Tree.chain([0] * doubted))
        sizes = sorted(timed)
        rising = np.minimum.accumulate([timed[rows] for rows in reversed(sizes)])[::-1]
        passes = tuple(np.interp(range(1, sizes[-1] + 1), sizes, rising).tolist())
        return cls(passes).with_draft(draft)

    def with_draft(self, draft: Model | None) -> "Costs":
        """Returns the costs of the same target with another draft model."""
        if draft is None:
            return Costs(self.target_pass)
        runner, run = draft.runner(1, _CAUGHT_UP), min(_CAUGHT_UP, draft.context)
        one, many = (least_time(runner, Tree.chain([0] * rows)) for rows in (1, run))
        shared = draft.shares_passes and not draft.draws_shapes
        return Costs(self.target_pass, one, max(0.0, many - one) / run, shared)

    def with_head(self, head: HeadSeconds) -> "Costs":
        """Returns the costs of the same target with a head, which serves one sequence at a time."""
        opening = max(0.0, head.first - head.further)
        return Costs(self.target_pass, head.further, head.token, False, opening)

    def least(self, other: "Costs") -> "Costs":
        """Returns the lower of two timings of the same models, figure by figure."""
        passes = tuple(map(min, self.target_pass, other.target_pass))
        step = min(self.draft_step, other.draft_step)
        token = min(self.draft_token, other.draft_token)
        opening = min(self.opening, other.opening)
        return Costs(passes, step, token, self.shared_steps, opening)

    def widened(self, target: Model, report: Report) -> "Costs":
        """Adds a batch's wider passes, for as long as their rows come at a discount."""
        passes = list(self.target_pass)
        while (
            target.takes_trees
            and (rows := 2 * len(passes)) <= min(_WIDEST, target.context)
            and passes[-1] < _BY_THE_ROW * passes[(len(passes) - 1) // 2]
        ):
            report(_TIMING, None)
            bush = Tree((0,) * rows, (-1, *[0] * (rows - 1)))
            seconds = max(passes[-1], least_time(target.runner(1, rows), bush))
            passes += np.linspace(passes[-1], seconds, len(passes) + 1)[1:].tolist()
        return replace(self, target_pass=tuple(passes))

    def reaching(self, rows: int) -> "Costs":
        """Extends the costs to this many rows, taking each untimed row to be paid in full."""
        timed = self.target_pass
        further = (timed[-1] * size / len(timed) for size in range(len(timed) + 1, rows + 1))
        return replace(self, target_pass=(*timed, *further))

    def with_free(self, drafts: int) -> "Costs":
        """Makes the draft model's steps free, and this many drafts in a pass."""
        least = self.target_pass[: drafts + 1][-1]
        return Costs(tuple(max(least, seconds) for seconds in self.target_pass), 0.0)

    @property
    def budget(self) -> int:
        """The most drafts that a pass checks for little more than the price of one."""
        limit = _NEARLY_FREE * self.target_pass[:2][-1]
        return sum(seconds <= limit for seconds in self.target_pass) - 1


def _in_doubt(timed: dict[int, float]) -> int | None:
    """Returns an untimed size at which cheap passes get dearer, perhaps along a curve or a step."""
    for low, high in itertools.pairwise(sorted(timed)):
        is_cheap = timed[low] <= _NEARLY_FREE * timed[1]
        if high > low + 1 and is_cheap and timed[high] > _EVEN * timed[low]:
            return (low + high) // 2
    return None


def least_time(runner: Runner, tree: Tree, times: int = _SWEEPS) -> float:
    return min(_time_pass(runner, tree) for _ in range(times))


def _time_pass(runner: Runner, tree: Tree) -> float:
    stopwatch = runner.stopwatch()
    runner.extend({0: tree})
    runner.commit({0: []})
    return sum(stopwatch.stop())
