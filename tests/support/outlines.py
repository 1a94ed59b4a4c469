"""Blocks and modes that suit no model in particular. Every move must be exact with any."""

import numpy as np
import torch

from harmonium._models.blocks import Blocks
from harmonium._models.mixture import Mixture

# Over four binary units. They overlap, and leave some patterns out.
PARTS = [
    ([0, 2, 3], [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]], [0.4, 0.3, 0.2, 0.1]),
    ([0, 1], [[0, 0], [1, 1], [0, 1]], [0.2, 0.7, 0.1]),
]
BLOCKS = Blocks.of([tuple(map(np.array, part)) for part in PARTS])


def some_modes(layers):
    generator, like = torch.Generator().manual_seed(0), torch.zeros((), dtype=torch.float64)

    def means(units):
        noise = torch.randn(3, units.width, generator=generator, dtype=like.dtype)
        return units.mean(units.rest(like) + 0.7 * noise * torch.tensor(units.slots.coupled))

    return Mixture(layers, list(map(means, layers)), like.new_tensor([0.6, 0.3, 0.1]))
