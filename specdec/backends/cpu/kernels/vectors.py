"""Adds the primitives that Numba lacks: pointers, prefetching, transposing and atomics."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .formats import Format, format_of
from .instructions import CACHE_LINE, I32, I64, call, fetch_early, interleave, read, write
from .isa import COLUMNS, DEAL, ISA, RUN

Pointer = Any


@intrinsic
def address(_: Any, source: Any, offset: Any) -> Any:
    """Returns a pointer `offset` elements into an array, or past another pointer."""

    def build(context: Any, b: Any, _signature: Any, args: Any) -> Any:
        is_array = isinstance(source, types.Array)
        start = context.make_array(source)(context, b, args[0]).data if is_array else args[0]
        return b.gep(start, [args[1]])

    return types.CPointer(source.dtype)(source, types.intp), build


@intrinsic
def pointer_to(_: Any, number: Any, kind: Any) -> Any:
    """Turns an address into a pointer to a NumPy type."""
    pointer = types.CPointer(kind.instance_type)
    return pointer(number, kind), lambda c, b, _s, a: b.inttoptr(a[0], c.get_value_type(pointer))


@intrinsic
def as_array(_: Any, pointer: Any, shape: Any) -> Any:
    """Works like Numba's `carray`, which needs the runtime that kernels go without."""
    kind = types.Array(pointer.dtype, len(shape), "C")

    def build(context: Any, b: Any, _signature: Any, args: Any) -> Any:
        array, sizes = context.make_array(kind)(context, b), cgutils.unpack_tuple(b, args[1])
        strides = [I64(pointer.dtype.bitwidth // 8)]
        for size in sizes[:0:-1]:
            strides.insert(0, b.mul(strides[0], size))
        context.populate_array(
            array, data=args[0], shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return kind(pointer, types.UniTuple(types.intp, len(shape))), build


@intrinsic(prefer_literal=True)
def on_stack(_: Any, kind: Any, count: Any) -> Any:
    """Returns room for a constant number of values, which starts on a cache line."""

    def build(context: Any, b: Any, _signature: Any, _args: Any) -> Any:
        element = context.get_value_type(kind.instance_type)
        room = cgutils.alloca_once(b, element, count.literal_value)
        room.align = CACHE_LINE
        return room

    return types.CPointer(kind.instance_type)(kind, count), build


@intrinsic
def as_halves(_: Any, pointer: Any) -> Any:
    """Returns the same address as a pointer to uint16."""
    kind = types.CPointer(types.uint16)
    return kind(pointer), lambda c, b, _s, a: b.bitcast(a[0], c.get_value_type(kind))


def _constant(value: Callable[[Format], int]) -> Any:
    """Returns a primitive that gives a fact about the format of its weights, as a constant."""
    return intrinsic(lambda _, w: (types.intp(w), lambda *_: I64(value(format_of(w)))))


word_inputs = _constant(lambda form: form.word_inputs)
deal_inputs = _constant(lambda form: form.deal_inputs)
is_quantised = _constant(lambda form: int(form.quantised))
is_integer = _constant(lambda form: int(form.integer))
record_words = _constant(lambda form: form.record_words)
row_elements = _constant(lambda form: form.row_elements)
lead_bytes = _constant(lambda form: form.lead_bytes)


@intrinsic
def transpose(_: Any, source: Any, stride: Any, out: Any, gap: Any) -> Any:
    """Moves one deal of DEAL outputs, which lie `stride` apart, to streams `gap` apart."""

    def build(context: Any, b: Any, _signature: Any, args: Any) -> None:
        kind, half = ir.VectorType(context.get_value_type(source.dtype), DEAL), DEAL // 2
        starts = (b.gep(args[0], [b.mul(args[1], I64(row))]) for row in range(DEAL))
        rows = [read(b, start, 0, kind) for start in starts]
        for _round in range(half.bit_length()):  # log2(DEAL) perfect shuffles transpose a square.
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [row for upper, lower in pairs for row in interleave(b, upper, lower)]
        for k, row in enumerate(rows):
            write(b, row, args[2], b.add(b.mul(args[3], I64(k // RUN)), I64(k % RUN * COLUMNS)))

    return types.void(source, types.intp, out, types.intp), build


@intrinsic
def prefetch(_: Any, w: Any, stream: Any) -> Any:
    """Asks for the cache lines of a run of a stream. It never faults, so any address will do."""

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        stagger = b.mul(args[1], I64(ISA.reading.stagger))
        start = b.gep(b.bitcast(args[0], cgutils.voidptr_t), [stagger])
        fetch_early(b, start, RUN * COLUMNS * format_of(w).column_bytes)

    return types.void(w, types.intp), build


@intrinsic
def prefetch_line(_: Any, pointer: Any) -> Any:
    return types.void(pointer), lambda _c, b, _s, a: fetch_early(b, a[0], CACHE_LINE)


@intrinsic
def increment(_: Any, counter: Any) -> Any:
    """Adds one atomically, which publishes this thread's writes, and returns the old value."""
    return types.int64(counter), lambda _c, b, _s, a: b.atomic_rmw("add", a[0], I64(1), "acq_rel")


@intrinsic
def peek(_: Any, counter: Any) -> Any:
    """Reads a counter, and makes visible what the threads that raised it wrote."""
    return types.int64(counter), lambda _c, b, _s, a: b.load_atomic(a[0], "acquire", 8)


@intrinsic
def give_way(_: Any) -> Any:
    """Offers this core to another thread."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.int32(), lambda _c, b, _s, _a: call(b, name, I32)
