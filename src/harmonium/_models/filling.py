"""Mean field inside a network: a DBM's marginals, and the means of missing cells."""

import numpy as np
import torch
from torch import Tensor, nn

from harmonium._devices import GPU_PASSES
from harmonium._models.energy import Energy, States
from harmonium._units.base import Units

_ITERATIONS = 1000
_SETTLED = 1e-5  # float32 cannot be relied on for less
_PRIOR = 8  # cells at rest that join a row's own, so that a few unrelated columns count for little


@torch.no_grad()
def fixed_point(energy: Energy, start: States, v: Tensor, missing: Tensor | None = None) -> States:
    """Return the means of the layers of an RBM or a DBM. Each row stops when it has settled.

    The cells of ``v`` that are ``missing`` move too. With none, the input from ``v`` is computed
    once, and stands in its place. The order is that of `infer`, so both reach one fixed point.
    """
    first = v @ energy.weights[0, 1] if missing is None else v.where(~missing, start[0].to(v))
    means = [first, *(mean.to(v).repeat(len(v), 1) for mean in start[1:])]
    fixed = [0] if missing is None else []
    moving = torch.arange(len(v), device=v.device)
    live = None  # those of them that have not settled since the last look
    for done in range(1, _ITERATIONS + 1):
        x, unsettled = [mean[moving] for mean in means], torch.zeros_like(moving).bool()
        for layer in (layer for layer in energy.order if layer not in fixed):
            field = energy.field(layer, x, without=fixed)
            new = energy.layers[layer].mean(field + x[0] if fixed and layer == 1 else field)
            new = new if layer or missing is None else new.where(missing[moving], x[0])
            new = new if live is None else new.where(live[:, None], x[layer])
            unsettled |= (new - x[layer]).abs_().amax(1) > _SETTLED
            x[layer] = means[layer][moving] = new.to(x[layer].dtype)
        if not v.is_cpu and done % GPU_PASSES:
            live = unsettled
            continue
        moving, live = moving[unsettled], None
        if not len(moving):
            break
    return means


def expected(energy: Energy, start: States, v: Tensor) -> Tensor:
    """Return ``v`` with each NaN at its mean, given the other cells of its row."""
    # In float64, rounding cannot tip a row towards another fixed point in another batch.
    energy = energy.to(torch.float64)
    rows = v.to(energy.like)
    return fixed_point(energy, start, rows, rows.isnan())[0].to(v)


def like_the_row(units: Units, v: Tensor) -> Tensor:
    """Return ``v`` with each NaN at its row's mean over equal units. It needs no model."""
    first: dict[Units, int] = {}
    for site in dict.fromkeys(units.sites):
        first[site] = sum(earlier.width for earlier in first)
    group = np.concatenate([first[site] + np.arange(site.width) for site in units.sites])
    members = v.new_tensor(group[:, None] == np.unique(group))
    rest, held = units.mean(units.rest(v)), ~v.isnan()
    excess = (v - rest).where(held, 0) @ members / (held.to(v) @ members + _PRIOR)
    return v.where(held, rest + excess[:, group])


class Filler(nn.Module):
    """A frozen RBM that fills missing cells or, given no ``W``, the mean of each column.

    It is never trained, so it stays out of the network's ``state_dict``.
    """

    means: Tensor  # of the visible and the hidden slots, end to end, as are the biases
    biases: Tensor | None
    W: Tensor | None

    def __init__(
        self, means: Tensor, biases: Tensor | None = None, W: Tensor | None = None
    ) -> None:
        super().__init__()
        for name, x in {"means": means, "biases": biases, "W": W}.items():
            self.register_buffer(name, None if x is None else x.detach().clone(), persistent=False)

    def forward(self, layers: tuple[Units, ...], v: Tensor) -> Tensor:
        if self.biases is None or self.W is None:
            return v.where(~v.isnan(), self.means)
        sizes = list(self.W.shape)
        rbm = Energy.of(layers[:2], self.biases.split(sizes), {(0, 1): self.W})
        return expected(rbm, self.means.split(sizes), v)
