"""Notices a server that queues its requests, and so runs a smaller batch than the load."""

import itertools
from collections.abc import Iterator, Sequence

from ....race.race import LANES
from .traffic import Turn

_FULL_SHARE = 0.75  # Even without a limit, some requests are still having their prompts read.


def most_at_once(turn: Turn) -> int:
    """Returns the most answers that were between their first and their last chunk together."""
    starts = [(answer.begun + answer.chunks[0].clock, False) for answer in turn.answers]
    ends = [(answer.begun + answer.chunks[-1].clock, True) for answer in turn.answers]
    return max(itertools.accumulate(-1 if is_end else 1 for _, is_end in sorted(starts + ends)))


def warnings(load: int, *lanes: Sequence[Turn]) -> Iterator[str]:
    """A reader's speed leaves out the wait, so a server that queues would seem not to slow down."""
    for lane, turns in zip(LANES, lanes, strict=True):
        if (most := max(map(most_at_once, turns))) <= _FULL_SHARE * load:
            yield (
                f"At a load of {load}, the {lane} server wrote at most {most} at a time, so its "
                "speeds are those of a smaller batch. Raise its limit of parallel requests, or "
                "ask for longer answers."
            )
