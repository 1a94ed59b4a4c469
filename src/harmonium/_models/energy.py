"""The energy of layers of units with bilinear couplings: what every algorithm works on."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harmonium._devices import precise
from harmonium._models.blocks import Blocks
from harmonium._models.couplings.base import Couplings, Places
from harmonium._models.couplings.dense import Dense
from harmonium._units.base import Units

Pair = tuple[int, int]
States = Sequence[Tensor]  # one tensor for each layer, with the slots along the last axis


def observed(v: Tensor) -> Tensor | None:
    """Return which slots of some rows are not NaN, or None if none is. It waits for a GPU."""
    if not v.is_cpu:
        return None if (held := ~v.isnan()).all() else held
    missing = np.isnan(v.detach().numpy())  # PyTorch would wake its threads in a hot loop
    return torch.from_numpy(~missing) if missing.any() else None


@dataclass(frozen=True, eq=False)
class Energy:
    """-E(x) = Σₗ bₗ·xₗ + scale (Σ_{l<m} xₗ Wₗₘ xₘ + ½ Σₗ xₗ Wₗₗ xₗ). Layer 0 is the visible one.

    Couplings within a layer are symmetric, and zero within a unit. Biases and scale may differ
    from row to row, so a tempered or a conditioned machine is one of these too.
    """

    layers: tuple[Units, ...]
    biases: tuple[Tensor, ...]
    couplings: Mapping[Pair, Couplings]
    scale: Tensor | None = None
    blocks: Blocks | None = None  # for samplers; they are no part of the law

    @classmethod
    def of(
        cls, layers: Sequence[Units], biases: Sequence[Tensor], matrices: Mapping[Pair, Tensor]
    ) -> "Energy":
        """Return the energy with these dense matrices."""
        return cls(tuple(layers), tuple(biases), {pair: Dense(W) for pair, W in matrices.items()})

    @property
    def like(self) -> Tensor:
        """A tensor with the dtype and device of the parameters."""
        return self.biases[0]

    @property
    def sizes(self) -> list[int]:
        """The number of slots in each layer."""
        return [units.width for units in self.layers]

    @property
    def hidden(self) -> range:
        return range(1, len(self.layers))

    @property
    def weights(self) -> dict[Pair, Tensor]:
        """The parameters of each matrix of couplings."""
        return {pair: W.values for pair, W in self.couplings.items()}

    @property
    def is_dense(self) -> bool:
        return all(isinstance(W, Dense) for W in self.couplings.values())

    def coupled(self, layer: int, other: int) -> bool:
        return (min(layer, other), max(layer, other)) in self.couplings

    def independent(self, candidates: Iterable[int]) -> tuple[int, ...]:
        """Choose layers, first come first served, whose units are independent given the rest."""
        chosen: list[int] = []
        for layer in candidates:
            if not any(self.coupled(layer, other) for other in [layer, *chosen]):
                chosen.append(layer)
        return tuple(chosen)

    @cached_property
    def summed(self) -> tuple[int, ...]:
        """The layers that chains sum out: the odd ones, where the graph allows it."""
        count = len(self.layers)
        return self.independent([*range(1, count, 2), *range(0, count, 2)])

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The order of a sweep. Summed layers lead, as they are stale after a change of beta."""
        rest = [layer for layer in reversed(range(len(self.layers))) if layer not in self.summed]
        return (*self.summed, *rest)

    @property
    def factorises(self) -> bool:
        """Whether the hidden units are independent given the visible ones."""
        return len(self.independent(self.hidden)) == len(self.hidden)

    def _scaled(self, value: Tensor) -> Tensor:
        return value if self.scale is None else self.scale * value

    def field(self, layer: int, states: States, without: Collection[int] = ()) -> Tensor:
        """Return the input to each unit of a layer, from all layers but ``without``."""
        field = self.biases[layer]
        for (left, right), W in self.couplings.items():
            if right == layer and left not in without:
                field = field + self._scaled(W.rightward(states[left]))
            elif left == layer and right not in without:
                field = field + self._scaled(W.leftward(states[right]))
        return field

    def turns(
        self, layer: int, outside: Tensor, x: Tensor
    ) -> Iterator[tuple[Units, Places, Tensor]]:
        """Yield each group of a coupled layer that can move at once, with its slots and its field.

        That is the input from ``outside`` the layer, and from ``x`` as it stands by then.
        """
        W = self.couplings[layer, layer]
        for turn, (units, slots) in enumerate(W.turns(self.layers[layer])):
            yield units, slots, outside[..., slots] + self._scaled(W.into(turn, slots, x))

    def log_weight(
        self, states: States, summed: Collection[int] = (), clamped: Tensor | None = None
    ) -> Tensor:
        """Return log Σ exp(-E), summed over the states of the ``summed`` layers.

        Their entries in ``states`` are ignored, except for the visible cells that are ``clamped``.
        """
        total = self.like.new_zeros(())
        for layer, units in enumerate(self.layers):
            x = states[layer]
            if layer in summed:
                field = self.field(layer, states)
                terms = units.log_partition(field)
                if layer == 0 and clamped is not None:
                    terms = torch.where(clamped, x * field, terms)
            else:  # each pair of layers is counted at its upper layer
                field = self.field(layer, states, {*summed, *range(layer, len(self.layers))})
                if self.coupled(layer, layer):
                    field = field + self._scaled(self.couplings[layer, layer].rightward(x)) / 2
                terms = x * field
            total = total + terms.sum(-1)
        return total

    def free_energy(self, v: Tensor) -> Tensor:
        """Return -log Σₕ exp(-E(v, h)), for a machine that factorises."""
        return -self.log_weight([v] * len(self.layers), self.hidden)

    def bound(self, means: States, clamped: Tensor | None = None) -> Tensor:
        """Return the mean-field bound that these means give on log Σₕ exp(-E(v, h)).

        Given a mask, the sum also runs over the visible cells that are not ``clamped``.
        """
        entropies = [self.layers[layer].entropy(means[layer]) for layer in self.hidden]
        if clamped is not None:
            entropies.append(self.layers[0].entropy(means[0]).where(~clamped, 0))
        return sum((entropy.sum(-1) for entropy in entropies), self.log_weight(means))

    def at_rest(self) -> list[Tensor]:
        """Return the mean of every unit when it has no input."""
        return [units.mean(units.rest(self.like)) for units in self.layers]

    def tempered(self, base: States, beta: Tensor) -> "Energy":
        """Return the machine at ``beta`` on the way from independent units with fields ``base``."""
        beta = beta[..., None]
        biases = tuple(a + beta * (b - a) for a, b in zip(base, self.biases, strict=True))
        return replace(self, biases=biases, scale=beta)

    def to(self, dtype: torch.dtype, *, copy: bool = False) -> "Energy":
        """Return the same energy in another precision, cut loose from autograd.

        In float64 it may be on another device: see `precise`.
        """
        device = precise(self.like.device) if dtype == torch.float64 else self.like.device

        def converted(x: Tensor) -> Tensor:
            return x.detach().to(device).to(dtype, copy=copy)

        biases = tuple(map(converted, self.biases))
        couplings = {
            pair: W.with_values(converted(W.values).contiguous())
            for pair, W in self.couplings.items()
        }
        return replace(self, biases=biases, couplings=couplings)
