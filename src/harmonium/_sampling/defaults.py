"""Which sampler runs where the user names none."""

from harmonium._models.energy import Energy
from harmonium._sampling.base import Move, Sampler
from harmonium._sampling.moves.blocks import WithBlocks
from harmonium._sampling.moves.cycle import Cycle
from harmonium._sampling.moves.gibbs import Gibbs
from harmonium._sampling.moves.jumps import Jump
from harmonium._sampling.tempering import ParallelTempering

_MOST_TEMPERED = 32  # quantities; with more, the few rungs of training would hardly ever swap


def default_move(energy: Energy, *, training: bool = False) -> Move:
    """Return the move of `default_sampler`. Only training has rows to jump to."""
    sweep = WithBlocks() if WithBlocks.suits(energy) else Gibbs()
    if training and energy.layers[0].quantities.any() and Jump.suits(energy):
        return Cycle((Jump(), sweep))
    return sweep


def default_sampler(energy: Energy, *, training: bool = False, stuck: bool = False) -> Sampler:
    """Return the sampler for a model, tempered if its move alone is ``stuck``.

    In training nothing measures that. Chains freeze in the clusters of quantities, so there they
    are taken to be stuck unless they can jump.
    """
    move, real = default_move(energy, training=training), energy.layers[0].quantities.sum()
    freezes = training and 0 < real <= _MOST_TEMPERED and not move.needs_rows
    return ParallelTempering(move=move) if stuck or freezes else move
