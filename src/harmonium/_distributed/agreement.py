"""Making sure that the ranks of a group have been given the same model and arguments."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from harmonium._distributed.ranks import present


def digest(tensors: Iterable[Tensor], text: str = "") -> str:
    found = hashlib.sha256(text.encode())
    for values in tensors:
        found.update(values.detach().cpu().numpy().tobytes())
    return f"digest {found.hexdigest()[:8]}"


def require_agreement(job: str, model: nn.Module, **arguments: object) -> None:
    if (ranks := present()).size == 1:
        return
    facts = {
        name: digest([torch.from_numpy(x)]) if isinstance(x, np.ndarray) else x
        for name, x in arguments.items()
    }
    ranks.require_same(job, {"the model": f"{model!r} ({digest(model.parameters())})", **facts})
