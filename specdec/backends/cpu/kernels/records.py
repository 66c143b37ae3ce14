"""Adds the primitive that rounds one group of a row's inputs into a record. See formats.py."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .elementwise import ROUNDER, ROUNDER_BITS
from .formats import INT4, INT4_OFFSET, format_of
from .instructions import I8, I16, I32, I64, SUMS_A_WORD, filled, read, repeated, shuffle, write
from .isa import GROUP

_FLOAT = ir.FloatType()
_FLOATS, _INTS = ir.VectorType(_FLOAT, GROUP), ir.VectorType(I32, GROUP)
_LARGEST_BYTE, _LARGEST_SHORT = 127, 127 * 256 + 127  # The latter also fits two signed digits.
_TINY = 1e-30


@intrinsic
def write_record(_: Any, w: Any, x: Any, balance: Any, out: Any) -> Any:
    """Rounds the GROUP inputs at x for weights like `w`. rounding.py explains 4 bits' `balance`."""
    form = format_of(w)
    largest = _LARGEST_BYTE if form is INT4 else _LARGEST_SHORT

    def build(_context: Any, b: Any, _signature: Any, args: Any) -> None:
        if not form.quantised:  # Numba compiles both sides of its caller's branch.
            return
        inputs, end = read(b, args[1], 0, _FLOATS), I64(form.group_words)
        if form is INT4:
            inputs = _mixed(b, b.fmul(inputs, read(b, args[2], 0, _FLOATS)))
        unit = b.fadd(b.fmul(_greatest_magnitude(b, inputs), _FLOAT(1 / largest)), _FLOAT(_TINY))
        scaled = b.fmul(inputs, repeated(b, b.fdiv(_FLOAT(1), unit), GROUP))
        shifted = b.bitcast(b.fadd(scaled, filled(_FLOATS, float(ROUNDER))), _INTS)
        whole = b.sub(shifted, filled(_INTS, int(ROUNDER_BITS)))
        if form is INT4:
            words = b.trunc(whole, ir.VectorType(I8, GROUP))
            write(b, _cancelled_offset(b, whole), args[3], b.add(end, I64(1)))
        else:
            words = (
                _digits(b, whole) if form.digits == 2 else b.trunc(whole, ir.VectorType(I16, GROUP))
            )
        write(b, words, args[3], I64(0))
        write(b, unit, args[3], end)

    return types.void(w, x, balance, out), build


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


def _greatest_magnitude(b: Any, values: Any) -> Any:
    """Magnitudes order as their bits do. A NaN has the greatest, so it reaches the outputs."""
    bits = b.and_(b.bitcast(values, _INTS), filled(_INTS, 2**31 - 1))
    top = _folded(
        b, bits, lambda one, other: b.select(b.icmp_signed(">", one, other), one, other), 1
    )
    return b.bitcast(top, _FLOAT)


def _cancelled_offset(b: Any, whole: Any) -> Any:
    """Returns the start for a group's sums that takes the weights' offset out again.

    An int16 sum may wrap on its way, but its end is at most 32 * 8 * 127, which fits.
    """
    fours = _folded(b, b.mul(whole, filled(_INTS, -INT4_OFFSET)), b.add, 4)
    pairs = b.add(*(shuffle(b, fours, fours, [first, first + 2]) for first in (0, 1)))
    return (
        b.trunc(pairs, ir.VectorType(I16, 2)) if SUMS_A_WORD == 2 else _folded(b, pairs, b.add, 1)
    )


def _digits(b: Any, whole: Any) -> Any:
    """Returns four low digits, then their four high ones, and so on. Both kinds are signed."""
    high = b.ashr(b.add(whole, filled(_INTS, 128)), filled(_INTS, 8))
    both = [b.trunc(digit, ir.VectorType(I8, GROUP)) for digit in (whole, high)]
    return shuffle(b, *both, [n // 8 * 4 + n % 4 + n // 4 % 2 * GROUP for n in range(2 * GROUP)])
