"""Every page of the lab, clicked through in Chromium and checked against arithmetic done here."""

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

import harmonium as hm

PATIENCE = 240_000  # ms. The first training may have to compile the kernels on a busy machine.
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
STATES = np.array(list(itertools.product([0, 1], repeat=4)))


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if path is None:
        give_up = pytest.fail if os.environ.get("HARMONIUM_REQUIRE_BROWSER") else pytest.skip
        give_up("The lab's browser tests need chromium or google-chrome on the PATH.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS, timeout=PATIENCE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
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
    context = browser.new_context(viewport={"width": 1100, "height": 900}, reduced_motion="reduce")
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
            self.click("Open a file (up to 64 MB)")
        chooser.value.set_files(path)

    def answer(self, number, option, verdict):
        question = self[f"question-{number}"]
        question.get_by_role("button", name=option).click()
        expect(question.locator(".verdict")).to_have_text(verdict)
        return question.locator(".evidence").inner_text()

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
        q = np.outer([1 - m[0], m[0]], [1 - m[1], m[1]]).ravel()
        assert np.allclose(tab.bars("posterior"), [q, weight / weight.sum()], atol=1e-3)

    def settled(d, a, m2=0.4):
        for _ in range(500):
            m2 = expit(d - a * (m1 := expit(d - a * m2)))
        return m1, m2

    check(2, 5, [0.6, 0.4])
    tab.click("Update m₁")
    check(2, 5, [0.5, 0.4])
    tab.click("Update m₂")
    check(2, 5, [0.5, expit(-0.5)])
    tab.click("Run to the end")
    check(2, 5, settled(2, 5))
    expect(tab["formula"]).to_contain_text("Only h₁ is on")
    tab.slide("set-a", 0.1)
    check(2, 1, settled(2, 1))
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
    assert np.allclose(change, data - free, atol=2e-3)
    tab.click("v₁ v₃")
    expect(tab["formula"]).to_contain_text(f"v₁ v₃: change = {data[1]:.3f} − {free[1]:.3f}")
    tab.click("3. Update the weights")
    expect(tab["updates"]).to_have_text("1")
    assert np.allclose(column(4), before + change, atol=2e-3)
    first = tab.number("score")
    tab.click("10 updates")
    expect(tab["updates"]).to_have_text("11")
    p = np.exp(features @ column(4)).reshape(16, 2).sum(1)
    assert (
        first + 0.2 < tab.number("score") == pytest.approx(shares @ np.log(p / p.sum()), abs=5e-3)
    )

    for depth in (1, 2, 3):
        tab.click(f"Train layer {depth}")
        expect(tab["stages"].locator(".stage")).to_have_count(depth + 1)
        expect(tab["tower"].get_by_text("frozen")).to_have_count(depth - 1)
    digits, *stages = tab.pictures("stages").reshape(4, -1, 64)
    for samples in stages:
        assert np.corrcoef(digits.mean(0), samples.mean(0))[0, 1] > 0.75
    words = tab["stages"].inner_text()
    scores = numbers(" ".join(re.findall(r"log-likelihood (\S+)", words)))
    assert len(scores) == 3
    assert all(-21 < score < -16 for score in scores)  # independent pixels reach about -25
    assert words.count("Lower weights moved by 0.") == 2
    expect(tab.page.get_by_role("button", name="All layers are trained")).to_be_disabled()

    assert f"{data[1]:.1%}" in tab.answer(1, "It falls", "Right.")
    assert tab.fits_a_phone()


def test_a_picture_is_drawn_on_and_completed(visit):
    tab = visit("/model")
    expect(tab["summary"]).to_have_text("bars: RBM 16-4, shown as pictures of 4 × 4.")
    dreams = tab.pictures("dreams")
    assert (dreams == dreams[..., :1]).mean() > 0.98
    assert np.array_equal(tab.pictures("pad")[0], [*dreams[0, :2], *np.full((2, 4), np.nan)], True)

    def stroke(brush, y, first, last):
        tab.click(brush)
        pad, mouse = tab["pad"].bounding_box(), tab.page.mouse
        x0, x1, y0 = (np.array([first, last, y]) + 0.5) * pad["width"] / 4
        mouse.move(pad["x"] + x0, pad["y"] + y0)
        mouse.down()
        mouse.move(pad["x"] + x1, pad["y"] + y0)
        mouse.up()

    def completed():
        means, draws = tab.pictures("expected")[0], tab.pictures("draws")
        held = draws[:, 0, :3].all() and not draws[:, 2, 1:].any()
        return held and np.allclose(means[[0, 2]].T, [1, 0], atol=0.03)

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


def test_files_that_are_no_pictures_or_no_models(visit, tmp_path):
    tab, path = visit("/model"), tmp_path / "<b>mine.safetensors"
    expect(tab["summary"]).to_contain_text("bars")
    tab.click("Dream")  # a reason must outlast the frames that follow it
    path.write_text("These are notes.")
    tab.upload(path)
    expect(tab["failure"]).to_contain_text("<b>mine.safetensors is not a Harmonium model")
    tab.after("sweeps", lambda: None)
    expect(tab["failure"]).to_be_visible()
    os.truncate(path, 64_000_001)
    tab.upload(path)
    expect(tab["failure"]).to_contain_text("over 64 MB")

    name, labels = '<i>age</i> & "sex"', ["<u>old</u>", "<u>young</u>"]
    X = pd.DataFrame({name: labels * 10, "pulse": np.linspace(60, 90, 20)})
    model = hm.RBM(hm.units_for(X), 2)
    hm.fit(model, X, steps=5, seed=0)
    hm.save(model, path)
    tab.upload(path)
    expect(tab["summary"]).to_contain_text("<b>mine.safetensors: RBM 2-2, shown as a table")
    expect(tab["failure"]).to_be_hidden()
    assert tab["dreams"].locator("th").all_text_contents() == [name, "pulse"]
    held = tab["chips"].locator("b").first.text_content()
    assert held in labels
    assert {*tab["draws"].locator("tr").first.locator("td").all_text_contents()} == {held}
    assert tab.page.locator(".drawing :is(i, u)").count() == 0
    tab["chips"].get_by_role("button", name="pulse").click()
    expect(tab["chips"].locator(".erased")).to_have_count(0)
    pulse = tab["chips"].locator("b").last.text_content()
    assert {*tab["draws"].locator("tr").last.locator("td").all_text_contents()} == {pulse}
    assert tab.fits_a_phone()

    hm.save(hm.DBN(9, [4, 3]), path)
    tab.upload(path)
    expect(tab["refusal"]).to_contain_text("A DBN's lower layers are directed")
    assert tab.pictures("dreams").shape == (24, 3, 3)


def test_the_lab_answers_to_this_computer_only(server):
    address = urlsplit(server.address)
    sockets = psutil.Process(server.pid).net_connections()
    assert [tuple(s.laddr) for s in sockets if s.status == "LISTEN"] == [
        ("127.0.0.1", address.port)
    ]
    for host, status in [("localhost", 200), ("elsewhere.invalid", 400)]:
        with closing(http.client.HTTPConnection(address.netloc)) as connection:
            connection.request("GET", "/", headers={"Host": host})
            assert connection.getresponse().status == status
