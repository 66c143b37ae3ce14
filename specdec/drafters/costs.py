"""What a draft step and a pass of the target cost on this machine."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.interfaces import Runner
from ..core.tree import Tree
from ..events import Report
from ..runners.model import Model

MOST_NODES = 31  # drafts in one pass
_SWEEPS = 3
_TOO_DEAR = 3.0  # plain passes: sizes beyond one that costs more are timed only once
_NEARLY_FREE = 1.25  # times a pass with one draft
_CAUGHT_UP = 16  # tokens that the draft is timed on, as when it catches up


@dataclass(frozen=True)
class Costs:
    """Seconds."""

    target_pass: tuple[float, ...]  # by the number of drafts checked, from 0
    draft_step: float = math.inf
    draft_token: float = 0.0  # for each further token that a step reads

    @classmethod
    def flat(cls, nodes: int) -> "Costs":
        """Up to so many drafts are free, so that no timing decides anything."""
        return cls((1.0,) * (nodes + 1), 0.0)

    @classmethod
    def measure(cls, target: Model, draft: Model | None, report: Report) -> "Costs":
        """A busy moment only ever adds time, and more rows never cost less: so take minima."""
        most = min(MOST_NODES + 1, target.context)
        sizes = sorted({min(rows, most) for rows in target.pass_sizes})
        runner, seconds = target.runner(1, most), np.full(len(sizes), np.inf)
        for sweep in range(_SWEEPS):
            report("Timing this machine, to size the drafts", sweep / _SWEEPS)
            for index, rows in enumerate(sizes):
                seconds[index] = min(seconds[index], _time_pass(runner, rows))
                # Not in the first sweep, whose passes may also capture their graphs.
                if sweep and index > 1 and seconds[index] > _TOO_DEAR * seconds[0]:
                    break
        rising = np.minimum.accumulate(seconds[::-1])[::-1]
        passes = tuple(np.interp(range(1, sizes[-1] + 1), sizes, rising).tolist())
        if draft is None:
            return cls(passes)
        runner, run = draft.runner(1, _CAUGHT_UP), min(_CAUGHT_UP, draft.context)
        one, many = (min(_time_pass(runner, n) for _ in range(_SWEEPS)) for n in (1, run))
        return cls(passes, one, max(0.0, many - one) / run)

    @property
    def budget(self) -> int:
        """The most drafts that a pass checks for little more than the price of one."""
        limit = _NEARLY_FREE * self.target_pass[:2][-1]
        return sum(seconds <= limit for seconds in self.target_pass) - 1


def _time_pass(runner: Runner, rows: int) -> float:
    stopwatch = runner.stopwatch()
    runner.extend({0: Tree.chain([0] * rows)})
    runner.commit({0: []})
    return sum(stopwatch.stop())
