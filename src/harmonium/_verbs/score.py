"""``hm.log_partition`` and ``hm.log_likelihood``."""

import warnings
from dataclasses import replace

import torch

from harmonium._backends.choice import generator_for
from harmonium._data.rows import Array
from harmonium._data.shares import shared_rows
from harmonium._devices import Device, placed, within_memory
from harmonium._distributed.agreement import require_agreement
from harmonium._distributed.ranks import apart, present, together
from harmonium._errors import (
    ReliabilityWarning,
    one_of,
    real,
    refusal,
    require_memory,
    say,
    term,
    whole,
)
from harmonium._inference import directed
from harmonium._inference.estimate import Estimate
from harmonium._inference.likelihood import Effort, Scorer, knowing
from harmonium._inference.mean_field import posterior
from harmonium._models.base import Model, checked, undirected
from harmonium._models.energy import States


def _effort(model: Model, chains: int, temperatures: int | None, precision: float | None) -> Effort:
    if temperatures is not None and precision is not None:
        raise refusal(say("Give {temperatures} or {precision}, not both: each decides the other."))
    effort = Effort(
        chains=whole("chains", chains, least=2),
        temperatures=None if temperatures is None else whole("temperatures", temperatures, least=2),
        precision=None if precision is None else real("precision", precision, positive=True),
    )
    if replace(effort, precision=None) != Effort():  # whoever says how to anneal wants it done
        effort = replace(effort, carried=0)
    size = 16 * effort.chains * sum(units.width + 16 for units in model.layers)
    size += 32 * (effort.temperatures or 0)
    require_memory(size, "AIS", say("Use fewer {chains} or {temperatures}."))
    return effort


def _moments(model: Model, base: Array) -> States | None:
    """Return the means of the layers that AIS anneals: on ``base``, or else as stored."""
    top = model.machines[-1]
    if base is None:
        return top.known_moments()
    rows = shared_rows(base, model.schema, present(), "base", fractions=True, missing=True)
    v = rows.spread(1024, top.like)
    if model.directed:
        return [x.nanmean(0) for x in directed.upward(directed.energies(model.machines), v)[-2:]]
    visible, *hidden = (
        x.detach().mean(0) for x in posterior(top.as_energy(), v, top.known_moments())
    )
    return [visible if rows.has_missing else rows.mean().to(v), *hidden]


def _scorer(
    model: Model, base: Array, effort: Effort, backend: str, seed: int | None, progress: bool | None
) -> tuple[Scorer, torch.Generator]:
    top, ranks = model.machines[-1], present()
    generator = apart(generator_for(seed, top.like.device), ranks)
    moments = _moments(model, base)
    known = knowing(top.equilibrium if base is None else None)
    scorer = Scorer(top.as_energy(), moments, effort, backend, generator, progress, ranks, **known)
    return scorer, generator


def _warn(scorer: Scorer) -> None:
    for doubt in scorer.doubts:
        warnings.warn(doubt, ReliabilityWarning, stacklevel=5)


@together("hm.log_partition")
@within_memory()
def log_partition(
    model: Model,
    *,
    method: str = "auto",
    base: Array = None,
    seed: int | None = None,
    chains: int = 128,
    temperatures: int | None = None,
    precision: float | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Estimate:
    """Return log Z, exactly or by annealed importance sampling (AIS).

    In an initialised ``torch.distributed`` group, every rank makes this call, runs a share of the
    chains, and gets the same answer.

    Parameters
    ----------
    model : RBM, BM or DBM
    method : {"auto", "exact", "ais"}
        "auto" is exact where that takes no more than some seconds. Else it takes the estimate
        that a fitted model carries, if that is good to 0.05 and you give no setting of AIS.
    base : rows, optional
        AIS starts from independent units with the means of these rows. By default it takes those
        of a fitted model's modes or its training rows, or else those of pilot chains.
    seed : int, optional
    chains : int
    temperatures : int, optional
        The length of the schedule. By default it grows until the standard error is about 0.02,
        within a cap of a minute or two.
    precision : float, optional
        Run on until the standard error is at most this, up to two million temperatures.
    progress : bool, optional
    backend : {"auto", "numba", "torch", "triton"}
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, optional
        Where this call runs. By default that is where the model is, and it stays there in any case.

    Warns
    -----
    ReliabilityWarning
        If the importance weights show that the estimate should not be trusted.

    Examples
    --------
    >>> import harmonium as hm
    >>> print(hm.log_partition(hm.RBM(6, 4)))
    6.9315 nats (exact)
    """
    remedy = term("Its only partition function is that of model.rbms[-1].")
    machine = placed(undirected(model, "log_partition", remedy), device)
    one_of("method", method, ("auto", "exact", "ais"))
    effort = _effort(machine, chains, temperatures, precision)
    require_agreement("hm.log_partition", machine, method=method, base=base is None, **vars(effort))
    scorer, _ = _scorer(machine, base, effort, backend, seed, progress)
    estimate = scorer.log_partition(method)
    _warn(scorer)
    constant = machine.offset() + machine.log_volume()
    return replace(estimate, value=estimate.value + constant)


@together("hm.log_likelihood")
@within_memory()
def log_likelihood(
    model: Model,
    X: Array,
    *,
    method: str = "auto",
    base: Array = None,
    seed: int | None = None,
    chains: int = 128,
    temperatures: int | None = None,
    precision: float | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Estimate:
    """Return the mean log-likelihood of the rows of ``X``, in nats per row.

    In an initialised ``torch.distributed`` group, the ranks share the chains and the rows.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : rows
        Missing cells are summed out. Real-valued ones have a density, in the user's units. A row
        with a label or a count that the model lacks is not scored: see ``Estimate.left_out``.
    method : {"auto", "exact", "ais", "raise", "bound", "importance"}
        "auto" is exact where that takes no more than some seconds; otherwise it is "ais" or, for a
        DBN, "bound". "ais" errs high, and "raise", which anneals backwards from the rows, errs
        low. "bound" is the variational bound. "importance", for a DBN only, is a tighter bound
        from many draws of the upward pass; a DBN's "ais" is that, with AIS in the top RBM however
        small it is.
    base, seed, chains, temperatures, precision, progress, backend, device
        As for `log_partition`.

    Warns
    -----
    ReliabilityWarning
        If the importance weights are uneven, or if annealing back from the rows disagrees.

    Examples
    --------
    >>> import harmonium as hm
    >>> print(hm.log_likelihood(hm.RBM(3, 2), [0, 1, 1]))
    -2.0794 nats per row (exact)
    """
    found = placed(checked(model), device)
    methods = ["auto", "exact", "ais", "raise", "bound"] + ["importance"] * model.is_stack
    one_of("method", method, methods)
    if method == "raise":
        undirected(found, "RAISE", directed.APPROXIMATE)
    given = shared_rows(X, found.schema, present(), "X", missing=True)
    rows = given.readable()
    effort = _effort(found, chains, temperatures, precision)
    require_agreement("hm.log_likelihood", found, method=method, base=base is None, **vars(effort))
    scorer, generator = _scorer(found, base, effort, backend, seed, progress)
    if found.directed:
        estimate = directed.log_likelihood(found, rows, method, scorer, effort, generator, progress)
    else:
        estimate = scorer.log_likelihood(rows, "auto" if method == "importance" else method)
    _warn(scorer)
    return estimate._among(given.unread())
