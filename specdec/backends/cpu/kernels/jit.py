"""Compiles the kernels, and keeps the compiled code on disk."""

import functools
import hashlib
import logging
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from ....files.cache import cache_folder
from .isa import ISA

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing. Without Numba's runtime, threads share no reference counts.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ROOM_BYTES = 2**24  # Numba fails the call itself if it cannot save what it compiled.

KERNELS: set[Callable[..., Any]] = set()  # It holds all but the entry points.


class _OnlyLinked(JITCodeLibrary):
    """This code is optimised and turned into instructions only as part of an entry point.

    Numba would do both for every kernel, with all that it calls, and then again for each caller.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)  # No code exists yet to hold the address.

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _OnlyLinked(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


# The two classes above rest on Numba's insides, so an untested release compiles in its own way.
_COMPILER = _KernelCompiler if numba.version_info.short == (0, 68) else Compiler


def kernel(function: Function) -> Function:
    """Compiles a function that only other kernels call."""
    KERNELS.add(function)
    compiled = numba.njit(pipeline_class=_COMPILER, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def entry_point(function: Function) -> Function:
    """Compiles a kernel that Python calls, and caches it on disk with all that it calls."""
    return cast(Function, _cached(numba.njit, function, **_OPTIONS))


def callback(function: Callable[..., None]) -> Any:
    """Compiles and caches, at once, a kernel that C calls with a pointer to int64 values."""
    signature = numba.void(numba.types.CPointer(numba.int64))
    options = _OPTIONS | {"no_cfunc_wrapper": False}
    return _cached(functools.partial(numba.cfunc, signature), function, **options)


def _cached(decorator: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    # Numba's own fallbacks would go without the fingerprint, or fail in a read-only install.
    if (folder := _cache_folder()) is None:
        return decorator(**options)(function)
    config = numba.config
    before, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return decorator(cache=True, **options)(function)
    finally:
        config.CACHE_DIR = before


@functools.cache
def _cache_folder() -> Path | None:
    """Returns None if it cannot be written. It holds code, so no shared folder will do."""
    try:
        folder = cache_folder() / _fingerprint()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if shutil.disk_usage(folder).free < _ROOM_BYTES:
            raise OSError(f"the disk of {folder} is full")
    except (OSError, RuntimeError) as error:  # A user without a home gets a RuntimeError.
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
