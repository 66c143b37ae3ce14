"""The packed kernel as torch's code calls it."""

import pytest
import torch

from specdec.backends.cpu.kernels import openmp
from specdec.backends.cpu.kernels.formats import WIDENED_BF16
from specdec.backends.cpu.kernels.packed_linear import ROWS_AT_ONCE, PackedLinear


@pytest.mark.parametrize("has_openmp", [True, False])
@pytest.mark.parametrize(
    ("kind", "tolerance"), [(WIDENED_BF16, 1e-4), (torch.int8, 1)], ids=["bfloat16", "int8"]
)
def test_a_row_is_right_and_has_the_same_bits_in_any_pass(kind, tolerance, has_openmp, monkeypatch):
    if not has_openmp:
        monkeypatch.setattr(openmp, "_parallel", None)
    torch.manual_seed(0)
    weight, bias = torch.randn(77, 150).bfloat16(), 10 * torch.randn(77)
    matrix, x = PackedLinear.of(weight, bias, kind), torch.randn(2 * ROWS_AT_ONCE + 3, 150)
    whole = matrix.times(x, 1)
    exact = x.double() @ weight.double().T + bias
    torch.testing.assert_close(whole.double(), exact, atol=tolerance, rtol=0)
    for first in (*range(0, len(x), 7), len(x)):
        assert torch.equal(matrix.times(x[first:], 1 + first % 3), whole[first:])
    assert torch.equal(matrix(x[:6].view(2, 3, 150)), whole[:6].view(2, 3, 77))


def test_inputs_of_another_width_are_refused():
    with pytest.raises(ValueError, match="takes 64 inputs, not 63"):
        PackedLinear.of(torch.ones(8, 64), None, WIDENED_BF16)(torch.ones(2, 63))
