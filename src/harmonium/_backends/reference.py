"""Plain PyTorch: runs every model on every device, and is the reference for every kernel."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from harmonium._backends.base import Centre, Chains, Clamp, Engine, Phase
from harmonium._backends.cpu.kernels.learning import Rule
from harmonium._models.energy import Energy, Pair, States
from harmonium._units.base import Units

# Gives units their new values, from their fields and their old values.
Update = Callable[[Units, Tensor, Tensor], Tensor]


def to_mean(units: Units, field: Tensor, _old: Tensor) -> Tensor:
    return units.mean(field)


def update_layers(
    energy: Energy, states: list[Tensor], layers: Sequence[int], update: Update, clamp: Clamp = None
) -> None:
    """Update each of ``layers`` in turn; coupled units go one at a time."""
    for layer in layers:
        if layer == 0 and clamp is True:
            continue
        units, x = energy.layers[layer], states[layer]
        outside = energy.field(layer, states, without=[layer]).expand_as(x)
        held = clamp if layer == 0 and isinstance(clamp, Tensor) else None
        if energy.coupled(layer, layer):
            x = x.clone()
            for group, slots, field in energy.turns(layer, outside, x):
                new = update(group, field, old := x[:, slots])
                x[:, slots] = new if held is None else torch.where(held[:, slots], old, new)
        else:
            new = update(units, outside, x)
            x = new if held is None else torch.where(held, x, new)
        states[layer] = x


def optimiser_step(
    values: Tensor, gradient: Tensor, memory: tuple[Tensor, Tensor], rule: Rule
) -> Tensor:
    """Return ``values`` after one step of ascent. The L1 penalty is applied by shrinkage."""
    velocity, square = memory
    velocity.lerp_(gradient, 1 - rule.momentum)
    rate: Tensor | float = rule.rate
    if rule.memory:
        square.lerp_(gradient * gradient, 1 - rule.memory)
        # sqrt would go through MKL, whose threads then spin beside those of the kernels.
        rate = square.rsqrt().reciprocal_().add_(rule.epsilon).reciprocal_().mul_(rule.rate)
    values = values + rate * velocity
    return values.sign() * (values.abs() - rate * rule.l1).clamp_(min=0) if rule.l1 else values


def _widest(like: Tensor) -> torch.dtype:
    return torch.float32 if like.is_mps else torch.float64


class TorchChains(Chains):
    def __init__(self, energy: Energy, states: States, clamp: Clamp, base: States | None) -> None:
        self._energy, self._clamp = energy, clamp
        self._base = None if base is None else [field.to(energy.like) for field in base]
        self._states = [x.to(energy.like, copy=True) for x in states]

    def __len__(self) -> int:
        return len(self._states[0])

    @property
    def states(self) -> list[Tensor]:
        return [x.clone() for x in self._states]

    def load(self, states: Sequence[Tensor | None]) -> None:
        for layer, x in enumerate(states):
            if x is not None:
                self._states[layer].copy_(x)

    def _here(self, beta: Tensor) -> Tensor:
        """Bring temperatures to the parameters' device and dtype, without waiting for a GPU."""
        like = self._energy.like
        return beta.to(like.dtype).to(like.device, non_blocking=like.is_cuda)

    def _at(self, beta: Tensor | None) -> Energy:
        if beta is None or self._base is None:
            return self._energy
        return self._energy.tempered(self._base, self._here(beta))

    def sweep(
        self,
        count: int,
        generator: torch.Generator,
        beta: Tensor | None = None,
        *,
        means: bool = False,
    ) -> None:
        def draw(units: Units, field: Tensor, _old: Tensor) -> Tensor:
            return units.sample(field, generator)

        energy = self._at(beta)
        for _ in range(count):
            update_layers(energy, self._states, self._energy.order, draw, self._clamp)
        if means:
            self.relax(0)

    def relax(self, iterations: int) -> None:
        layers = self._energy.order * iterations + self._energy.summed
        update_layers(self._energy, self._states, layers, to_mean, self._clamp)

    def log_ratio(self, beta: Tensor, other: Tensor) -> Tensor:
        energy, x = self._energy, self._states
        assert self._base is not None
        beta, other = (self._here(value)[..., None] for value in (beta, other))
        # Differences are taken unit by unit, since the two totals would cancel in float32.
        gain = torch.zeros_like(x[0][:, 0])
        for layer, (units, base) in enumerate(zip(energy.layers, self._base, strict=True)):
            if layer in energy.summed:
                pull = energy.field(layer, x) - base
                new, old = (units.log_partition(base + b * pull) for b in (other, beta))
                terms = new - old
                if layer == 0 and self._clamp is not None:
                    linear = (other - beta) * x[0] * pull
                    terms = linear if self._clamp is True else linear.where(self._clamp, terms)
            else:
                half = (energy.biases[layer] + energy.field(layer, x, energy.summed)) / 2
                terms = (other - beta) * x[layer] * (half - base)
            gain = gain + terms.sum(-1)
        return gain.to(_widest(gain))

    def anneal(self, schedule: Tensor, generator: torch.Generator) -> Tensor:
        like = self._energy.like
        log_weights = like.new_zeros(len(self), dtype=_widest(like))
        for before, now in pairwise(self._here(schedule)):
            log_weights += self.log_ratio(before, now)
            self.sweep(1, generator, now)
        return log_weights


class TorchEngine(Engine):
    name = "torch"

    def chains(self, states: States, clamp: Clamp = None, base: States | None = None) -> Chains:
        return TorchChains(self.energy, states, clamp, base)

    def means(self, phase: Phase) -> Tensor:
        return phase.weights @ torch.cat(phase.chains.states, 1)

    def contrast(self, positive: Phase, negative: Phase) -> dict[Pair, Tensor]:
        weights = torch.cat([positive.weights, -negative.weights])[:, None]
        x = [
            torch.cat(both)
            for both in zip(positive.chains.states, negative.chains.states, strict=True)
        ]
        return {
            (left, right): W.products(weights * x[left], x[right])
            for (left, right), W in self.energy.couplings.items()
        }

    def ascend(
        self,
        pair: Pair,
        gradient: Tensor,
        memory: tuple[Tensor, Tensor],
        mask: Tensor | None,
        centres: tuple[Centre, Centre],
        rule: Rule,
    ) -> tuple[Tensor, Tensor]:
        W, (left, right) = self.energy.couplings[pair], centres
        g = gradient - rule.l2 * W.values
        g -= W.products(torch.stack(left), torch.stack(right[::-1]))  # the two terms of centring
        new = optimiser_step(W.values, g if mask is None else g * mask, memory, rule)
        change = W.with_values(new - W.values)
        W.values.copy_(new)
        return change.leftward(right.offset), change.rightward(left.offset)
