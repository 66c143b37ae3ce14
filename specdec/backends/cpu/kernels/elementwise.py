"""These kernels work on one row of activations in float32, whatever the other rows hold."""

import numpy as np

from .jit import kernel

F = np.float32
_LOG2_E, _LN2_HIGH, _LN2_LOW = F(1.4426950408889634), F(0.693359375), F(-2.1219444005e-4)
ROUNDER = F(1.5 * 2**23)  # Adding it leaves the nearest integer in the low bits.
ROUNDER_BITS = ROUNDER.view(np.int32)
_TAYLOR = tuple(F(1 / n) for n in (720, 120, 24, 6, 2, 1, 1))


@kernel
def exp(x: F) -> F:
    """Returns e^x within two float32 roundings. Unlike libm's function, it vectorises."""
    x = F(-87) if x < F(-87) else x
    x = F(87) if x > F(87) else x
    n = nearest_int(x * _LOG2_E)
    rest = x - F(n) * _LN2_HIGH - F(n) * _LN2_LOW
    series = F(1 / 5040)
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    return series * np.int32((n + 127) << 23).view(F)


@kernel
def nearest_int(x: F) -> np.int32:
    """Rounds a number whose magnitude is below 2^22."""
    return np.int32(F(x + ROUNDER).view(np.int32) - ROUNDER_BITS)


@kernel
def bf16_bits(x: F) -> np.uint16:
    """Rounds to the nearest bfloat16, with ties to even."""
    bits = F(x).view(np.uint32)
    return np.uint16((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)


@kernel
def rms_norm(x: np.ndarray, weight: np.ndarray, epsilon: float, out: np.ndarray) -> None:
    size = len(weight)
    even, odd = 0.0, x[size - 1] ** 2 if size % 2 else 0.0  # Two sums halve the wait for adds.
    for i in range(size // 2):
        even += x[2 * i] * x[2 * i]
        odd += x[2 * i + 1] * x[2 * i + 1]
    scale = F(1 / np.sqrt((even + odd) / size + epsilon))
    for i in range(size):
        out[i] = x[i] * scale * weight[i]


@kernel
def rotate(head: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> None:
    """Applies RoPE in place, pairing the head's two halves as transformers does."""
    half = len(cos)
    low, high = head[:half], head[half:]
    for i in range(half):
        low[i], high[i] = low[i] * cos[i] - high[i] * sin[i], high[i] * cos[i] + low[i] * sin[i]


@kernel
def gated_silu(gate: np.ndarray, up: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = gate[i] / (F(1) + exp(-gate[i])) * up[i]
