"""CUDA as far as specdec uses it, on the CPU, and stricter than the real thing.

A graph records every operation with its very tensors, and a replay repeats just that: no Python
runs again, so a value that was baked in goes stale as it would on a GPU. While capturing, reading a
value back, or sending one from the host, raises.
"""

import contextlib
import dataclasses
import inspect
import threading
import time

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from specdec.backends.cuda.backend import CudaBackend
from specdec.backends.protocol import Backend

READS = {"item", "tolist", "numpy", "cpu", "__bool__", "__int__", "__float__", "__index__"}
_DATA_DEPENDENT = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_capturing = []


class Watch(TorchFunctionMode):
    """Calls back whenever the host reads a tensor's values."""

    def __init__(self, on_read):
        super().__init__()
        self.on_read = on_read

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in READS:
            self.on_read(function.__name__)
        return function(*args, **(kwargs or {}))


def refuse(what):
    _capturing[-1].spoilt = True
    raise RuntimeError(f"{what} is not permitted while a stream is capturing")


class _Recorder(TorchDispatchMode):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if _DATA_DEPENDENT & set(op.tags) or op is torch.ops.aten.lift_fresh.default:
            refuse(op)
        result = op(*args, **(kwargs or {}))

        def again():
            fresh = op(*args, **(kwargs or {}))
            if not op._schema.is_mutable:
                for old, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                    old.copy_(new)

        # Not `op.is_view`: `reshape` and `to` claim that even when they copy.
        if op._schema.is_mutable or not _storages(result) <= _storages(args):
            self.steps.append(again)
        return result


def _storages(values):
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return {tensor.untyped_storage().data_ptr() for tensor in tensors}


class Graph:
    spoilt = False

    def capture_begin(self, *args, **kwargs):
        inspect.signature(_REAL_GRAPH.capture_begin).bind(self, *args, **kwargs)
        self.steps, self.modes = [], contextlib.ExitStack()
        self.modes.enter_context(torch.device("meta"))  # where a tensor lands if given no device
        self.modes.enter_context(Watch(refuse))
        self.modes.enter_context(_Recorder(self.steps))
        self.thread = threading.get_ident()
        _capturing.append(self)

    def capture_end(self):
        _capturing.pop()
        self.modes.close()
        if self.spoilt:
            raise RuntimeError("CUDA error: operation failed due to a previous error in capture")

    def replay(self):
        for step in self.steps:
            step()


_REAL_GRAPH = torch.cuda.CUDAGraph


class Stream:
    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        pass

    def synchronize(self):
        # A capture is local to its thread, so another thread may wait for its own stream.
        if any(graph.thread == threading.get_ident() for graph in _capturing):
            refuse("synchronize")

    def record_event(self, event):
        event.seconds = time.perf_counter()
        return event


class Event:
    def __init__(self, enable_timing):
        assert enable_timing

    def elapsed_time(self, end):
        return 1000 * (end.seconds - self.seconds)


def install(patch):
    """Makes "cpu" pass for an H100."""
    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": Stream,
        "Event": Event,
        "current_stream": Stream,
        "stream": contextlib.nullcontext,
        "device": contextlib.nullcontext,
        "current_device": lambda: 0,
        "graph_pool_handle": lambda: (0, 1),
        "synchronize": lambda device=None: None,
        "get_device_capability": lambda device=None: (9, 0),
    }
    for name, stand_in in stand_ins.items():
        patch.setattr(torch.cuda, name, stand_in)
    for name in ("_cuda_endAllocateToPool", "_cuda_clearCublasWorkspaces"):
        patch.setattr(torch._C, name, lambda *_: None, raising=False)
    patch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    patch.setattr(CudaBackend, "kind", "cpu")  # The back ends of GPUs are asked first.
    for name in ("devices", "facts", "device_name", "free_bytes", "memory_growth"):
        patch.setattr(CudaBackend, name, getattr(Backend, name))
    patch.setattr(CudaBackend, "half_dtype", lambda *_: "float16")  # The interpreter has no other.
    _hasten_interpreter(patch)
    _guard_interpreter(patch)


def _guard_interpreter(patch):
    """Launches join the graph, and any access outside a kernel's own arguments fails."""
    from triton.runtime import interpreter

    launch, bounds = interpreter.GridExecutor.__call__, []

    def guarded_launch(executor, *args, **kwargs):
        def run():
            tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
            bounds[:] = [_extent(tensor) for tensor in tensors]
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                launch(executor, *args, **kwargs)

        run()
        for graph in _capturing:
            graph.steps.append(run)

    def checked(access, mask_at):
        def within_bounds(builder, pointers, *args, **kwargs):
            mask = np.broadcast_to(args[mask_at].data, pointers.data.shape).astype(bool)
            used = pointers.data[mask]
            inside = [(low <= used) & (used < high) for low, high in bounds]
            assert np.any(inside, axis=0).all(), "illegal memory access"
            return access(builder, pointers, *args, **kwargs)

        return within_bounds

    patch.setattr(interpreter.GridExecutor, "__call__", guarded_launch)
    for name, mask_at in (("create_masked_load", 0), ("create_masked_store", 1)):
        access = getattr(interpreter.InterpreterBuilder, name)
        patch.setattr(interpreter.InterpreterBuilder, name, checked(access, mask_at))


def _hasten_interpreter(patch):
    """Half of its time goes to work that changes no result."""
    from triton.runtime import interpreter

    builder = interpreter.interpreter_builder
    patch.setattr(builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False))
    launch, patch_language, patched = interpreter.GridExecutor.__call__, interpreter._patch_lang, []

    def fresh_launch(*args, **kwargs):
        patched.clear()
        launch(*args, **kwargs)

    def once_a_launch(function):  # and not at every call of a helper
        if function.__module__ not in patched:
            patched.append(function.__module__)
            return patch_language(function)

    patch.setattr(interpreter.GridExecutor, "__call__", fresh_launch)
    patch.setattr(interpreter, "_patch_lang", once_a_launch)


def _extent(tensor):
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize
