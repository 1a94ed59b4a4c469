"""Many training steps of a Bernoulli RBM, in one call of the CPU kernels."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._backends.base import Chains, Engine
from harmonium._backends.cpu.engine import REFRESH, NumbaChains, NumbaEngine
from harmonium._backends.cpu.kernels.learning import BLOCK, Side
from harmonium._backends.cpu.kernels.rounded import bits_for
from harmonium._backends.cpu.kernels.steps import Learner, Scratch, Steps, persistent_steps
from harmonium._backends.cpu.kernels.threads import share
from harmonium._backends.cpu.kernels.tickets import abandon, new_counters

Memory = tuple[Tensor, Tensor]

# In vector operations: a thread's least share of a step, and the most between two looks at Ctrl-C.
_WORTH_A_THREAD, _STRETCH = 40_000, 2e8


def fuses(engine: Engine, sweeps: int) -> bool:
    """Say whether `FusedSteps` suits an engine."""
    if not isinstance(engine, NumbaEngine) or engine.kinds is not None or sweeps > REFRESH:
        return False
    return [*engine.energy.couplings] == [(0, 1)] and all(engine.energy.sizes)


class FusedSteps:
    """PCD on ``chains``. It changes the engine, the optimiser's memories and the moments in place.

    The ``offsets`` of centring are those same moments, or zeros.
    """

    def __init__(
        self,
        engine: Engine,
        chains: Chains,
        sweeps: int,
        size: int,
        memories: tuple[Memory, Memory],
        moments: Tensor,
        offsets: Tensor,
    ) -> None:
        assert isinstance(engine, NumbaEngine)
        assert isinstance(chains, NumbaChains)
        self._engine, self._chains, self._sweeps = engine, chains, sweeps
        W, blank = engine.energy.weights[0, 1].numpy(), torch.zeros(size, 1)
        self._data = NumbaChains(engine, [blank, blank], True, None).ensemble
        memory, bias_memory = ((velocity.numpy(), square.numpy()) for velocity, square in memories)
        self._learner = Learner(W, memory, bias_memory, moments.numpy())
        height, blocks = len(W), -(-len(W) // BLOCK)
        means, drift = np.zeros((2, engine.pitch), np.float32)
        shifts = np.zeros((1, height), np.float32), np.zeros((blocks, engine.widths[1]), np.float32)
        self._scratch = Scratch(
            up=np.empty(size, np.float32),
            down=np.full(len(chains), -1 / len(chains), np.float32),
            means=means,
            drift=drift,
            left=Side(offsets.numpy()[:height], drift[engine.spans[0]], shifts[0]),
            right=Side(offsets.numpy()[height:], drift[engine.spans[1]], shifts[1]),
            peaks=np.zeros(blocks, np.float32),
        )
        self._large = True if bits_for(height, W.shape[1], 0.0) else None
        self._work = engine.sweep_work * (size + len(chains) * (sweeps + 1)) + W.size
        self.most = max(1, int(_STRETCH / self._work))  # steps in one call

    def run(
        self,
        batches: Tensor,
        weights: Tensor,
        rules: NDArray[np.float64],
        forgetting: float,
        generator: torch.Generator,
    ) -> None:
        keys = torch.randint(1 << 62, (len(rules),), generator=generator).numpy()
        steps = Steps(batches.numpy(), keys, rules, self._sweeps, forgetting)
        self._scratch.up[:] = weights.numpy()
        parts = max(1, min(torch.get_num_threads(), int(self._work / _WORTH_A_THREAD)))
        state = self._data, self._chains.ensemble, steps, self._learner, self._scratch
        counters = new_counters()

        def join(_first: int, _last: int) -> None:
            try:
                persistent_steps(self._engine.graph, *state, self._large, parts, counters)
            except Exception:
                abandon(counters)
                raise

        share(join, parts, self._work * len(rules))
        self._engine.shift_biases(torch.zeros(len(self._learner.moments)))  # out of the graph
