"""Run by scripts/test-arm, as it needs a process in which Numba compiles for ARM."""

import pytest
import torch

from tests.arm.loops import loops_of, matmul_loops

# isort: split
from specdec.backends.cpu.kernels.isa import ISA
from specdec.core.tree import Tree
from tests.support import loaded, tiny

BF16 = "bfdot" if ISA.bf16_dot else "fmla"


def check(loop):
    # Vector registers only come from memory, are widened and are multiplied: nothing is spilt,
    # copied or spread over lanes, but for the load of an odd row.
    vectors = [line for line in loop.lines if " v" in line.replace("\t", " ")]
    allowed = loop.product, "shll", "ld1r", "and", "ushr", "movi"
    assert all(line.startswith(allowed) for line in vectors), loop
    spilt = [line for line in loop.lines if line.startswith("st") or "[sp" in line]
    # The tallest 4-bit tile also needs a mask, and has no register left for it.
    assert len(spilt) <= (
        0.12 * len(loop.lines) if loop.counts["ushr"] and loop.rows == 6 else 0
    ), loop
    assert loop.counts["prfm"] + loop.counts["prfum"], loop
    products, widenings = loop.counts[loop.product], loop.counts["shll"] + loop.counts["shll2"]
    assert widenings in (0, products // loop.rows), loop
    if loop.rows >= 3:
        assert (
            len(loop.lines)
            <= {"sdot": 2.5 if loop.counts["ushr"] else 1.9}.get(loop.product, 1.8) * products
        ), loop


@pytest.mark.parametrize(
    ("dtype", "product"),
    [(torch.float32, "fmla"), (torch.bfloat16, BF16), (torch.int8, "sdot"), (torch.int4, "sdot")],
    ids=["float32", "bfloat16", "int8", "int4"],
)
def test_a_matmuls_sums_stay_in_registers(dtype, product):
    loops = matmul_loops(dtype)
    assert {(loop.product, loop.rows) for loop in loops} == {(product, n + 1) for n in range(6)}
    for loop in loops:
        check(loop)


@pytest.mark.parametrize("weights", ["bfloat16", "int8"])
def test_a_whole_pass_has_the_same_loops(weights):
    def work():
        pair = loaded(tiny(), tiny(), dtype="bfloat16", draft_quantize="auto")
        model = pair.draft.model if weights == "int8" else pair.target
        model.runner(1, 8).extend({0: Tree.chain([1])})

    loops = loops_of(work)
    assert {loop.product for loop in loops} == {"fmla", "sdot" if weights == "int8" else BF16}
    assert {loop.rows for loop in loops} == {1, 2, 3, 4, 5, 6}
    for loop in loops:
        check(loop)
