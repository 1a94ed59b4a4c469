"""``hm.sample`` and ``hm.trajectory``."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.choice import engine_for, generator_for, resolved
from harmonium._data.results import as_numbers, as_table
from harmonium._data.rows import Array, Rows
from harmonium._devices import Device, placed, within_memory
from harmonium._distributed.agreement import require_agreement
from harmonium._distributed.ranks import apart, present, together
from harmonium._errors import refusal, require_memory, say, whole
from harmonium._inference.directed import downward, energies, upward
from harmonium._models.base import Model, checked, undirected
from harmonium._progress import bar
from harmonium._sampling.base import Sampler, State
from harmonium._sampling.carried import plan_for
from harmonium._sampling.plan import PILOT_CLAMPS

_STRETCH = 256  # sweeps between two looks at the progress bar and at Ctrl-C


class Request:
    """``n`` chains of a model, with a user's clamps and starts. A DBN's run in its top RBM."""

    def __init__(
        self,
        model: Model,
        n: int,
        given: Array,
        start: Array,
        sampler: Sampler | None,
        seed: int | None,
        backend: str,
        *,
        fresh: bool = False,
    ) -> None:
        model = checked(model) if given is None else undirected(model, "Conditional sampling")
        self._directed = energies(model.directed)
        top, self.schema = model.machines[-1], model.schema
        self.n, self.like = whole("n", n), top.like.detach()
        self._given = self._one_or_n(model, given, name="given", missing=True, unseen="raise")
        self._start = self._one_or_n(model, start, name="start", fractions=True)
        self.generator = generator_for(seed, self.like.device)
        engine = engine_for(top.as_energy(), backend)
        clamps = starts = None
        if self._given is not None:
            clamps = self._given.spread(PILOT_CLAMPS, engine.energy.like)
        if self._start is not None:
            starts = upward(self._directed, self._start.spread(PILOT_CLAMPS, self.like))[-1]
        self.plan = plan_for(top, engine, sampler, clamps, self.generator, starts, fresh=fresh)

    def _one_or_n(self, model: Model, source: Array, **allowed: str | bool) -> Rows | None:
        rows = None if source is None else model.encode(source, **allowed)
        if rows is not None and len(rows) not in {1, self.n}:
            raise refusal(
                say("{} has {:,} rows, but {n} is {:,}.", rows.name, len(rows), self.n),
                "Give one row for all chains, or one for each.",
            )
        return rows

    @property
    def all_clamped(self) -> bool:
        rows = self._given
        return rows is not None and not any(
            rows.take(chunk, self.like).isnan().any() for chunk in rows.slices()
        )

    def start(self, chunk: slice) -> State:
        given, start = (
            None if rows is None else rows.take(chunk if len(rows) > 1 else slice(1), self.like)
            for rows in (self._given, self._start)
        )
        if start is not None:
            start = upward(self._directed, start)[-1]
        return self.plan.start(chunk.stop - chunk.start, given, start)

    def states(self, state: State) -> list[Tensor]:
        states = state.states
        state.publish()
        below = downward(self._directed, states[0], self.generator)
        return [x.to(self.like) for x in [*below, *states]]

    def values(self, v: Tensor, chunk: slice) -> Tensor:
        """Return the values in visible states. Given ones come back to the last digit."""
        values, rows = self.schema.rounded(self.schema.values(v)), self._given
        if rows is None or not self.schema.scaled:
            return values
        given = values.new_tensor(np.array(rows.values(chunk if len(rows) > 1 else slice(1))))
        return torch.where(given.isnan(), values, given)

    def give_back(self, x: Tensor) -> Array:
        for rows in self._given, self._start:
            if rows is not None and isinstance(rows.source, Tensor):
                return rows.give_back(x)
        return x.cpu().numpy()


@together("hm.sample")
@within_memory()
def sample(
    model: Model,
    n: int,
    *,
    given: Array = None,
    start: Array = None,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    progress: bool | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Array:
    """Draw ``n`` rows, each the last state of a chain of its own.

    In an initialised ``torch.distributed`` group, every rank makes this call, runs a share of the
    chains, and gets all the rows.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
        A DBN's chains run in its top RBM, and one directed pass leads down from there.
    n : int
    given : one row or ``n`` rows, optional
        Cells to clamp, with NaN in the free ones; or a dict from columns to their values.
    start : one row or ``n`` rows, optional
        Where the chains start. By default that is in the modes that a fitted model carries, in
        their shares; without those, or with a ``sampler``, it is at independent units.
    sweeps : int, optional
        How long they run. By default it is what `fit` measured or else what pilot chains take to
        mix, up to 8,192 sweeps of Gibbs or 2,048 of tempering.
    sampler : Gibbs or ParallelTempering, optional
        By default Gibbs with moves of the model's blocks, or tempering if that does not mix.
    seed : int, optional
    progress : bool, optional
    backend : {"auto", "numba", "torch", "triton"}
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, optional
        Where this call runs. By default that is where the model is, and it stays there in any case.

    Returns
    -------
    rows of shape (n, visible units)
        A tensor if ``given`` or ``start`` is one, else a data frame if the model has column names
        or text labels, else an array.

    Warns
    -----
    ReliabilityWarning
        If the pilot chains had not mixed by the cap, or training ended out of equilibrium.

    Examples
    --------
    >>> import harmonium as hm
    >>> hm.sample(hm.RBM(3, 2), 4, given=[1, float("nan"), 0], seed=0)[:, 0]
    array([1., 1., 1., 1.], dtype=float32)
    """
    sweeps = None if sweeps is None else whole("sweeps", sweeps, least=0)
    ranks, model = present(), placed(checked(model), device)
    if seed is None and ranks.size > 1:  # so that all run the same pilot, and choose alike
        seed = ranks.first(resolved(None))
    request = Request(model, n, given, start, sampler, seed, backend)
    require_agreement("hm.sample", model, n=n, sweeps=sweeps, sampler=repr(sampler))
    shape = request.n, model.layers[0].n
    size = shape[0] * shape[1] * (32 if request.schema.coding else 3 * request.like.element_size())
    require_memory(size, f"Drawing {n:,} rows", "Draw fewer.")
    if sweeps is None:
        sweeps = 0 if request.all_clamped else request.plan.burn_in(5, request.n)
    dtype = request.schema.dtype(request.like)
    apart(request.generator, ranks)
    drawn, share = torch.empty(shape, dtype=dtype), ranks.share(request.n)
    chunks = list(request.plan.chunks(share.stop, first=share.start))
    with bar(progress, "Sampling", sweeps * len(chunks), "sweeps") as shown:
        for chunk in chunks:
            state = request.start(chunk)
            for done in range(0, sweeps, _STRETCH):
                request.plan.step(state, min(_STRETCH, sweeps - done))
                shown.update(min(_STRETCH, sweeps - done))
            drawn[chunk] = request.values(request.states(state)[0], chunk).cpu()
    drawn = ranks.joined(drawn[share])
    if isinstance(given, Tensor) or isinstance(start, Tensor):
        return request.give_back(as_numbers(drawn, request.schema))
    return as_table(drawn, request.schema)


@within_memory()
def trajectory(
    model: Model,
    n: int,
    *,
    sweeps: int,
    every: int = 1,
    given: Array = None,
    start: Array = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Iterator[list[Array]]:
    """Run ``n`` chains, and yield the states of all layers after each ``every`` sweeps.

    The arguments are those of `sample`. Chains start from independent units or at ``start``,
    there is no burn-in, and text labels come as codes.

    Examples
    --------
    >>> import harmonium as hm
    >>> [h.shape for v, h in hm.trajectory(hm.RBM(3, 2), 5, sweeps=4, every=2)]
    [(5, 2), (5, 2)]
    """
    count = whole("sweeps", sweeps, least=0) // whole("every", every)
    model = placed(checked(model), device)
    request = Request(model, n, given, start, sampler, seed, backend, fresh=True)
    size = 16 * request.n * request.plan.replicas * sum(units.width + 16 for units in model.layers)
    require_memory(size, f"Running {n:,} chains together", "Use fewer.")
    state = request.start(slice(0, request.n))

    def run() -> Iterator[list[Array]]:
        for _ in range(count):
            with within_memory():
                request.plan.step(state, every)
                v, *hidden = request.states(state)
            visible = as_numbers(request.values(v, slice(None)), request.schema)
            others = (schema.values(h) for schema, h in zip(model.schemas[1:], hidden, strict=True))
            yield [request.give_back(x) for x in (visible, *others)]

    return run()
