"""Feed-forward networks that start from a deep model's weights."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from harmonium._errors import real, refusal, say, term, whole
from harmonium._models.filling import Filler, expected, fixed_point, like_the_row
from harmonium._models.machine import Machine

Dropout = float | Sequence[float]


def dropout_rates(dropout: Dropout, layers: int) -> tuple[float, ...]:
    """Return a rate for each layer. A single number is that of the hidden layers."""
    rates = dropout if isinstance(dropout, list | tuple) else [0.0, *[dropout] * (layers - 1)]
    if len(rates) != layers:
        raise refusal(
            term("dropout") + f" lists {len(rates)} rates, but the model has {layers} layers.",
            "Give one for each, the visible one first, or a single rate for the hidden layers.",
        )
    checked = tuple(real("dropout", rate) for rate in rates)
    if max(checked) >= 1:
        raise refusal(
            say("{dropout} is the share of units left out: below 1, not {}.", max(checked))
        )
    return checked


def _linear(W: Tensor, bias: Tensor | None) -> nn.Linear:
    """Return x ↦ x W + bias, on copies. The meta device draws no random weights."""
    linear = nn.Linear(len(W), W.shape[1], bias=bias is not None, device="meta")
    linear.weight = nn.Parameter(W.detach().T.clone(memory_format=torch.contiguous_format))
    if bias is not None:
        linear.bias = nn.Parameter(bias.detach().clone())
    return linear


def _start(machine: Machine) -> list[Tensor]:
    """Return the means from which mean field starts, as it does in `infer`."""
    return machine.known_moments() or machine.as_energy().at_rest()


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
        The frozen copy that gives μ, and the means of missing cells.
    filler : Filler or None
        What gives those means in its place: a frozen copy of the lowest RBM.
    dropout : tuple of float
        The rate of each layer in training mode, the visible one first. μₗ has that of layer l.
    """

    def __init__(self, machines: Sequence[Machine], outputs: int | None, dropout: Dropout) -> None:
        super().__init__()
        self.layers = (machines[0].layers[0], *(u for each in machines for u in each.layers[1:]))
        if not all(units.slots.coupled.all() for units in self.layers[1:]):
            raise ValueError(
                "A network cannot start from Gaussian hidden units, whose variance it would have "
                "to keep positive. Use Bernoulli hidden units."
            )
        self.schema = machines[0].schema
        self.dropout = dropout_rates(dropout, len(self.layers))
        self.up, self.down = nn.ModuleList(), nn.ModuleList()
        for energy in (machine.as_energy() for machine in machines):
            for (lower, upper), W in energy.weights.items():
                self.up.append(_linear(W, energy.biases[upper]))
                if lower:
                    self.down.append(_linear(W.T, None))
        self.dbm = deepcopy(machines[0]).requires_grad_(False) if self.down else None
        self.filler: Filler | None = None
        lowest = machines[0].as_energy()
        if self.dbm is None and (W := lowest.weights[0, 1]).any():
            self.filler = Filler(torch.cat(_start(machines[0])), torch.cat(lowest.biases), W)
        self.output: nn.Module = nn.Identity()
        if outputs is not None:
            zeros = self.like.new_zeros(self.layers[-1].width, whole("outputs", outputs))
            self.output = _linear(zeros, zeros[0])

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.schema.names

    @property
    def like(self) -> Tensor:
        return next(self.up.parameters()).detach()

    def forward(self, v: Tensor) -> Tensor:
        """Map a tensor of shape (rows, visible units) to the outputs, or else to the top layer.

        NaN is a missing cell.
        """
        v = self.layers[0].statistics(self.schema.standardised(v).to(self.like.dtype))
        v = self.filled(v)
        return self.run(v, self.marginals(v), drop=self.training)

    def filled(self, v: Tensor) -> Tensor:
        """Return states in which each missing cell is at its mean, given the rest of its row."""
        if not (missing := v.isnan()).any():
            return v
        rows = v.detach().reshape(-1, v.shape[-1]).clone()
        index = rows.isnan().any(1).nonzero()[:, 0]
        if self.filler is not None:
            rows[index] = self.filler(self.layers, rows[index])
        elif self.dbm is not None:
            rows[index] = expected(self.dbm.as_energy(), _start(self.dbm), rows[index])
        else:
            rows[index] = like_the_row(self.layers[0], rows[index])
        return v.where(~missing, rows.view(v.shape))

    def run(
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

    def marginals(self, v: Tensor) -> list[Tensor]:
        """Return μ for complete rows."""
        if self.dbm is None:
            return []
        means = fixed_point(self.dbm.as_energy(), _start(self.dbm), v.reshape(-1, v.shape[-1]))
        return [mean.reshape(*v.shape[:-1], mean.shape[1]) for mean in means[2:]]
