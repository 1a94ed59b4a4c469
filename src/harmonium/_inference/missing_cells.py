"""Exact answers for rows with missing cells. Clamping the others leaves a smaller machine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._inference import exact, mean_field
from harmonium._models.energy import Energy, States, observed
from harmonium._units.mixed import joined

OVERHEAD = 1 << 18  # what each pattern of gaps adds to the cost of an exact sum
_ROW_COST = 1 << 16  # up to which a row's posterior is exact


def patterns(missing: NDArray[np.bool_] | NDArray[np.uint8]) -> list[NDArray[np.int64]]:
    """Group the numbers of the rows that have gaps by where those are."""
    rows = np.flatnonzero(missing.any(1))
    _, which, counts = np.unique(missing[rows], axis=0, return_inverse=True, return_counts=True)
    return np.split(rows[np.argsort(which.ravel(), kind="stable")], np.cumsum(counts))[:-1]


def conditioned(energy: Energy, v: Tensor) -> tuple[Energy, Tensor]:
    """Return the machine that is left for each row, and the log weight of the observed cells.

    The rows have their NaN in the same cells.
    """
    free, units = v[0].isnan(), energy.layers[0]
    left = joined(units.sites[i] for i in np.unique(units.slots.unit[free.cpu().numpy()]))
    states = [v.nan_to_num(0)[:, None], *(v.new_zeros(size) for size in energy.sizes[1:])]
    biases = [energy.field(i, states).expand(len(v), 1, -1) for i in range(len(states))]
    matrices, missing = {}, free.cpu().numpy()
    for pair, W in energy.couplings.items():
        if pair != (0, 0):
            matrices[pair] = W.dense() if pair[0] else W.part(missing)
        elif (within := W.part(missing, missing)).any():
            matrices[pair] = within
    layers = left, *energy.layers[1:]
    machine = Energy.of(layers, (biases[0][..., free], *biases[1:]), matrices)
    return machine, energy.log_weight(states)[:, 0]


def row_cost(energy: Energy, row: Tensor) -> int:
    return exact.cost(conditioned(energy, row[None])[0])


def log_sum(energy: Energy, v: Tensor) -> Tensor:
    """Return log Σ exp(-E) over the hidden units and the gaps, which all rows share."""
    machine, log_weight = conditioned(energy, v)
    return log_weight + exact.log_sum(machine)


def _exact_means(energy: Energy, v: Tensor) -> Iterator[tuple[NDArray[np.int64], States]]:
    for rows in patterns(v.isnan().cpu().numpy()):
        if row_cost(energy, v[rows[0]]) > _ROW_COST:
            continue
        for chunk in np.array_split(rows, -(-len(rows) // 64)):
            # The means are the derivatives of log Z by the biases.
            with torch.inference_mode(False), torch.enable_grad():
                machine = conditioned(energy, v[chunk])[0]
                machine = machine.to(v.dtype, copy=True)
                biases = tuple(bias.requires_grad_() for bias in machine.biases)
                log_z = exact.log_sum(replace(machine, biases=biases)).sum()
                means = torch.autograd.grad(log_z, biases)
            yield chunk, [mean[:, 0] for mean in means]


def hidden_means(energy: Energy, v: Tensor, moments: States | None) -> list[Tensor]:
    """Return the posterior means by mean field or, for rows with few enough gaps, exactly."""
    means = mean_field.posterior(energy, v, moments)[1:]
    if energy.factorises and means and observed(v) is not None:
        for rows, exact_means in _exact_means(energy, v):
            for mean, found in zip(means, exact_means[1:], strict=True):
                mean[rows] = found
    return means
