"""Runs one kernel on all cores, with the GIL released from its start to its end.

Every thread runs the whole kernel, a series of stages, and draws tasks from one numbered queue.
A task starts when all earlier stages are done. So any number of threads can finish the job, and a
core that is slow, or busy with the browser, just takes fewer tasks.

Numba's own thread pools are not used: one does not survive a fork, another is not thread-safe,
and both wait for their slowest thread at every stage.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from . import cores
from .jit import kernel
from .vectors import Pointer, address, as_array, give_way, increment, peek

_MAX_THREADS = 16  # A pass is bound by memory long before this.
_ISSUED, _DONE = 0, 16  # These index `shared`, on separate cache lines.
_TICKET, _STAGE_START, _WORKING = 0, 1, 2  # These index `own`.
COUNTERS = 2 * _DONE  # This is the length of each.
_SPINS = 2000  # about a microsecond


class Worker(NamedTuple):
    number: int
    team_size: int
    shared: np.ndarray
    own: np.ndarray


def size() -> int:
    """Returns as many threads as torch uses, so OMP_NUM_THREADS and set_num_threads apply."""
    return min(cores.without_slow_ones(torch.get_num_threads()), _MAX_THREADS)


def run(job: Callable[..., None], threads: int, *args: Any) -> None:
    """Calls `job(worker, *args)` on this thread and `threads - 1` others until its work is done."""
    board = np.zeros((threads + 1, COUNTERS), np.int64)
    board[:threads, _TICKET] = -1
    first, *helpers = (Worker(n, threads, board[-1], board[n]) for n in range(threads))
    with contextlib.suppress(RuntimeError):  # Once pools have closed at exit, it works alone.
        for helper in helpers:
            _pool(os.getpid(), len(helpers)).submit(job, helper, *args)
    job(first, *args)


@functools.cache
def _pool(_process: int, helpers: int) -> ThreadPoolExecutor:
    """Each process has its own pool, since a forked child has none of its parent's threads.

    With room for more, a pool would start another thread whenever a helper came late.
    """
    return ThreadPoolExecutor(helpers, "specdec-kernel", cores.prefer_fast_ones, (helpers + 1,))


@kernel
def joined(team_size: int, shared: Pointer, own: Pointer) -> Worker:
    """Returns a worker for a thread that `run` did not start. Its job must not need its number."""
    own[_TICKET], own[_STAGE_START], own[_WORKING] = -1, 0, 0
    return Worker(0, team_size, as_array(shared, (COUNTERS,)), as_array(own, (COUNTERS,)))


@kernel
def take_task(worker: Worker, tasks: int) -> bool:
    """Finishes its task and takes another in this stage of `tasks`. Returns False at the end."""
    own = worker.own
    if own[_WORKING]:
        increment(address(worker.shared, _DONE))
    if own[_WORKING] or own[_TICKET] < 0:
        own[_TICKET] = increment(address(worker.shared, _ISSUED))
    own[_WORKING] = task(worker) < tasks
    if not own[_WORKING]:
        own[_STAGE_START] += tasks
        return False
    await_earlier_stages(worker)
    return True


@kernel
def task(worker: Worker) -> int:
    """Returns the number of the worker's current task within its stage."""
    return worker.own[_TICKET] - worker.own[_STAGE_START]


@kernel
def await_earlier_stages(worker: Worker) -> None:
    """A job ends with this, so that its results are whole when `run` returns."""
    await_count(address(worker.shared, _DONE), worker.own[_STAGE_START])


@kernel
def await_count(counter: Pointer, count: int) -> None:
    spins = 0
    while peek(counter) < count:
        spins += 1
        if spins > _SPINS:
            give_way()
