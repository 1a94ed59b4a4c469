"""Time the Triton kernels beside PyTorch and other libraries, on a CUDA device.

Harmonium runs through its public calls, so its time includes checking the rows, sending them to the
device and bringing the result back. The rivals have their data on the device before the clock
starts. A ratio is the rival's median time over that of the kernels, for one unit of work: a slow
rival does fewer units.
"""

import argparse
import platform
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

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
Parameters = Mapping[str, Floats]


class Case(NamedTuple):
    """A race. Its entrants are built only if it is run."""

    title: str
    unit: str
    entrants: Callable[[], Iterator[Entrant]]


def rbm_sweeps(parameters: Parameters, chains: int, sweeps: int) -> Iterator[Entrant]:
    """Block Gibbs on an RBM."""
    start, few = _bits(chains, len(parameters["b"])), sweeps // 4
    W, b, c, v = _there(*(parameters[name] for name in "Wbc"), start)
    some = torch.compile(plain.rbm_sweeps, mode="reduce-overhead", dynamic=False)

    def compiled() -> Tensor:
        x = v
        for _ in range(few // COMPILED_SWEEPS):
            torch.compiler.cudagraph_mark_step_begin()
            x = some(W, b, c, x, COMPILED_SWEEPS).clone()  # the next replay overwrites its output
        return x

    yield _our_sweeps(hm.RBM.from_parameters(**parameters), start, sweeps)
    yield _rival("plain PyTorch", partial(plain.rbm_sweeps, W, b, c, v, few), chains * few)
    yield _rival("torch.compile", compiled, chains * few)
    if find_spec("rbms"):
        from rbms.bernoulli_bernoulli.classes import BBRBM

        peer = BBRBM(W, vbias=b, hbias=c)
        state = peer.init_chains(chains, start_v=v)
        yield _rival("rbms", lambda: peer.sample_state(state, n_steps=few)["visible"], chains * few)


def binary_sweeps(units: int, chains: int, sweeps: int) -> Iterator[Entrant]:
    """Site-by-site Gibbs on a binary BM."""
    R, b, start = _normal(0.05, units, units), _normal(1, units), _bits(chains, units)
    few = sweeps // 100
    terms = (*_there(R, b, start), few)
    yield _our_sweeps(hm.BM.from_parameters(R=R, b=b), start, sweeps)
    yield _rival("plain PyTorch", partial(plain.site_sweeps, *terms), chains * few)
    yield _rival("tuned PyTorch", partial(plain.tuned_site_sweeps, *terms), chains * few)


def potts_sweeps(units: int, states: int, chains: int, sweeps: int) -> Iterator[Entrant]:
    """Site-by-site Gibbs on a Potts model. adabmDCA takes as many sites, in random order."""
    site, few = np.arange(units).repeat(states), sweeps // 20
    R, b = _normal(0.05, len(site), len(site)) * (site[:, None] < site), _normal(1, len(site))
    start = np.random.default_rng(0).integers(states, size=(chains, units))
    J, h, x = _there(R + R.T, b, np.eye(states, dtype=np.float32)[start])
    model = hm.BM.from_parameters(R=R, b=b, visible=hm.Categorical(units, states))
    yield _our_sweeps(model, start, sweeps)
    loop = partial(plain.potts_sweeps, J, h, x.flatten(1), states, few)
    yield _rival("plain PyTorch", loop, chains * few)
    if find_spec("adabmDCA"):
        from adabmDCA.sampling import prepare_sampler

        shape, peer = (units, states), prepare_sampler("gibbs", torch.device(DEVICE))
        terms = {"bias": h.view(shape), "coupling_matrix": J.view(*shape, *shape)}
        yield _rival("adabmDCA", lambda: peer(x, terms, sweeps).argmax(2), chains * sweeps)


def ais(parameters: Parameters, X: NDArray[Any], chains: int, steps: int) -> Iterator[Entrant]:
    """Annealed importance sampling on an RBM. Each returns log Z."""
    model, few = hm.RBM.from_parameters(**parameters, device=DEVICE), steps // 5
    settings = {"chains": chains, "temperatures": steps, "seed": 0, "progress": False}
    ours = partial(hm.log_partition, model, method="ais", base=X, backend="triton", **settings)
    terms = _there(*(parameters[name] for name in "Wbc"), X)
    yield Entrant("harmonium", ours, chains * steps)
    yield Entrant("plain PyTorch", partial(plain.rbm_ais, *terms, chains, few), chains * few)


def rbm_steps(X: NDArray[Any], k: int, batch_size: int, steps: int) -> Iterator[Entrant]:
    """PCD on a fresh RBM of 500 hidden units. Each returns its visible biases."""
    few, new = steps // 10, partial(hm.RBM, X.shape[1], 500)
    loop = partial(plain.rbm_pcd, *_there(X), 500, k=k, batch_size=batch_size, steps=few)
    yield Entrant("harmonium", lambda: _fitted(new(), X, k, batch_size, steps)["b"], steps)
    yield _rival("plain PyTorch", lambda: loop()["b"], few)


def dbm_steps(X: NDArray[Any], k: int, batch_size: int, steps: int) -> Iterator[Entrant]:
    """Variational SML on a DBM, with ten passes of mean field. Each returns its visible biases."""
    given, few = _fitted(hm.DBM(X.shape[1], [500, 1000]), X, k, batch_size, 200), steps // 10
    terms = _there(*given["weights"]), _there(*given["biases"]), *_there(X)
    loop = partial(plain.dbm_pcd, *terms, k=k, iterations=10, batch_size=batch_size, steps=few)
    ours = partial(_fitted, X=X, k=k, batch_size=batch_size, steps=steps)
    yield Entrant("harmonium", lambda: ours(hm.DBM.from_parameters(**given))["biases"][0], steps)
    yield _rival("plain PyTorch", lambda: loop()["biases"][0], few)


def cases(rbm: Parameters, X: NDArray[Any]) -> Iterator[Case]:
    """Yield every race, for an RBM and rows of 784 units."""
    for chains, sweeps in (128, 20_000), (8192, 4000):
        title = f"RBM sweeps: 784x500, {chains:,} chains x {sweeps:,}"
        yield Case(title, "chain-sweep", partial(rbm_sweeps, rbm, chains, sweeps))
    title = "BM sweeps: 200 units, 512 chains x 4,000"
    yield Case(title, "chain-sweep", partial(binary_sweeps, 200, 512, 4000))
    for chains in 512, 8192:
        title = f"Potts sweeps: 100 sites of 21 states, {chains:,} chains x 1,000"
        yield Case(title, "chain-sweep", partial(potts_sweeps, 100, 21, chains, 1000))
    title = "AIS: 784x500, 128 chains x 20,000 temperatures"
    yield Case(title, "chain-sweep", partial(ais, rbm, X, 128, 20_000))
    for k, size, steps in (1, 100, 20_000), (10, 256, 10_000):
        title = f"RBM steps: 784x500, PCD-{k}, {size} rows and chains x {steps:,}"
        yield Case(title, "step", partial(rbm_steps, X, k, size, steps))
    title = "DBM steps: 784-500-1000, PCD-5, 100 rows and chains x 5,000"
    yield Case(title, "step", partial(dbm_steps, X, 5, 100, 5000))


def _fitted(model: Any, X: NDArray[Any], k: int, batch_size: int, steps: int) -> Any:
    settings = {"batch_size": batch_size, "steps": steps, "seed": 0, "progress": False}
    method = hm.PCD(k, batch_size, posterior="mean-field", balance=False)  # as the rivals have it
    hm.fit(model, X, method=method, device=DEVICE, backend="triton", **settings)
    return model.to_parameters()


def _our_sweeps(model: Any, start: NDArray[Any], sweeps: int) -> Entrant:
    settings = {"start": start, "sweeps": sweeps, "seed": 0, "backend": "triton", "progress": False}
    run = partial(hm.sample, model.to(DEVICE), len(start), **settings)
    return Entrant("harmonium", run, len(start) * sweeps)


def _rival(name: str, run: Callable[[], Tensor], work: int) -> Entrant:
    """A GPU works behind the host's back, so the clock must wait for a result."""
    return Entrant(name, lambda: run().float().mean().cpu(), work)


def _there(*arrays: NDArray[Any]) -> list[Tensor]:
    return [torch.from_numpy(array).to(DEVICE).float() for array in arrays]


def _normal(scale: float, *shape: int) -> Floats:
    return np.random.default_rng(shape).normal(0, scale, shape).astype(np.float32)


def _bits(*shape: int) -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(2, size=shape, dtype=np.uint8)


def _mean(result: Any) -> str:
    return f"{float(result.mean() if hasattr(result, 'mean') else result):.3f}"


def main() -> None:
    """Run the cases."""
    arguments = _arguments()
    torch.manual_seed(0)
    warnings.simplefilter("ignore", hm.ReliabilityWarning)  # the schedule of AIS is short
    names = filter(find_spec, ("torch", "triton", "rbms", "adabmDCA"))
    versions = (f"{name} {metadata.version(name)}" for name in names)
    print(torch.cuda.get_device_name(), f"Python {platform.python_version()}", *versions, sep=", ")
    print(hardware())
    print(f"PyTorch's float32 products: {torch.get_float32_matmul_precision()} precision")
    if (folder := arguments.data) is None:
        rbm = {"W": _normal(0.1, 784, 500), "b": _normal(1, 784), "c": _normal(1, 500)}
        X = _bits(60_000, 784)
    else:
        rbm, X = datasets.published_rbm(folder), datasets.binarized_mnist(folder, "train")
    for title, unit, entrants in cases(rbm, X):
        if arguments.only in title:
            print(f"\n{title}", flush=True)
            race([*entrants()], unit=unit, describe=_mean, repeats=arguments.repeats)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="the folder that holds mnist/, to use the published RBM and its rows, not random ones",
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose title has this")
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
