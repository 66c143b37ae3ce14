"""Adds the primitives that round one group of a row's inputs into a record. See formats.py."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .elementwise import ROUNDER, ROUNDER_BITS
from .formats import INPUTS_LENGTH, INT8, INT16, INT16_INPUTS_LENGTH, SHORT_SUMS, Format, format_of
from .instructions import I8, I16, I32, I64, call, filled, read, repeated, shuffle, write
from .isa import GROUP

_FLOAT = ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_FLOAT, GROUP), ir.VectorType(I32, GROUP)
_TINY = 1e-30


@intrinsic
def write_record(_: Any, w: Any, x: Any, balance: Any, out: Any) -> Any:
    """Rounds the GROUP inputs at x, for weights like `w`.

    For quantised weights, they are first balanced and mixed. See rounding.py.
    """
    form = format_of(w)

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        if not form.integer:  # Numba compiles both sides of its caller's branch.
            return
        inputs = read(b, args[1], 0, _FLOATS)
        if form.quantised:
            inputs = _mixed(b, b.fmul(inputs, read(b, args[2], 0, _FLOATS)))
        unit = b.fadd(_finest_unit(b, form, inputs), _FLOAT(_TINY))
        scaled = b.fmul(inputs, repeated(b, b.fdiv(_FLOAT(1), unit), GROUP))
        shifted = b.bitcast(b.fadd(scaled, filled(_FLOATS, float(ROUNDER))), _INTS)
        whole = b.sub(shifted, filled(_INTS, int(ROUNDER_BITS)))
        narrow = ir.VectorType(I8 if form.quantised else I16, GROUP)
        write(b, b.trunc(whole, narrow), args[3], I64(0))
        write(b, unit, args[3], I64(form.group_words))
        if form.offset:
            write(b, _first_sums(b, form, whole), args[3], I64(form.group_words + 1))

    return types.void(w, x, balance, out), build


@intrinsic
def group_length(_: Any, w: Any) -> Any:
    """Returns the length, as a vector, of the GROUP weights of bf16 at `w`."""

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> Any:
        bits = b.zext(read(b, args[0], 0, ir.VectorType(I16, GROUP)), _INTS)
        return _length(b, b.bitcast(b.shl(bits, filled(_INTS, 16)), _FLOATS))

    return types.float32(w), build


def _length(b: Any, values: Any) -> Any:
    squares = b.bitcast(_folded(b, b.fmul(values, values), b.fadd, 1), _FLOAT)
    return call(b, "llvm.sqrt.f32", _FLOAT, squares)


def _first_sums(b: Any, form: Format, whole: Any) -> Any:
    """Returns the word with which the sums start, which takes the weights' offset out again."""
    starts = _by_sum(b, b.mul(whole, filled(_INTS, -form.offset)), b.add)
    return b.trunc(starts, ir.VectorType(I16, 2)) if SHORT_SUMS else _folded(b, starts, b.add, 1)


def _finest_unit(b: Any, form: Format, inputs: Any) -> Any:
    """Returns the least scale at which the inputs fit their integers, and no sum can overflow."""
    sizes = b.bitcast(b.and_(b.bitcast(inputs, _INTS), filled(_INTS, 2**31 - 1)), _FLOATS)
    if form is INT16:
        by_length = b.fmul(_length(b, inputs), _FLOAT(1 / INT16_INPUTS_LENGTH))
        return _greater(b, by_length, b.fmul(_greatest(b, sizes), _FLOAT(1 / 32_767)))
    if not (SHORT_SUMS and form is INT8):
        return b.fmul(_greatest(b, sizes), _FLOAT(1 / 127))
    # vpmaddubsw would saturate if two neighbours, times weights of up to 255, came to over int16.
    neighbours = b.fadd(sizes, shuffle(b, sizes, sizes, [lane ^ 1 for lane in range(GROUP)]))
    squares = _greatest(b, _by_sum(b, b.fmul(inputs, inputs), b.fadd))
    by_length = b.fmul(call(b, "llvm.sqrt.f32", _FLOAT, squares), _FLOAT(1 / INPUTS_LENGTH))
    return _greater(b, by_length, b.fmul(_greatest(b, neighbours), _FLOAT(1 / 127)))


def _greater(b: Any, one: Any, other: Any) -> Any:
    return b.select(b.fcmp_ordered(">", one, other), one, other)


def _mixed(b: Any, values: Any) -> Any:
    """Multiplies by the Hadamard matrix of ones and minus ones, in log2(GROUP) butterflies."""
    for gap in (2**n for n in range(GROUP.bit_length() - 1)):
        partners = shuffle(b, values, values, [lane ^ gap for lane in range(GROUP)])
        signs = _FLOATS([-1 if lane & gap else 1 for lane in range(GROUP)])
        values = b.fadd(b.fmul(values, signs), partners)
    return values


def _folded(b: Any, values: Any, combine: Any, count: int) -> Any:
    """Combines a vector's two halves, again and again, until `count` elements are left."""
    while (half := values.type.count // 2) >= count:
        halves = (shuffle(b, values, values, [*range(at, at + half)]) for at in (0, half))
        values = combine(*halves)
    return values


def _by_sum(b: Any, values: Any, add: Any) -> Any:
    """Adds up the values that go to each of an output's two short sums."""
    fours = _folded(b, values, add, 4)
    return add(*(shuffle(b, fours, fours, [first, first + 2]) for first in (0, 1)))


def _greatest(b: Any, sizes: Any) -> Any:
    """Sizes order as their bits do. A NaN has the greatest, so it reaches the outputs."""

    def greater(one: Any, other: Any) -> Any:
        return b.select(b.icmp_unsigned(">", one, other), one, other)

    bits = b.bitcast(sizes, ir.VectorType(I32, sizes.type.count))
    return b.bitcast(_folded(b, bits, greater, 1), _FLOAT)
