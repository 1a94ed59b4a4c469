"""Many training steps of a small RBM, in one call of the CPU kernels."""

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.base import Engine
from harmonium._backends.cpu import NumbaChains, NumbaEngine
from harmonium._kernels import steps as kernels
from harmonium._kernels.learning import Rule
from harmonium._kernels.products import aligned_zeros
from harmonium._models.energy import States

_SMALL = 1 << 23  # rows and chains × weights; a larger step is better shared among threads


def fuses(engine: Engine, cases: int) -> bool:
    """Say whether `persistent_steps` suits an engine, with this many rows and chains in a step."""
    if not isinstance(engine, NumbaEngine) or engine.kinds is not None:
        return False
    energy, rounded = engine.energy, engine.graph.links[:, 3].any()
    if [*energy.couplings] != [(0, 1)] or rounded:
        return False
    return cases * energy.couplings[0, 1].numel() <= _SMALL


def persistent_steps(
    engine: Engine,
    states: States,
    batches: Tensor,
    moments: Tensor,
    forgetting: float,
    rate: float,
    generator: torch.Generator,
) -> list[Tensor]:
    """Take a step of PCD-1 by centred SGD on each batch, and return the chains' new states."""
    assert isinstance(engine, NumbaEngine)
    W, blank = engine.energy.couplings[0, 1].numpy(), torch.zeros(batches.shape[1], 1)
    data = NumbaChains(engine, [blank, blank], True, None)
    free = NumbaChains(engine, states, None, None)
    kernels.persistent_steps(
        engine.graph,
        data.ensemble,
        free.ensemble,
        batches.numpy(),
        torch.randint(1 << 62, batches.shape[:1], generator=generator).numpy(),
        W,
        (aligned_zeros(len(W), engine.widths[1]), np.zeros_like(W), np.zeros_like(W)),
        moments.numpy(),
        forgetting,
        Rule(rate, momentum=0.0, memory=0.0, epsilon=0.0, l1=0.0, l2=0.0),
    )
    engine.shift_biases(torch.zeros_like(moments))  # which copies them from the graph
    return free.states
