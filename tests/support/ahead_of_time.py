"""Compile for sm_80 and sm_90 the kernels that some calls launch, and describe them in JSON.

Triton is told that it has such a device, and compiles each launch without running it. So what is
compiled is what the engine asks for, with the same constants and alignments. It needs a process
of its own, without ``TRITON_INTERPRET``.
"""

import json
import re
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from harmonium._backends.gpu.engine import TritonEngine
from harmonium._backends.gpu.steps import GraphSteps
from harmonium._models.energy import Energy
from harmonium._units.bernoulli import Bernoulli
from harmonium._units.categorical import Categorical


def blank_engine(layers, pairs):
    fields = tuple(torch.zeros(units.width) for units in layers)
    couplings = {(i, j): torch.zeros(layers[i].width, layers[j].width) for i, j in pairs}
    return TritonEngine(Energy.of(layers, fields, couplings))


def chains(layers, pairs, n, clamped=False):
    engine = blank_engine(layers, pairs)
    fields = engine.energy.biases
    clamp = torch.zeros(1, layers[0].width, dtype=torch.bool) if clamped else None
    return engine.chains([field.expand(n, -1) for field in fields], clamp, fields)


def step(layers, n):
    engine = blank_engine(layers, [(0, 1)])
    W, vector = engine.energy.weights[0, 1], torch.cat(engine.energy.biases)
    free = engine.chains([field.expand(n, -1) for field in engine.energy.biases])
    memories = {(0, 1): ((W, W), (vector, vector))}
    steps = GraphSteps(engine, free, 1, 0, n, memories, {(0, 1): W}, vector, vector)
    steps.run(np.zeros((1, n, len(W))), torch.ones(n), np.zeros((1, 6)), 0.01, torch.Generator())


def calls():
    """Take every branch of every kernel, and both sizes of tile."""
    generator, binary, potts = (
        torch.Generator(),
        (Bernoulli(784), Bernoulli(500)),
        Categorical(9, 21),
    )
    chains(binary, [(0, 1)], 8192).sweep(2, generator)
    chains(binary[:1], [(0, 0)], 8192).sweep(2, generator)
    chains(binary, [(0, 1), (1, 1)], 128, clamped=True).anneal(torch.tensor([0, 1]), generator)
    chains((potts,), [(0, 0)], 128).sweep(1, generator)
    chains((potts, binary[1]), [(0, 1)], 128, clamped=True).relax(1)
    step(binary, 128)


def compiled_for(architecture):
    kernels = {}

    def compile_only(function, grid):
        def launch(*arguments, **named):
            kernel = function.warmup(*arguments, grid=grid, **named)
            kernels[kernel.hash] = {
                "name": kernel.name,
                "target": re.search(r"\.target sm_(\d+)", kernel.asm["ptx"])[1],
                "half": "source" in named and named["source"].dtype == torch.float16,
                "binary": len(kernel.asm["cubin"]),
                "shared": kernel.metadata.shared,
                "products": sorted({*re.findall(r"mma\S*\.f32\.(f16|tf32)", kernel.asm["ptx"])}),
                "dots": len(
                    re.findall(r"= (?:tt\.dot|ttng\.warp_group_dot) ", kernel.asm["ttgir"])
                ),
            }

        return launch

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        get_current_device=lambda: architecture,  # Triton keeps a target for each device
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.__getitem__ = compile_only
    calls()
    return list(kernels.values())


if __name__ == "__main__":
    print(json.dumps({architecture: compiled_for(architecture) for architecture in (80, 90)}))
