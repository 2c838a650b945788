"""Arithmetic on a vector of sixteen scores: their sums, sigmoids, exponentials and logarithms."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from w2v.kernels.cpu.simd import Code, Value

SCORES = 16
"""The number of lanes in a vector of scores."""

_EXP2 = Chebyshev.interpolate(np.exp2, 4, domain=[-0.5, 0.5]).convert(kind=Polynomial).coef
_LOG1P_OVER_X = (
    Chebyshev.interpolate(lambda x: np.log1p(x) / x, 5, domain=[0, 1]).convert(kind=Polynomial).coef
)
_ROUNDER = 1.5 * 2**23  # adding it leaves a float's nearest integer in the low bits


def lane_sums(code: Code, vectors: Sequence[Value]) -> Value:
    """Lane i of the result is the sum of `vectors[i]`. One transposing tree serves all the sums."""
    lanes = code.shape.lanes
    zero = code.floats([0] * lanes)
    # Shuffles inside 128 bits are the cheap ones, so they take the two widest levels of the tree.
    within = [quad + lane for quad in range(0, lanes, 4) for lane in (0, 2, lanes, lanes + 2)]
    across = [quad + lane for quad in range(0, 2 * lanes, 8) for lane in range(4)]
    levels = [(within, 1)] * 2 + [(across, 4)] * (lanes.bit_length() - 3)
    for left, distance in levels:
        right = [lane + distance for lane in left]
        pairs = zip(vectors[::2], [*vectors[1::2], zero], strict=False)
        vectors = [a.shuffle(b, left) + a.shuffle(b, right) for a, b in pairs]
    second = vectors[1] if len(vectors) > 1 else zero
    return vectors[0].shuffle(second, range(SCORES))


def sigmoid_and_softplus(code: Code, z: Value) -> tuple[Value, Value]:
    """σ(z) and log(1 + e^z), within 1e-5. Both come from e^−|z|, which cannot overflow."""
    one = code.floats([1] * SCORES)
    negative = z.compare("<", 0.0)  # false for NaN, which therefore reaches the loss
    small = exp(z.where(negative, z * -1.0))
    sigmoid = small.where(negative, one) / (one + small)
    softplus = code.floats([0] * SCORES).where(negative, z) + small * _polynomial(small, _LOG1P_OVER_X)
    return sigmoid, softplus


def exp(x: Value) -> Value:
    """e^x for x ≤ 0, as 2^integer · 2^fraction. The floor keeps updates clear of slow denormal floats."""
    power = (x * float(np.log2(np.e))).maximum(-40.0)
    rounded = power + _ROUNDER
    fraction = power - (rounded - _ROUNDER)
    return (_polynomial(fraction, _EXP2).reinterpret() + rounded.reinterpret() * (1 << 23)).reinterpret()


def log(x: Value) -> Value:
    """The natural logarithm of x ≥ 1, computed from the exponent and the fraction in its bits."""
    exponent_bits = x.reinterpret() / (1 << 23) - 127
    fraction = (x.reinterpret() - exponent_bits * (1 << 23)).reinterpret() - 1.0
    exponent = (exponent_bits + int(np.float32(_ROUNDER).view(np.int32))).reinterpret() - _ROUNDER
    return exponent * float(np.log(2)) + fraction * _polynomial(fraction, _LOG1P_OVER_X)


def across_lanes(x: Value, apart: int, combine: Callable[[Value, Value], Value]) -> Value:
    """Reduce with `combine`, so that each lane holds the result for all lanes a multiple of `apart` away."""
    while apart < SCORES:
        partners = x.shuffle(x, [lane ^ apart for lane in range(SCORES)])
        x = combine(x, partners)
        apart *= 2
    return x


def _polynomial(x: Value, coefficients: np.ndarray) -> Value:
    *lower, second, top = map(float, coefficients)
    total = x * top + second
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total
