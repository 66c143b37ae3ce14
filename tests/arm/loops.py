"""The inner loops as ARM's instructions. As a program, it prints what llvm-mca makes of them."""

import os
import re
import subprocess
import sys
from collections import Counter
from typing import NamedTuple
from unittest import mock

import torch

from tests.arm.cross import TRIPLE, compiled, signature_of, with_worker

# isort: split
from specdec.backends.cpu.kernels import packing, team
from specdec.backends.cpu.kernels.isa import COLUMNS, FEATURES, VECTORS
from tests.backends.cpu.test_matmul import multiply

PRODUCTS = "fmla", "bfdot", "sdot"
LOOP = re.compile(r"^(\.?LBB\w+):.*\n((?:\t.*\n)*?)\t(?:b\.|cbn?z|tbn?z).*\s\1$", re.MULTILINE)


class Loop(NamedTuple):
    lines: list[str]

    @property
    def counts(self):
        return Counter(re.match(r"\w+", line)[0] for line in self.lines)

    @property
    def product(self):
        return max(PRODUCTS, key=self.counts.__getitem__)

    @property
    def sums(self):
        """The registers that are added to."""
        products = (line for line in self.lines if line.startswith(self.product))
        return len({re.search(r"v\d+", line)[0] for line in products})

    @property
    def rows(self):
        return self.sums // VECTORS

    @property
    def weights(self):
        inputs = {"fmla": 1, "bfdot": 2, "sdot": 4}[self.product]
        return self.counts[self.product] // self.sums * inputs * COLUMNS

    def cycles(self, mca, cpu):
        """Of one turn, if all its loads hit the first-level cache."""
        command = [
            mca,
            f"-mtriple={TRIPLE}",
            f"-mcpu={cpu}",
            f"-mattr={FEATURES}",
            "-iterations=200",
        ]
        said = subprocess.check_output(command, input="\n".join(self.lines), text=True)
        return int(re.search(r"Total Cycles:\s+(\d+)", said)[1]) / 200


def loops_of(work):
    """Those that multiply weights rather than scale sums, in the last kernel that `work` runs."""
    with mock.patch.object(team, "run") as run:
        work()
    job, threads, *args = run.call_args.args
    assembly = compiled(job, signature_of(with_worker(threads, args))).library.get_asm_str()
    found = [
        Loop([line.strip() for line in body.splitlines()]) for _, body in LOOP.findall(assembly)
    ]
    return sorted(
        (loop for loop in found if loop.sums and not loop.counts["fmul"]),
        key=lambda loop: loop.rows,
    )


def matmul_loops(dtype):
    return loops_of(lambda: multiply(packing.allocate(1, 8, 8, dtype), torch.ones(1, 8)))


if __name__ == "__main__":
    cpu = os.environ["ARM_CPU"]
    print(f"{cpu} ({FEATURES}), for 64 bytes of weights:")
    for dtype, bits in (torch.bfloat16, 16), (torch.int8, 8), (torch.int4, 4):
        for loop in matmul_loops(dtype):
            lines = loop.weights * bits / 512
            print(
                f"  {dtype!s:14} {loop.product:5} {loop.rows} rows:"
                f" {(len(loop.lines) + 1) / lines:5.1f} instructions,"
                f" {loop.cycles(sys.argv[1], cpu) / lines:5.1f} cycles"
            )
