"""Finding a model's modes: the groups of chains whose averages over time keep apart."""

from typing import NamedTuple

import torch
from torch import Tensor

from harmonium._devices import wide
from harmonium._models.mixture import Mixture
from harmonium._sampling.base import Move, State

WINDOW = 64  # sweeps in one average
_LOOKS = 8  # in a window
_MOST = 32  # modes, and slow directions
_SLOW = 0.3  # the correlation between two windows from which a direction is slow
_FEWEST = 3  # chains in a mode


class Watched(NamedTuple):
    """The averages of some chains over two windows, with all layers end to end."""

    first: Tensor
    second: Tensor


def outlying(rows: Tensor) -> Tensor:
    """Return starts at rows that lie far from each other, so that small clusters get chains too."""
    x = wide(rows).cpu()
    x = (x - x.nanmean(0)).nan_to_num()
    squares, picks = x.square().sum(1), []
    apart = squares
    for _ in range(_MOST):
        picks.append(far := int(apart.argmax()))
        apart = apart.minimum(squares + squares[far] - 2 * x @ x[far]).round(decimals=6)
    return rows[picks * _FEWEST]


def watched(move: Move, state: State, generator: torch.Generator) -> Watched:
    def average() -> Tensor:
        total = torch.zeros(())
        for _ in range(_LOOKS):
            move.step(state, WINDOW // _LOOKS, generator)
            total = total + torch.cat(state.states, 1)
        return wide(total).cpu() / _LOOKS

    return Watched(average(), average())


def _leading(x: Tensor, generator: torch.Generator) -> Tensor:
    """Return the directions in which centred rows vary most, by subspace iteration."""
    size = x.shape[1], min(_MOST + 8, *x.shape)
    basis = torch.randn(size, generator=generator, device=generator.device).cpu().to(x)
    for _ in range(3):
        basis = torch.linalg.qr(x.T @ (x @ basis)).Q
    directions: Tensor = basis @ torch.linalg.svd(x @ basis, full_matrices=False).Vh[:_MOST].T
    return directions


def _centres(x: Tensor, labels: Tensor) -> Tensor:
    counts = labels.bincount()
    return x.new_zeros(len(counts), x.shape[1]).index_add_(0, labels, x) / counts[:, None]


def _persistence(a: Tensor, b: Tensor) -> Tensor:
    """Return the correlation of each centred column of ``a`` with that of ``b``."""
    return 2 * (a * b).sum(0) / ((a * a + b * b).sum(0) + 1e-9)


def _halves(a: Tensor, b: Tensor) -> tuple[float, Tensor]:
    """Cut a group in two by its first window. Return how much of the cut lasts into the second."""
    a, b = a - a.mean(0), b - b.mean(0)
    along = a @ torch.linalg.eigh(a.T @ a).eigenvectors[:, -1]
    ordered, order = along.sort(stable=True)
    sizes = torch.arange(1, len(a))
    gains = ordered.cumsum(0)[:-1].square() / (sizes * (len(a) - sizes))  # two-means, on a line
    cut = _FEWEST + int(gains[_FEWEST - 1 : len(a) - _FEWEST].argmax())
    side = torch.zeros(len(a), dtype=torch.bool).index_fill_(0, order[:cut], True)
    before, after = (x[side].mean(0) - x[~side].mean(0) for x in (a, b))
    lasting, length = float(before @ after), float(before @ before) + 1e-12
    pairs = cut * (len(a) - cut) / len(a)
    noise = float((b @ before).var()) / pairs
    slow = lasting > _SLOW * length and lasting**2 > min(9, len(a) / 2) * noise
    return slow * lasting * pairs, side


def modes_of(state: State, seen: Watched, most: int, generator: torch.Generator) -> Mixture:
    """Return a component for each group, with its share of the chains: one, if they all mix."""
    energy = state.engine.energy
    coupled = torch.cat([torch.from_numpy(units.slots.coupled) for units in energy.layers])
    a, b = (x[:, coupled] - x[:, coupled].mean(0) for x in seen)
    # The directions are chosen on one window and judged on the other, so noise cannot pass.
    directions = _leading(a, generator)
    a, b = a @ directions, b @ directions
    slow = _persistence(a, b) > _SLOW
    a, b, labels = a[:, slow], b[:, slow], torch.zeros(len(a), dtype=torch.int64)
    cuts: dict[int, tuple[float, Tensor]] = {}
    for new in range(1, min(most, _MOST) * bool(slow.any())):
        for group in {*range(new)} - {*cuts}:
            own = labels == group
            cuts[group] = _halves(a[own], b[own]) if own.sum() >= 2 * _FEWEST else (0.0, own)
        gain, side = cuts.pop(best := max(sorted(cuts), key=lambda group: cuts[group][0]))
        if gain <= 0:
            break
        labels[(labels == best).nonzero()[side, 0]] = new
    both = a + b
    for _ in range(5 * bool(labels.any())):  # k-means, as an early cut may go through a mode
        labels = torch.cdist(both, _centres(both, labels)).argmin(1).unique(return_inverse=True)[1]
    means = (_centres(seen.first + seen.second, labels) / 2).float().double()  # as files hold them
    return Mixture(energy.layers, means.split(energy.sizes, 1), labels.bincount().to(a) / len(a))
