"""Elementary functions and random numbers on vectors; calls into libm would not vectorise."""

import numpy as np
from numpy.typing import NDArray

from harmonium._backends.cpu.kernels.jit import part
from harmonium._backends.cpu.kernels.vector import (
    LANES,
    Vector,
    float_bits,
    from_bits,
    load,
    store,
    to_float,
    where,
)

Stream = tuple[Vector, Vector, Vector, Vector]
STREAM_WORDS = 4 * LANES

_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits of a float32
_LOG2_E = 1.4426950408889634
_SQRT_HALF_BITS = 0x3F3504F3


@part
def _exp2(x: Vector) -> Vector:
    """Return 2**x, saturating at 2**±60. The polynomial is good to 2e-7."""
    x = where(x < 60, x, 60)
    x = where(x > -60, x, -60)
    rounded = x + _ROUNDER
    r = x - (rounded - _ROUNDER)
    tail = 0.05550893057 + r * (0.00967170722 + r * 0.00132186773)
    power = 1 + r * (0.69314685580 + r * (0.24022237860 + r * tail))
    return from_bits(float_bits(power) + (float_bits(rounded) << 23))


@part
def exp(x: Vector) -> Vector:
    return _exp2(x * _LOG2_E)


@part
def exp_minus(x: Vector) -> Vector:
    return _exp2(x * -_LOG2_E)


@part
def log(x: Vector) -> Vector:
    """Return the logarithm of positive numbers, by the series of 2 artanh((m - 1) / (m + 1))."""
    exponent = (float_bits(x) - _SQRT_HALF_BITS) & 0xFF800000
    mantissa = from_bits(float_bits(x) - exponent)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = s * (2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9)))))
    return series + to_float(exponent) * (0.6931471805599453 / 2**23)


@part
def seed_stream(streams: NDArray[np.uint32], slot: int, key: int, chain: int) -> None:
    """Fill one slot by SplitMix64, so that a chain's draws depend on its key and number alone."""
    for word in range(STREAM_WORDS):
        z = np.uint64(key) + np.uint64(chain * STREAM_WORDS + word) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        streams[slot * STREAM_WORDS + word] = np.uint32(z >> np.uint64(32))


@part
def open_stream(streams: NDArray[np.uint32], slot: int) -> Stream:
    at = slot * STREAM_WORDS
    return (
        load(streams, at),
        load(streams, at + LANES),
        load(streams, at + 2 * LANES),
        load(streams, at + 3 * LANES),
    )


@part
def close_stream(streams: NDArray[np.uint32], slot: int, stream: Stream) -> None:
    for word in range(4):
        store(streams, slot * STREAM_WORDS + word * LANES, stream[word])


@part
def uniform(stream: Stream) -> tuple[Vector, Stream]:
    """Draw from the open interval (0, 1), with Blackman and Vigna's xoshiro128+ in each lane."""
    a, b, c, d = stream
    draw = to_float(((a + d) >> 8) | 1) * 2.0**-24
    c, d = c ^ a, d ^ b
    return draw, (a ^ d, b ^ c, c ^ (b << 9), (d << 11) | (d >> 21))
