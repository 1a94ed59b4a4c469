"""``hm.statistics``: the two phases of the local rule."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for, generator_for
from harmonium._data.rows import CHUNK_CELLS, Array, Rows
from harmonium._data.schema import Schema
from harmonium._devices import Device, placed, wide, within_memory
from harmonium._errors import one_of, refusal, say, term, whole
from harmonium._inference import mean_field
from harmonium._models.base import Model, undirected
from harmonium._models.couplings.sparse import Sparse
from harmonium._models.energy import Energy, Pair
from harmonium._models.machine import Machine
from harmonium._sampling.base import Sampler
from harmonium._sampling.moves.gibbs import Gibbs
from harmonium._sampling.starts import completed
from harmonium._training.methods.local_rule import POSTERIORS
from harmonium._verbs.sample import Request


class Statistics(NamedTuple):
    means: list[Array]
    pairs: dict[Pair, Array]


def _averaged(
    energy: Energy, schemas: list[Schema], batches: Iterable[list[Tensor]], drawn: bool
) -> tuple[list[Tensor], dict[Pair, Array]]:
    """Average states that are ``drawn``, or else rows and the means of their hidden units."""
    count, sums = 0, [torch.zeros_like(bias) for bias in energy.biases]
    variances, squares = ([torch.zeros_like(bias) for bias in energy.biases] for _ in range(2))
    pairs = dict.fromkeys(energy.couplings, energy.like.new_zeros(()))
    for batch in batches:
        states = [wide(x) for x in batch]
        count += len(states[0])
        for layer, (units, x) in enumerate(zip(energy.layers, states, strict=True)):
            sums[layer] += x.sum(0)
            # A mean stands in for a state here, so its square is too small. A probability does too.
            stands_in = x.new_tensor(units.slots.two_valued | (layer > 0 and not drawn)).bool()
            variances[layer] += units.variance(x).where(stands_in, 0).sum(0)
        shown = [_features(schema, x) for schema, x in zip(schemas, states, strict=True)]
        for (left, right), W in energy.couplings.items():
            pairs[left, right] = pairs[left, right] + W.products(shown[left], shown[right])
            if isinstance(W, Sparse):
                squares[left] += shown[left].square().sum(0)
    for layer in (left for left, right in pairs if left == right):
        schema, products = schemas[layer], pairs[layer, layer]
        seen = np.flatnonzero(schema.units.slots.coupled)
        unit = schema.units.slots.unit[seen]
        spread = variances[layer][seen] * products.new_tensor(schema.scale[unit] ** 2)
        if isinstance(W := energy.couplings[layer, layer], Sparse):
            diagonal = squares[layer] + spread
            pairs[layer, layer] = W.graph.matrix(products.cpu().numpy(), diagonal.cpu().numpy())
            continue
        diagonal = products.diagonal() + spread
        products[torch.from_numpy(unit[:, None] == unit)] = 0
        products.diagonal().copy_(diagonal)
    means = [schema.means(total / count) for schema, total in zip(schemas, sums, strict=True)]
    return means, {pair: total / count for pair, total in pairs.items()}


def _features(schema: Schema, x: Tensor) -> Tensor:
    """Return what couplings see of some states, in the user's units."""
    slots = schema.units.slots
    return schema.means(x)[:, np.flatnonzero(slots.coupled[~slots.precision])]


def _clamped(
    machine: Machine, rows: Rows, n: int, sweeps: int | None, seed: int | None, backend: str
) -> Iterator[list[Tensor]]:
    engine = engine_for(machine.as_energy(), backend)
    like, each = engine.energy.like, -(-n // len(rows))
    generator = generator_for(seed, like.device)
    for chunk in rows.slices(each * sum(engine.energy.sizes)):
        v = rows.take(chunk, like)
        step = max(1, CHUNK_CELLS // (len(v) * sum(engine.energy.sizes)))
        for done in range(0, each, step):
            yield completed(engine, v.repeat(min(step, each - done), 1), generator, sweeps or 200)


def _free(request: Request, sweeps: int) -> Iterator[list[Tensor]]:
    for chunk in request.plan.chunks(request.n):
        state = request.start(chunk)
        request.plan.step(state, sweeps)
        state.publish()
        yield state.states


@within_memory()
def statistics(
    model: Model,
    X: Array = None,
    *,
    posterior: str = "mean-field",
    n: int = 4096,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Statistics:
    """Return one phase of learning: with ``X`` clamped or, without it, of the free-running model.

    The first minus the second is the gradient of the mean log-likelihood.

    Parameters
    ----------
    model : RBM, BM or DBM
    X : rows, optional
    posterior : {"mean-field", "gibbs"}
        How coupled hidden units are inferred from ``X``. Independent ones are exact. Rows with
        missing cells always use Gibbs.
    n : int
        Chains; with ``X``, at least one for each row.
    sweeps, sampler, seed, backend, device
        As for `sample`. Clamped chains use Gibbs, by default for 200 sweeps.

    Returns
    -------
    means : list of arrays
        ⟨x⟩ for each layer.
    pairs : dict of arrays
        ⟨x yᵀ⟩ for each two layers that are coupled. For a BM, ``pairs[0, 0]`` goes with R,
        ``pairs[0, 1]`` with W and ``pairs[1, 1]`` with S. If R is sparse, ``pairs[0, 0]`` is a
        SciPy sparse array, with entries on the edges and the diagonal alone.
    """
    machine = placed(undirected(model, "The local rule", term("Ask one of its rbms.")), device)
    one_of("posterior", posterior, POSTERIORS)
    n, sweeps = whole("n", n), None if sweeps is None else whole("sweeps", sweeps)
    if X is not None and sampler not in (None, Gibbs()):
        other = term("another sampler", words=repr(sampler))
        raise refusal(
            say("With {X} the chains use Gibbs, not {}.", other), say("Leave {sampler} out.")
        )
    energy = machine.as_energy().to(torch.float64)
    give_back: Callable[[Tensor], Array]
    drawn = True
    if X is None:
        request = Request(machine, n, None, None, sampler, seed, backend)
        batches, give_back = _free(request, sweeps or request.plan.burn_in()), request.give_back
    else:
        rows = machine.encode(X, fractions=True, missing=True)
        give_back = rows.give_back
        if rows.has_missing or (posterior == "gibbs" and not energy.factorises):
            batches = _clamped(machine, rows, n, sweeps, seed, backend)
        else:
            chunks = (rows.take(chunk, energy.like) for chunk in rows.slices(sum(energy.sizes)))
            batches = (mean_field.posterior(energy, v, machine.known_moments()) for v in chunks)
            drawn = False
    means, pairs = _averaged(energy, machine.schemas, batches, drawn)
    pairs = {pair: x if pair in machine.graphs else give_back(x) for pair, x in pairs.items()}
    return Statistics([*map(give_back, means)], pairs)
