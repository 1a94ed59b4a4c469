"""``hm.pseudo_likelihood``."""

import math

import numpy as np
import torch

from harmonium._backends.choice import engine_for
from harmonium._data.rows import Array
from harmonium._devices import Device, placed, within_memory
from harmonium._errors import term
from harmonium._inference.estimate import Estimate
from harmonium._inference.flips import require_closed_form
from harmonium._inference.pseudo_likelihood import log_conditionals, with_missing
from harmonium._models.base import Model, undirected

_SMALL = 4096  # weights, up to which plain PyTorch in float64 is quick enough


class PseudoEstimate(Estimate):
    """A mean pseudo-log-likelihood, which says so when printed."""

    def __str__(self) -> str:
        return f"pseudo-log-likelihood {super().__str__()}"


@within_memory()
def pseudo_likelihood(
    model: Model, X: Array, *, backend: str = "auto", device: Device = None
) -> Estimate:
    """Return the mean over the rows of Σᵢ log p(vᵢ | the other visible units), in nats.

    Every unit counts. The score needs no log Z, but it is not a
    log-likelihood, and is usually much higher than one.

    A row with missing cells gets the sum over its observed ones, each given the other observed
    ones. The gaps are summed out exactly where that is quick, and otherwise by chains, which
    makes the ``kind`` "estimate". The row itself seeds them, so it always gets the same score.

    Parameters
    ----------
    model : RBM, or BM without hidden couplings
        With hidden units, the visible ones must have two states.
    X : rows
        One with a label or a count that the model lacks is not scored: see ``Estimate.left_out``.
    backend : {"auto", "numba", "torch"}
        "torch" computes in float64 and "numba" in float32, which is good to about six digits.
        "auto" takes the kernels for over 4,096 weights to hidden units.
    device
        As for `sample`.

    Examples
    --------
    >>> import harmonium as hm
    >>> print(hm.pseudo_likelihood(hm.RBM(3, 2), [0, 1, 1]))
    pseudo-log-likelihood -2.0794 nats per row (exact)
    """
    job, remedy = term("pseudo_likelihood"), term("Use log_likelihood.")
    machine = placed(undirected(model, job, remedy), device)
    energy = machine.as_energy().to(torch.float64)
    require_closed_form(energy, job, remedy)
    given = machine.encode(X, missing=True)
    rows = given.readable()
    small = energy.sizes[0] * sum(energy.sizes[1:]) <= _SMALL
    engine = engine_for(energy, "torch" if small and backend == "auto" else backend)
    per_row, error = energy.like.new_empty(len(rows)), None
    for chunk in rows.slices(sum(energy.sizes)):
        v = rows.take(chunk, energy.like)
        if len(complete := (~v.isnan().any(1)).nonzero()[:, 0]):
            per_row[chunk][complete] = log_conditionals(energy, engine, v[complete])
    if rows.has_missing:
        index = np.flatnonzero(rows.missing().any(1))
        per_row[index], error = with_missing(energy, engine_for(energy, backend), rows.only(index))
    per_row += rows.log_measure().to(per_row)
    return PseudoEstimate(
        value=float(per_row.mean()),
        stderr=(error or 0.0) / len(rows),
        kind="exact" if error is None else "estimate",
        per_row=rows.give_back(per_row),
        row_stderr=float(per_row.std()) / math.sqrt(len(rows)) if len(rows) > 1 else math.nan,
    )._among(given.unread())
