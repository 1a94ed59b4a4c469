"""``plot.mixing``."""

import numpy as np
import torch
from matplotlib.axes import Axes

from harmonium._errors import whole
from harmonium._models.base import Model
from harmonium._sampling.base import Sampler
from harmonium._sampling.mixing import slow_directions, split_r_hat
from harmonium._verbs.sample import Request
from harmonium.plot._canvas import axes, chart

_POINTS = 64  # states recorded in each half of the run
_SHOWN = 6
_FEWEST_SWEEPS = 8  # split R-hat needs two states in each quarter


def mixing(
    model: Model,
    *,
    sweeps: int | None = None,
    sampler: Sampler | None = None,
    seed: int | None = None,
    backend: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw chains along their slowest direction. If they mix, the lines cross and recross.

    64 chains run from dispersed starts, as in `harmonium.diagnose`. The first half of the run
    finds the direction in which they differ most, and six chains spread along it. The second half
    is drawn, and the title gives its split R-hat over all the chains.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
        A DBN's chains run in its top RBM.
    sweeps : int, optional
        How long the chains run: by default as long as they take to mix, and at least 128.
    sampler : Gibbs or ParallelTempering, default ``Gibbs()``
    seed : int, optional
    backend : {"auto", "numba", "torch"}
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    request = Request(model, 1, None, None, sampler, seed, backend)
    if sweeps is None:
        sweeps = max(2 * _POINTS, request.plan.mixing()[0].sweeps)
    half = whole("sweeps", sweeps, least=_FEWEST_SWEEPS) // 2
    every, state = max(1, half // _POINTS), request.plan.pilot()
    points = half // every

    def advanced() -> torch.Tensor:
        request.plan.step(state, every)
        return torch.cat(state.states, 1)

    averages = sum((advanced() for _ in range(points)), torch.zeros(())) / points
    direction = slow_directions(averages[None])[:, 0]
    trace = torch.stack([advanced() @ direction for _ in range(points)])
    r_hat = float(split_r_hat(trace[:, None, :, None]))
    ranked = (averages @ direction).argsort().cpu().numpy()
    shown = ranked[np.linspace(0, len(ranked) - 1, _SHOWN).round().astype(int)]

    ax = axes(ax, 6.4, 3.6)
    times = every * np.arange(points + 1, 2 * points + 1)
    ax.plot(times, trace.cpu().numpy()[:, shown], linewidth=1.1, alpha=0.9)
    return chart(ax, f"Mixing (split R-hat {r_hat:.2f})", "Sweep", "Slowest direction")
