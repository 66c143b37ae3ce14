"""Chooses the vector instructions that the kernels are built for, and the size of their tile."""

from typing import NamedTuple

import llvmlite.binding
import numba
from numba.core.codegen import get_host_cpu_features

from . import arm


class InstructionSet(NamedTuple):
    name: str
    lanes: int  # float32 values in a vector register
    tile_rows: int  # rows whose sums stay in registers beside the weights
    tile_vectors: int = 2  # registers that one row's sums take
    bf16_dot: bool = False
    neon: bool = False  # If so, it has ARM's vectors and their int8 dot instruction, sdot.
    byte_dot: str | None = None  # This instruction multiplies bytes, for quantised weights.
    short_dot: bool = False  # If so, it multiplies int16 faster than float32, with vpmaddwd.


def choose(features: str) -> InstructionSet:
    """Returns the widest set that a list of LLVM features, such as "+avx2,-avx512f", allows."""
    present = set(features.split(","))
    if "+avx512f" in present:
        bf16, older = "+avx512bf16" in present, "vpmaddubsw" if "+avx512bw" in present else None
        byte_dot = "vpdpbusd" if "+avx512vnni" in present else older
        name = "AVX-512 bf16" if bf16 else "AVX-512"
        return InstructionSet(name, 16, 12, bf16_dot=bf16, byte_dot=byte_dot)
    if {"+avx2", "+fma"} <= present:
        byte_dot = "vpdpbusd" if "+avxvnni" in present else "vpmaddubsw"
        return InstructionSet("AVX2", 8, 6, byte_dot=byte_dot, short_dot=True)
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

# A core reads several places in memory at once about a third faster than one. So a panel's inputs
# are dealt to STREAMS streams, RUN at a time, and its depth is a whole number of such deals.
STREAMS, RUN = 4, 2
DEAL = STREAMS * RUN

GROUP = 64  # This many successive inputs of an integer format share a scale.
