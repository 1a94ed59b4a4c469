"""Feed-forward networks that start from a deep model's weights."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from harmonium._devices import GPU_PASSES
from harmonium._errors import real, whole
from harmonium._models.machine import Machine

Dropout = float | Sequence[float]

_ITERATIONS = 1000
_SETTLED = 1e-5  # float32 cannot be relied on for less


def dropout_rates(dropout: Dropout, layers: int) -> tuple[float, ...]:
    """Return a rate for each layer. A single number is that of the hidden layers."""
    rates = dropout if isinstance(dropout, list | tuple) else [0.0, *[dropout] * (layers - 1)]
    if len(rates) != layers:
        raise ValueError(
            f"dropout lists {len(rates)} rates, but the model has {layers} layers. Give one for "
            "each, the visible one first, or a single rate for the hidden layers."
        )
    checked = tuple(real("dropout", rate) for rate in rates)
    if max(checked) >= 1:
        raise ValueError(f"dropout is the share of units left out: below 1, not {max(checked)}.")
    return checked


def _linear(W: Tensor, bias: Tensor | None) -> nn.Linear:
    """Return x ↦ x W + bias, on copies. The meta device draws no random weights."""
    linear = nn.Linear(len(W), W.shape[1], bias=bias is not None, device="meta")
    linear.weight = nn.Parameter(W.detach().T.clone(memory_format=torch.contiguous_format))
    if bias is not None:
        linear.bias = nn.Parameter(bias.detach().clone())
    return linear


def _dropped(x: Tensor, rate: float, generator: torch.Generator | None) -> Tensor:
    # Random bits are most of the cost of a mask, so one 64-bit draw serves four units.
    words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
    draws = words.random_(-(1 << 63), None, generator=generator).view(torch.int16)[: x.numel()]
    return x * draws.view(x.shape).to(x.dtype).ge_((rate - 0.5) * (1 << 16)).div_(1 - rate)


class FeedForward(nn.Module):
    """The network hₗ = σ(cₗ + hₗ₋₁ Wₗ + μₗ₊₁ Uₗ), from rows h₀ to the top layer or the outputs.

    Only a DBM has the last term: μ are its mean-field marginals given the row, and Uₗ starts as
    Wₗ₊₁ᵀ (Salakhutdinov and Hinton 2009).

    Attributes
    ----------
    up, down : ModuleList of Linear
        The weights W with the biases, and the weights U.
    output : Linear or Identity
    dbm : DBM or None
        The frozen copy that gives μ.
    dropout : tuple of float
        The rate of each layer in training mode, the visible one first. μₗ has that of layer l.
    """

    def __init__(self, machines: Sequence[Machine], outputs: int | None, dropout: Dropout) -> None:
        super().__init__()
        self.layers = (machines[0].layers[0], *(u for each in machines for u in each.layers[1:]))
        if any(units.slots.square.any() for units in self.layers[1:]):
            raise ValueError(
                "A network cannot start from Gaussian hidden units, whose variance it would have "
                "to keep positive. Use Bernoulli hidden units."
            )
        self._schema = machines[0]._schema
        self.dropout = dropout_rates(dropout, len(self.layers))
        self.up, self.down = nn.ModuleList(), nn.ModuleList()
        for energy in (machine._energy() for machine in machines):
            for (lower, upper), W in energy.couplings.items():
                self.up.append(_linear(W, energy.biases[upper]))
                if lower:
                    self.down.append(_linear(W.T, None))
        self.dbm = deepcopy(machines[0]).requires_grad_(False) if self.down else None
        self.output: nn.Module = nn.Identity()
        if outputs is not None:
            zeros = self._like.new_zeros(self.layers[-1].width, whole("outputs", outputs))
            self.output = _linear(zeros, zeros[0])

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._schema.names

    @property
    def _like(self) -> Tensor:
        return next(self.up.parameters()).detach()

    def forward(self, v: Tensor) -> Tensor:
        """Map a tensor of shape (rows, visible units) to the outputs, or else to the top layer."""
        v = self._schema.expanded(self._schema.standardised(v).to(self._like.dtype))
        return self._pass(v, self._marginals(v), drop=self.training)

    def _pass(
        self,
        v: Tensor,
        marginals: Sequence[Tensor],
        *,
        drop: bool,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """Run the network, given μ for each hidden layer but the first."""

        def thinned(x: Tensor, layer: int) -> Tensor:
            rate = self.dropout[layer]
            return _dropped(x, rate, generator) if drop and rate else x

        x = thinned(v, 0)
        for index, up in enumerate(self.up):
            field = up(x)
            if index < len(self.down):
                field = field + self.down[index](thinned(marginals[index], index + 2))
            x = thinned(self.layers[index + 1].mean(field), index + 1)
        result: Tensor = self.output(x)
        return result

    @torch.no_grad()
    def _marginals(self, v: Tensor) -> list[Tensor]:
        """Return μ, as a recurrent layer whose input from ``v`` is computed once."""
        if self.dbm is None:
            return []
        energy, rows = self.dbm._energy(), v.reshape(-1, v.shape[-1])
        # The start and the order are those of `infer`, so that both reach the same fixed point.
        start = self.dbm._known_moments() or energy.at_rest()
        means = [rows @ energy.couplings[0, 1], *(mean.repeat(len(rows), 1) for mean in start[1:])]
        moving = torch.arange(len(rows), device=v.device)
        live = None  # those of them that have not settled since the last look
        for done in range(1, _ITERATIONS + 1):
            x, unsettled = [mean[moving] for mean in means], torch.zeros_like(moving).bool()
            for layer in filter(None, energy.order):
                field = energy.field(layer, x, without=[0])
                new = self.layers[layer].mean(field + x[0] if layer == 1 else field)
                new = new if live is None else new.where(live[:, None], x[layer])
                unsettled |= (new - x[layer]).abs_().amax(1) > _SETTLED
                x[layer] = means[layer][moving] = new.to(x[layer].dtype)
            if not v.is_cpu and done % GPU_PASSES:
                live = unsettled
                continue
            moving, live = moving[unsettled], None
            if not len(moving):
                break
        return [mean.reshape(*v.shape[:-1], mean.shape[1]) for mean in means[2:]]
