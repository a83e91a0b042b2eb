"""Logarithm, exponential and random numbers that are bit-identical on every machine.

C libraries round `log` and `exp` differently. One swapped near-tie changes everything that a policy learns afterwards,
so a replay could not be validated on another machine. These functions use only operations that IEEE 754 specifies.
"""

from typing import Any

import numpy as np

_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def mix_splitmix64(bits: Any) -> Any:
    """Apply SplitMix64's finalizer to a uint64 or an array of them. It is a bijection, so keys never collide."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def draw_uniform(random_key: np.uint64, draw_index: int) -> float:
    """Return a value in (0, 1), independent of the order of `random_key` and of every other `draw_index`."""
    bits = mix_splitmix64(random_key + np.uint64(draw_index + 1) * np.uint64(0x9E3779B97F4A7C15))
    return (float(np.int64(bits >> np.uint64(12))) + 0.5) * 2.0**-52


def compute_log(x: Any) -> Any:
    """`x` must be finite and at least 1e-307. In interpreted code it may be an array."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
    series = 1.0 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail))))
    return exponent * _LN2_HIGH + (exponent * _LN2_LOW + 2.0 * s * series)


def compute_exp(x: Any) -> Any:
    """`x` is clamped to [-700, 700]. In interpreted code it may be an array."""
    x = np.minimum(np.maximum(x, -700.0), 700.0)
    exponent = np.int64(np.floor(x * 1.4426950408889634 + 0.5))
    r = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    tail = 1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600))))
    middle = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * tail)))
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * middle)))
    return series * np.int64((exponent + 1023) << 52).view(np.float64)
