"""The lab's models of the digits."""

from functools import cache
from typing import Any

import harmonium as hm
from harmonium._data.digits import SIDE as SIDE
from harmonium._data.digits import digits as digits


def fit_briefly(model: hm.DBN | hm.DBM, steps: int, pretrain: bool = False) -> None:
    method = hm.PCD(k=5, chains=128, posterior="mean-field")  # which the lab shows
    quick: dict[str, Any] = {"method": method, "batch_size": 128, "steps": steps}
    hm.fit(model, digits().train, pretrain=pretrain, seed=0, progress=False, **quick)


# All visitors share these two, and none changes them.
@cache
def demo_rbm() -> hm.RBM:
    model = hm.RBM(SIDE**2, 64)
    hm.fit(model, digits().train, valid=digits().valid, steps=3000, seed=0, progress=False)
    return model


@cache
def demo_dbm() -> hm.DBM:
    model = hm.DBM(SIDE**2, [48, 24])
    fit_briefly(model, 1500, pretrain=True)  # or else the top layer stays idle
    return model
