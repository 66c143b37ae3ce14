"""Times a trained head. What it costs does not depend on the states that it is given."""

from time import perf_counter
from typing import NamedTuple

import torch

from ...backends.model import Tables
from ...core.sampling import Sampler
from ...heads.protocol import Guesses, Head
from ...settings import MAX_GAMMA
from ..head_model import rows_of

_CAUGHT_UP = 16  # It is timed on this many positions, as when it catches up.


class HeadSeconds(NamedTuple):
    first: float  # It reads one position and guesses after the root. A block is drafted here.
    further: float  # It guesses after one more node.
    token: float  # for each further position that it reads


def time_head(head: Head, tables: Tables, times: int = 3) -> HeadSeconds:
    """Takes minima, since a busy moment only adds time."""
    spec, ids = head.spec, [0] * _CAUGHT_UP
    features = torch.ones(len(ids), len(spec.taps) * tables.width, device=tables.device)
    state, depth = head.state(2 * _CAUGHT_UP), min(spec.block or MAX_GAMMA, MAX_GAMMA)
    depth = max(1, min(depth, spec.context - 2))
    run = max(1, min(_CAUGHT_UP, spec.context - depth - 1))

    def first(rows: int) -> float:
        state.rewind(0)
        started = perf_counter()
        state.read(ids[:rows], features[:rows])
        _choose(state.begin(0, depth))
        return perf_counter() - started

    def further() -> float:
        started = perf_counter()
        if depth > 1:
            _choose(state.extend([0], [0]))
        return perf_counter() - started

    many, one, step = map(min, *([first(run), first(1), further()] for _ in range(max(2, times))))
    return HeadSeconds(one, step, max(0.0, many - one) / run)


def _choose(guesses: Guesses) -> None:
    """Picking tokens from the logits is most of what a block's further steps cost."""
    Sampler(0).guesses(rows_of(guesses)[0], [0], 1)
