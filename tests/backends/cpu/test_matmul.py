from unittest import mock

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specdec.backends.cpu.kernels import elementwise, packing, rounding, team
from specdec.backends.cpu.kernels.isa import ISA
from specdec.backends.cpu.kernels.matmul import linear

QUANTISED = {torch.int8: 0.016, torch.int4: 0.1}  # Each has the usual relative error of a product.
INT16_ERROR = 6e-5
on_int16 = pytest.mark.skipif(not ISA.short_dot, reason="This CPU does not hold bfloat16 as int16.")


@numba.njit(nogil=True, _nrt=False)
def job(worker, matrices, x, staging, y):
    linear(worker, matrices, 0, x, staging, y)
    team.await_earlier_stages(worker)


def packed(weight, dtype, usual=None):
    matrices = packing.allocate(1, *weight.shape, dtype)
    packing.fill(matrices, 0, weight, usual=usual)
    return matrices


def multiply(matrices, x, threads=2):
    y = np.full((len(x), matrices.bias.shape[1]), np.nan, np.float32)
    staging = packing.staging(*x.shape)
    staging.view(np.uint8)[:] = 0xFF  # NaNs, should padding ever be read
    team.run(job, threads, matrices, x.numpy(), staging, y)
    return y


def relative_error(matrices, x, weight):
    exact = (x.double() @ weight.double().T).numpy()
    return np.linalg.norm(multiply(matrices, x)[:, : len(weight)] - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, *QUANTISED], ids=str)
@given(
    rows=st.integers(1, 30),
    outputs=st.integers(1, 150),
    inputs=st.integers(1, 150),
    threads=st.integers(1, 4),
)
def test_any_shape_equals_float64_and_a_row_keeps_its_bits(dtype, rows, outputs, inputs, threads):
    torch.manual_seed(0)
    weight, x = torch.randn(outputs, inputs), torch.randn(rows, inputs)
    matrices = packed(weight, dtype, usual=torch.rand(inputs) + 0.5 if dtype in QUANTISED else None)
    y = multiply(matrices, x, threads)
    assert np.array_equal(multiply(matrices, x[-1:], threads=1), y[-1:])

    # The errors of the products add in squares.
    spread = 6 * torch.outer(x.norm(dim=1), weight.norm(dim=1)) / inputs**0.5
    if dtype in QUANTISED:
        tolerance = QUANTISED[dtype] * spread
    elif dtype == torch.bfloat16 and ISA.short_dot:
        weight, tolerance = weight.to(dtype), INT16_ERROR * spread
    else:
        weight, tolerance = weight.to(dtype), 5e-5
        x = x.bfloat16() if dtype == torch.bfloat16 and ISA.bf16_dot else x
    assert (
        (torch.from_numpy(y[:, :outputs]) - x.double() @ weight.double().T).abs() < tolerance
    ).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8], ids=str)
def test_a_table_is_read_back_with_the_same_bits_alone_or_not(dtype):
    torch.manual_seed(0)
    weight = torch.randn(70, 150)
    matrices = packed(weight, dtype, usual=torch.rand(150) + 0.5 if dtype in QUANTISED else None)
    stored = packing.read_rows(matrices, np.arange(70), 150)
    expected, tolerance = (weight, 0.05) if dtype in QUANTISED else (weight.to(dtype).float(), 0)
    if dtype == torch.bfloat16 and ISA.short_dot:  # Only the smallest weights are rounded.
        tolerance = 2**-12 * (expected.abs() < 2**-4).numpy()
    assert (abs(stored - expected.numpy()) <= tolerance).all()
    assert np.array_equal(packing.read_rows(matrices, np.array([69]), 150), stored[-1:])


@pytest.mark.parametrize("dtype", QUANTISED, ids=str)
def test_no_sum_overflows_where_the_inputs_are_the_very_weights(dtype):
    # Parallel vectors have the greatest product. Once mixed, these have 1 to 64 equal elements.
    torch.manual_seed(0)
    mixed = torch.cat([torch.ones(64, 64).tril(), torch.randn(64, 64), torch.randn(64, 64).sign()])
    weight = torch.cat([mixed, -mixed]) @ torch.from_numpy(rounding.HADAMARD)
    exact = (weight @ weight.T).numpy()
    lengths = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    errors = abs(multiply(packed(weight, dtype), weight) - exact) / lengths
    assert errors.max() < 2 * QUANTISED[dtype]


@on_int16
def test_no_int16_sum_overflows_at_any_size_where_the_inputs_are_the_very_weights():
    torch.manual_seed(0)
    shapes = torch.cat([torch.ones(64, 64).tril(), torch.randn(64, 64), torch.randn(64, 64).sign()])
    for size in (1e-9, 1e9, *(1 + n / 32 for n in range(32))):  # One of them all but fills int32.
        weight = (size * torch.cat([shapes, -shapes])).bfloat16().double()
        exact, lengths = (weight @ weight.T).numpy(), weight.norm(dim=1).numpy()
        errors = abs(multiply(packed(weight, torch.bfloat16), weight.float()) - exact)
        assert (errors / np.outer(lengths, lengths)).max() < 4 * INT16_ERROR


@on_int16
@pytest.mark.parametrize("outliers", [1, 30, 3000])
def test_int16_is_far_closer_than_bfloat16_inputs_would_be(outliers):
    torch.manual_seed(0)
    weight, x = torch.randn(256, 2048).bfloat16(), torch.randn(24, 2048)
    weight[::3, 77] *= 20
    x[:, ::500] *= outliers
    exact = x.double() @ weight.double().T
    of_torch = (x.bfloat16().double() @ weight.double().T - exact).norm() / exact.norm()
    assert relative_error(packed(weight, torch.bfloat16), x, weight) < of_torch / 10


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_bfloat16_weight_that_is_not_finite_spoils_its_own_output_alone(value):
    weight = torch.ones(3, 200)
    weight[1, 130] = value
    y = multiply(packed(weight, torch.bfloat16), torch.ones(1, 200))
    assert np.isfinite(y[0, :3]).tolist() == [True, False, True]


def test_4_bit_sums_are_exact_and_do_not_overflow():
    # Once they are mixed, these weights and inputs are whole numbers that need no rounding.
    torch.manual_seed(0)
    whole, inputs = torch.randint(-8, 8, (40, 3, 64)), torch.randint(-127, 128, (7, 3, 64))
    whole[..., 0], inputs[..., 0] = -8, 127
    whole[0], inputs[0], inputs[1] = -8, 127, -127
    mix = torch.from_numpy(rounding.HADAMARD)
    weight, x = (whole.float() @ mix).flatten(1), (inputs.float() @ mix / 64).flatten(1)
    with mock.patch.object(rounding, "_LEVELS", (-8,)):
        y = multiply(packed(weight, torch.int4), x)
    np.testing.assert_allclose(y[:, :40], inputs.flatten(1) @ whole.flatten(1).T, atol=0.1)


def test_4_bits_lose_little_more_than_the_best_grid_and_less_where_a_few_inputs_are_large():
    torch.manual_seed(0)
    weight, x = torch.randn(256, 512), torch.randn(24, 512)
    # With one scale for all normal weights, the best 16 even levels leave 0.107 (Max, 1960).
    assert relative_error(packed(weight, torch.int4), x, weight) < 0.095
    x[:, ::100] *= 50
    plain, balanced = (packed(weight, torch.int4, usual) for usual in (None, x.square().mean(0)))
    assert relative_error(balanced, x, weight) < 0.5 * relative_error(plain, x, weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, *QUANTISED], ids=str)
@pytest.mark.parametrize("sizes", [(256, 32, 45), (33, 64, 7)], ids=["whole panels", "ragged"])
def test_weights_may_be_packed_from_parts(dtype, sizes, monkeypatch):
    torch.manual_seed(0)
    weight = torch.randn(sum(sizes), 1100).bfloat16()  # several blocks to transpose and to round
    whole, parts = packed(weight, dtype), packing.allocate(1, *weight.shape, dtype)
    monkeypatch.setattr(packing, "_PACKED_AT_ONCE", 2**16)
    packing.fill(parts, 0, *weight.split(sizes))
    assert all(map(np.array_equal, parts, whole))
    assert relative_error(parts, torch.randn(20, 1100), weight) < QUANTISED.get(dtype, 0.005)


@pytest.mark.parametrize("dtype", [torch.bfloat16, *QUANTISED], ids=str)
def test_integer_sums_neither_overflow_nor_divide_by_zero_nor_hide_a_nan(dtype):
    x = torch.ones(3, 8192) * torch.tensor([[3.0], [0.0], [1.0]])
    x[2, 5] = torch.nan
    y = multiply(packed(torch.ones(2, 8192) * torch.tensor([[1.0], [0.0]]), dtype), x)
    np.testing.assert_allclose(y[:2, :2], [[3 * 8192, 0], [0, 0]], rtol=1e-2, atol=1e-20)
    assert np.isnan(y[2, 0])


def test_exp_and_bf16_rounding_equal_numpys_and_torchs():
    @numba.njit
    def both(values):
        return [elementwise.exp(v) for v in values], [elementwise.bf16_bits(v) for v in values]

    values = np.append(np.linspace(-86, 86, 20001), [1 + 2**-8, 1 + 3 * 2**-8]).astype(np.float32)
    powers, bits = both(values)
    np.testing.assert_allclose(powers, np.exp(values.astype(np.float64)), rtol=2**-22)
    assert bits == torch.from_numpy(values).bfloat16().view(torch.uint16).tolist()
