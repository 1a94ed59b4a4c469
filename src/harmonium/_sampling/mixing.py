"""How fast chains forget where they started."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from harmonium._devices import precise
from harmonium._sampling.base import Sampler, State

R_HAT_LIMIT = 1.1
_RENEWED = 0.95
_POINTS = 32  # states recorded in one stretch of a run
_DIRECTIONS = 8
FORGOTTEN = 0.03  # the share of a row's variance that may be left of its start


@dataclass(frozen=True)
class Mixing:
    sweeps: int  # how long the chains ran
    r_hat: float  # in the slowest direction
    autocorrelation_time: float  # in sweeps; too low if the chains have not mixed
    mixed: bool


def split_r_hat(trace: Tensor) -> Tensor:
    """Return split R-hat for each summary in a trace of shape (times, groups, chains, summaries).

    The chains of one group share a distribution; the variances are pooled over the groups.
    """
    half = len(trace) // 2
    halves = torch.cat([trace[:half], trace[half : 2 * half]], 2).cpu().double()
    within, between = halves.var(0).mean((0, 1)), halves.mean(0).var(1).mean(0)
    ratio = ((half - 1) / half + between / within).sqrt()
    return torch.where(between < 1e-10, 1.0, ratio)


def autocorrelation_time(trace: Tensor) -> Tensor:
    """Return 1 + 2 Σ ρ(lag) for each summary, summed until ρ first falls to zero."""
    centred = (trace - trace.mean((0, 2), keepdim=True)).cpu().double()
    lags = range(len(trace) // 2 + 1)
    covariance = torch.stack(
        [(centred[lag:] * centred[: len(trace) - lag]).mean((0, 1, 2)) for lag in lags]
    )
    rho = covariance[1:] / covariance[0].clamp(min=1e-10)
    return 1 + 2 * (rho * (rho > 0).cumprod(0)).sum(0)


def slow_directions(averages: Tensor) -> Tensor:
    """Return the directions in which the chains' averages differ most, and total activity."""
    spread = (averages - averages.mean(1, keepdim=True)).flatten(0, 1)
    found = torch.linalg.svd(spread.to(precise(spread.device)), full_matrices=False)
    directions = found.Vh[:_DIRECTIONS].to(spread.device)
    return torch.cat([directions, torch.ones_like(directions[:1])]).T


def measure(
    sampler: Sampler, state: State, groups: int, cap: int, generator: torch.Generator
) -> Mixing:
    """Double the length of a run until its later half has mixed, or it reaches ``cap`` sweeps.

    The chains lie group after group. Each stretch is judged along directions that were chosen on
    the stretch before, so that the choice cannot flatter or slander it.
    """
    elapsed, directions = 0, None
    while True:
        every, renewed = max(1, elapsed // _POINTS), state.renewed
        trace: list[Tensor] = []
        sums = torch.zeros(())
        for _ in range(_POINTS):
            sampler.step(state, every, generator)
            # Hidden units count too: they can be stuck while the visible ones hardly show it.
            x = torch.cat(state.states, 1).unflatten(0, (groups, -1))
            sums = sums + x
            if directions is not None:
                trace.append(x @ directions)
        elapsed += every * _POINTS
        if trace:
            summaries = torch.stack(trace)
            r_hat = float(split_r_hat(summaries).max())
            mixed = r_hat < R_HAT_LIMIT and renewed >= _RENEWED
            if mixed or elapsed >= cap:
                state.publish()
                time = every * float(autocorrelation_time(summaries).max())
                return Mixing(elapsed, r_hat, time, mixed)
        directions = slow_directions(sums / _POINTS)


def forgetting(
    step: Callable[[int], None], state: State, groups: Tensor, cap: int
) -> tuple[int, float]:
    """Double a lag until chains that are near equilibrium forget where in their group they were.

    Returns it, and the share of the visible variance that is surely remembered at that lag.
    """
    coupled, counts = state.engine.energy.layers[0].slots.coupled, groups.bincount().clamp(min=1)

    def centred() -> Tensor:
        v = state.states[0].cpu().double()[:, torch.from_numpy(coupled)]
        means = v.new_zeros(len(counts), v.shape[1]).index_add_(0, groups, v) / counts[:, None]
        return v - means[groups]

    lag, now = _POINTS // 2, centred()
    while True:
        step(lag)
        before, now = now, centred()
        products = (before * now).sum(1) / (now.square().sum(1).mean() + 1e-9)
        memory = float(products.mean() - 2 * products.std() / len(products) ** 0.5)
        if memory <= FORGOTTEN or lag >= cap:
            return lag, memory
        lag *= 2
