"""``hm.mutations``."""

import re

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for
from harmonium._data.alphabets import alphabet_of, framed
from harmonium._data.rows import Array
from harmonium._data.schema import Schema
from harmonium._data.sites import Sites, sites_of
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import refusal, say
from harmonium._models.base import Model, undirected
from harmonium._models.energy import Energy
from harmonium._sampling.starts import completed
from harmonium._units.mixed import joined

_COMPLETIONS = 512
_REMEDY = say("Score the mutants with {log_likelihood}.")


@within_memory()
def mutations(model: Model, sequence: Array = None, *, device: Device = None) -> pd.DataFrame:
    """Return the change of free energy that each single mutation makes, in nats.

    An entry is F(mutant) - F(sequence) = log p(sequence) - log p(mutant), exactly. It is positive
    where the model finds the mutant less likely, and zero at the sequence's own letters.

    Parameters
    ----------
    model : RBM, or BM without hidden couplings
    sequence : text, or one row, optional
        Aligned to the model's sites; text may have insertions in small letters. By default the
        model's target, which may also be given as its bare residues. A site with an unknown letter
        gets no scores, and is summed out of the others: exactly, or by 512 draws if there are more
        ways than that to fill such sites.
    device
        As for `sample`.

    Returns
    -------
    data frame of shape (sites, letters)
        NaN where a site has no such letter. Real-valued columns have no row. The sites of
        an alignment are named by the target's residue numbers, as "33", and those that have none
        by their columns, as "col5". ``attrs["wild_type"]`` has the target's letter at each.

    Examples
    --------
    >>> import harmonium as hm
    >>> model = hm.BM.from_parameters(b=[0.0, 1.0, 3.0], visible=hm.Categorical(1, 3))
    >>> hm.mutations(model, [1]).to_numpy().tolist()
    [[1.0, 0.0, -2.0]]
    """
    machine = placed(undirected(model, "mutations", _REMEDY), device)
    schema, energy = machine.schema, machine.as_energy().to(torch.float64)
    if not energy.factorises:
        raise ValueError(
            "This model's hidden units are coupled, so its free energy has no closed form. "
            + _REMEDY
        )
    if not schema.units.finite.any():
        raise ValueError("mutations needs a model with discrete columns, but all are real-valued.")
    sites = sites_of(schema)
    if sequence is None:
        if not (sites and sites.target):
            raise ValueError("This model stores no target sequence. Give the sequence to mutate.")
        sequence = sites.target.aligned
    row = _row(sequence, schema, sites) if isinstance(sequence, str) else sequence
    rows = machine.encode(row, name="sequence", missing=True, unseen="raise")
    if len(rows) != 1:
        raise refusal(
            rows.name + f" has {len(rows):,} rows.", say("Give one{, such as X.iloc[0]}.")
        )
    row = rows.take(slice(None), energy.like)
    names = sites.labels if sites else schema.names or range(schema.units.n)
    v, log_shares = _completions(energy, row)
    states = [v] * len(energy.layers)
    direct = energy.field(0, states, without=energy.hidden).expand_as(v)
    fields = {layer: energy.field(layer, states)[:, None] for layer in energy.hidden}

    def cost(slots: slice, step: Tensor) -> Tensor:
        # A unit's states are not coupled to each other, so the gain is linear in its field.
        gain = direct[:, slots] @ step.T
        for layer, field in fields.items():
            log_partition = energy.layers[layer].log_partition
            moved = field + step @ energy.weights[0, layer][slots]
            gain += (log_partition(moved) - log_partition(field)).sum(2)
        return (-(gain + log_shares[:, None]).logsumexp(0)).where((step != 0).any(1), 0)

    table, slots = {}, slice(0)
    for index, (site, column) in enumerate(zip(schema.units.sites, schema.columns, strict=True)):
        slots = slice(slots.stop, slots.stop + site.width)
        if site.is_finite:
            options, own = site.listed(torch.arange(site.count)).to(v), row[0, slots]
            letters = column.labels or site.values(options).flatten().long().tolist()
            measures = (site.log_measure(options) - site.log_measure(own)).sum(1)
            costs = (cost(slots, options - own) - measures).tolist()
            table[names[index]] = dict(zip(letters, costs, strict=True))
    changes = pd.DataFrame(list(table.values()), pd.Index(list(table), name="site"))
    if sites and sites.target:
        each = zip(sites.numbers, sites.labels, strict=True)
        changes = changes.rename({label: str(n) for n, label in each if n is not None})
        changes.attrs["wild_type"] = "".join(filter(None, sites.letters))
    return changes


def _completions(energy: Energy, row: Tensor) -> tuple[Tensor, Tensor]:
    """Return ways to fill a row's missing cells, and the log of each one's share given the rest.

    They are all there are if those are few, and otherwise draws that are the same in every call.
    """
    units, free = energy.layers[0], row[0].isnan()
    left = joined(units.sites[i] for i in np.unique(units.slots.unit[free.cpu().numpy()]))
    if left.finite.all() and left.count <= _COMPLETIONS:
        v = row.repeat(left.count, 1)
        v[:, free] = left.listed(torch.arange(left.count)).to(v)
        return v, (left.log_measure(v[:, free]).sum(1) - energy.free_energy(v)).log_softmax(0)
    engine, generator = engine_for(energy), torch.Generator(row.device).manual_seed(0)
    v = completed(engine, row.repeat(_COMPLETIONS, 1).to(engine.energy.like), generator, 100)[0]
    return row.where(~free, v.to(row)), row.new_zeros(len(v)).log_softmax(0)


def aligned(text: str, count: int, sites: Sites | None) -> str:
    """Return a sequence's letter at each of ``count`` sites, from the forms that files have."""
    whole, target = "".join(text.split()), sites and sites.target
    ended = whole.removesuffix("*")
    bare = re.sub(r"[-.~_]", "", ended).upper()
    readings = [whole, ended]
    if sites and ended.lower() != ended:
        # Small letters are insertions, unless there are then too few sites, as in masked repeats.
        readings.append(re.sub(r"[a-z.]", "", ended))
    if target and (threaded := target.threaded(bare)):
        # Bare residues can be as many as the columns, if as many were dropped as there are gaps.
        readings.insert(0 if bare == ended.upper() else len(readings), threaded)
    for letters in readings:
        if sites and len(letters) == (len(target.places) if target else max(sites.columns)):
            return "".join(letters[column - 1] for column in sites.columns)
        if len(letters) == count:
            return letters
    raise refusal(
        say("{sequence} has {:,} letters, but the model has {:,} sites.", len(ended), count),
        "Align it to them: write insertions in small letters or leave them out, and write - for "
        "a gap.",
    )


def _row(text: str, schema: Schema, sites: Sites | None) -> pd.DataFrame:
    """Return typed letters as a row, read as they would be from a file."""
    letters = aligned(text, schema.units.n, sites)
    alphabet = alphabet_of(label for column in schema.columns for label in column.labels or ())
    row = (
        framed([f"{letters:.20}"], [letters], alphabet) if alphabet else pd.DataFrame([[*letters]])
    )
    return row.set_axis(pd.Index(schema.names or range(len(letters))), axis=1)
