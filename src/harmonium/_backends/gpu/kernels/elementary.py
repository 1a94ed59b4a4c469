"""Random numbers, and functions that stay finite for every field."""

import triton
import triton.language as tl


@triton.jit
def uniform(
    key: tl.tensor, launch: tl.tensor, chains: tl.tensor, first: tl.tensor, UNITS: tl.constexpr
) -> tl.tensor:
    """Return numbers strictly between 0 and 1, for ``UNITS`` slots from ``first``, a multiple of 4.

    The chain, the slot and the launch each have a word of Philox's counter. One offset made of all
    three would pass 2³² in an ordinary run of AIS.
    """
    zero = tl.zeros((chains.shape[0], UNITS // 4), tl.int32)
    fours = first // 4 + tl.arange(0, UNITS // 4)
    a, b, c, d = tl.philox(
        tl.load(key),
        zero + chains.to(tl.int32)[:, None],
        zero + fours[None, :],
        zero + launch,
        zero,
    )
    bits = tl.interleave(tl.interleave(a, c), tl.interleave(b, d))
    return ((bits >> 9).to(tl.float32) + 0.5) * (1 / 8388608)


@triton.jit
def sigmoid(field: tl.tensor) -> tl.tensor:
    return 1 / (1 + tl.exp(tl.minimum(-field, 80.0)))


@triton.jit
def softplus(field: tl.tensor) -> tl.tensor:
    return tl.maximum(field, 0.0) + tl.log(1 + tl.exp(-tl.abs(field)))
