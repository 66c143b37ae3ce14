"""Adds the primitives with which a tile keeps its sums in vector registers.

Each takes a pointer `w` to the weights, since its type gives their format. See formats.py.
"""

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from . import instructions as ins
from .formats import BF16_PAIRS, FLOAT32, INT4, INT8, INT16, WIDENED_BF16, Format, format_of
from .instructions import FLOATS, I32, I64, INTS, read, repeated, write
from .isa import LANES, VECTORS


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


_VECTOR = _Vector("Vector")
_PRODUCTS = {
    FLOAT32: ins.float_product,
    WIDENED_BF16: ins.float_product,
    BF16_PAIRS: ins.bf16_dot,
    INT16: ins.short_dot,
    INT8: ins.byte_dot,
    INT4: ins.byte_dot,
}


@intrinsic(prefer_literal=True)
def zeros(_: Any, rows: Any) -> Any:
    """Returns empty totals for a constant number of rows."""
    kind = types.UniTuple(_VECTOR, VECTORS * rows.literal_value)

    def build(context: Any, b: Any, _signature: Any, _args: Any) -> Any:
        ins.align_spills(b)  # A group's sums take the registers, so the totals wait on the stack.
        return context.get_constant_null(kind)

    return kind(rows), build


@intrinsic
def begin_group(_: Any, totals: Any, w: Any, x: Any) -> Any:
    """Returns the sums with which a group starts. x points to the group's records."""
    form, rows = format_of(w), len(totals) // VECTORS

    def build(context: Any, b: Any, _signature: Any, args: Any) -> Any:
        if not form.offset:
            return context.get_constant_null(totals)
        starts = [_of_record(b, form, args[2], row, form.group_words + 1) for row in range(rows)]
        return cgutils.pack_array(b, [start for start in starts for _ in range(VECTORS)])

    return totals(totals, w, x), build


@intrinsic
def multiply_add(_: Any, sums: Any, w: Any, x: Any, k: Any) -> Any:
    """Adds the products of the panel's row at `w`, which is its group's k-th, to the sums."""
    form, rows = format_of(w), len(sums) // VECTORS
    product = _PRODUCTS[form]

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> Any:
        flat = cgutils.unpack_tuple(b, args[0])
        for step in range(form.steps):
            weights = _load(b, form, args[1], step)
            number = b.add(b.mul(args[3], I64(form.steps)), I64(step))
            for row, inputs in enumerate(_inputs(b, form, args[2], number, rows)):
                for index, vector in enumerate(weights, row * VECTORS):
                    flat[index] = product(b, vector, inputs, flat[index])
        return cgutils.pack_array(b, flat)

    return sums(sums, w, x, types.intp), build


@intrinsic
def end_group(_: Any, totals: Any, sums: Any, w: Any, x: Any, scales: Any) -> Any:
    """Adds a group's sums to the totals, with the scales of its weights and of its inputs."""
    form = format_of(w)

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> Any:
        flat, added = cgutils.unpack_tuple(b, args[0]), cgutils.unpack_tuple(b, args[1])
        if not form.integer:  # Its whole depth is one group.
            return args[1]
        columns = ins.widen_scales(b, args[4])
        for row in range(len(flat) // VECTORS):
            unit = _of_record(b, form, args[3], row, form.group_words)
            for index, scale in enumerate(columns, row * VECTORS):
                whole = ins.join_sums(b, added[index]) if form.quantised else added[index]
                scaled = b.fmul(b.sitofp(b.bitcast(whole, INTS), FLOATS), scale)
                flat[index] = ins.float_product(b, scaled, unit, flat[index])
        return cgutils.pack_array(b, flat)

    return totals(totals, sums, w, x, scales), build


@intrinsic
def store(_: Any, totals: Any, w: Any, y: Any, stride: Any) -> Any:
    """Writes each row's totals to y, `stride` floats apart."""

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        flat = cgutils.unpack_tuple(b, args[0])
        for number, start in enumerate(range(0, len(flat), VECTORS)):
            row = flat[start : start + VECTORS]
            out = b.gep(args[2], [b.mul(args[3], I64(number))])
            ordered = ins.in_order(b, row) if format_of(w) is WIDENED_BF16 else row
            for index, vector in enumerate(ordered):
                write(b, vector, out, I64(index * LANES))

    return types.void(totals, w, y, types.intp), build


def _load(b: Any, form: Format, w: Any, step: int) -> list[Any]:
    """Loads a step's weights, and makes each as wide as the inputs that it will meet."""
    if form is WIDENED_BF16:
        parts = ins.widen_bf16(b, w)
    elif form is INT4:
        parts = ins.widen_int4(b, w, high=step == 1)
    else:
        parts = [read(b, w, index, FLOATS) for index in range(VECTORS)]
    return [b.bitcast(part, FLOATS) for part in parts]


def _inputs(b: Any, form: Format, x: Any, step: Any, rows: int) -> Iterator[Any]:
    """Yields each row's word for a step, repeated in a vector."""
    words = x if form.word_inputs == 1 else b.bitcast(x, I32.as_pointer())
    if form.integer:
        return (_of_record(b, form, b.gep(words, [step]), row, 0) for row in range(rows))
    return ins.spread(b, b.gep(words, [b.mul(step, I64(rows))]), rows, form is BF16_PAIRS)


def _of_record(b: Any, form: Format, x: Any, row: int, word: int) -> Any:
    return repeated(b, b.load(b.gep(x, [I64(row * form.record_words + word)])))
