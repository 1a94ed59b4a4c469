"""Time the Triton kernels beside PyTorch, on a CUDA device.

Harmonium runs through hm.sample, so its time includes checking the start and returning the samples
to the host. A ratio is the rival's median time over that of the kernels, for the same work.
"""

import argparse
import platform
from collections.abc import Callable, Mapping
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import datasets
import harmonium as hm
import plain
from timing import Entrant, hardware, race

DEVICE = "cuda"
COMPILED_SWEEPS = 10  # in one call of the compiled function, and so in one of its CUDA graphs

Floats = NDArray[np.float32]


def rbm(parameters: Mapping[str, Floats], chains: int, sweeps: int, target: float) -> list[Entrant]:
    """Block Gibbs on an RBM."""
    start = _bits(chains, len(parameters["b"]))
    W, b, c, v = _there(*(parameters[name] for name in "Wbc"), start)
    some = torch.compile(plain.rbm_sweeps, mode="reduce-overhead", dynamic=False)

    def compiled() -> Tensor:
        x = v
        for _ in range(sweeps // COMPILED_SWEEPS):
            torch.compiler.cudagraph_mark_step_begin()
            x = some(W, b, c, x, COMPILED_SWEEPS).clone()  # the next replay overwrites its output
        return x

    work, eager = chains * sweeps, partial(plain.rbm_sweeps, W, b, c, v, sweeps)
    return [
        *_ours(hm.RBM.from_parameters(**parameters), start, sweeps),
        Entrant("eager PyTorch", _finished(eager), work, target),
        Entrant("torch.compile", _finished(compiled), work),
    ]


def binary_sites(units: int, chains: int, sweeps: int) -> list[Entrant]:
    """Site-by-site Gibbs on a binary BM."""
    R, b, start = _normal(0.05, units, units), _normal(1, units), _bits(chains, units)
    work, terms = chains * sweeps, (*_there(R, b, start), sweeps)
    return [
        *_ours(hm.BM.from_parameters(R=R, b=b), start, sweeps),
        Entrant("eager PyTorch", _finished(partial(plain.site_sweeps, *terms)), work, 20),
        Entrant("tuned PyTorch", _finished(partial(plain.tuned_site_sweeps, *terms)), work),
    ]


def potts_sites(units: int, states: int, chains: int, sweeps: int) -> list[Entrant]:
    """Site-by-site Gibbs on a Potts model."""
    site = np.arange(units).repeat(states)
    R, b = _normal(0.05, len(site), len(site)) * (site[:, None] < site), _normal(1, len(site))
    start = np.random.default_rng(0).integers(states, size=(chains, units))
    one_hot = np.eye(states, dtype=np.float32)[start].reshape(chains, -1)
    eager = partial(_potts_sweeps, *_there(R + R.T, b, one_hot), states, sweeps)
    model = hm.BM.from_parameters(R=R, b=b, visible=hm.Categorical(units, states))
    return [
        *_ours(model, start, sweeps),
        Entrant("eager PyTorch", _finished(eager), chains * sweeps, 20),
    ]


def _potts_sweeps(J: Tensor, b: Tensor, x: Tensor, states: int, sweeps: int) -> Tensor:
    """Do as `plain.site_sweeps` for one-hot rows, and return the states' codes."""
    x = x.clone()
    sites = list(zip(J.split(states), b.split(states), x.split(states, 1), strict=True))
    for _ in range(sweeps):
        for couplings, bias, site in sites:
            field = torch.addmm(bias, x, couplings.T)
            field -= torch.empty_like(field).exponential_().log_()
            site.zero_().scatter_(1, field.argmax(1, keepdim=True), 1)
    return x.unflatten(1, (-1, states)).argmax(2)


def _ours(model: Any, start: NDArray[Any], sweeps: int) -> list[Entrant]:
    run = partial(hm.sample, model.to(DEVICE), len(start), start=start, sweeps=sweeps, seed=0)
    return [
        Entrant(f"backend={name}", partial(run, backend=name), len(start) * sweeps)
        for name in ("triton", "torch")
    ]


def _finished(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """A GPU works behind the host's back, so the clock must wait for a result."""
    return lambda: run().float().mean().cpu()


def _there(*arrays: Floats) -> list[Tensor]:
    return [torch.from_numpy(array).to(DEVICE) for array in arrays]


def _normal(scale: float, *shape: int) -> Floats:
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def _bits(*shape: int) -> Floats:
    return np.random.default_rng(0).integers(2, size=shape).astype(np.float32)


def report(title: str, entrants: list[Entrant], repeats: int) -> None:
    """Race the entrants, and print their table."""
    print(f"\n{title}", flush=True)
    race(
        entrants,
        unit="chain-sweep",
        describe=lambda states: f"mean state {float(states.mean()):.3f}",
        repeats=repeats,
    )


def main() -> None:
    """Run every case."""
    arguments = _arguments()
    torch.manual_seed(0)
    versions = (f"{name} {metadata.version(name)}" for name in ("torch", "triton"))
    print(torch.cuda.get_device_name(), f"Python {platform.python_version()}", *versions, sep=", ")
    print(hardware())
    print(f"PyTorch's float32 products: {torch.get_float32_matmul_precision()} precision")
    if arguments.data is None:
        parameters = {"W": _normal(0.1, 784, 500), "b": _normal(1, 784), "c": _normal(1, 500)}
    else:
        parameters = datasets.published_rbm(arguments.data)
    for chains, sweeps, target in (8192, 4000, 3), (128, 10_000, 5):
        title = f"784x500 RBM, {chains:,} chains x {sweeps:,} sweeps"
        report(title, rbm(parameters, chains, sweeps, target), arguments.repeats)
    title = "Binary BM of 200 units, 512 chains x 400 sweeps"
    report(title, binary_sites(200, 512, 400), arguments.repeats)
    title = "Potts model of 100 sites with 21 states, 512 chains x 200 sweeps"
    report(title, potts_sites(100, 21, 512, 200), arguments.repeats)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="the folder that holds mnist/, to time the published RBM and not a random one",
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed rounds (3)")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error(f"--repeats got {arguments.repeats}; give 1 or more")
    if arguments.data is not None and not (arguments.data / "mnist").is_dir():
        parser.error(f"--data got {arguments.data}; give the folder that holds mnist/")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device; benchmarks/speed.py times the CPU")
    return arguments


if __name__ == "__main__":
    main()
