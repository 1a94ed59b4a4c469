"""A layer site by site, in one launch.

A program takes its chains through the layer in tiles of whole sites. One product gives a tile's
fields; its sites then move in turn, and each corrects the fields of the others in registers.
"""

import triton
import triton.language as tl

from harmonium._backends.gpu.kernels.elementary import sigmoid, uniform
from harmonium._backends.gpu.kernels.products import product

ONE_HOT = 1.0  # in place of a unit's low value, this marks the slots of a categorical one
_ONE_HOT = tl.constexpr(ONE_HOT)


@triton.jit
def _moved(
    field: tl.tensor, mine: tl.tensor, low: tl.tensor, DRAW: tl.constexpr, POTTS: tl.constexpr
) -> tl.tensor:
    """Return the new state of the site whose slots are ``mine``. A draw's field holds its noise."""
    if DRAW:  # noqa: SIM108
        new = tl.where(field > 0, 1.0, low)
    else:
        new = low + (1 - low) * sigmoid((1 - low) * field)
    if POTTS:
        own = tl.where(mine, field, -float("inf"))
        if DRAW:
            chances = (tl.arange(0, own.shape[1])[None, :] == tl.argmax(own, 1)[:, None]) * 1.0
        else:
            chances = tl.exp(own - tl.max(own, 1)[:, None])
            chances /= tl.sum(chances, 1)[:, None]
        new = tl.where(low == _ONE_HOT, chances, new)
    return new


@triton.jit(do_not_specialize=["size", "launch", "tiles"])
def scan(
    source: tl.tensor,
    target: tl.tensor,
    pitch: tl.tensor,
    weights: tl.tensor,
    scales: tl.tensor,
    span: tl.tensor,
    depth: tl.tensor,
    bias: tl.tensor,
    size: tl.tensor,
    base: tl.tensor,
    base_pitch: tl.tensor,
    beta: tl.tensor,
    held: tl.tensor,
    key: tl.tensor,
    launch: tl.tensor,
    within: tl.tensor,
    edges: tl.tensor,
    tiles: tl.tensor,
    sites: tl.tensor,
    lows: tl.tensor,
    POTTS: tl.constexpr,
    CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Draw each site in turn; without a ``key``, give it its mean.

    ``edges`` bound the tiles, and ``sites`` and ``lows`` describe each slot. ``within`` holds the
    layer's own couplings in float32. Without them, the grid's second axis may share out the tiles.
    """
    chains = tl.program_id(0).to(tl.int64) * CHAINS + tl.arange(0, CHAINS)
    now = tl.full((CHAINS, 1), 1.0, tl.float32)
    if base is not None:
        now = tl.load(beta + chains)[:, None]
    for tile in range(tl.program_id(1), tiles, tl.num_programs(1)):
        first, last = tl.load(edges + tile), tl.load(edges + tile + 1)
        inside = first + tl.arange(0, UNITS) < last
        slots = tl.minimum(first + tl.arange(0, UNITS), size - 1)
        cells = chains[:, None] * pitch + slots[None, :]
        site_of = tl.where(inside, tl.load(sites + slots), -1)[None, :]
        low = tl.load(lows + slots)[None, :]

        field = product(source, pitch, weights, scales, span, depth, chains, slots, DEPTH)
        field += tl.load(bias + slots)[None, :]
        if base is not None:
            rest = tl.load(base + chains[:, None] * base_pitch + slots[None, :])
            field = rest + now * (field - rest)
        if key is not None:
            # With logistic noise a draw is the field's sign; with Gumbel noise, its largest slot.
            u = uniform(key, launch, chains, tile * UNITS, UNITS)
            noise = tl.log((1 - u) / u) * tl.where(low < 0, 0.5, 1.0)
            if POTTS:
                noise = tl.where(low == _ONE_HOT, -tl.log(-tl.log(u)), noise)
            field += noise

        x = tl.load(target + cells, inside[None, :], 0.0).to(tl.float32)
        if held is not None:
            free = tl.load(held + cells) == 0
        if POTTS and within is not None:
            J = tl.load(within + slots.to(tl.int64)[None, :] * span + slots[:, None])
        for site in range(tl.load(sites + first), tl.load(sites + last - 1) + 1):
            mine = site_of == site
            new = tl.where(mine, _moved(field, mine, low, key is not None, POTTS), x)
            if held is not None:
                new = tl.where(free, new, x)
            if within is not None:
                if POTTS:
                    field += now * tl.dot(new - x, J, input_precision="tf32x3")
                else:
                    row = tl.load(within + tl.cast(site, tl.int64) * span + slots)
                    field += now * tl.sum(new - x, 1)[:, None] * row[None, :]
            x = new

        # Other threads of this program read these cells, for this tile and then for the next.
        tl.debug_barrier()
        tl.store(target + cells, x, inside[None, :])
        tl.debug_barrier()
