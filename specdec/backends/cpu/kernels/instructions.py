"""Spells vector instructions for LLVM's builder, `b`, so that every CPU gets its best ones.

All vectors travel as FLOATS, whatever their bits mean.
"""

import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .formats import SHORT_SUMS
from .isa import FEATURES, ISA, LANES, VECTORS


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


CACHE_LINE = 64
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
INTS, FLOATS = ir.VectorType(I32, LANES), ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(I16, 2 * LANES)
_BYTES = ir.VectorType(I8, 4 * LANES)
_BFLOATS = ir.VectorType(_BFloat(), 2 * LANES)  # llvmlite compares this type by identity.


def call(b: Any, name: str, returns: Any, *args: Any) -> Any:
    kind = ir.FunctionType(returns, [arg.type for arg in args])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), args)


def _call_neon(b: Any, name: str, returns: Any, *args: Any) -> Any:
    """Numba may not know that the CPU has this instruction, so the function itself says so."""
    set.add(b.function.attributes, f'"target-features"="{FEATURES}"')  # llvmlite's add refuses.
    return call(b, f"llvm.aarch64.neon.{name}", returns, *args)


def align_spills(b: Any) -> None:
    """Without a frame pointer, LLVM would spill each AVX-512 vector across two cache lines."""
    if 4 * LANES == CACHE_LINE:
        set.add(b.function.attributes, '"frame-pointer"="all"')


def read(b: Any, pointer: Any, index: int, kind: Any) -> Any:
    return b.load(b.gep(b.bitcast(pointer, kind.as_pointer()), [I64(index)]), align=1)


def _afresh(load: Any) -> Any:
    """Makes a load volatile, for which llvmlite has no word."""
    text: list[str] = []
    load.descr(text)
    load.descr = lambda out: out.append("".join(text).replace("load", "load volatile", 1))
    return load


def write(b: Any, vector: Any, pointer: Any, offset: Any) -> None:
    b.store(vector, b.bitcast(b.gep(pointer, [offset]), vector.type.as_pointer()), align=1)


def fetch_early(b: Any, pointer: Any, size: int) -> None:
    """Prefetches `size` bytes."""
    for offset in range(0, size, CACHE_LINE):
        line = b.gep(b.bitcast(pointer, cgutils.voidptr_t), [I64(offset)])
        call(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(3), I32(1))


def shuffle(b: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return b.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def interleave(b: Any, first: Any, second: Any) -> list[Any]:
    size = first.type.count
    lanes = [lane // 2 + lane % 2 * size for lane in range(2 * size)]
    return [shuffle(b, first, second, half) for half in (lanes[:size], lanes[size:])]


def read_bf16(b: Any, pointer: Any, index: int) -> Any:
    """Returns LANES of bf16 as float32, in their own order."""
    bits = b.zext(read(b, pointer, index, ir.VectorType(I16, LANES)), INTS)
    return b.bitcast(b.shl(bits, filled(INTS, 16)), FLOATS)


def alternate_bf16(b: Any, pairs: Any, odd: int) -> Any:
    """Widens the even or the odd half of each pair of bf16, which takes one instruction."""
    return b.and_(pairs, filled(INTS, -65536)) if odd else b.shl(pairs, filled(INTS, 16))


def widen_bf16(b: Any, row: Any) -> list[Any]:
    """Returns a panel's row as float32, in an order that `in_order` undoes."""
    if not ISA.neon:  # The even columns come first, and then the odd ones.
        bits = read(b, row, 0, INTS)
        return [alternate_bf16(b, bits, odd) for odd in (0, 1)]
    # Each takes one shll. Interleaved sums would need neighbouring registers, and would spill.
    loaded = [read(b, row, index, _SHORTS) for index in range(VECTORS // 2)]
    sides = [*range(LANES)], [*range(LANES, 2 * LANES)]
    halves = [shuffle(b, bits, bits, side) for bits in loaded for side in sides]
    return [b.shl(b.zext(half, INTS), filled(INTS, 16)) for half in halves]


def in_order(b: Any, sums: list[Any]) -> list[Any]:
    """Puts one row's sums over widened bf16 back in the order of their columns."""
    return sums if ISA.neon else interleave(b, *sums)


def widen_int4(b: Any, row: Any, high: bool) -> list[Any]:
    """Returns the low or the high half of each byte, as a byte.

    The tallest tiles have no register in which to keep the bytes or the mask, so each step reads
    both again.
    """
    constant = cgutils.global_constant(b, "low_halves", filled(_SHORTS, 0x0F0F))
    halves = []
    for index in range(VECTORS):
        bits = _afresh(read(b, row, index, _SHORTS))
        shifted = b.lshr(bits, filled(_SHORTS, 4)) if high else bits
        mask = filled(_SHORTS, 0x0F0F) if ISA.neon else _afresh(b.load(constant))
        halves.append(b.and_(shifted, mask))
    return halves


def widen_scales(b: Any, row: Any) -> list[Any]:
    """Returns a panel's row of bf16 as float32, in the order of its columns."""
    return [read_bf16(b, row, index) for index in range(VECTORS)]


def filled(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


def repeated(b: Any, value: Any, count: int = LANES) -> Any:
    vector = b.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
    return shuffle(b, vector, vector, [0] * count)


def spread(b: Any, inputs: Any, count: int, bf16: bool) -> Iterator[Any]:
    """Yields each of `count` four-byte inputs, repeated in every element of a vector.

    Each is read only when it is asked for. Read all at once, they would push sums out of registers.
    """
    # NEON multiplies by either element of a half register, so one load serves two rows. LLVM does
    # that for a bfdot only if the shuffle is of bf16.
    paired = count // 2 * 2 if ISA.neon else 0
    pair = ir.VectorType(_BFLOATS.element, 4) if bf16 else ir.VectorType(inputs.type.pointee, 2)
    for index in range(paired // 2):
        both = read(b, inputs, index, pair)
        sides = ([0, 1], [2, 3]) if bf16 else ([0], [1])
        yield from (shuffle(b, both, both, side * LANES) for side in sides)
    for index in range(paired, count):
        yield repeated(b, read(b, inputs, index, inputs.type.pointee))


def float_product(b: Any, weights: Any, inputs: Any, total: Any) -> Any:
    return call(b, f"llvm.fmuladd.v{LANES}f32", FLOATS, weights, inputs, total)


def bf16_dot(b: Any, weights: Any, inputs: Any, total: Any) -> Any:
    pairs = [b.bitcast(vector, _BFLOATS) for vector in (weights, inputs)]
    if ISA.neon:
        return _call_neon(b, "bfdot.v4f32.v8bf16", FLOATS, total, *pairs)
    return call(b, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, total, *pairs)


def _in_turn(b: Any, sums: Any) -> Any:
    """LLVM would reorder a chain of integer additions, and run out of registers for its terms."""
    return call(b, f"llvm.arithmetic.fence.v{LANES}f32", FLOATS, b.bitcast(sums, FLOATS))


def _spelt_dot(b: Any, weights: Any, inputs: Any, total: Any, kind: Any) -> Any:
    """Adds to each int32 the products of the narrower integers that lie in its four bytes."""
    wide, parts = ir.VectorType(I32, kind.count), kind.count // LANES
    products = b.mul(*(b.sext(b.bitcast(vector, kind), wide) for vector in (weights, inputs)))
    terms = [shuffle(b, products, products, [*range(n, kind.count, parts)]) for n in range(parts)]
    return _in_turn(b, b.add(b.bitcast(total, INTS), functools.reduce(b.add, terms)))


def byte_dot(b: Any, weights: Any, inputs: Any, total: Any) -> Any:
    """Multiplies by int8 inputs. x86's instructions take the weights as unsigned.

    vpmaddubsw leaves two int16 sums where the others leave one int32. `join_sums` adds those.
    """
    fours = [b.bitcast(vector, _BYTES) for vector in (weights, inputs)]
    if ISA.byte_dot == "sdot":
        sums = _call_neon(b, "sdot.v4i32.v16i8", INTS, b.bitcast(total, INTS), *fours)
    elif ISA.byte_dot == "vpdpbusd":
        name = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}"
        sums = call(b, name, INTS, b.bitcast(total, INTS), *fours)
    elif ISA.byte_dot == "vpmaddubsw":
        name = "avx2.pmadd.ub.sw" if LANES == 8 else "avx512.pmaddubs.w.512"
        sums = b.add(b.bitcast(total, _SHORTS), call(b, f"llvm.x86.{name}", _SHORTS, *fours))
    else:
        return _spelt_dot(b, weights, inputs, total, _BYTES)
    return _in_turn(b, sums)


def short_dot(b: Any, weights: Any, inputs: Any, total: Any) -> Any:
    """Multiplies pairs of int16.

    No sum can overflow, so VNNI's saturating form gives the same. LLVM would split the plain one
    into two instructions.
    """
    pairs, sums = [b.bitcast(each, _SHORTS) for each in (weights, inputs)], b.bitcast(total, INTS)
    if ISA.short_dot == "vpdpwssds":
        return _in_turn(b, call(b, f"llvm.x86.avx512.vpdpwssds.{32 * LANES}", INTS, sums, *pairs))
    return _in_turn(b, b.add(sums, call(b, "llvm.x86.avx2.pmadd.wd", INTS, *pairs)))


def join_sums(b: Any, sums: Any) -> Any:
    """Returns what `byte_dot` has summed, as int32."""
    if not SHORT_SUMS:
        return b.bitcast(sums, INTS)
    return b.bitcast(_spelt_dot(b, sums, filled(_SHORTS, 1), INTS(None), _SHORTS), INTS)
