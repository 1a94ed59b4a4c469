import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import harmonium as hm
from harmonium import plot
from harmonium._models.predictor import Curve

YELLOW = to_rgb("#fde08b")
AWKWARD = ["$x^^2$ & co", "_private", "体重", "<b>\x07</b>"]
TWO_MODES = {"W": np.full((12, 1), 8.0), "b": np.full(12, -4.0), "c": [-48.0]}


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


def blank():
    return Figure(figsize=(7, 5), dpi=40).subplots()


def rbm(W, **kinds):
    return hm.RBM.from_parameters(W=W, b=np.zeros(len(W)), c=np.zeros(W.shape[1]), **kinds)


def pixels(ax):
    return ax.images[0].get_array().filled(np.nan)


def tile(ax, row, column, height, width):
    return pixels(ax)[row * height :, column * width :][:height, :width].ravel()


def points(ax, index=0):
    return np.asarray(ax.collections[index].get_offsets())


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def cells(ax):
    return {text.get_position()[::-1]: text.get_text() for text in ax.texts}


def edges(ax):
    return [child for child in ax.get_children() if isinstance(child, FancyArrowPatch)]


def table(seed, n=300):
    random = np.random.default_rng(seed)
    smokes = random.random(n) < 0.4
    ward = np.where(smokes & (random.random(n) < 0.5), "n", random.choice(["e", "n", "s"], n))
    pulse = random.normal(70 + 15 * smokes, 5).round()
    return pd.DataFrame({"smokes": np.where(smokes, "yes", "no"), "ward": ward, "pulse": pulse})


def one_hot(X):
    ward = {f"ward = {w}": X.ward == w for w in "ens"}
    found = pd.DataFrame({"smokes = yes": X.smokes == "yes", **ward, "pulse": X.pulse}, dtype=float)
    return found.mask(X[["smokes", "ward", "ward", "ward", "pulse"]].isna().to_numpy())


@pytest.fixture(scope="module")
def mixed():
    X = table(0).mask(np.random.default_rng(1).random((300, 3)) < 0.1)
    model = hm.RBM(hm.units_for(X), 2)
    hm.fit(model, X, steps=5, seed=0, backend="torch")
    return model, X, table(2, 200)


def test_filters_are_the_weights_strongest_first():
    W = normal(6, 5) * [1, 100, 10, 0.1, 0.01]
    ax = plot.filters(rbm(W), shape=(2, 3), ax=blank())
    for place, unit in enumerate([1, 2, 0, 3, 4]):
        assert_allclose(tile(ax, *divmod(place, 2), 2, 3), W[:, unit])
    assert ax.images[0].norm(0) == 0.5
    assert_allclose(pixels(plot.filters(rbm(W), units=[4, 0], ax=blank())), W[:, [4, 0]])


@pytest.mark.parametrize("kind", ["DBM", "DBN"])
def test_deep_filters_are_products_of_weights(kind):
    lower, upper = normal(9, 4), normal(4, 2)
    model = hm.DBN.from_rbms([rbm(lower), rbm(upper)])
    if kind == "DBM":
        model = hm.DBM.from_parameters(weights=[lower, upper], biases=[*map(np.zeros, (9, 4, 2))])
    ax = plot.filters(model, layer=2, units=[1], ax=blank())
    assert_allclose(pixels(ax).ravel(), (lower @ upper)[:, 1])
    assert_allclose(pixels(plot.couplings(model, layers=(2, 1), ax=blank())), upper.T)


def test_a_tables_filters_name_each_state_and_count_in_deviations(mixed):
    model, X, _ = mixed
    ax, W = plot.filters(model, units=[0, 1], ax=blank()), model.to_parameters()["W"]
    assert labels(ax.yaxis) == list(one_hot(X))
    expected = np.vstack([W[0], W[1:4] - W[1:4].mean(0), W[4] * X.pulse.std(ddof=0)])
    assert_allclose(pixels(ax), expected, atol=1e-6)


def test_an_alignments_filter_shows_the_favoured_letter():
    X = pd.DataFrame([list("A" * 15), list("C" * 15), list("G" * 15), list("T" * 15)])
    W = np.full((60, 1), 7.0)
    W[4 * 9 + 2] += 4
    ax = plot.filters(rbm(W, visible=hm.units_for(X)), ax=blank())
    assert_allclose(pixels(ax), [3 * np.eye(15)[9]])
    assert cells(ax) == {(1, 10): "G"}


@pytest.mark.parametrize(
    "form", [np.array, torch.tensor, sparse.csr_array, pd.DataFrame, lambda X: X.reshape(5, 3, 3)]
)
def test_a_sheet_has_the_rows_in_reading_order(form):
    X = (normal(5, 9) > 0).astype(float)
    X[4, 1] = np.nan
    ax = plot.samples(form(X), ax=blank())
    for row, expected in enumerate(X):
        assert_array_equal(tile(ax, *divmod(row, 3), 3, 3), expected)
    shades = ax.images[0].to_rgba(np.ma.masked_invalid([0, 1, np.nan]))[:, :3]
    assert_allclose(shades, [(1, 1, 1), (0, 0, 0), YELLOW])


def test_a_square_table_with_real_names_is_no_picture():
    X = pd.DataFrame(np.sign(normal(70, 9)), columns=list("abcdefghi"))
    ax = plot.samples(X, ax=blank())
    assert_array_equal(pixels(ax), X[:64])
    assert labels(ax.xaxis) == list(X)
    X.columns = [f"pixel{i}" for i in range(9)]
    assert pixels(plot.samples(X, n=4, ax=blank())).shape == (6, 6)


def test_a_table_of_labels_is_written_out():
    X = pd.DataFrame({"vote": ["y", "?", "n", "y"], "age": [30.5, 1984, np.nan, 2]})
    ax = plot.samples(X, ax=blank())
    written = {(1, 1): "y", (3, 1): "n", (4, 1): "y", (1, 2): "30.5", (2, 2): "1984", (4, 2): "2"}
    assert cells(ax) == written
    colours = pixels(ax)
    assert_allclose([colours[1, 0], colours[2, 1]], [YELLOW, YELLOW])
    assert colours[0, 0].tolist() == colours[3, 0].tolist() != colours[2, 0].tolist()


def test_samples_come_from_the_model_unless_they_are_given():
    model = rbm(normal(4, 2))
    drawn = hm.sample(model, 1024, seed=3)
    assert_allclose(points(plot.moments(model, np.eye(4), seed=3, ax=blank()))[:, 1], drawn.mean(0))
    ax = plot.samples(model, n=7, seed=3, ax=blank())
    assert_array_equal(pixels(ax), hm.sample(model, 7, seed=3))


def test_means_leave_out_missing_cells(mixed):
    model, X, drawn = mixed
    ax = plot.moments(model, X, samples=drawn, ax=blank())
    expected = np.stack([one_hot(X).mean(), one_hot(drawn).mean()], 1)
    expected[4] = (expected[4] - X.pulse.mean()) / X.pulse.std(ddof=0)
    assert_allclose(points(ax), expected, atol=1e-9)
    assert ax.texts[0].get_text().endswith(list(one_hot(X))[np.ptp(expected, axis=1).argmax()])


def test_correlations_are_pearsons_between_different_columns(mixed):
    model, X, drawn = mixed
    i, j = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 4), (2, 4), (3, 4)]).T
    expected = np.stack([one_hot(rows).corr().to_numpy()[i, j] for rows in (X, drawn)], 1)
    assert_allclose(points(plot.moments(model, X, order=2, samples=drawn, ax=blank())), expected)


def test_wide_and_long_tables_give_a_bounded_number_of_points():
    X = sparse.random_array((5000, 600), density=0.05, rng=0).astype(bool)
    settings = {"model": hm.RBM(600, 1), "X": X, "samples": X.tocsr()[:300]}
    assert len(points(plot.moments(**settings, order=2, ax=blank()))) == 256 * 255 // 2
    assert len(points(plot.pca(**settings, ax=blank()))) == 2000


def test_pca_projects_both_on_the_components_of_the_data():
    X, drawn = normal(50, 4) * [1, 5, 3, 0.5], normal(30, 4) + 2
    ax = plot.pca(hm.RBM(hm.Gaussian(4), 1), X, samples=drawn, ax=blank())
    variances, vectors = np.linalg.eigh(np.cov(X.T))
    expected = (np.vstack([X, drawn]) - X.mean(0)) @ vectors[:, [3, 2]]
    found = np.vstack([points(ax, 0), points(ax, 1)])
    assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-8)
    assert f"{variances[3] / variances.sum():.0%}" in ax.get_xlabel()


def test_pca_gives_the_samples_the_gaps_of_the_data():
    full = normal(40, 3)
    X = np.where(normal(3, 40).T > 0.8, np.nan, full * 1.0)
    ax = plot.pca(hm.RBM(hm.Gaussian(3), 1), X, samples=full, ax=blank())
    assert_allclose(points(ax, 0), points(ax, 1))


def test_histograms_are_in_the_users_terms(mixed):
    model, X, drawn = mixed
    ax = plot.histogram(model, X, "ward", samples=drawn, ax=blank())
    assert labels(ax.xaxis) == list("ens")
    for bars, rows in zip(ax.containers, (X, drawn), strict=True):
        assert_allclose(bars.datavalues, rows.ward.value_counts(normalize=True).sort_index())
    ax = plot.histogram(model, X, 2, samples=drawn, ax=blank())
    for steps, rows in zip(ax.patches, (X, drawn), strict=True):
        shares, bounds, _ = steps.get_data()
        assert_allclose(shares, np.histogram(rows.pulse, bounds)[0] / rows.pulse.count())
        assert shares.sum() == pytest.approx(1)
        assert (bounds % 1 == 0.5).all()


def test_a_histogram_of_probabilities_and_of_spins():
    model = hm.RBM([hm.Bernoulli(1), hm.Spin(1)], 1)
    X, drawn = [[0.25, 1], [1, 1], [0.25, -1], [0.5, 1]], [[0, -1]]
    for column, expected in enumerate([[0.5, 0.5], [0.25, 0.75]]):
        ax = plot.histogram(model, X, column, samples=drawn, ax=blank())
        assert_allclose([bars.datavalues for bars in ax.containers], [expected, [1, 0]])


def test_the_learning_curve_has_the_records_the_errors_and_the_kept_step():
    first = hm.History(steps=[10, 20], reconstruction=[5, 4])
    history = hm.History([5, 15], [1, 2], [3, 2], [-9, -9.5], [0.1, 0.2], 5, {}, [first])
    ax = plot.learning_curve(history, ax=blank())
    assert_array_equal(ax.lines[0].get_xydata(), [[25, -9], [35, -9.5]])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((-9.9, -8.8))
    assert_array_equal(points(ax, 1), [[25, -9]])
    ax = plot.learning_curve(history, quantity="reconstruction", ax=blank())
    assert [line.get_ydata().tolist() for line in ax.lines[:2]] == [[5, 4], [3, 2]]
    assert plot.learning_curve(first, ax=blank()).get_ylabel().startswith("Reconstruction")


def test_the_curve_of_fine_tuning():
    ax = plot.learning_curve(Curve([3, 2, 1], [4, 3, 5], [0.3, 0.2, 0.4], 2), ax=blank())
    assert_array_equal([line.get_ydata() for line in ax.lines], [[3, 2, 1], [4, 3, 5]])
    assert_array_equal(points(ax), [[2, 3]])


def test_mixing_shows_stuck_chains_apart_and_tempered_ones_crossing():
    model = hm.RBM.from_parameters(**TWO_MODES)

    def traces(sampler):
        ax = plot.mixing(model, sweeps=256, sampler=sampler, seed=0, ax=blank())
        assert ax.lines[0].get_xdata()[[0, -1]].tolist() == [130, 256]
        return np.abs([line.get_ydata() for line in ax.lines]), float(ax.get_title()[20:-1])

    # The modes, all off and all on, lie √13 apart.
    stuck, r_hat = traces(hm.Gibbs())
    assert np.ptp(stuck.mean(1)) == pytest.approx(13**0.5, abs=0.2)
    assert np.ptp(stuck, axis=1).max() < 1.5 < r_hat
    mixed, r_hat = traces(hm.ParallelTempering())
    assert np.ptp(mixed, axis=1).min() > 3
    assert r_hat < 1.2


def test_couplings_are_those_of_the_ising_form():
    J = np.triu(normal(4, 4), 1)
    ax = plot.couplings(hm.BM.from_ising(0, J), ax=blank())
    assert_allclose(pixels(ax), J + J.T)
    S = normal(2, 2)
    model = hm.BM.from_parameters(b=np.zeros(4), R=J, W=normal(4, 2), S=S)
    assert_allclose(
        pixels(plot.couplings(model, layers=(1, 1), ax=blank()))[0], [0, S[0, 1] + S[1, 0]]
    )


def test_a_huge_matrix_keeps_its_one_strong_coupling():
    W = np.full((3000, 2), 0.1)
    W[1501, 1] = -5
    ax = plot.couplings(rbm(W), ax=blank())
    assert np.argwhere(pixels(ax) == -5).tolist() == [[500, 1]]
    assert ax.get_ylim() == (3000.5, 0.5)


def potts(strengths, sites=12):
    R = np.zeros((sites, 3, sites, 3))
    for (i, j), strength in strengths.items():
        R[i, :, j] = strength * np.eye(3) + normal(3, 1)  # the second term is a gauge
    b, visible = np.zeros(3 * sites), hm.Categorical(sites, 3)
    return hm.BM.from_parameters(R=R.reshape(3 * sites, -1), b=b, visible=visible)


def test_potts_couplings_are_norms_in_the_zero_sum_gauge():
    found = pixels(plot.couplings(potts({(0, 2): -3}, 3), ax=blank()))
    assert_allclose(found, 3 * 2**0.5 * np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]]), atol=1e-12)


def test_the_contact_map_marks_the_best_distant_pairs():
    model, truth = potts({(0, 7): 3, (2, 11): 2, (4, 5): 5, (3, 9): 1}), np.zeros((12, 12))
    ax, upper = plot.contacts(model, top=2, ax=blank()), np.triu_indices(12, 1)
    assert_allclose(pixels(ax)[upper], hm.contacts(model)[upper])
    assert_array_equal(points(ax), [[1, 8], [3, 12]])
    truth[11, 2] = truth[0, 1] = 1
    ax = plot.contacts(model, truth=truth, ax=blank())
    assert (points(ax, 0).tolist(), points(ax, 1).tolist()) == ([[3, 12]], [[1, 8], [4, 10]])
    assert np.argwhere(~ax.images[1].get_array().mask).tolist() == [[1, 0], [11, 2]]
    assert [text.get_text() for text in ax.get_legend().texts] == ["1 right", "2 wrong"]


@pytest.mark.parametrize(
    ("model", "lines", "arrows"),
    [
        (hm.RBM(4, 3), 12, 0),
        (hm.BM(4, 3), 21, 0),
        (hm.BM(4, mask=np.eye(4, k=1)), 3, 0),
        (hm.BM([hm.Gaussian(2), hm.Categorical(1, 3)]), 2, 0),
        (hm.DBM(4, [3, 2]), 18, 0),
        (hm.DBN(4, [3, 2]), 18, 12),
        (hm.RBM(500, 2), 24, 0),
    ],
    ids=repr,
)
def test_the_graph_has_the_models_structure(model, lines, arrows):
    ax = plot.graph(model, ax=blank())
    found = [points(ax, layer).shape[0] for layer in range(len(model.layers))]
    assert found == [min(12, units.n) for units in model.layers]
    heads = [edge for edge in edges(ax) if len(edge.get_path().vertices) > 4]
    assert (len(edges(ax)), len(heads)) == (lines, arrows)
    assert all(edge.get_path().vertices[0, 1] > edge.get_path().vertices[2, 1] for edge in heads)


def test_the_graph_shows_the_strongest_units_with_sign_and_size():
    ax = plot.graph(rbm(np.array([[0.1], [-3], [0], [1]])), n=2, ax=blank())
    assert [text.get_text() for text in ax.texts] == ["2", "4"]
    assert labels(ax.yaxis)[0] == "Visible\n2 of 4 units"
    weak, strong = edges(ax)
    assert strong.get_linewidth() > weak.get_linewidth()
    assert (np.argmax(weak.get_edgecolor()[:3]), np.argmax(strong.get_edgecolor()[:3])) == (0, 2)


def test_names_and_labels_stay_text():
    X = pd.DataFrame({name: np.roll(AWKWARD * 5, i) for i, name in enumerate(AWKWARD)})
    model = rbm(normal(16, 2), visible=hm.units_for(X))
    shown = ["$x^^2$ & co", "_private", r"\u4f53\u91cd", r"<b>\x07</b>"]
    figure = Figure(figsize=(20, 8), dpi=20)
    ax = figure.subplots(2, 3).ravel()
    assert labels(plot.couplings(model, ax=ax[0]).yaxis) == shown
    assert {*labels(plot.histogram(model, X, AWKWARD[0], samples=X, ax=ax[1]).xaxis)} == {*shown}
    assert {*cells(plot.samples(X, n=4, ax=ax[2])).values()} == {*shown}
    assert [text.get_text() for text in plot.graph(model, ax=ax[3]).texts] == shown
    assert "_private = _private" in labels(plot.filters(model, ax=ax[4]).yaxis)
    assert shown[0] in plot.moments(model, X, samples=X, ax=ax[5]).texts[0].get_text()
    figure.savefig(io.BytesIO(), format="png")  # bad mathematics or a missing glyph would raise


def test_an_svg_with_real_text_keeps_every_script():
    model, file = hm.RBM(4, 1), io.StringIO()
    model.columns = AWKWARD
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        plot.couplings(model, ax=blank()).figure.savefig(file, format="svg")
    assert ">体重<" in file.getvalue()


def test_long_names_are_cut_but_stay_apart():
    model = hm.RBM(3, 1)
    model.columns = ["a" * 99 + "z", *(f"How did you feel on day {i} of the trial?" for i in "12")]
    found = labels(plot.couplings(model, ax=blank()).yaxis)
    assert found == ["a" * 15 + "…" + "a" * 7 + "z", *model.columns[1:]]


@pytest.mark.parametrize("X", [[[1.0]], [[0, 0, 0]] * 3, [[np.nan, 1], [np.nan, 0]]], ids=str)
def test_degenerate_rows_are_drawn_without_a_warning(X):
    width = len(X[0])
    model, drawn = hm.RBM([hm.Gaussian(1), width - 1], 1), np.eye(width)
    for draw, settings in (plot.moments, {}), (plot.moments, {"order": 2}), (plot.pca, {}):
        ax = draw(model, X, samples=drawn, ax=blank(), **settings)
        assert all(np.isfinite(dots.get_offsets()).all() for dots in ax.collections)
    ax = plot.histogram(model, X, 0, samples=drawn, ax=blank())
    assert ax.patches[1].get_data().values.sum() == pytest.approx(1)


def test_without_axes_a_new_pyplot_figure_is_made():
    before = pyplot.get_fignums()
    plot.graph(hm.RBM(2, 1), ax=blank())
    assert pyplot.get_fignums() == before
    with matplotlib.rc_context({"backend": "agg"}):
        figure = plot.graph(hm.RBM(2, 1)).figure
    assert pyplot.get_fignums() == [*before, figure.number]
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.filters(hm.BM(3)), "no hidden units"),
        (lambda: plot.filters(hm.RBM(3, 2), layer=2), "from 1 to 1"),
        (lambda: plot.filters(hm.RBM(3, 2), units=[2]), "0 to 1"),
        (lambda: plot.filters(hm.RBM(6, 2), shape=(2, 2)), "4 pixels, but a row has 6"),
        (lambda: plot.filters(hm.RBM(4, 2), shape="2x2"), "height, width"),
        (lambda: plot.filters(hm.RBM(hm.Categorical(4, 3), 2), shape=(2, 2)), "no pixels"),
        (lambda: plot.filters("model.safetensors"), "hm.load"),
        (lambda: plot.samples([["a", "b"]], shape=(1, 2)), "holds labels"),
        (lambda: plot.samples(np.empty((0, 4))), "at least one row"),
        (lambda: plot.couplings(hm.RBM(3, 2), layers=(0, 0)), r"one of \(0, 1\)"),
        (lambda: plot.couplings(hm.BM(3, visible_couplings=False)), "no couplings"),
        (lambda: plot.contacts(hm.RBM(3, 2)), "Potts"),
        (lambda: plot.contacts(potts({}), truth=np.eye(3)), r"shape \(12, 12\)"),
        (lambda: plot.moments(hm.RBM(3, 2), np.eye(3), order=3), "order must"),
        (lambda: plot.pca(hm.RBM(3, 2), np.eye(3), samples=np.eye(2)), "samples has 2 columns"),
        (lambda: plot.histogram(hm.RBM(3, 2), np.eye(3), "age", samples=np.eye(3)), "0 to 2"),
        (lambda: plot.learning_curve(hm.RBM(3, 2)), "what hm.fit returns"),
        (lambda: plot.learning_curve(hm.History([1], [1], [1]), quantity="valid"), "valid="),
        (lambda: plot.graph(hm.RBM(3, 2), ax=Figure().subplots(2)), "one Matplotlib Axes"),
    ],
)
def test_a_mistake_is_named_and_opens_no_figure(call, message):
    before = pyplot.get_fignums()
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize(
    ("kind", "units"), [("BM", hm.Spin(2)), ("DBM", hm.Categorical(2, 3)), ("DBN", hm.Gaussian(2))]
)
def test_every_kind_of_hidden_unit_has_a_filter_for_each_state(kind, units):
    model = hm.BM(3, units) if kind == "BM" else getattr(hm, kind)(3, [2, units])
    top, states = len(model.layers) - 1, 6 if isinstance(units, hm.Categorical) else 2
    assert pixels(plot.filters(model, layer=top, ax=blank())).shape == (3, states)
    assert len(plot.mixing(model, sweeps=8, seed=0, backend="torch", ax=blank()).lines) == 6


def test_an_estimate_in_a_notebook():
    estimate = hm.Estimate(value=-86.3412, stderr=0.031, kind="estimate", reliable=False)
    assert (
        estimate._repr_html_()
        == "<b>-86.341 ± 0.031</b> nats (estimate; <mark>NOT RELIABLE</mark>)"
    )
    assert repr(estimate) == "<Estimate -86.341 ± 0.031 nats (estimate; NOT RELIABLE)>"
