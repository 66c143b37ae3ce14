"""Adds the vector primitives of `in_place.py`, whose weights lie as torch keeps them.

A pointer's type gives the weights' format: a float32, a uint16 for bfloat16, an int16 for float16.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from . import instructions as ins
from .instructions import FLOATS, I64, INTS, fetch_early, float_product, read, write
from .isa import ISA, LANES

_REGISTERS = 32 if LANES == 16 or ISA.neon else 16
HEIGHT = _REGISTERS * 3 // 8  # Two sums for each of this many rows stay in registers.
WIDE_ROWS = (_REGISTERS - 6) // 4  # So do four sums for each of this many.
GROUP = 8  # Inputs are fetched once for this many outputs.
STEP = min(32, 4 * LANES)  # A turn of the inner loop takes this many inputs.
DEPTH = 8  # With transposed weights, a sum is fetched once for this many inputs.
_FLOAT = ir.FloatType()


def _at(b: Any, pointer: Any, count: Any, size: int = 1) -> Any:
    return b.gep(pointer, [b.mul(count, I64(size))])


def _keep_order(b: Any) -> None:
    """Stops LLVM from reading early or only once, which would push sums out of registers."""
    b.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)


def _widened(b: Any, w: Any, index: int, dtype: Any) -> Any:
    if dtype == types.int16:
        return b.fpext(read(b, w, index, ir.VectorType(ir.HalfType(), LANES)), FLOATS)
    return ins.read_bf16(b, w, index) if dtype == types.uint16 else read(b, w, index, FLOATS)


def _as_staged(b: Any, w: Any, index: int, dtype: Any) -> Any:
    """bfloat16 widens in one instruction if the even weights come first, and then the odd ones."""
    if dtype != types.uint16:
        return _widened(b, w, index, dtype)
    return b.bitcast(ins.alternate_bf16(b, read(b, w, index // 2, INTS), index % 2), FLOATS)


@intrinsic
def stage_step(_: Any, x: Any, w: Any, out: Any) -> Any:
    """Copies STEP inputs, in the order in which weights like `w` are widened."""

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        for index in range(STEP // LANES // 2):
            both = read(b, args[0], index, ir.VectorType(_FLOAT, 2 * LANES))
            for half in (0, 1):
                own = range(half * LANES, (half + 1) * LANES)
                lanes = range(half, 2 * LANES, 2) if w.dtype == types.uint16 else own
                picked = ins.shuffle(b, both, both, [*lanes])
                write(b, picked, args[2], I64((2 * index + half) * LANES))

    return types.void(x, w, out), build


def _tiles(b: Any, rows: int, dtype: Any, args: Any) -> None:
    sums, w, stride, x, start, steps = args
    width = 4 if rows <= WIDE_ROWS else 2
    # A few rows wait for memory, which four streams read fastest. Others are least slowed by one.
    streams = 4 if width == 4 else 1
    gap, pace = b.mul(stride, I64(GROUP // streams)), STEP * width // streams
    ahead = _at(b, _at(b, w, stride, GROUP), start, GROUP // streams)
    cells = [(row, column) for row in range(rows) for column in range(width)]
    held = {cell: cgutils.alloca_once(b, FLOATS) for cell in cells}  # These become registers.
    with cgutils.for_range(b, I64(GROUP // width)) as tile:
        kept = _at(b, sums, tile.index, width * LANES)
        first = _at(b, _at(b, w, start), b.mul(tile.index, stride), width)
        for row, column in cells:
            b.store(read(b, kept, row * GROUP + column, FLOATS), held[row, column])
        with cgutils.for_range(b, steps) as step:
            fetched = _at(b, ahead, b.add(b.mul(tile.index, steps), step.index), pace)
            for stream in range(streams):
                fetch_early(b, _at(b, fetched, gap, stream), pace * dtype.bitwidth // 8)
            inputs = _at(b, x, step.index, rows * STEP)
            lines = [_at(b, _at(b, first, stride, i), step.index, STEP) for i in range(width)]
            for index in range(STEP // LANES):
                _keep_order(b)
                weights = [_as_staged(b, line, index, dtype) for line in lines]
                for row, column in cells:
                    values = read(b, inputs, row * STEP // LANES + index, FLOATS)
                    total = held[row, column]
                    b.store(float_product(b, weights[column], values, b.load(total)), total)
        for row, column in cells:
            write(b, b.load(held[row, column]), kept, I64((row * GROUP + column) * LANES))


@intrinsic
def add_products(
    _: Any, height: Any, sums: Any, w: Any, stride: Any, x: Any, start: Any, steps: Any
) -> Any:
    """Adds, lane by lane, x, [steps, height, STEP], times w, [GROUP, stride], from `start` on.

    It prefetches as large a share of the next group's weights.
    """

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        for rows in range(1, HEIGHT + 1):
            with b.if_then(b.icmp_signed("==", args[0], I64(rows))):
                _tiles(b, rows, w.dtype, args[1:])

    return types.void(types.intp, sums, w, types.intp, x, types.intp, types.intp), build


@intrinsic
def add_lanes(_: Any, sums: Any, y: Any) -> Any:
    """Writes the totals of GROUP vectors, each summed as the same binary tree."""

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        parts = read(b, args[0], 0, ir.VectorType(_FLOAT, GROUP * LANES))
        while (count := parts.type.count) > GROUP:
            halves = (ins.shuffle(b, parts, parts, [*range(odd, count, 2)]) for odd in (0, 1))
            parts = b.fadd(*halves)
        write(b, parts, args[1], I64(0))

    return types.void(sums, y), build


@intrinsic
def add_columns(_: Any, y: Any, rows: Any, w: Any, outputs: Any, x: Any, inputs: Any) -> Any:
    """Adds x, [rows, DEPTH], times w, [DEPTH, LANES], to y. Each is part of a wider matrix."""
    dtype = w.dtype

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        y, rows, w, outputs, x, inputs = args
        weights = [_widened(b, _at(b, w, outputs, k), 0, dtype) for k in range(DEPTH)]
        for k in range(DEPTH, 2 * DEPTH):
            fetch_early(b, _at(b, w, outputs, k), 1)
        with cgutils.for_range(b, rows) as row:
            out, values = _at(b, y, b.mul(row.index, outputs)), _at(b, x, b.mul(row.index, inputs))
            total = read(b, out, 0, FLOATS)
            for k in range(DEPTH):
                value = ins.repeated(b, read(b, values, k, _FLOAT))
                total = float_product(b, weights[k], value, total)
            write(b, total, out, I64(0))

    return types.void(y, types.intp, w, types.intp, x, types.intp), build
