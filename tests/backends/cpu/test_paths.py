"""The kernels for CPUs other than this one, and how compiled code is cached and shared."""

import os
import platform
import re
import subprocess
import sys

import pytest

from specdec.backends.cpu.kernels.isa import choose
from tests.support import decoder, slow

only_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 only")
KERNEL_TESTS = "tests/backends/cpu/test_matmul.py", "tests/backends/test_runners.py"
EVERY_FORMAT = "any_shape or overflow or (same_bits and bfloat16) or as_close"
WITH_VNNI, WITH_BF16 = "+avx512f,+avx512vnni", "+avx512f,+avx512vnni,+avx512bf16"
COMPILE_ONLY = """
import numba, numpy as np, torch
from specdec.backends.cpu.kernels import team

def compile_only(job, threads, *args):
    worker = team.Worker(0, 1, np.zeros(1, np.int64), np.zeros(1, np.int64))
    signature = tuple(map(numba.typeof, (worker, *args)))
    job.compile(signature)
    print(job.inspect_asm(signature))

team.run = compile_only
"""
MATMUL = """
from specdec.backends.cpu.kernels.packing import allocate
from tests.backends.cpu.test_matmul import multiply
multiply(allocate(1, 8, 8, torch.bfloat16), torch.ones(1, 8))
"""
MATMULS = f"""{MATMUL}
for dtype in torch.int8, torch.int4:
    multiply(allocate(1, 8, 8, dtype), torch.ones(1, 8))
"""
PASSES = """
from tests.support import loaded, tiny
loaded(tiny(), tiny(), dtype="bfloat16", draft_quantize="auto")
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assembly_of(work, cpu, features, cache):
    settings = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    return python("-c", COMPILE_ONLY + work, **settings, NUMBA_CACHE_DIR=str(cache))


@pytest.mark.parametrize(
    ("features", "name"),
    [
        ("+avx2,+fma,+avx512f,+avx512bf16", "AVX-512 bf16"),
        ("+avx2,+fma,+avx512f,-avx512bf16", "AVX-512"),
        ("+avx2,+fma,-avx512f,-avx512bf16", "AVX2"),
        ("+avx,-avx2,-fma", "portable"),
        ("+neon,+dotprod,+bf16", "NEON bf16"),
        ("+neon,+dotprod,-bf16", "NEON"),
        ("+neon", "portable"),
    ],
)
def test_the_widest_path_is_chosen(features, name):
    assert choose(features).name == name


@pytest.mark.parametrize(
    ("chosen", "count"),
    [("any_shape and not float32", 3), slow(EVERY_FORMAT, 16)],
    ids=["matmuls", "all"],
)
def test_the_portable_path_passes_the_kernel_tests(chosen, count):
    said = python("-m", "pytest", *KERNEL_TESTS, "-k", chosen, NUMBA_CPU_NAME="generic")
    assert f"{count} passed" in said


@pytest.mark.parametrize(
    ("features", "chosen", "count"),
    [
        (WITH_BF16, "(bfloat16 and not SmolLM2) or (no_sum and int8)", 13),
        slow(WITH_BF16, EVERY_FORMAT, 16),
        (WITH_VNNI, "(any_shape and bfloat16) or int16", 5),
        slow(WITH_VNNI, EVERY_FORMAT, 17),
    ],
    ids=["bf16-some", "bf16-all", "vnni-some", "vnni-all"],
)
def test_each_avx512_layout_passes_the_kernel_tests(features, chosen, count, tmp_path):
    arguments = "-p", "tests.backends.cpu.emulated_avx512", *KERNEL_TESTS, "-k", chosen
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "EMULATED_FEATURES": features}
    assert f"{count} passed" in python("-m", "pytest", *arguments, **settings)


@pytest.mark.slow
def test_other_paths_pass_the_in_place_kernels_tests(tmp_path):
    tests = "-m", "pytest", "tests/backends/cpu/test_in_place.py"
    python(*tests, NUMBA_CPU_NAME="generic")
    python(*tests, "-p", "tests.backends.cpu.emulated_avx512", NUMBA_CACHE_DIR=str(tmp_path))


@only_x86
@pytest.mark.parametrize("work", [MATMULS, slow(PASSES)], ids=["matmuls", "passes"])
def test_they_compile_for_avx512_bf16_with_the_sums_in_registers(work, tmp_path):
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512vnni,+avx512bf16"
    assembly = assembly_of(work, "znver4", features, tmp_path)
    blocks = re.split(r"\n\.?LBB|\n\tj", assembly)
    tiles = [block for block in blocks if "prefetch" in block and "vcvtdq2ps" not in block]
    assert not [loop for loop in tiles if re.search(r"%zmm.*\(%rsp\)|\(%rsp\).*%zmm", loop)]
    for instruction in ("vdpbf16ps", "vpdpbusd"):
        loops = [loop for loop in tiles if instruction in loop]
        assert len({name for loop in loops for name in re.findall(r"%zmm\d+", loop)}) >= 26


@only_x86
@pytest.mark.parametrize(
    ("cpu", "features"),
    [
        ("icelake-server", "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512vnni"),
        slow("alderlake", "+avx2,+fma,+avxvnni"),
    ],
)
def test_int16_takes_one_instruction_with_vnni_and_no_spill_straddles_two_lines(
    cpu, features, tmp_path
):
    assembly = assembly_of(MATMUL, cpu, features, tmp_path)
    assert "vpdpwssds" in assembly
    assert "vpmaddwd" not in assembly
    tiles = [code for code in assembly.split(".Lfunc_end") if "vpdpwssds" in code]
    assert not [code for code in tiles if re.search(r"vmov(ups|dqu64)\s+%zmm\d+, \d*\(%rsp", code)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_second_process_compiles_nothing_and_decodes_in_a_fork_and_a_late_thread(folders):
    program = f"""
import os, threading, specdec
from specdec.backends.cpu.kernels.forward import run_layers
decoder = specdec.Decoder.load({folders[0]!r}, runner="fused")
expected = decoder.generate([1, 2], max_new_tokens=9).token_ids
if not os.fork():
    os._exit(decoder.generate([1, 2], max_new_tokens=9).token_ids != expected)
print(len(run_layers.stats.cache_misses), os.wait()[1])

def after_the_main_thread():
    threading.main_thread().join()
    print(decoder.generate([1, 2], max_new_tokens=9).token_ids == expected)

threading.Thread(target=after_the_main_thread).start()
"""
    decoder(folders[0], runner="fused")
    assert python("-c", program) == "0 0\nTrue\n"
