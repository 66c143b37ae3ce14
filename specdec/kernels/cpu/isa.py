"""Which vector instructions the kernels are built for, and the register tile that follows."""

from typing import NamedTuple

import numba
from numba.core.codegen import get_host_cpu_features


class InstructionSet(NamedTuple):
    name: str
    lanes: int  # float32 values in a vector register
    tile_rows: int  # rows whose sums, two registers each, stay in registers beside the weights
    bf16_dot: bool = False


def choose(features: str) -> InstructionSet:
    """The widest path that a list of LLVM features, such as "+avx2,-avx512f", allows."""
    present = set(features.split(","))
    if "+avx512bf16" in present:
        return InstructionSet("AVX-512 bf16", 16, 12, bf16_dot=True)
    if "+avx512f" in present:
        return InstructionSet("AVX-512", 16, 12)
    if {"+avx2", "+fma"} <= present:
        return InstructionSet("AVX2", 8, 6)
    return InstructionSet("portable", 4, 6)


_override = numba.config.CPU_FEATURES
ISA = choose(get_host_cpu_features() if _override is None else _override)
LANES = ISA.lanes
TILE_ROWS = ISA.tile_rows
COLUMNS = 2 * LANES  # outputs in a panel of weights

# A core reads several places in memory at once about a third faster than one. So a panel's inputs
# are dealt to STREAMS streams, RUN at a time, and its depth is a whole number of such deals.
STREAMS, RUN = 4, 2
DEAL = STREAMS * RUN
