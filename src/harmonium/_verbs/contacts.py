"""``hm.contacts``."""

import numpy as np
from numpy.typing import NDArray

from harmonium._data.alphabets import GAP
from harmonium._data.schema import Schema
from harmonium._data.sites import sites_of
from harmonium._errors import refusal, say
from harmonium._models.base import Model, undirected

_REMEDY = say("Train a BM with no hidden units ({hm.BM}) on an alignment.")


def contacts(model: Model, *, gaps: bool = False) -> NDArray[np.float64]:
    """Score each pair of sites of a Potts model: the higher, the likelier that they touch.

    The score is the Frobenius norm of the pair's couplings in the zero-sum gauge, less the
    average-product correction (Dunn et al. 2008; Ekeberg et al. 2013). The couplings are
    J = R + Rᵀ.

    Parameters
    ----------
    model : BM with categorical units and no hidden ones
    gaps : bool
        Whether the state labelled "-" counts in the norm. Gaps come in runs, which couples sites
        that do not touch. The gauge is always taken over all states.

    Returns
    -------
    array of shape (sites, sites)
        Symmetric, with a zero diagonal. The sites are in the order of the rows of `mutations`.
    """
    machine = undirected(model, "contacts", _REMEDY)
    energy, units = machine.as_energy(), machine.layers[0]
    if energy.hidden or not energy.coupled(0, 0) or (units.slots.level < 0).any():
        potts = "categorical units coupled to each other, and no hidden ones"
        raise refusal(f"contacts needs a Potts model: {potts}.", _REMEDY)
    J = energy.couplings[0, 0].dense().detach().cpu().numpy()
    states = np.bincount(units.slots.unit)
    firsts = states.cumsum() - states
    counted = np.ones(units.width, bool)
    for first, column in zip(firsts, machine.schema.columns, strict=True):
        if not gaps and column.labels and GAP in column.labels:
            counted[first + column.labels.index(GAP)] = False

    norms = np.empty((units.n, units.n))
    for site, (first, q) in enumerate(zip(firsts, states, strict=True)):
        blocks = J[first : first + q].astype(float)  # of this site with every other
        blocks -= blocks.mean(0)
        blocks -= (np.add.reduceat(blocks, firsts, 1) / states).repeat(states, 1)
        squares = np.square(blocks[counted[first : first + q]]).sum(0) * counted
        norms[site] = np.sqrt(np.add.reduceat(squares, firsts))
    return _corrected((norms + norms.T) / 2)


def pairs_apart(schema: Schema, separation: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the pairs of sites that are at least so far apart along the target."""
    if not (sites := sites_of(schema)):
        i, j = np.triu_indices(schema.units.n, separation)
    else:
        i, j = np.nonzero(np.triu(sites.separations() >= separation, 1))
    return i, j


def _corrected(norms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Subtract the product of the two sites' mean norms, over the mean of all pairs."""
    if not norms.any():
        return norms
    means = norms.sum(1) / (len(norms) - 1)
    scores: NDArray[np.float64] = norms - np.outer(means, means) / means.mean()
    np.fill_diagonal(scores, 0)
    return scores
