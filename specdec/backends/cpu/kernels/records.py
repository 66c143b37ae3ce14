"""Adds the primitive that rounds one group of a row's inputs into a record. See formats.py."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .elementwise import ROUNDER, ROUNDER_BITS
from .formats import GROUP_WORDS, INPUTS_LENGTH, INT8, SHORT_SUMS, Format, format_of
from .instructions import I8, I16, I32, I64, call, filled, read, repeated, shuffle, write
from .isa import GROUP

_FLOAT = ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_FLOAT, GROUP), ir.VectorType(I32, GROUP)
_TINY = 1e-30


@intrinsic
def write_record(_: Any, w: Any, x: Any, balance: Any, out: Any) -> Any:
    """Balances, mixes and rounds the GROUP inputs at x, for weights like `w`. See rounding.py."""
    form = format_of(w)

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        if not form.quantised:  # Numba compiles both sides of its caller's branch.
            return
        inputs = _mixed(b, b.fmul(read(b, args[1], 0, _FLOATS), read(b, args[2], 0, _FLOATS)))
        unit = b.fadd(_finest_unit(b, form, inputs), _FLOAT(_TINY))
        scaled = b.fmul(inputs, repeated(b, b.fdiv(_FLOAT(1), unit), GROUP))
        shifted = b.bitcast(b.fadd(scaled, filled(_FLOATS, float(ROUNDER))), _INTS)
        whole = b.sub(shifted, filled(_INTS, int(ROUNDER_BITS)))
        write(b, b.trunc(whole, ir.VectorType(I8, GROUP)), args[3], I64(0))
        write(b, unit, args[3], I64(GROUP_WORDS))
        # The sums start at the value that takes the weights' offset out again.
        starts = _by_sum(b, b.mul(whole, filled(_INTS, -form.offset)), b.add)
        word = (
            b.trunc(starts, ir.VectorType(I16, 2)) if SHORT_SUMS else _folded(b, starts, b.add, 1)
        )
        write(b, word, args[3], I64(GROUP_WORDS + 1))

    return types.void(w, x, balance, out), build


def _finest_unit(b: Any, form: Format, inputs: Any) -> Any:
    """Returns the least scale at which the inputs fit int8, and no sum can overflow."""
    sizes = b.bitcast(b.and_(b.bitcast(inputs, _INTS), filled(_INTS, 2**31 - 1)), _FLOATS)
    if not (SHORT_SUMS and form is INT8):
        return b.fmul(_greatest(b, sizes), _FLOAT(1 / 127))
    # vpmaddubsw would saturate if two neighbours, times weights of up to 255, came to over int16.
    neighbours = b.fadd(sizes, shuffle(b, sizes, sizes, [lane ^ 1 for lane in range(GROUP)]))
    squares = _greatest(b, _by_sum(b, b.fmul(inputs, inputs), b.fadd))
    by_length = b.fmul(call(b, "llvm.sqrt.f32", _FLOAT, squares), _FLOAT(1 / INPUTS_LENGTH))
    by_pairs = b.fmul(_greatest(b, neighbours), _FLOAT(1 / 127))
    return b.select(b.fcmp_ordered(">", by_length, by_pairs), by_length, by_pairs)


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
