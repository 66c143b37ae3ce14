"""Runs several lanes on one device, a round at a time.

Lanes that ran at once would slow each other unevenly. In turns, each has the whole device while its
own clock runs, and a busy moment of the machine slows all alike.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..events import Report, quiet
from ..methods import Method
from .caches import Caches
from .request import Request
from .session import Session

Name = TypeVar("Name")
Round = TypeVar("Round")


def open_lanes(
    requests: Sequence[Request],
    methods: Sequence[Method],
    report: Report = quiet,
    places: int = 1,
    caches: Sequence[Caches] = (),  # If they are given, each lane has its own.
) -> list[Session]:
    """Returns a Session for each method. A lone prompt is read once, and each is charged for it.

    The lanes with a head have a reading of their own, so that no other pays for hidden states.
    """
    first, lanes = requests[0], []
    readers: dict[bool, Session] = {}  # by whether they have a head
    for method, own in zip(methods, caches or [Caches() for _ in methods], strict=True):
        has_head = bool(first.pair.head and first.resolve(method).model)
        lanes.append(Session(requests, method, report, places, readers.get(has_head), own))
        if len(requests) == 1:
            readers.setdefault(has_head, lanes[-1])
    return lanes


def take_turns(
    lanes: Mapping[Name, Iterator[Round]], measure: Callable[[Round], float]
) -> Iterator[tuple[Name, Round]]:
    """Always advances the lane whose rounds so far measure least, in seconds or in tokens."""
    totals = dict.fromkeys(lanes, 0.0)
    while totals:
        name = min(totals, key=totals.__getitem__)
        if (latest := next(lanes[name], None)) is None:
            del totals[name]
        else:
            totals[name] += measure(latest)
            yield name, latest
