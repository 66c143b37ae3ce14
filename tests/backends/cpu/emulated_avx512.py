"""A pytest plugin: an AVX-512 layout on any CPU, with its dot instructions spelt out.

It is that of a CPU with VNNI and bf16, unless EMULATED_FEATURES names others.
"""

import os

from specdec.backends.cpu.kernels import isa

isa.ISA = isa.choose(os.environ.get("EMULATED_FEATURES", "+avx512f,+avx512vnni,+avx512bf16"))
isa.LANES, isa.TILE_ROWS, isa.VECTORS = isa.ISA.lanes, isa.ISA.tile_rows, isa.ISA.tile_vectors
isa.COLUMNS = isa.VECTORS * isa.LANES
isa.STREAMS, isa.RUN = isa.ISA.reading.streams, isa.DEAL // isa.ISA.reading.streams

from specdec.backends.cpu.kernels import instructions  # noqa: E402

INTS, FLOATS = instructions.INTS, instructions.FLOATS


def vdpbf16ps(b, weights, inputs, total):
    """Adds the product of each pair's upper halves, then of its lower halves."""
    for widen in (lambda v: b.and_(v, INTS([-65536] * 16)), lambda v: b.shl(v, INTS([16] * 16))):
        halves = [b.bitcast(widen(b.bitcast(v, INTS)), FLOATS) for v in (weights, inputs)]
        total = b.fadd(total, b.fmul(*halves))  # the product is exact
    return total


def vpdpbusd(b, total, unsigned, signed):
    """Adds four products of an unsigned byte of the first vector and a signed one of the second."""
    for byte in range(4):
        one, other = (b.shl(v, INTS([24 - 8 * byte] * 16)) for v in (unsigned, signed))
        total = b.add(total, b.mul(b.lshr(one, INTS([24] * 16)), b.ashr(other, INTS([24] * 16))))
    return total


def vpdpwssds(b, total, first, second):
    """Adds two products of signed halves. It wraps where the real one would saturate."""
    for shift in (0, 16):
        halves = (b.ashr(b.shl(v, INTS([shift] * 16)), INTS([16] * 16)) for v in (first, second))
        total = b.add(total, b.mul(*halves))
    return total


def with_vnni(b, name, returns, *args, call=instructions.call):
    for spelt in (vpdpbusd, vpdpwssds):
        if spelt.__name__ in name:
            return spelt(b, *(b.bitcast(vector, INTS) for vector in args))
    return call(b, name, returns, *args)


instructions.bf16_dot, instructions.call = vdpbf16ps, with_vnni
