"""Draws from distributions, as functions of a test's random key."""

import math

import numpy as np

from coleman_core.policies.interface import Build
from coleman_core.policies.portable_math import compute_log, draw_uniform, mix_splitmix64


def draw_for_build(build: Build) -> float:
    """Return one uniform value for the whole build, independent of every test's own draws."""
    return draw_uniform(mix_splitmix64(build.random_keys[0]), 0)


def draw_exponential(random_key: np.uint64) -> float:
    """Sorting by a weight divided by this is weighted sampling without replacement."""
    return float(-compute_log(draw_uniform(random_key, 0)))


def draw_normal(random_key: np.uint64, draw_index: int) -> tuple[float, int]:
    """Return a standard normal variate (Marsaglia's polar method), and the index of the last draw that it reserves."""
    while True:
        a, b = 2 * draw_uniform(random_key, draw_index) - 1, 2 * draw_uniform(random_key, draw_index + 1) - 1
        radius = a * a + b * b
        if radius < 1.0:
            return a * math.sqrt(-2.0 * compute_log(radius) / radius), draw_index + 2
        draw_index += 3


def draw_gamma(shape: float, random_key: np.uint64, draw_index: int) -> tuple[float, int]:
    """Return a gamma variate (Marsaglia and Tsang's method, `shape` >= 1) and the next unused `draw_index`."""
    d = shape - 1 / 3
    while True:
        normal, draw_index = draw_normal(random_key, draw_index)
        u, draw_index = draw_uniform(random_key, draw_index), draw_index + 1
        root, square = 1.0 + normal / math.sqrt(9.0 * d), normal * normal
        cube = root * root * root
        if root > 0 and (
            u < 1 - 0.0331 * square * square or compute_log(u) < square / 2 + d * (1 - cube + compute_log(cube))
        ):
            return d * cube, draw_index


def draw_beta(a: float, b: float, random_key: np.uint64) -> float:
    successes, draw_index = draw_gamma(a, random_key, 0)
    misses, draw_index = draw_gamma(b, random_key, draw_index)
    return successes / (successes + misses)


def draw_heads(coin_count: int, random_key: np.uint64) -> float:
    """Return a Binomial(`coin_count`, 1/2) variate: the number of set bits among that many random ones."""
    head_count = 0.0
    for first_coin in range(0, coin_count, 64):
        bits = mix_splitmix64(random_key + np.uint64(first_coin + 1) * np.uint64(0x9E3779B97F4A7C15))
        bits >>= np.uint64(max(first_coin + 64 - coin_count, 0))
        bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
        bits = (bits & np.uint64(0x3333333333333333)) + ((bits >> np.uint64(2)) & np.uint64(0x3333333333333333))
        bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
        head_count += float((bits * np.uint64(0x0101010101010101)) >> np.uint64(56))
    return head_count
