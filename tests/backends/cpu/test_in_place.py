"""The kernel that reads torch's own matrices, against float64."""

import pytest
import torch

from specdec.backends.cpu.kernels import in_place, openmp

ROWS = 2 * in_place.HEIGHT + 3


def weights(dtype):
    """The first ends in part of a group and part of a block. The last lies as GPT-2's do."""
    torch.manual_seed(0)
    made = torch.randn(77, 1120), torch.randn(8, 32), torch.randn(96, 160).T
    return [weight.to(dtype) for weight in made]


@pytest.mark.parametrize("dtype", in_place.FORMATS, ids=str)
def test_a_row_is_right_and_has_the_same_bits_in_any_pass_on_any_threads(dtype):
    for weight in weights(dtype):
        assert in_place.takes(weight)
        matrix, x = in_place.Matrix(weight), torch.randn(ROWS, weight.shape[1])
        whole = matrix.times(x, 1)
        torch.testing.assert_close(
            whole.double(), x.double() @ weight.double().T, atol=2e-4, rtol=0
        )
        for first in range(ROWS):
            assert torch.equal(matrix.times(x[first:], 1 + first % 2), whole[first:])


def test_our_own_threads_stand_in_where_torchs_cannot_be_reached(monkeypatch):
    monkeypatch.setattr(openmp, "_parallel", None)
    for weight in weights(torch.bfloat16):
        matrix, x = in_place.Matrix(weight), torch.randn(ROWS, weight.shape[1])
        assert torch.equal(matrix.times(x, 3), matrix.times(x, 1))


def test_a_matrix_that_it_would_read_past_is_not_taken():
    whole = torch.zeros(64, 128)
    unfit = torch.zeros(64, 48), torch.zeros(64, 48).T, whole[:7], whole[:, :64], whole[::2]
    assert not any(
        map(in_place.takes, [*unfit, whole.double(), whole[0], whole[:1].expand(64, -1)])
    )
