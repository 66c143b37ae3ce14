"""Measures how fast these cores can read memory, which limits the speed of plain decoding."""

from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

from . import cores
from .jit import entry_point
from .vectors import address, prefetch_line

_BYTES = 2**29  # This is far more than any cache holds.
_LINE = 8  # int64 values in a cache line
# Each way to read has its streams, the bytes by which prefetching leads, and that lead's stagger.
_WAYS = (1, 1024, 0), (2, 1024, 0), (4, 1024, 0), (8, 1024, 0), (8, 4096, 512)


def measure(threads: int) -> float:
    """Returns the best of several readings in bytes a second. It shares no loop with matmul."""
    parts = np.array_split(np.arange(_BYTES // 8), threads)

    def speed(way: tuple[int, int, int]) -> float:
        started = perf_counter()
        list(pool.map(lambda part: _touch_every_line(part, *way), parts))
        return _BYTES / (perf_counter() - started)

    with ThreadPoolExecutor(threads, "", cores.prefer_fast_ones, (threads,)) as pool:
        return max(speed(way) for _ in range(5) for way in _WAYS)


@entry_point
def _touch_every_line(values: np.ndarray, streams: int, lead: int, stagger: int) -> int:
    length, total = len(values) // streams, 0
    as_bytes = values.view(np.uint8)
    for start in range(0, length, _LINE):
        for stream in range(streams):
            at = stream * length + start
            prefetch_line(address(as_bytes, 8 * at + lead + stream * stagger))
            total += values[at]
    return total
