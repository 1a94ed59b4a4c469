"""Feed-forward networks that start from a deep model's weights."""

from collections.abc import Sequence

from torch import nn

from harmonium._models.energy import Energy


class FeedForward(nn.Sequential):
    def __init__(self, rbms: Sequence[Energy], outputs: int | None, dropout: float) -> None:
        raise NotImplementedError
