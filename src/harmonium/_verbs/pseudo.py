"""``hm.pseudo_likelihood``."""

import math

import torch
from torch.nn.functional import logsigmoid

from harmonium._backends.choice import engine_for
from harmonium._data.rows import Array
from harmonium._devices import Device, placed, within_memory
from harmonium._inference.estimate import Estimate
from harmonium._inference.flips import Flips, is_binary, log_conditionals, require_closed_form
from harmonium._models.dbn import Model, undirected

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

    Every unit counts, and nothing is sampled. The score needs no log Z, but it is not a
    log-likelihood, and is usually much higher than one.

    Parameters
    ----------
    model : RBM, or BM without hidden couplings
        With hidden units, the visible ones must have two states.
    X : complete rows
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
    remedy = "Use log_likelihood."
    machine = placed(undirected(model, "pseudo_likelihood", remedy), device)
    energy = machine._energy().to(torch.float64)
    require_closed_form(energy, "pseudo_likelihood", remedy)
    rows = machine._rows(X)
    small = energy.sizes[0] * sum(energy.sizes[1:]) <= _SMALL
    engine = engine_for(energy, "torch" if small and backend == "auto" else backend)
    per_row = energy.like.new_empty(len(rows))
    for chunk in rows.slices(sum(energy.sizes)):
        if not is_binary(energy):
            per_row[chunk] = log_conditionals(energy, rows.take(chunk, energy.like))
            continue
        gains = Flips(engine.energy, rows.take(chunk, engine.energy.like), engine.name).gains
        per_row[chunk] = logsigmoid(-gains.double()).sum(1)
    per_row += rows.log_jacobian().to(per_row)
    return PseudoEstimate(
        value=float(per_row.mean()),
        per_row=rows.give_back(per_row),
        row_stderr=float(per_row.std()) / math.sqrt(len(rows)) if len(rows) > 1 else math.nan,
    )
