"""Annealing and jumping from a mixture, against enumeration."""

import numpy as np
import pytest
import torch
from scipy.special import logsumexp, softmax

from harmonium._backends.choice import engine_for
from harmonium._inference import mixture_ais
from harmonium._inference.survey import labels_of, weighed
from harmonium._sampling.base import State
from harmonium._sampling.moves.modes import ModeJump
from tests.oracles import mixed
from tests.oracles.binary import Table, all_states, assert_follows, index, random_model
from tests.support.outlines import some_modes

N, GRAPHS = 20_000, ["rbm", "bm-R", "bm-WS", "bm-RWS", "dbm-2"]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_short_schedule_is_unbiased_in_both_directions(graph, backend):
    table = Table(model := random_model(graph, scale=0.7))
    engine = engine_for(model.as_energy(), backend)
    annealer = mixture_ais.annealer_from(engine, some_modes(model.layers), seeded())
    log_z = table.log_z - model.offset()
    run = annealer.forward(annealer.even(4), N)
    assert float(run.stderr) < 0.02
    assert float(run.log_mean) == pytest.approx(log_z, abs=4.5 * float(run.stderr))
    draws = [torch.from_numpy(x) for x in table.draw(N, np.random.default_rng(0))]
    back = annealer.reverse(annealer.even(4), draws, 1)
    assert -float(back.log_mean) == pytest.approx(log_z, abs=4.5 * float(back.stderr))


@pytest.mark.parametrize(
    "name", ["rbm mixed mixed", "bm-RW binomial binomial", "dbm spin gaussian categorical"]
)
def test_every_kind_of_unit_anneals_from_a_mixture(name, backend):
    model, oracle = mixed.case(name, scale=0.5)
    engine = engine_for(model.as_energy(), "torch" if "binomial" in name else backend)
    found = weighed(engine, some_modes(model.layers), 4000, 24, seeded())
    log_z = found.log_z + model.offset() + model.log_volume()
    assert found.stderr < 0.05
    assert log_z == pytest.approx(oracle.given().log_sum, abs=4.5 * found.stderr)


def test_the_shares_and_their_errors_are_right():
    table = Table(model := random_model("rbm"))
    engine, modes = engine_for(model.as_energy()), some_modes(model.layers)
    labels = labels_of(modes, torch.from_numpy(all_states(4))).numpy()
    true = np.log(np.bincount(labels, table.visible, 3)[np.unique(labels)]) + table.log_z
    runs = [weighed(engine, modes, 2000, 8, seeded(seed)) for seed in range(30)]
    found = np.array([(x.log_shares + x.log_z)[np.unique(labels)] for x in runs])
    errors = np.mean([x.errors[np.unique(labels)] for x in runs], 0)
    assert (abs(logsumexp(found, 0, 1 / 30) - true) < 4 * errors / 30**0.5).all()
    assert found.std(0) == pytest.approx(errors, rel=0.4)
    assert np.std([x.log_z for x in runs]) == pytest.approx(runs[0].stderr, rel=0.4)


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_jump_keeps_a_clamped_distribution(graph, backend):
    table, row = Table(model := random_model(graph)), np.array([np.nan, 1, np.nan, np.nan])
    draws = table.draw(N, np.random.default_rng(0), joint := table.given(row))
    held = torch.from_numpy(~np.isnan(row)[None])
    state = State(engine_for(model.as_energy(), backend), [*map(torch.tensor, draws)], held)
    state.modes = some_modes(model.layers)
    ModeJump().step(state, 1, seeded())
    assert_follows(np.hstack(state.states), joint)


def test_a_jump_follows_its_transition_row():
    table, start = Table(model := random_model("rbm")), np.array([0.0, 1, 0, 1])
    modes, rows = some_modes(model.layers), all_states(4)
    on = 0.98 * modes.means[0].numpy() + 0.01
    q = softmax(logsumexp(rows @ np.log(on).T + (1 - rows) @ np.log1p(-on).T, 1, [0.6, 0.3, 0.1]))
    law = q * np.minimum(1, table.visible / q / (table.visible / q)[index(start)])
    law[index(start)] += 1 - law.sum()
    states = [torch.tensor(np.tile(start, (N, 1))), torch.zeros(N, 3)]
    state = State(engine_for(model.as_energy(), "torch"), states, None)
    state.modes = modes
    ModeJump().step(state, 1, seeded())
    assert_follows(state.states[0], law)
