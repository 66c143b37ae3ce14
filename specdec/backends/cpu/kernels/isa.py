"""Chooses the vector instructions that the kernels are built for, and the size of their tile."""

from typing import NamedTuple

import llvmlite.binding
import numba
from numba.core.codegen import get_host_cpu_features

from . import arm


class Reading(NamedTuple):
    """It says how a core reads weights from memory fastest. Distances are in bytes."""

    streams: int  # A core reads several places at once about a third faster than one.
    float_lead: int  # Prefetching runs this far ahead in each stream of such weights.
    integer_lead: int
    int4_lead: int
    stagger: int = 0  # Each stream's lead is longer by this than the one before.


_NARROW = Reading(4, 768, 384, 384)
_WIDE = Reading(4, 1536, 768, 768)  # A wider tile gets through its weights sooner.
# Only Intel has AVX-512 without bf16. On its Xeons, a short lead makes one row slower than five.
# Streams lie whole pages apart, and the stagger keeps them from all starting a new page at once.
_XEON = Reading(8, 4096, 4096, 768, stagger=512)


class InstructionSet(NamedTuple):
    name: str
    lanes: int  # float32 values in a vector register
    tile_rows: int  # rows whose sums stay in registers beside the weights
    tile_vectors: int = 2  # registers that one row's sums take
    bf16_dot: bool = False
    neon: bool = False  # If so, it has ARM's vectors and their int8 dot instruction, sdot.
    byte_dot: str | None = None  # This instruction multiplies bytes, for quantised weights.
    short_dot: str | None = None  # This one multiplies int16, and stands in for a bf16 one.
    reading: Reading = _NARROW


def choose(features: str) -> InstructionSet:
    """Returns the widest set that a list of LLVM features, such as "+avx2,-avx512f", allows."""
    present = set(features.split(","))
    if "+avx512f" in present:
        vnni, older = "+avx512vnni" in present, "vpmaddubsw" if "+avx512bw" in present else None
        wide = InstructionSet("AVX-512", 16, 12, byte_dot="vpdpbusd" if vnni else older)
        if "+avx512bf16" in present:
            return wide._replace(name="AVX-512 bf16", bf16_dot=True, reading=_WIDE)
        # At this width, vpmaddwd and its addition would be no faster than float32.
        return wide._replace(short_dot="vpdpwssds" if vnni else None, reading=_XEON)
    if {"+avx2", "+fma"} <= present:
        if "+avxvnni" in present:
            return InstructionSet("AVX2", 8, 6, byte_dot="vpdpbusd", short_dot="vpdpwssds")
        return InstructionSet("AVX2", 8, 6, byte_dot="vpmaddubsw", short_dot="vpmaddwd")
    if "+dotprod" in present:
        # A sum waits for its last multiply-add, so a row of two vectors would leave pipes idle.
        bf16 = "+bf16" in present
        name = "NEON bf16" if bf16 else "NEON"
        return InstructionSet(name, 4, 6, 4, bf16_dot=bf16, neon=True, byte_dot="sdot")
    return InstructionSet("portable", 4, 6)


def _features() -> str:
    if numba.config.CPU_FEATURES is not None:
        return numba.config.CPU_FEATURES
    reported = get_host_cpu_features()
    is_arm = llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64"))
    return arm.features(reported) if is_arm else reported


FEATURES = _features()
ISA = choose(FEATURES)
LANES, TILE_ROWS, VECTORS = ISA.lanes, ISA.tile_rows, ISA.tile_vectors
COLUMNS = VECTORS * LANES  # outputs in a panel of weights

# A panel's inputs are dealt to STREAMS streams, RUN at a time, and its depth is whole deals.
DEAL, STREAMS = 8, ISA.reading.streams
RUN = DEAL // STREAMS

GROUP = 64  # This many successive inputs of an integer format share a scale.
