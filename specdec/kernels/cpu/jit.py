"""How kernels are compiled, and where the compiled code is kept."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from .isa import ISA

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime, threads share no reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    compiled = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def entry_point(function: Function) -> Function:
    """Compile a kernel that Python calls, and cache it on disk with all that it calls."""
    config = numba.config
    before = config.CACHE_DIR
    home = Path(before or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    config.CACHE_DIR = str(home / "specdec" / _fingerprint())
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    finally:
        config.CACHE_DIR = before


def _fingerprint() -> str:
    # Numba watches only an entry point's own file, and would run stale code when another changes.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + ISA.name.encode()).hexdigest()[:16]
