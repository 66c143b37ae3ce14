"""How kernels are compiled, and where the compiled code is kept."""

import functools
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from .isa import ISA

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime, threads share no reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_ROOM_BYTES = 2**24  # Numba fails the call itself if it cannot save what it compiled


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    compiled = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls, and cache it on disk with all that it calls."""
    # Numba's own fallbacks would go without the fingerprint, or fail in a read-only install.
    if (folder := _cache_folder()) is None:
        return cast(Function, numba.njit(**_OPTIONS)(function))
    config = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = before


@functools.cache
def _cache_folder() -> Path | None:
    """None if it cannot be written. Never a shared temporary folder: the cache is code."""
    try:
        home = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "specdec", _fingerprint())
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if shutil.disk_usage(folder).free < _ROOM_BYTES:
            raise OSError(f"the disk of {folder} is full")
    except (OSError, RuntimeError) as error:  # the second, for a user without a home
        logging.getLogger(__name__).warning(
            "The kernels are compiled at every start, as they cannot be kept (%s). "
            "Set NUMBA_CACHE_DIR to a folder that can be written.",
            error,
        )
        return None
    return folder


def _fingerprint() -> str:
    # Numba watches only an entry point's own file, and would run stale code when another changes.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + ISA.name.encode()).hexdigest()[:16]
