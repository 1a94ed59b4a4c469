"""``hm.infer`` and ``hm.mean_field``."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from harmonium._data.rows import Array, Rows
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import real, refusal, require_memory, say, whole
from harmonium._inference import missing_cells
from harmonium._inference.directed import upward
from harmonium._inference.mean_field import ITERATIONS, first_guess, iterate
from harmonium._models import parameters
from harmonium._models.base import Model, checked, undirected
from harmonium._models.energy import observed


@within_memory()
def infer(model: Model, X: Array, *, device: Device = None) -> list[Array]:
    """Return the posterior means of the hidden units: for each hidden layer, (rows, units).

    They are exact for an RBM, and for a BM without hidden couplings. Other machines get a fixed
    point of mean field, and a DBN its upward pass. A row's answer does not depend on the others.
    Missing cells are summed out where that is quick, and otherwise join the mean field.
    ``device`` is as for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.infer(hm.RBM(3, 2), [[0, 1, 1]])
    [array([[0.5, 0.5]], dtype=float32)]
    """
    found = placed(checked(model), device)
    rows = found.encode(X, fractions=True, missing=True)
    sizes, schemas = [units.width for units in found.layers], found.schemas[1:]
    bottom = found.machines[0]
    like, moments = bottom.like, bottom.known_moments()
    size = like.element_size() * len(rows) * sum(sizes[1:])
    require_memory(size, "The hidden means", "Give fewer rows at a time.")
    # In float64, rounding cannot tip a row towards another fixed point in another batch.
    energies = [machine.as_energy().to(torch.float64) for machine in found.machines]
    results = [like.new_empty(len(rows), parameters.size(units)) for units in found.layers[1:]]
    for chunk in rows.slices(sum(sizes)):
        v = rows.take(chunk, energies[0].like)
        means = (
            upward(energies, v)[1:]
            if found.directed
            else missing_cells.hidden_means(energies[0], v, moments)
        )
        for result, mean, schema in zip(results, means, schemas, strict=True):
            result[chunk] = schema.means(mean).to(like)
    return [rows.give_back(result) for result in results]


class MeanField(NamedTuple):
    means: list[Array]
    bounds: Array


@within_memory()
def mean_field(
    model: Model,
    X: Array,
    *,
    start: Sequence[Array] | None = None,
    iterations: int = ITERATIONS,
    damping: float = 0.0,
    device: Device = None,
) -> MeanField:
    """Run mean field as `infer` does, and keep the bound after each iteration.

    Parameters
    ----------
    model : RBM, BM or DBM
    X : rows
    start : list of arrays, optional
        The first means of each hidden layer: one row, or one for each row of ``X``. By default
        they are the means over the training rows, or one half. Units that are not Bernoulli
        start at a value.
    iterations : int
        The most passes. Each row stops when no mean moves by more than 1e-6.
    damping : float
        The share of its old value that a mean keeps, below 1.
    device
        As for `sample`.

    Returns
    -------
    means : list of arrays
        One for each hidden layer.
    bounds : array of shape (passes + 1, rows)
        The lower bound on log Σₕ exp(-E(v, h)), at the start and after each pass. It never falls.
    """
    remedy = say("{Use infer} for its upward pass.")
    machine = placed(undirected(model, "Mean field", remedy), device)
    if real("damping", damping) >= 1:
        raise refusal(say("{damping} must be below 1, not {}.", damping))
    rows, energy = (
        machine.encode(X, fractions=True, missing=True),
        machine.as_energy().to(torch.float64),
    )
    size = 48 * len(rows) * sum(energy.sizes)
    require_memory(size, "Mean field", say("Give fewer rows{, or use infer}."))
    v = rows.take(slice(None), energy.like)
    means = first_guess(energy, v, machine.known_moments())
    if start is not None:
        wanted = f"start must list {len(energy.hidden)} hidden layers"
        if not isinstance(start, list | tuple):
            raise TypeError(f"{wanted}, as in [h], but its type is {type(start).__name__}.")
        if len(start) != len(energy.hidden):
            raise ValueError(f"{wanted}, not {len(start)}.")
        for layer, source in enumerate(start, 1):
            schema, name = machine.schemas[layer], f"start[{layer - 1}]"
            first = Rows(source, schema, name=name, fractions=True)
            if len(first) not in {1, len(rows)}:
                raise ValueError(f"{first.name} has {len(first)} rows. Give one, or {len(rows)}.")
            means[layer][:] = first.take(slice(None), energy.like)
    held, iterations = observed(v), whole("iterations", iterations, least=0)
    bounds = [energy.bound(means, held)]
    for _ in iterate(energy, means, iterations, damping, held, look=1):
        bounds.append(energy.bound(means, held))
    shown = (schema.means(mean) for schema, mean in zip(machine.schemas, means, strict=True))
    hidden = [rows.give_back(mean.to(machine.like)) for mean in shown][1:]
    # Integrals over missing and hidden real values are in the user's units.
    jacobian = rows.log_measure().to(v) + machine.log_volume()
    return MeanField(hidden, rows.give_back(torch.stack(bounds) + machine.offset() + jacobian))
