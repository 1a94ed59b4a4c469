"""Random streams in checkpoints, which may be resumed on other devices and by other ranks."""

from collections.abc import Mapping

import torch
from torch import Tensor

from harmonium._distributed.ranks import Ranks


def _name(device: torch.device, ranks: Ranks) -> str:
    """Name a stream by all that must be the same for it to go on."""
    parts = ["generator"] + [device.type] * (device.type != "cpu")
    return "/".join(parts + [f"{ranks.rank}_of_{ranks.size}"] * (ranks.size > 1))


def stream_of(generator: torch.Generator, ranks: Ranks) -> dict[str, Tensor]:
    """Return the state of every rank's generator."""
    return dict(ranks.gathered((_name(generator.device, ranks), generator.get_state())))


def resume_stream(
    generator: torch.Generator, saved: Mapping[str, Tensor], ranks: Ranks, seed: int, step: int
) -> None:
    """Go on with this rank's stream or, if there was none, begin one that no earlier step used."""
    if (name := _name(generator.device, ranks)) in saved:
        generator.set_state(saved[name])
    else:
        generator.manual_seed(ranks.own_seed(seed, step, ranks.size))
