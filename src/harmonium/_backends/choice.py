"""Which backend runs a model, and the random numbers that drive it."""

from importlib.util import find_spec

import numpy as np
import torch

from harmonium._backends.base import Engine
from harmonium._backends.cpu.codes import compiled
from harmonium._backends.cpu.engine import NumbaEngine
from harmonium._backends.reference import TorchEngine
from harmonium._errors import one_of, refusal, say, term, whole
from harmonium._models.base import Model, checked
from harmonium._models.energy import Energy


def engine_for(energy: Energy, backend: str = "auto") -> Engine:
    one_of("backend", backend, ("auto", "numba", "torch", "triton"))
    energy = energy.to(energy.like.dtype)
    if backend == "triton":
        if find_spec("triton") is None:
            problem = " needs Triton, which comes with PyTorch's CUDA builds for Linux."
            remedy = say("Install one of those, or use {backend='auto'}.")
            raise refusal(term("backend", backend) + problem, remedy)
        from harmonium._backends.gpu.engine import triton_engine

        return triton_engine(energy)
    suits = energy.like.is_cpu and energy.is_dense and compiled(energy.layers)
    if backend == "numba" and not suits:
        problem = " needs the CPU, dense couplings, and units that have a kernel."
        raise refusal(term("backend", backend) + problem, say("Use {='auto'}."))
    return NumbaEngine(energy) if suits and backend != "torch" else TorchEngine(energy)


def resolved(seed: int | None) -> int:
    """Return a user's seed as 63 well-mixed bits, or fresh ones for None."""
    entropy = None if seed is None else whole("seed", seed, least=0)
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]) >> 1


def generator_for(seed: int | None, device: torch.device) -> torch.Generator:
    # PyTorch's CPU generator reads only the low 32 bits, so the others are mixed into them.
    return torch.Generator(device).manual_seed(resolved(seed))


def backend(model: Model) -> str:
    """Return the backend that ``backend="auto"`` chooses for a model.

    That is ``"numba"``, the CPU kernels, which compute in float32, or ``"torch"``, plain PyTorch
    in the model's own precision. It is never ``"triton"``: the GPU kernels must be asked for.
    """
    return engine_for(checked(model).machines[-1].as_energy()).name
