"""What must hold on any device, real or stood in for."""

import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch

import harmonium as hm
from tests.oracles.binary import Table, all_states, assert_follows, random_model
from tests.support.runs import assert_equal_models, clusters

X = clusters(40)
GAPS = np.where(np.arange(320).reshape(40, 8) % 23 == 0, np.nan, X)
GREY = np.nan_to_num(GAPS, nan=0.5)
_RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "town": _RANDOM.choice([*"abc"], 40),
        "ward": _RANDOM.choice([*"wxyz"], 40),
        "kg": np.r_[np.nan, _RANDOM.normal(70, 9, 39)],
        "smokes": _RANDOM.choice(["yes", "no"], 40),
    }
)
MIXED = [hm.Categorical(2, [3, 4]), hm.Gaussian(1), 1]
PCD = hm.PCD(1, 8)
QUICK = {"steps": 3, "batch_size": 16, "seed": 0}

# A new model, its rows and the settings of `fit`.
RUNS = {
    "pcd": (lambda: hm.RBM(8, 4), X, {"method": PCD, "sample_weight": np.arange(40)}),
    "grey": (lambda: hm.RBM(8, hm.Spin(4)), GREY, {"method": hm.CD()}),
    "tempered": (
        lambda: hm.RBM(8, 4),
        GAPS,
        {"method": hm.PCD(1, 4, sampler=hm.ParallelTempering(3))},
    ),
    "flips": (lambda: hm.RBM(8, 4), X, {"method": hm.RatioMatching()}),
    "potts": (lambda: hm.BM(MIXED), TABLE, {"method": hm.PseudoLikelihood()}),
    "table": (lambda: hm.RBM(MIXED, 3), TABLE, {"method": PCD}),
    "bm": (lambda: hm.BM(8, 2, mask=np.tri(8)), X, {"method": hm.PCD(1, 8, iterations=2)}),
    "dbm": (lambda: hm.DBM(8, [4, 3]), GAPS, {"method": PCD, "pretrain": True}),
    "dbn": (lambda: hm.DBN(8, [4, 8]), GAPS, {"method": PCD}),
}


def home_of(model):
    return {x.device.type for x in model.state_dict().values()}


def check_every_verb(run, device):
    """Train on the device, and compare each answer that is not random with the CPU's."""
    new, rows, settings = RUNS[run]
    model, binary = new(), rows is not TABLE
    history = hm.fit(model, rows, valid=rows[:5], device=device, **QUICK | settings)
    assert (history.settings["device"], home_of(model)) == (device, {"cpu"})
    rows = (GAPS if binary else TABLE)[:6]
    whole = X[:6] if binary else TABLE[1:7]
    exact = {
        "infer": lambda m: hm.infer(m, rows)[-1:],
        "likelihood": lambda m: hm.log_likelihood(m, rows, method="exact").per_row,
    }
    drawn = [
        lambda m: hm.sample(m, 3, sweeps=2, start=whole[:1]),
        lambda m: [*hm.trajectory(m, 3, sweeps=2)],
        lambda m: hm.log_likelihood(m, rows, method="bound", base=rows),
        lambda m: hm.diagnose(m, rows, valid=whole, n=16, sweeps=2, seed=0),
    ]
    if run != "dbn":
        exact |= {
            "log Z": lambda m: hm.log_partition(m).value,
            "energy": lambda m: m.conditional_mean(
                0, [whole, *(np.ones(h.n) for h in m.layers[1:])]
            ),
            "mean field": lambda m: hm.mean_field(m, rows, iterations=3).bounds,
            "statistics": lambda m: hm.statistics(m, whole).means[0],
        }
        drawn += [
            lambda m: hm.impute(
                m, rows[:1], sweeps=2, output="mode" if run == "table" else "draws"
            ),
            lambda m: hm.statistics(m, rows, n=8, sweeps=2),
            lambda m: hm.statistics(m, n=8, sweeps=2),
        ]
    if run in {"flips", "potts"}:
        exact["pseudo"] = lambda m: hm.pseudo_likelihood(m, whole).per_row
        exact["mutations"] = lambda m: hm.mutations(m, whole[:1]).to_numpy()
        exact["free energy"] = lambda m: m.free_energy(whole)
    there = deepcopy(model).to(device)
    for name, verb in exact.items():
        np.testing.assert_allclose(verb(there), verb(model), atol=1e-4, err_msg=name)
    with warnings.catch_warnings(action="ignore", category=hm.ReliabilityWarning):
        hm.log_likelihood(there, rows, method="ais", chains=4, temperatures=3)
        for verb in drawn:
            verb(there)
    assert home_of(there) == {device}


def check_against_enumeration(graph, device):
    model = random_model(graph, dtype=np.float32, scale=1)
    table, rows = Table(model), all_states(4)
    assert_follows(hm.sample(model, 2000, sweeps=20, seed=0, device=device), table.visible)
    settings = {"chains": 1000, "temperatures": 8, "seed": 0, "device": device}
    found = hm.log_partition(model, method="ais", **settings)
    assert found.value == pytest.approx(table.log_z, abs=5 * found.stderr)
    with warnings.catch_warnings(action="ignore", category=hm.ReliabilityWarning):
        found = hm.log_likelihood(model, rows, method="raise", **settings | {"temperatures": 30})
    assert found.value == pytest.approx(table.log_likelihood(rows).mean(), abs=0.3)
    sampler, given = hm.ParallelTempering(3), [1, np.nan, np.nan, 0]
    hm.impute(model, given, sampler=sampler, sweeps=2, device=device)
    assert len(sampler.betas) == 3


def check_checkpoints_move(run, device, path):
    new, rows, settings = RUNS[run]
    settings = QUICK | settings | {"schedule": "constant", "pretrain": False}
    saving = settings | {"checkpoint": path, "resume": True}
    if run != "dbn":  # whose lower layer would be left with fewer steps
        hm.fit(new(), rows, device=device, **saving)
        hm.fit(resumed := new(), rows, device=device, **saving | {"steps": 5})
        hm.fit(unbroken := new(), rows, device=device, **settings | {"steps": 5})
        assert_equal_models(resumed, unbroken)
    for steps, place in (6, "cpu"), (7, device), (8, "cpu"):
        history = hm.fit(model := new().to(place), rows, **saving | {"steps": steps})
        assert history.settings["backend"] == ("numba" if place == "cpu" else "torch")
        assert home_of(model) == {place}
    assert history.steps[-3:] == [6, 7, 8]
    hm.save(hm.load(path, device=device), copy := path.with_suffix(".copy"))
    assert_equal_models(hm.load(copy), model)


def check_fine_tuning(model, y, device, path):
    hm.fit(model, X, method=PCD, **QUICK)
    settings = {"epochs": 3, "seed": 0, "dropout": 0.1, "checkpoint": path, "resume": True}
    network = hm.fine_tune(model, X, y, device=device, **settings)
    assert home_of(network) == home_of(model) == {"cpu"}
    assert_equal_models(hm.fine_tune(model, X, y, **settings).network, network.network)
    np.testing.assert_allclose(network.predict(X, device=device), network.predict(X), atol=1e-4)
    there = hm.load(path, device=device)
    rows = torch.tensor(X, dtype=torch.float32).to(device)
    assert there(rows).device.type == there.predict(rows).device.type == device
