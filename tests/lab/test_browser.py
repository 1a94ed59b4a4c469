"""Every page of the lab, clicked through in a browser and checked against arithmetic done here."""

import base64
import http.client
import io
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright
from scipy.special import entr, expit
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

import harmonium as hm
from tests.support import firefox

PATIENCE = 240_000  # ms. The first training may have to compile the kernels on a busy machine.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
STATES = np.array(list(itertools.product([0, 1], repeat=4)))


def installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        give_up = pytest.fail if os.environ.get("HARMONIUM_REQUIRE_BROWSER") else pytest.skip
        give_up(f"This test of the lab needs {' or '.join(names)} on the PATH.")
    return path


@pytest.fixture(scope="module")
def browser():
    path = installed("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS, timeout=PATIENCE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The lab, with a model of 4 × 4 pictures whose rows are each of one colour."""
    folder = tmp_path_factory.mktemp("lab")
    W = np.repeat(np.eye(4), 4, 0) * 16
    hm.save(hm.RBM.from_parameters(W=W, b=np.full(16, -8.0), c=np.full(4, -32.0)), folder / "bars")
    # NiceGUI takes any process with pytest's variables for a test of its own.
    environment = {name: x for name, x in os.environ.items() if not name.startswith("PYTEST")}
    with subprocess.Popen(
        [sys.executable, "-m", "harmonium", "lab", "bars", "--port", "0", "--no-browser"],
        cwd=folder,
        env=environment | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            greeting = process.stdout.readline()
            address = re.search(r"(http://[\d.:]+)/model", greeting)
            assert address, greeting
            process.address = address[1]
            yield process
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE / 1000)[0] == ""  # no error in any test
            assert process.returncode == 0
            assert [path.name for path in folder.iterdir()] == ["bars"]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def context(browser):
    context = browser.new_context(
        viewport={"width": 1280, "height": 800}, reduced_motion="reduce", has_touch=True
    )
    context.set_default_timeout(PATIENCE)
    return context


class Tab:
    def __init__(self, page):
        self.page, self.messages = page, []
        page.on("websocket", lambda socket: socket.on("framereceived", self._hear))

    def _hear(self, message):
        self.messages.append(str(message))

    def __getitem__(self, name):
        return self.page.locator(f"[data-name={name}]")

    def click(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def number(self, name):
        return numbers(self[name].inner_text())[0]

    def slide(self, name, share):
        track = self[name].locator(".q-slider__track-container")
        size = track.bounding_box()
        track.click(
            position={"x": max(1, min(share, 0.995) * size["width"]), "y": size["height"] / 2}
        )

    def bars(self, name):
        """Return the two series of a histogram."""
        hints = self[name].locator(".bar title").all_text_contents()
        return np.transpose([numbers(hint)[-2:] for hint in hints]) / 100

    def pictures(self, name):
        """Return the pictures as shades: 0 is paper, 1 is ink, and NaN is erased."""
        sources = self[name].locator("img").evaluate_all("all => all.map(image => image.src)")
        files = (io.BytesIO(base64.b64decode(source.partition(",")[2])) for source in sources)
        red, _, blue, _ = np.moveaxis([imread(file) for file in files], -1, 0)
        return np.where(red > blue + 0.1, np.nan, (1 - red) / (1 - 0x1D / 255)).round(2)

    def after(self, name, action):
        """Act, and wait until a drawing has changed."""
        before = self[name].evaluate("element => element.innerHTML")
        action()
        expect(self[name]).not_to_have_js_property("innerHTML", before)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE / 1000
        while not condition():
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(100)

    def upload(self, path):
        with self.page.expect_file_chooser() as chooser:
            self.click("Open a model file (up to 64 MB)")
        chooser.value.set_files(path)

    def answer(self, number, option, verdict):
        question = self[f"question-{number}"]
        question.get_by_role("button", name=option).click()
        expect(question.locator(".verdict")).to_have_text(verdict)
        return question.locator(".evidence").inner_text()

    def cells(self, name):
        """Return the text in a table's rows, by their titles, without the fields."""
        rows = self[name].locator("tbody tr")
        each = "all => all.map(x => [...x.querySelectorAll('th, td:not(:has(select, input))')]"
        found = rows.evaluate_all(each + ".map(cell => cell.textContent))")
        return {title: cells for title, *cells in found}

    def sampled(self, given):
        expect(self["count"]).to_contain_text(f"Given: {given} of")
        expect(self["completion"]).to_have_class("card")

    def in_view(self, *labels):
        """Return whether some buttons show in a window of 1280 × 800, less the browser's bars."""
        boxes = (self.page.get_by_role("button", name=x).first.bounding_box() for x in labels)
        return all(box["y"] + box["height"] < 660 for box in boxes)

    def fits_a_phone(self):
        self.page.set_viewport_size({"width": 360, "height": 700})
        return self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def numbers(text):
    return [float(x) for x in re.findall(r"-?\d+\.?\d*", text.replace("−", "-").replace(",", ""))]


@pytest.fixture
def visit(server, context):
    """Opens tabs, none of which may raise an error or ask for anything but the lab."""
    requests, errors = [], []

    def open_tab(path):
        tab = Tab(page := context.new_page())
        page.on("request", lambda request: requests.append(request.url))
        page.on("websocket", lambda socket: requests.append(socket.url))
        page.on("pageerror", errors.append)
        page.on("response", lambda answer: answer.status < 400 or errors.append(answer.url))
        page.goto(server.address + path)
        page.wait_for_function("window.did_handshake")
        return tab

    yield open_tab
    for page in context.pages:
        page.close()
    hosts = {urlsplit(url).netloc for url in requests if not url.startswith("data:")}
    assert (hosts, errors) == ({urlsplit(server.address).netloc}, [])


def test_block_gibbs(visit):
    tab = visit("/")
    graph = tab["graph"]

    def parameters():
        W = np.reshape([numbers(x)[0] for x in graph.locator("title").all_text_contents()], (4, 3))
        return W, *np.split(
            np.array(numbers(" ".join(graph.locator(".tick").all_text_contents()))), [4]
        )

    def state(layer):
        return np.array(
            ["on" in x.get_attribute("class").split() for x in graph.locator(layer).all()]
        )

    def chances():
        return [numbers(x)[0] for x in graph.locator(".chance").all_text_contents()]

    W, b, c = parameters()
    assert numbers(tab["weights"].inner_text()) == W.T.ravel().tolist()
    assert tab.in_view("Draw the hidden block", "Play", "Reset")
    assert np.allclose(chances(), expit(c + [1, 1, 0, 0] @ W), atol=6e-4)
    tab.after("graph", graph.locator(".v").nth(2).click)
    assert np.allclose(chances(), expit(c + [1, 1, 1, 0] @ W), atol=6e-4)
    tab.after("graph", lambda: tab.click("Draw the hidden block"))
    assert state(".v").tolist() == [1, 1, 1, 0]
    assert np.allclose(chances(), expit(b + W @ state(".h")), atol=6e-4)
    tab.click("Draw the visible block")
    expect(tab["sweeps"]).to_have_text("1")
    visited, exact = tab.bars("visits")
    assert STATES[visited == 1].tolist() == [state(".v").tolist()]
    weight = np.exp(STATES @ b) * (1 + np.exp(c + STATES @ W)).prod(1)
    assert np.allclose(exact, weight / weight.sum(), atol=6e-4)

    tab.click("Run 1,000")
    expect(tab["sweeps"]).to_have_text("1,001")
    distance = abs(tab.bars("visits")[0] - exact).sum() / 2
    assert tab.number("distance") == pytest.approx(distance, abs=0.01)
    assert distance < 0.15
    expect(visit("/")["sweeps"]).to_have_text("0")  # each visitor has a chain
    tab.page.bring_to_front()

    tab.slide("strength", 0.5)
    expect(tab["sweeps"]).to_have_text("0")
    assert np.allclose(parameters()[0], 2 * W)
    tab.after("sweeps", lambda: tab.click("Play"))
    tab.after("sweeps", lambda: None)
    tab.click("Pause")
    tab.click("Reset")
    expect(tab["sweeps"]).to_have_text("0")

    assert f"{expit(c + [1, 1, 0, 0] @ W)[1]:.3f}" in tab.answer(1, "It rises", "Not so.")
    assert f"{exact.max():.1%}" in tab.answer(
        2, "".join(map(str, STATES[exact.argmax()])), "Right."
    )
    assert tab.fits_a_phone()


def test_units_take_slow_clicks_during_play_and_the_keyboard(visit):
    tab = visit("/")
    unit = tab["graph"].get_by_role("button", name="v₃")
    tab.page.get_by_role("button", name="Reset").focus()
    for key, on in [("Tab Tab Tab Enter", "true"), ("Space", "false")]:
        for each in key.split():
            tab.page.keyboard.press(each)
        expect(unit).to_have_attribute("aria-pressed", on)
        expect(unit).to_be_focused()

    tab.click("Play")
    unit.hover()
    tab.page.mouse.down()
    tab.after("graph", lambda: None)  # redrawn between the press and the release
    tab.page.mouse.up()
    expect(tab.page.get_by_role("button", name="Play")).to_be_visible()


def test_mean_field(visit):
    tab = visit("/mean-field")

    def check(d, a, m):
        expect(tab["m1"]).to_have_text(f"{m[0]:.3f}")
        expect(tab["m2"]).to_have_text(f"{m[1]:.3f}")
        weight, m = np.exp([0, d, d, 2 * d - a]), np.array(m)
        bound = d * m.sum() - a * m.prod() + (entr(m) + entr(1 - m)).sum()
        shown = [tab.number(name) for name in ("bound", "exact", "gap")]
        assert np.allclose(
            shown, [bound, np.log(weight.sum()), np.log(weight.sum()) - bound], atol=1e-3
        )
        assert round(shown[1] - shown[0], 3) == shown[2]
        q = np.outer([1 - m[0], m[0]], [1 - m[1], m[1]]).ravel()
        assert np.allclose(tab.bars("posterior"), [q, weight / weight.sum()], atol=1e-3)

    def settled(d, a, m2=0.4):
        for _ in range(500):
            m2 = expit(d - a * (m1 := expit(d - a * m2)))
        return m1, m2

    check(2, 5, [0.6, 0.4])
    assert tab.in_view("Run to the end")
    expect(tab["landscape"]).to_contain_text("saddle, unstable")
    tab.click("Update m₂")
    check(2, 5, [0.6, expit(-1)])
    tab.click("Update m₁")
    check(2, 5, [expit(2 - 5 * expit(-1)), expit(-1)])
    tab.click("Run to the end")
    check(2, 5, settled(2, 5))
    expect(tab["formula"]).to_contain_text("Only h₁ is on")
    tab.slide("set-m1", 0)
    check(2, 5, settled(2, 5)[::-1])
    tab.slide("set-m1", 0.6)
    check(2, 5, settled(2, 5))
    tab.slide("set-a", 0.4)
    expect(tab["formula"]).to_contain_text("Still creeping towards 0.500 and 0.500")
    expect(tab["updates"]).to_have_text("400")
    tab.slide("set-a", 0.1)
    check(2, 1, settled(2, 1))
    expect(tab["landscape"]).not_to_contain_text("saddle")
    expect(tab["formula"]).to_contain_text("Both are on")
    tab.slide("set-d", 0)
    check(-2, 1, settled(-2, 1))
    tab.click("Reset")
    check(-2, 1, [0.6, 0.4])
    tab.slide("set-m2", 1)
    check(-2, 1, [0.6, 1])

    assert "{:.3f} and {:.3f}".format(*settled(2, 5, 0.6)) in tab.answer(1, "Only h₂", "Right.")
    assert tab.fits_a_phone()


def test_learning(visit):
    tab = visit("/learning")

    def column(index):
        cells = tab["pairs"].locator(f"td:nth-of-type({index})").all_inner_texts()
        return np.array(numbers(" ".join(cells)))

    x = np.array(list(itertools.product([0, 1], repeat=5)))
    features = np.column_stack(
        [x[:, i] * x[:, j] for i, j in itertools.combinations(range(5), 2)] + [x]
    )
    before, shares = column(4), tab.bars("fit")[1]
    weight = np.exp(features @ before).reshape(16, 2)
    tab.after("pairs", lambda: tab.click("1. Clamp the data"))
    clamped = (weight / weight.sum(1, keepdims=True) * shares[:, None]).ravel()
    assert np.allclose(column(1), clamped @ features, atol=6e-4)
    assert not len(column(2))
    tab.after("pairs", lambda: tab.click("2. Let it run free"))
    data, free, change = column(1), column(2), column(3)
    assert np.allclose(free, weight.ravel() @ features / weight.sum(), atol=0.06)
    assert np.allclose(change, data - free, atol=1e-9)
    assert tab.in_view("3. Update the weights", "Reset")
    (row := tab.page.get_by_role("button", name="v₁ v₃")).press("Enter")
    expect(tab["formula"]).to_contain_text(f"v₁ v₃: change = {data[1]:.3f} − {free[1]:.3f}")
    expect(row).to_be_focused()
    tab.click("3. Update the weights")
    expect(tab["updates"]).to_have_text("1")
    assert np.allclose(column(4), before + change, atol=1e-9)
    first = tab.number("score")
    tab.click("10 updates")
    expect(tab["updates"]).to_have_text("11")
    p = np.exp(features @ column(4)).reshape(16, 2).sum(1)
    assert (
        first + 0.2 < tab.number("score") == pytest.approx(shares @ np.log(p / p.sum()), abs=5e-3)
    )

    other = visit("/learning")
    other.click("Train layer 1")  # while the first visitor trains too
    tab.page.bring_to_front()
    tab.page.get_by_role("button", name="Train layer 1").focus()
    for depth in (1, 2, 3):
        tab.page.keyboard.press("Enter")
        expect(tab["stages"].locator(".stage")).to_have_count(depth + 1)
        expect(tab["tower"].get_by_text("frozen")).to_have_count(depth - 1)
    expect(other["stages"].locator(".stage")).to_have_count(2)
    assert np.array_equal(other.pictures("stages"), tab.pictures("stages")[:48])
    digits, *stages = tab.pictures("stages").reshape(4, -1, 64)
    for samples in stages:
        assert np.corrcoef(digits.mean(0), samples.mean(0))[0, 1] > 0.75
    words = tab["stages"].inner_text()
    scores = numbers(" ".join(re.findall(r"(\S+) ± \S+ nats per digit", words)))
    assert len(scores) == 3
    assert all(-21 < score < -16 for score in scores)  # independent pixels reach about -25
    assert words.count("an estimated bound: it is found by sampling") == 2
    assert words.count("Lower weights moved by 0.") == 2
    expect(tab.page.get_by_role("button", name="All layers are trained")).to_be_disabled()

    assert f"{data[1]:.1%}" in tab.answer(1, "It falls", "Right.")
    assert tab.fits_a_phone()


def by_mouse(page, x0, x1, y):
    page.mouse.move(x0, y)
    page.mouse.down()
    page.mouse.move(x1, y)
    page.mouse.up()


def by_finger(page, x0, x1, y):
    session = page.context.new_cdp_session(page)
    moves = [("touchMove", [{"x": x, "y": y}]) for x in np.linspace(x0, x1, 6)[1:]]
    for kind, points in [("touchStart", [{"x": x0, "y": y}]), *moves, ("touchEnd", [])]:
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


@pytest.mark.parametrize("drag", [by_mouse, by_finger])
def test_a_picture_is_drawn_on_and_completed(visit, drag):
    tab = visit("/model")
    expect(tab["summary"]).to_have_text("bars: RBM 16-4, shown as pictures of 4 × 4.")
    dreams = tab.pictures("dreams")
    assert (dreams == dreams[..., :1]).mean() > 0.98
    assert np.array_equal(tab.pictures("pad")[0], [*dreams[0, :2], *np.full((2, 4), np.nan)], True)

    def stroke(brush, y, first, last):
        tab.click(brush)
        pad = tab["pad"].bounding_box()
        x0, x1, y0 = (np.array([first, last, y]) + 0.5) * pad["width"] / 4
        drag(tab.page, pad["x"] + x0, pad["x"] + x1, pad["y"] + y0)

    def completed():
        means, draws = tab.pictures("expected")[0], tab.pictures("draws")
        held = draws[:, 0, :3].all() and not draws[:, 2, 1:].any()
        return held and np.allclose(means[[0, 2]].T, [1, 0], atol=0.03)

    assert tab.in_view("Dream", "Erase all", "Ink")
    tab.after("pad", lambda: tab.click("Erase all"))
    stroke("Ink", 0, 0, 3)
    stroke("Erase", 0, 3, 3)
    stroke("Paper", 2, 1, 3)
    drawn = np.full((4, 4), np.nan)
    drawn[0, :3], drawn[2, 1:] = 1, 0
    tab.until(lambda: np.array_equal(tab.pictures("pad")[0], drawn, True) and completed())
    assert np.allclose(tab.pictures("expected")[0, [1, 3]], 0.5, atol=0.2)

    tab.after("sweeps", lambda: tab.click("Dream"))
    tab.click("Pause")
    tab.click("Show as a table")
    tab.sampled(6)
    assert tab.cells("draws")["x1"] == ["1"] * 6
    expect(tab["no-comparison"]).to_contain_text("needs a DBM")
    assert tab.fits_a_phone()


def test_the_models_of_the_digits(visit):
    tab = visit("/model")
    tab.click("The demo's RBM")
    expect(tab["summary"]).to_contain_text("RBM 64-64, shown as pictures of 8 × 8")
    ink = tab.pictures("dreams").mean((0, 1))
    assert ink[[0, 7]].max() < 0.1 < 0.35 < ink[3:5].min()  # digits stand in the middle
    # Had training blocked the event loop, this would have been overwritten before it was sent.
    assert any("Training on the digits" in message for message in tab.messages)

    tab.click("A DBM of the digits")
    expect(tab["summary"]).to_contain_text("DBM 64-48-24")
    expect(tab["layers"].locator("img")).to_have_count(6)
    assert tab.number("settled-bound") > tab.number("upward-bound")
    assert tab.number("passes") > 3
    assert tab.fits_a_phone()


def test_files_that_are_no_models(visit, tmp_path):
    tab, path = visit("/model"), tmp_path / "<b>mine.csv"
    expect(tab["summary"]).to_contain_text("bars")
    tab.click("Dream")  # a reason must outlast the frames that follow it
    path.write_text("age,pulse\n30,70\n")
    tab.upload(path)
    expect(tab["failure"]).to_contain_text("harmonium train '<b>mine.csv' -o model.safetensors")
    tab.after("sweeps", lambda: None)
    expect(tab["failure"]).to_be_visible()
    tab.click("Erase all")
    expect(tab["failure"]).to_be_hidden()
    os.truncate(path, 64_000_001)
    tab.upload(path)
    expect(tab["failure"]).to_contain_text("over 64 MB")

    hm.save(hm.DBN(16, [4, 3]), path := tmp_path / "deep")
    tab.upload(path)
    expect(tab["refusal"]).to_contain_text("A DBN's lower layers are directed")
    expect(tab["failure"]).to_be_hidden()
    assert tab.pictures("dreams").shape == (24, 4, 4)


NAME = '<i>site</i> & "plot"'
LABELS = [f"<u>The station's long-term monitoring plot number {i}</u>" for i in (1, 2)]


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    X = pd.DataFrame({NAME: LABELS * 20, "latitude": np.linspace(-64.771, -64.765, 40)})
    X[[f"Q{i}" for i in range(1, 29)]] = np.random.default_rng(0).integers(2, size=(40, 28))
    model = hm.RBM(hm.units_for(X), 2)
    hm.fit(model, X, steps=5, seed=0)
    hm.save(model, path := tmp_path_factory.mktemp("table") / "<b>mine.safetensors")
    return path


def test_a_table_is_typed_in_and_completed(visit, table_model):
    tab = visit("/model")
    expect(tab["summary"]).to_contain_text("bars")
    tab.upload(table_model)
    expect(tab["summary"]).to_contain_text("<b>mine.safetensors: RBM 30-2, shown as a table")
    assert tab.in_view("Next", "Dream", "Draw again")
    assert [*tab.cells("dreams")][:3] == [NAME, "latitude", "Q1"]
    assert len({*tab.cells("draws")["latitude"]}) == 6
    assert tab.page.locator(".drawing :is(i, u)").count() == 0
    cut = "all => all.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    assert tab.page.locator("td, th").evaluate_all(cut) == 0

    tab.click("Erase all")
    tab.sampled(0)
    tab.page.get_by_label(NAME).select_option(LABELS[1])
    (latitude := tab.page.get_by_label("latitude")).fill("south")
    latitude.press("Enter")
    expect(tab["failure"]).to_contain_text("latitude takes a number")
    latitude.fill("-64.76789")
    latitude.press("Enter")
    tab.sampled(2)
    expect(latitude).to_be_focused()
    expect(tab["failure"]).to_be_hidden()
    assert [*tab.cells("draws").values()][:2] == [[LABELS[1]] * 6, ["-64.76789"] * 6]
    lines = tab["draws"].locator("tbody tr").all()
    assert [line.locator("mark").count() for line in lines] == [0, 0, *[6] * 10]

    (row := tab.page.get_by_label("Type or paste a whole row")).fill("," * 28 + "0,1")
    row.press("Enter")
    expect(latitude).to_have_value("")
    tab.click("Next")
    tab.click("Next")
    expect(tab["page"]).to_have_text("Columns 25 to 30 of 30")
    expect(tab.page.get_by_label("Q28")).to_have_value("1")
    tab.sampled(2)
    assert [*tab.cells("draws").items()][-2:] == [("Q27", ["0"] * 6), ("Q28", ["1"] * 6)]
    tab.after("draws", lambda: tab.page.get_by_label("Find a column").fill("q13"))
    assert [*tab.cells("draws")] == [*tab.cells("dreams")] == ["Q13"]
    assert tab.fits_a_phone()


def test_the_warnings_of_sample_are_shown(visit, tmp_path):
    X = pd.DataFrame({"dose": np.full(20, 2.5), "pulse": np.linspace(60, 90, 20)})
    hm.fit(model := hm.RBM(hm.Gaussian(2), 2), X, steps=5, seed=0)
    with pytest.warns(hm.ReliabilityWarning) as heard:
        hm.sample(model, 1, given={"dose": 9}, seed=0)
    hm.save(model, tmp_path / "trial")
    tab = visit("/model")
    expect(tab["summary"]).to_contain_text("bars")
    tab.upload(tmp_path / "trial")
    (dose := tab.page.get_by_label("dose")).fill("9")
    dose.press("Enter")
    expect(tab["doubts"]).to_have_text(f"Warning: {heard[0].message}")
    tab.click("Erase all")
    expect(tab["doubts"]).to_be_hidden()


def test_every_page_works_in_firefox(server, table_model, tmp_path):
    with firefox.launched(installed("firefox-esr", "firefox"), tmp_path) as tab:
        tab.open(server.address)
        tab.click(".unit", "v₃")
        tab.see(".unit.on", "v₃")
        tab.type("\t\n")
        tab.see(".unit.on:focus", "v₄")
        tab.click("button", "Run 1,000")
        tab.see("[data-name=sweeps]", "1,000")
        assert float(tab.text("[data-name=distance]")) < 0.2

        tab.open(server.address + "/mean-field")
        tab.click("button", "Run to the end")
        tab.see("[data-name=formula]", "Only h₁ is on")

        tab.open(server.address + "/learning")
        tab.click("button", "1. Clamp the data")
        tab.click("button", "v₁ v₃")
        tab.see("[data-name=formula]", "v₁ v₃: change = 0.110 − free")

        tab.open(server.address + "/model")
        tab.click("button", "Ink")
        tab.drag(tab.see("[data-name=pad]"), (-90, 90), (90, 90))
        tab.click("button", "Show as a table")
        tab.see("[data-name=count]", "Given: 12 of 16")
        tab.upload(table_model)
        tab.click("input[aria-label=latitude]")
        tab.type("-64.76789\n")
        tab.see("td", "-64.76789")
        assert tab.errors == []


def status(server, method, path, body=None, **headers):
    with closing(http.client.HTTPConnection(urlsplit(server.address).netloc)) as connection:
        connection.request(method, path, body, {k.replace("_", "-"): x for k, x in headers.items()})
        return connection.getresponse().status


def test_other_sites_pages_are_refused(server):
    polling = "/_nicegui_ws/socket.io/?EIO=4&transport=polling"
    socket = server.address.replace("http", "ws") + polling.replace("polling", "websocket")
    for origin in "http://elsewhere.invalid", "http://127.0.0.1:1", "null":
        for method, path in ("GET", "/"), ("GET", polling), ("POST", "/_nicegui/client/0/upload/0"):
            assert status(server, method, path, Origin=origin) == 403
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, origin=origin, proxy=None)
    assert status(server, "GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe") == 403
    assert status(server, "GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert status(server, "GET", "/", **tunnel) == 200
    with connect(socket, origin=server.address, proxy=None) as own:
        assert "sid" in own.recv()
        own.send("x" * 1_000_001)
        with pytest.raises(ConnectionClosedError, match="1009"):
            own.recv()


def test_the_server_itself_refuses_a_large_upload(server, visit):
    path = re.search(r"/_nicegui/client/[\w-]+/upload/\d+", visit("/model").page.content())[0]
    form = {"Content_Type": "multipart/form-data; boundary=end"}
    assert status(server, "POST", path, Content_Length="65000000", **form) == 413
    start = b'--end\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    unannounced = iter([start, *[bytes(1_000_000)] * 65, b"\r\n--end--\r\n"])
    assert status(server, "POST", path, unannounced, **form) == 413


def test_the_lab_answers_to_this_computer_only(server):
    address = urlsplit(server.address)
    sockets = psutil.Process(server.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [
        ("127.0.0.1", address.port)
    ]
    assert status(server, "GET", "/", Host="localhost") == 200
    assert status(server, "GET", "/", Host="elsewhere.invalid") == 400
