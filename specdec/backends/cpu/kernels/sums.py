"""Adds the primitives with which a tile keeps its sums in vector registers.

Each takes a pointer `w` to the weights, since its type gives their format. See formats.py.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from . import instructions as ins
from .formats import BF16_PAIRS, INT4, INT8, WIDENED_BF16, Format, format_of
from .instructions import FLOATS, I32, I64, INTS, read, repeated, write
from .isa import ISA, LANES, VECTORS


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


_VECTOR = _Vector("Vector")


@intrinsic(prefer_literal=True)
def zeros(_: Any, rows: Any) -> Any:
    """Returns empty totals for a constant number of rows."""
    kind = types.UniTuple(_VECTOR, VECTORS * rows.literal_value)
    return kind(rows), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def begin_group(_: Any, totals: Any, w: Any, x: Any) -> Any:
    """Returns the sums with which a group starts. x points to the group's records."""
    form = format_of(w)
    kind = types.UniTuple(_VECTOR, len(totals) * form.digits)

    def build(context: Any, b: Any, _signature: Any, args: Any) -> Any:
        if form is not INT4:
            return context.get_constant_null(kind)
        starts = [_of_record(b, form, args[2], row, 1) for row in range(len(totals) // VECTORS)]
        return cgutils.pack_array(b, [start for start in starts for _ in range(VECTORS)])

    return kind(totals, w, x), build


@intrinsic
def multiply_add(_: Any, sums: Any, w: Any, x: Any, k: Any) -> Any:
    """Adds the products of the panel's row at `w`, which is its group's k-th, to the sums."""
    form, rows = format_of(w), len(sums) // VECTORS
    integers = ins.int16_dot if form is INT8 and not ISA.neon else ins.byte_dot
    floats = ins.bf16_dot if form is BF16_PAIRS else ins.float_product
    product = integers if form.quantised else floats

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
    """Returns the totals with a group's sums added, scaled by the weights' and the inputs' scales."""
    form = format_of(w)

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> Any:
        flat, added = cgutils.unpack_tuple(b, args[0]), cgutils.unpack_tuple(b, args[1])
        if not form.quantised:  # Its whole depth is one group.
            return args[1]
        columns = ins.widen_scales(b, args[4])
        for row in range(len(flat) // VECTORS):
            unit = _of_record(b, form, args[3], row, 0)
            for index, scale in enumerate(columns):
                low, *high = added[row * form.digits * VECTORS + index :: VECTORS][: form.digits]
                whole = ins.join_sums(b, low) if form is INT4 else b.bitcast(low, INTS)
                for digit in high:
                    whole = b.add(whole, b.shl(b.bitcast(digit, INTS), ins.filled(INTS, 8)))
                scaled, at = b.fmul(b.sitofp(whole, FLOATS), scale), row * VECTORS + index
                flat[at] = ins.float_product(b, scaled, unit, flat[at])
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
    elif form is INT8 and not ISA.neon:
        parts = ins.widen_int8(b, w)
    else:
        parts = [read(b, w, index, FLOATS) for index in range(VECTORS)]
    return [b.bitcast(part, FLOATS) for part in parts]


def _inputs(b: Any, form: Format, x: Any, step: Any, rows: int) -> Any:
    """Yields each row's word for a step, repeated in a vector. Each digit counts as a row."""
    words = x if form.word_inputs == 1 else b.bitcast(x, I32.as_pointer())
    if not form.quantised:  # x is [steps, rows].
        yield from ins.spread(b, b.gep(words, [b.mul(step, I64(rows))]), rows, form is BF16_PAIRS)
        return
    first = b.gep(words, [b.mul(step, I64(form.digits))])  # A record is [steps, digits].
    for row in range(rows // form.digits):
        yield from ins.spread(b, b.gep(first, [I64(row * form.record_words)]), form.digits, False)


def _of_record(b: Any, form: Format, x: Any, row: int, which: int) -> Any:
    """Returns one of the two words that follow the inputs in a row's record, in a vector."""
    return repeated(b, b.load(b.gep(x, [I64(row * form.record_words + form.group_words + which)])))
