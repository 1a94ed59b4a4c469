"""adabmDCA on the CPU, with its inputs and results in Harmonium's terms."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import adabmDCA
import numpy as np
import pandas as pd
import torch
from adabmDCA.sampling import prepare_sampler
from numpy.typing import NDArray

import harmonium as hm


def sampler(name: str, parameters: dict[str, Any], start: NDArray[Any]) -> Callable[[int], Any]:
    """Return a call that sweeps one-hot chains of a Potts model some number of times."""
    shape, R = start.shape[1:], torch.from_numpy(parameters["R"])
    model = {
        "bias": torch.from_numpy(parameters["b"]).reshape(shape),
        "coupling_matrix": (R + R.T).reshape(*shape, *shape),
    }
    run, chains = prepare_sampler(name, torch.device("cpu")), torch.from_numpy(start)
    return lambda sweeps: run(chains, model, sweeps)


def fit(
    X: pd.DataFrame,
    weights: NDArray[Any],
    r: float,
    cap: float,
    seed: int,
    settings: dict[str, Any],
) -> tuple[dict[str, Any], int, float]:
    """Train until its own chains reach ``r``, or for about ``cap`` processor seconds.

    Return the parameters, the steps and their time, which leaves out reading the sequences.
    """
    # It drops repeated sequences with their weights, so each is given once with the sum of them.
    sequences = ["".join(row) for row in X.to_numpy()]
    _, first, kind = np.unique(sequences, return_index=True, return_inverse=True)

    def train(path: Path, steps: int) -> tuple[Any, list[float]]:
        times = []
        result = adabmDCA.train_model(
            path,
            weights_path=np.bincount(kind, weights),
            target_pearson=r,
            max_gradient_steps=steps,
            device="cpu",
            seed=seed,
            on_initialized=lambda _: times.append(time.process_time()),
            progress=lambda _: times.append(time.process_time()),
            **settings,
        )
        return result, times

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "family.fasta"
        hm.write_alignment(X.iloc[first], path)
        # A run that is cancelled returns no model, so a trial turns the cap into steps.
        _, times = train(path, 2)
        result, times = train(path, max(1, round(cap / (times[-1] - times[-2]))))
    if result.model.tokens != "".join(X.iloc[:, 0].cat.categories):
        raise ValueError(f"adabmDCA orders the letters differently: {result.model.tokens}")
    b, J = (result.model.params[name].numpy() for name in ("bias", "coupling_matrix"))
    parameters = {
        "R": J.reshape(b.size, b.size) / 2,
        "b": b.ravel(),
        "visible": hm.Categorical(*b.shape),
    }
    return parameters, result.gradient_steps, times[-1] - times[0]
