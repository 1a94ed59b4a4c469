"""Each finding fires on a model that was built to have its fault, and on no healthy one."""

import dataclasses
import json
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from scipy.special import logit

import harmonium as hm
from tests.oracles.binary import GRAPHS, Table, all_states, random_model
from tests.oracles.mixed import case, visible_draws

seeds = pytest.mark.parametrize("seed", range(3))


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings]


def coins(rows, chances, seed):
    return (np.random.default_rng(seed).random((rows, len(chances))) < chances).astype(np.uint8)


def drawn(model, n, seed):
    return Table(model).draw(n, np.random.default_rng(seed))[0]


def independent(chances):
    return hm.BM.from_parameters(b=logit(chances))


def two_modes(units=12, share=0.8):
    """Return an RBM whose visible units are nearly all on, with that share, or nearly all off."""
    W = np.full((units, 1), 8.0)
    return hm.RBM.from_parameters(W=W, b=np.full(units, -4.0), c=[logit(share) - 4.0 * units])


@seeds
@pytest.mark.parametrize("graph", GRAPHS)
def test_a_model_is_healthy_on_its_own_draws(graph, seed):
    model = random_model(graph, 6, scale=0.8, seed=seed)
    X, valid = np.split(drawn(model, 3000, seed), [2000])
    diagnosis = hm.diagnose(model, X, valid=valid, seed=seed)
    assert diagnosis.healthy, diagnosis
    assert diagnosis.r_hat < 1.1
    assert diagnosis.mean_error < 3 * diagnosis.mean_noise
    assert abs(diagnosis.gap) < 4 * diagnosis.gap_stderr


@seeds
@pytest.mark.parametrize("rows", [1, 2, 15, 300, 6000])
def test_noise_is_no_fault_however_few_the_rows_or_rare_the_ones(rows, seed):
    chances = np.geomspace(1e-4, 0.9, 200)
    X, valid = coins(rows, chances, seed), coins(rows, chances, seed + 10)
    diagnosis = hm.diagnose(independent(chances), X, valid=valid, seed=seed)
    assert diagnosis.healthy, diagnosis


def test_the_stated_noise_is_what_a_perfect_model_shows(backend):
    chances = np.linspace(0.1, 0.9, 400)
    diagnosis = hm.diagnose(independent(chances), coins(700, chances, 0), seed=0, backend=backend)
    assert diagnosis.mean_error == pytest.approx(diagnosis.mean_noise, rel=0.15)
    assert diagnosis.correlation_error == pytest.approx(diagnosis.correlation_noise, rel=0.02)
    assert diagnosis.autocorrelation_time < 1.5


@seeds
def test_a_trained_model_is_healthy_and_an_untrained_one_is_not(seed):
    rng = np.random.default_rng(seed)
    rows = coins(3, np.full(24, 0.5), seed)[rng.integers(3, size=2000)]
    X, valid = np.split(rows ^ coins(2000, np.full(24, 0.25), seed + 10), 2)
    model = hm.RBM(24, 6)
    assert kinds(hm.diagnose(model, X, valid=valid, seed=seed)) == ["means", "correlations"]
    hm.fit(model, X, steps=600, seed=seed)
    diagnosis = hm.diagnose(model, X, valid=valid, seed=seed)
    assert diagnosis.healthy, diagnosis


@seeds
def test_gibbs_is_flagged_on_two_modes_and_tempering_is_not(seed):
    model = two_modes()
    X = drawn(model, 2000, seed)
    frozen = hm.diagnose(model, X, n=256, seed=seed)
    assert kinds(frozen)[:2] == ["mixing", "means"]
    assert frozen.r_hat > 2
    assert frozen.autocorrelation_time > 1000
    assert "ParallelTempering" in frozen.findings[0].remedy
    assert "mixing may be the cause" in frozen.findings[1].remedy
    tempered = hm.diagnose(model, X, n=256, sampler=hm.ParallelTempering(), seed=seed)
    assert tempered.healthy, tempered


def test_frozen_chains_are_flagged_even_where_they_match_the_data():
    model = two_modes(share=0.5)
    diagnosis = hm.diagnose(model, drawn(model, 500, 0), n=256, sampler=hm.Gibbs(), seed=0)
    assert kinds(diagnosis) == ["mixing"]


def test_a_ladder_that_is_too_short_is_flagged():
    model, sampler = two_modes(200, 0.5), hm.ParallelTempering(2)
    X = np.repeat([[0], [1]], 200, 1)
    finding = hm.diagnose(model, X, n=8, sampler=sampler, seed=0).findings[0]
    assert finding.kind == "mixing"
    assert "more temperatures" in finding.remedy


def test_the_autocorrelation_time_is_that_of_the_chain():
    # One visible and one hidden unit agree with this chance, so v keeps ρ = (2 agree - 1)².
    agree = 0.95
    w, rho = 2 * logit(agree), (2 * agree - 1) ** 2
    model = hm.RBM.from_parameters(W=[[w]], b=[-w / 2], c=[-w / 2])
    times = [hm.diagnose(model, [[0], [1]], seed=seed).autocorrelation_time for seed in range(8)]
    assert np.mean(times) == pytest.approx((1 + rho) / (1 - rho), rel=0.2)


@seeds
def test_one_wrong_mean_is_named(seed):
    chances = np.full(50, 0.3)
    X = coins(3000, np.where(np.arange(50) == 7, 0.5, chances), seed)
    (finding,) = hm.diagnose(independent(chances), X, seed=seed).findings
    assert finding.kind == "means"
    assert "1 of 50 columns" in finding.problem
    assert "column 8 (counting from 1)" in finding.problem


@seeds
def test_a_small_error_in_every_mean_adds_up(seed):
    model, X = independent(np.full(300, 0.002)), coins(1000, np.full(300, 0.001), seed)
    (finding,) = hm.diagnose(model, X, seed=seed).findings
    assert "number of ones" in finding.problem


def test_a_difference_too_small_to_matter_is_no_fault():
    X = (np.arange(4000) < 0.548 * 4000)[:, None]
    diagnosis = hm.diagnose(hm.BM(1), X, n=1_000_000, sweeps=1, seed=0)
    assert diagnosis.mean_error > 5 * diagnosis.mean_noise
    assert diagnosis.healthy


@seeds
def test_wrong_means_are_not_taken_for_wrong_correlations(seed):
    model, X = independent(np.full(100, 0.6)), coins(200, np.full(100, 0.2), seed)
    assert kinds(hm.diagnose(model, X, seed=seed)) == ["means"]


@seeds
def test_one_missed_correlation_is_named(seed):
    X = pd.DataFrame(coins(2000, np.full(40, 0.5), seed)).add_prefix("x")
    X["x31"] = X["x4"] ^ coins(2000, [0.3], seed + 10)[:, 0]
    (finding,) = hm.diagnose(independent(np.full(40, 0.5)), X, seed=seed).findings
    assert finding.kind == "correlations"
    assert "1 of 780 pairs" in finding.problem
    assert "'x4' and 'x31'" in finding.problem


@pytest.mark.parametrize(("kind", "bias"), [("dead", -12), ("saturated", 12)])
@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2", "dbn-2"])
def test_stuck_units_are_listed(graph, kind, bias):
    model = random_model(graph, scale=0.5)
    parameters = model.to_parameters()
    top = parameters.get("rbms", [parameters])[-1]
    (top["c"] if "c" in top else top["biases"][-1])[1] = bias
    model = type(model).from_parameters(**parameters)
    diagnosis = hm.diagnose(model, drawn(model, 1000, 0), seed=0)
    assert kinds(diagnosis) == [kind]
    assert getattr(diagnosis, kind) == [[]] * (len(model.layers) - 2) + [[1]]
    assert f"hidden layer {len(model.layers) - 1}" in diagnosis.findings[0].problem


@seeds
def test_a_unit_that_answers_to_few_rows_is_alive(seed):
    model = hm.RBM.from_parameters(W=[[7.0], [0.0]], b=[-5.5, 0.0], c=[-7.0])
    X = drawn(model, 3000, seed)
    assert hm.infer(model, X)[0].mean() < 0.01
    assert hm.diagnose(model, X, seed=seed).healthy
    assert hm.diagnose(model, X[X[:, 0] == 0][:10], seed=seed).healthy


@seeds
def test_overfitting_is_found_in_few_rows_and_not_in_many(seed):
    chances = np.full(40, 0.5)
    valid = coins(500, chances, seed + 10)
    for rows, expected in (150, ["overfitting"]), (20_000, []):
        model, X = hm.BM(40), coins(rows, chances, seed)
        hm.fit(model, X, method=hm.PseudoLikelihood(), steps=300, l1=0, l2=0.01, seed=seed)
        assert kinds(hm.diagnose(model, X, valid=valid, seed=seed)) == expected


@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2", "dbn-2"])
def test_the_gap_is_a_difference_of_log_likelihoods(graph):
    model = random_model(graph, 6, scale=0.6)
    table, rows = Table(model), drawn(model, 2000, 0)
    valid, X = np.split(rows[np.argsort(table.log_likelihood(rows))], 2)
    diagnosis = hm.diagnose(model, X, valid=valid, seed=0)
    exact = table.log_likelihood(X).mean() - table.log_likelihood(valid).mean()
    # Beyond the RBM it is a difference of bounds, whose slack does not quite cancel.
    assert diagnosis.gap == pytest.approx(exact, abs=1e-9 if graph == "rbm" else 0.15)
    assert "overfitting" in kinds(diagnosis)
    assert "overfitting" not in kinds(hm.diagnose(model, valid, valid=X, seed=0))


def speller(noise):
    """Return a DBN that draws 5 fair bits, and spells each in 12 cells with this much noise."""
    W = np.kron(np.eye(5), np.ones((12, 1))) * 2 * logit(1 - noise)
    lower = {"W": W, "b": -W.sum(1) / 2, "c": -W.sum(0) / 2}
    top = {"W": np.zeros((5, 1)), "b": np.zeros(5), "c": np.zeros(1)}
    return hm.DBN.from_parameters(rbms=[lower, top])


def spelt(codes, noise, seed):
    return np.repeat(codes, 12, 1).astype(np.uint8) ^ coins(len(codes), np.full(60, noise), seed)


@seeds
@pytest.mark.parametrize("noise", [1e-6, 0.02], ids=["exact", "near"])
def test_copying_is_found_with_or_without_validation_rows(noise, seed):
    model, X = speller(noise), spelt(all_states(5), 0, seed)
    for valid in None, coins(100, np.full(60, 0.5), seed):
        diagnosis = hm.diagnose(model, X, valid=valid, seed=seed)
        assert "copying" in kinds(diagnosis)
        assert diagnosis.copies > 0.9
        assert diagnosis.natural_copies == 0


@seeds
def test_copying_is_found_in_a_minority_of_samples(seed):
    others = coins(300, np.full(60, 0.5), seed)
    X = np.vstack([spelt(all_states(5)[::4], 0, seed), others])
    diagnosis = hm.diagnose(speller(1e-6), X, seed=seed)
    assert "copying" in kinds(diagnosis)
    assert diagnosis.copies == pytest.approx(1 / 4, abs=0.06)


@seeds
@pytest.mark.parametrize("noise", [1e-6, 0.02, 0.2])
def test_natural_duplicates_are_not_copying(noise, seed):
    X, valid = np.split(spelt(coins(600, np.full(5, 0.5), seed), noise, seed + 10), 2)
    for held_out in None, valid:
        diagnosis = hm.diagnose(speller(noise), X, valid=held_out, seed=seed)
        assert diagnosis.healthy, diagnosis
        assert diagnosis.copies == pytest.approx(diagnosis.natural_copies, abs=0.1)


def test_a_list_of_every_possible_row_is_not_copying():
    diagnosis = hm.diagnose(hm.RBM(6, 2), all_states(6), seed=0)
    assert diagnosis.healthy
    assert diagnosis.copies is None


@seeds
def test_bland_samples_near_every_row_are_not_copying(seed):
    X = coins(500, np.full(200, 0.05), seed)
    assert "copying" not in kinds(hm.diagnose(independent(np.full(200, 1e-3)), X, seed=seed))


@seeds
def test_probabilities_stand_for_their_draws(seed):
    chances = np.linspace(0.05, 0.95, 30)
    X = np.tile(chances, (1000, 1))
    assert hm.diagnose(independent(chances), X, valid=X, seed=seed).healthy
    assert kinds(hm.diagnose(independent(chances[::-1]), X, seed=seed)) == ["means"]


def with_gaps(X, share, seed=99):
    return np.where(np.random.default_rng(seed).random(np.shape(X)) < share, np.nan, X)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(
    "name",
    [
        "rbm spin categorical",
        "rbm gaussian bernoulli",
        "bm-R categorical",
        "bm-RWS mixed gaussian",
        "dbm categorical bernoulli mixed",
        "dbn mixed bernoulli spin",
    ],
)
def test_every_kind_is_healthy_on_its_own_draws_and_not_on_others(name, missing):
    model, oracle = case(name)
    X, valid = np.split(with_gaps(visible_draws(oracle, 3000), missing), [2000])
    sampler = hm.ParallelTempering(3) if missing else None
    diagnosis = hm.diagnose(model, X, valid=valid, sampler=sampler, seed=0)
    assert diagnosis.healthy, diagnosis
    assert diagnosis.mean_error < 3 * diagnosis.mean_noise
    assert abs(diagnosis.gap) < 4 * diagnosis.gap_stderr
    others = with_gaps(visible_draws(case(name, seed=5)[1], 2000), missing)
    assert "means" in kinds(hm.diagnose(model, others, seed=0))


def clinic(rows, seed):
    """Return independent columns of every kind."""
    rng = np.random.default_rng(seed)
    columns = {
        "smokes": rng.choice(["no", "yes"], rows, p=[0.7, 0.3]),
        "year": rng.normal(2000, 10, rows).round(),
        "ward": rng.choice(["east", "north", "south"], rows),
        "spin": rng.choice([-1, 1], rows),
        "dose": rng.normal(0.002, 0.0005, rows),
        "site": 2.5,
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def clinic_model():
    X = clinic(20_000, 0)
    model = hm.BM(hm.units_for(X))
    hm.fit(model, X, steps=200, seed=0)
    return model


def north_if(X, condition):
    return X.assign(ward=np.where(condition, "north", np.resize(["east", "south"], len(X))))


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        (lambda X: X.assign(year=X.year + 5), "means", r"'year': [\d,.]+ against 2,00[45]"),
        (lambda X: X.assign(smokes="yes"), "means", r"'yes' in column 'smokes': 0.\d+ against 1 "),
        (lambda X: X.assign(spin=-1), "means", r"of 1 in column 'spin': 0.\d+ against 0 "),
        (
            lambda X: north_if(X, X.index % 5 > 0),
            "means",
            r"1 of 6 columns.* 'north' in column 'ward': 0.3\d* against 0.[78]",
        ),
        (
            lambda X: X.assign(year=(X.year - 2000) * 2 + 2000),
            "spread",
            r"1 of 3 real.* 'year': (9|10)[.\d]* against (19|20)",
        ),
        (
            lambda X: north_if(X, X.dose > X.dose.quantile(2 / 3)),
            "correlations",
            r"1 of 15 pairs.* 'ward' = 'north' and 'dose': \S+ against 0.7",
        ),
        (
            lambda X: X.assign(dose=0.002 - (X.year - 2000) / 20_000),
            "correlations",
            r"'year' and 'dose': \S+ against -1 ",
        ),
    ],
    ids=["real", "labels", "spin", "category", "spread", "mixed pair", "real pair"],
)
def test_a_fault_is_named_in_the_users_terms(clinic_model, change, kind, words, missing):
    X = change(clinic(3000, 1))
    X = X.mask(np.random.default_rng(99).random(X.shape) < missing).iloc[:, ::-1]
    (finding,) = hm.diagnose(clinic_model, X, seed=0).findings
    assert finding.kind == kind
    assert re.search(words, finding.problem), finding
    assert "hm.BM" not in finding.remedy  # it is one


@pytest.mark.parametrize("rows", [1, 2, 15, 1000])
def test_few_rows_and_empty_columns_or_rows_are_no_fault(clinic_model, rows):
    X, valid = clinic(rows, 1).assign(dose=np.nan), clinic(rows, 2)
    for table in X, X.reindex(range(3 * rows)), X.reindex([-1]):
        diagnosis = hm.diagnose(clinic_model, table, valid=valid, seed=0)
        assert diagnosis.healthy, diagnosis
        json.dumps(dataclasses.asdict(diagnosis), allow_nan=False)


@seeds
def test_rare_far_values_are_no_fault(seed):
    # One row in 200 lies ten standard deviations out, in all columns at once.
    W, c = np.full((8, 1), 10.0), [logit(0.005) - 400]
    model = hm.RBM.from_parameters(W=W, b=np.zeros(8), c=c, visible=hm.Gaussian(8))
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 8))
    X[0] += 10
    assert not {"means", "spread"} & {*kinds(hm.diagnose(model, X, n=256, sweeps=1, seed=seed))}


@pytest.mark.parametrize("name", ["rbm mixed mixed", "bm-R mixed"])
def test_gaps_that_depend_on_other_cells_are_no_fault(name):
    model, oracle = case(name, scale=1.5)
    X = visible_draws(oracle, 4000)
    whole = X.copy()
    X[(X[:, 0] > np.median(X[:, 0])) & (np.arange(4000) % 10 > 0), 1:] = np.nan
    assert (abs(np.nanmean(X, 0) - whole.mean(0)) > 0.2 * whole.std(0)).any()
    diagnosis = hm.diagnose(model, X, sampler=hm.ParallelTempering(4), seed=0)
    assert diagnosis.healthy, diagnosis
    X[:, 3] += 2 * whole[:, 3].std()
    finding = hm.diagnose(model, X, sampler=hm.ParallelTempering(4), seed=0).findings[0]
    assert finding.kind == "means"
    assert "missing cells drawn" in finding.problem


def test_more_gaps_in_the_training_rows_are_not_overfitting():
    chances = np.full(40, 0.5)
    X, valid = with_gaps(coins(500, chances, 0), 0.4), coins(500, chances, 1)
    diagnosis = hm.diagnose(independent(chances * 0.9), X, valid=valid, seed=0)
    assert abs(diagnosis.gap) < 4 * diagnosis.gap_stderr < 2


def test_stuck_units_are_judged_by_their_kind():
    hidden = [hm.Categorical(2, 3), hm.Spin(3), hm.Gaussian(2)]
    W, c = np.random.default_rng(0).normal(0, 0.5, (6, 11)), np.zeros(11)
    c[[0, 4, 6, 8]] = -12, 12, -9, 9  # the first categorical unit still has two states in use
    W[:, 9:] *= [1e-3, 1e-6]  # the two Gaussians move by a third of σ, and by far less
    model = hm.RBM.from_parameters(W=W, b=-W @ c.clip(-1, 1), c=c, hidden=hidden, sigma=[300, 300])
    diagnosis = hm.diagnose(model, hm.sample(model, 1000, seed=0), seed=1)
    assert (diagnosis.dead, diagnosis.saturated) == ([[2, 6]], [[1, 4]])


@pytest.mark.parametrize("missing", [0, 0.2])
def test_copying_is_judged_on_the_scale_of_each_real_column(missing):
    rng, scales = np.random.default_rng(0), np.geomspace(1e-3, 1e4, 12)
    X, sigma = rng.normal(size=(60, 12)) * scales, 0.05 * scales
    # One hidden state for each row: the DBN draws a state, and then that row with a little noise.
    kinds_of = {"visible": hm.Gaussian(12), "hidden": hm.Categorical(1, 60)}
    lower = {"W": (X / sigma**2).T, "b": np.zeros(12), "c": np.zeros(60), "sigma": sigma}
    top = {"W": np.zeros((60, 1)), "b": np.zeros(60), "c": [0.0], "visible": kinds_of["hidden"]}
    copier = hm.DBN.from_parameters(rbms=[lower | kinds_of, top])
    honest = hm.BM.from_parameters(b=np.zeros(12), sigma=scales, visible=hm.Gaussian(12))
    for valid in None, with_gaps(rng.normal(size=(200, 12)) * scales, missing, 1):
        diagnosis = hm.diagnose(copier, with_gaps(X, missing), valid=valid, seed=0)
        assert "copying" in kinds(diagnosis)
        assert diagnosis.copies > 0.9
        assert hm.diagnose(honest, with_gaps(X, missing), valid=valid, seed=0).healthy


@seeds
def test_weights_decide_which_rows_the_model_should_match(seed):
    chances = np.r_[0.8, np.full(9, 0.5)]
    X, valid = np.split(coins(6000, np.full(10, 0.5), seed), 2)
    weights = np.where(X[:, 0], 0.04, 0.01)
    diagnosis = hm.diagnose(independent(chances), X, valid=valid, sample_weight=weights, seed=seed)
    assert diagnosis.healthy, diagnosis
    assert abs(diagnosis.gap) < 4 * diagnosis.gap_stderr
    assert kinds(hm.diagnose(independent(chances), X, seed=seed)) == ["means"]
    assert kinds(hm.diagnose(hm.BM(10), X, sample_weight=weights, seed=seed)) == ["means"]


def test_a_few_heavy_rows_are_few_rows_unless_their_weights_are_counts():
    X, weights = coins(1000, np.full(10, 0.5), 0), np.r_[np.full(5, 1000), np.ones(995)]
    assert hm.diagnose(hm.BM(10), X, sample_weight=weights / weights.sum(), seed=0).healthy
    assert "correlations" in kinds(hm.diagnose(hm.BM(10), X, sample_weight=weights, seed=0))


def test_sorted_rows_are_examined_from_end_to_end():
    X = np.repeat([[0], [1]], 10_000, 0)
    assert hm.diagnose(hm.BM(1), X, seed=0).healthy


def test_wide_sparse_rows_are_never_dense_as_a_whole():
    rows, width = 40_000, 10_000
    rng = np.random.default_rng(0)
    cells = np.divmod(rng.choice(rows * width, rows * 10, replace=False), width)
    X = scipy.sparse.csr_array((np.ones(rows * 10, np.uint8), cells), shape=(rows, width))
    model = independent(np.full(width, 1e-3))
    tracemalloc.start()
    try:
        diagnosis = hm.diagnose(model, X, n=128, seed=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert diagnosis.healthy, diagnosis
    assert peak < rows * width / 3


def test_the_seed_decides_the_result_whatever_form_the_rows_take():
    model = random_model("dbn-2", scale=0.8)
    X, state = drawn(model, 300, 0), torch.get_rng_state()
    first = hm.diagnose(model, X, valid=X[:99], seed=1)
    for form in torch.tensor, scipy.sparse.csr_array, pd.DataFrame:
        assert hm.diagnose(model, form(X), valid=form(X[:99]), seed=1) == first
    assert hm.diagnose(model, X, valid=X[:99], seed=2) != first
    assert torch.equal(torch.get_rng_state(), state)


def test_the_report_holds_the_verdict_the_figures_and_each_remedy():
    diagnosis = hm.diagnose(hm.RBM(3, 2), [[0, 1, 1], [1, 1, 0]] * 100, n=500, sweeps=7, seed=0)
    report = " ".join(str(diagnosis).split())
    assert report.startswith("Needs attention: means, correlations.")
    assert "500, after 7 sweeps" in report
    assert "not judged without validation rows" in report
    assert all(f"{finding.problem} {finding.remedy}" in report for finding in diagnosis.findings)
    assert json.loads(json.dumps(dataclasses.asdict(diagnosis), allow_nan=False))["chains"] == 500


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": [[0, 1]]}, ValueError, "X has 2 columns"),
        ({"valid": [[0, 1, 2]]}, ValueError, "valid has values from 0 to 2"),
        ({"sample_weight": [1, 2]}, ValueError, "one weight for each row"),
        ({"n": 0}, ValueError, "n must be at least 1"),
        ({"n": 10**14}, MemoryError, "fewer"),
        ({"sweeps": -1}, ValueError, "sweeps must be at least 0"),
        ({"sampler": "gibbs"}, TypeError, "sampler must be"),
        ({"model": "model.hm"}, TypeError, "hm.load"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        hm.diagnose(**{"model": hm.RBM(3, 2), "X": [[0, 1, 1]]} | arguments)
