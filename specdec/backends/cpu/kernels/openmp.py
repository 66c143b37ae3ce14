"""Runs a kernel that is called between torch's operations on torch's own threads.

Those threads spin for a while after each operation. They would take the cores from any others,
and they start on a task within a microsecond, which a thread that needs the GIL cannot.
"""

import ctypes
import threading
from typing import Any

import torch

from . import team

# The search covers the libraries that torch links to, except on Windows.
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


class _Room(threading.local):
    size = start = 0
    floats: torch.Tensor


_own = _Room()


def room(size: int) -> int:
    """Returns the address of this many floats, in which the calling thread's job stages inputs."""
    if size > _own.size:
        _own.floats = torch.empty(size, dtype=torch.float32, device="cpu")
        _own.size, _own.start = size, _own.floats.data_ptr()
    return _own.start


def size() -> int:
    """OpenMP would end threads and start them again if our teams and torch's differed in size."""
    return torch.get_num_threads() if _parallel else team.size()


def run(work: Any, job: Any, threads: int) -> None:
    """Calls the C function `work(job)` on up to this many threads, with the GIL released.

    Any one call must return only when the job is done, and a late one must touch only `job`.
    """
    if threads == 1:
        work(job)
    elif _parallel:
        _parallel(work, job, threads, 0)
    else:
        team.run(lambda _worker: work(job), threads)
