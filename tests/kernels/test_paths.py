"""The kernels for CPUs other than this one, and how compiled code is cached and shared."""

import os
import platform
import re
import subprocess
import sys

import pytest

from specdec.kernels.cpu.isa import choose

only_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 only")
BFLOAT16 = [
    "tests/kernels/test_matmul.py",
    "tests/runners/test_runners.py",
    "-k",
    "any_shape or overflow or (same_bits and bfloat16) or as_close",
]


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("features", "name"),
    [
        ("+avx2,+fma,+avx512f,+avx512bf16", "AVX-512 bf16"),
        ("+avx2,+fma,+avx512f,-avx512bf16", "AVX-512"),
        ("+avx2,+fma,-avx512f,-avx512bf16", "AVX2"),
        ("+avx,-avx2,-fma", "portable"),
        ("+neon,+bf16", "portable"),
    ],
)
def test_the_widest_path_is_chosen(features, name):
    assert choose(features).name == name


def test_the_portable_path_passes_the_kernel_tests():
    assert "8 passed" in python("-m", "pytest", *BFLOAT16, NUMBA_CPU_NAME="generic")


def test_the_avx512_bf16_layout_passes_the_kernel_tests(tmp_path):
    plugin = "-p", "tests.kernels.emulated_avx512"
    assert "8 passed" in python("-m", "pytest", *plugin, *BFLOAT16, NUMBA_CACHE_DIR=str(tmp_path))


@only_x86
def test_avx512_bf16_compiles_to_its_dot_instruction_with_the_sums_in_registers():
    program = """
from numba import types as t
from specdec.kernels.cpu.tiles import Walk, tile
w, x, y = map(t.CPointer, (t.uint32, t.uint16, t.float32))
signature = t.int64, w, t.NamedUniTuple(t.int64, 5, Walk), x, y, t.int64
tile.compile(signature)
print(tile.inspect_asm(signature))
"""
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512bf16"
    assembly = python("-c", program, NUMBA_CPU_NAME="znver4", NUMBA_CPU_FEATURES=features)
    loops = [block for block in re.split(r"\n\.LBB", assembly) if "vdpbf16ps" in block]
    assert len({register for loop in loops for register in re.findall(r"%zmm\d+", loop)}) >= 26
    assert not [loop for loop in loops if re.search(r"%zmm.*\(%rsp\)|\(%rsp\).*%zmm", loop)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_second_process_compiles_nothing_and_its_forked_child_can_decode(folders):
    program = f"""
import os, specdec
from specdec.kernels.cpu.forward import run_layers
decoder = specdec.Decoder.load({folders[0]!r}, runner="fused")
expected = decoder.generate([1, 2], max_new_tokens=9).token_ids
if not os.fork():
    os._exit(decoder.generate([1, 2], max_new_tokens=9).token_ids != expected)
print(len(run_layers.stats.cache_misses), os.wait()[1])
"""
    python("-c", program)
    assert python("-c", program) == "0 0\n"
