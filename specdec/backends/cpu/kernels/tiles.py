"""The inner loop multiplies a few rows by a panel of weights, and keeps the sums in registers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .isa import COLUMNS, DEAL, RUN, STREAMS, TILE_ROWS
from .jit import kernel
from .sums import begin_group, end_group, multiply_add, store, zeros
from .vectors import (
    Pointer,
    address,
    is_quantised,
    prefetch,
    prefetch_line,
    record_words,
    row_elements,
)

_SCALES_AHEAD = 16 * COLUMNS


class Walk(NamedTuple):
    """It says where a panel's weights lie. Distances are counted in the panel's elements."""

    groups: int  # Weights that are not integers make a single group.
    deals: int  # deals in a group
    step: int  # from one deal to the next
    gap: int  # from one stream to the next
    lead: int  # Prefetching starts this far ahead.
    pace: int  # Prefetching moves this far with each deal.


def _tiles_up_to(height: int) -> Callable[..., None]:
    """Returns a loop that is unrolled for `height` rows, and hands fewer rows to a shorter one."""
    shorter: Any = _tiles_up_to(height - 1) if height > 1 else None

    def tile(
        rows: int, w: Pointer, scales: Pointer, walk: Walk, x: Pointer, y: Pointer, stride: int
    ) -> None:
        # w is one panel, scales is [groups, COLUMNS], x is the staged inputs, y is [rows, stride].
        if height > 1 and rows < height:
            shorter(rows, w, scales, walk, x, y, stride)
            return
        totals, ahead = zeros(height), address(w, walk.lead)
        # Each output is one chain of multiply-adds in the order of its inputs, at any height.
        for _group in range(walk.groups):
            sums = begin_group(totals, w, x)
            for deal in range(walk.deals):
                for stream in range(STREAMS):
                    prefetch(address(ahead, stream * walk.gap), stream)
                    for i in range(RUN):
                        row = address(w, stream * walk.gap + i * row_elements(w))
                        sums = multiply_add(sums, row, x, deal * DEAL + stream * RUN + i)
                w, ahead = address(w, walk.step), address(ahead, walk.pace)
            totals = end_group(totals, sums, w, x, scales)
            x = address(x, height * record_words(w))
            if is_quantised(w):
                scales = address(scales, COLUMNS)
                prefetch_line(address(scales, _SCALES_AHEAD))
        store(totals, w, y, stride)

    tile.__qualname__ = f"tile_{height}"  # Cached code is linked by name.
    return kernel(tile)


tile = _tiles_up_to(TILE_ROWS)


@kernel
def tile_count(rows: int) -> int:
    return -(-rows // TILE_ROWS)


@kernel
def share(total: int, parts: int, part: int) -> tuple[int, int]:
    """Returns the start and size of one of `parts` nearly equal shares."""
    start = total * part // parts
    return start, total * (part + 1) // parts - start
