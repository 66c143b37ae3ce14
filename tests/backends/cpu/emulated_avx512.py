"""A pytest plugin: the AVX-512 bf16 layout on any CPU, with its two dot instructions spelt out."""

from specdec.backends.cpu.kernels import isa

isa.ISA = isa.choose("+avx512f,+avx512vnni,+avx512bf16")
isa.LANES, isa.TILE_ROWS, isa.VECTORS = isa.ISA.lanes, isa.ISA.tile_rows, isa.ISA.tile_vectors
isa.COLUMNS = isa.VECTORS * isa.LANES

from specdec.backends.cpu.kernels import instructions  # noqa: E402

INTS, FLOATS = instructions.INTS, instructions.FLOATS


def vdpbf16ps(b, weights, inputs, total):
    """Adds the product of each pair's upper halves, then of its lower halves."""
    for widen in (lambda v: b.and_(v, INTS([-65536] * 16)), lambda v: b.shl(v, INTS([16] * 16))):
        halves = [b.bitcast(widen(b.bitcast(v, INTS)), FLOATS) for v in (weights, inputs)]
        total = b.fadd(total, b.fmul(*halves))  # the product is exact
    return total


def with_vpdpbusd(b, name, returns, *args, call=instructions.call):
    """Adds four products of an unsigned byte of the first vector and a signed one of the second."""
    if "vpdpbusd" not in name:
        return call(b, name, returns, *args)
    total, unsigned, signed = (b.bitcast(vector, INTS) for vector in args)
    for byte in range(4):
        one, other = (b.shl(v, INTS([24 - 8 * byte] * 16)) for v in (unsigned, signed))
        total = b.add(total, b.mul(b.lshr(one, INTS([24] * 16)), b.ashr(other, INTS([24] * 16))))
    return total


instructions.bf16_dot, instructions.call = vdpbf16ps, with_vpdpbusd
