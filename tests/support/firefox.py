"""The system's Firefox, driven over WebDriver BiDi. Playwright needs a build of its own."""

import json
import re
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

PATIENCE = 240  # seconds


class Firefox:
    def __init__(self, socket):
        self._socket, self._sent, self.errors = socket, 0, []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        size = {"width": 1280, "height": 800}
        self.call("browsingContext.setViewport", context=self.tab, viewport=size)

    def call(self, method, **parameters):
        self._sent += 1
        self._socket.send(json.dumps({"id": self._sent, "method": method, "params": parameters}))
        while (answer := json.loads(self._socket.recv(PATIENCE)))["type"] == "event":
            if answer["params"]["level"] == "error":
                self.errors.append(answer["params"]["text"])
        assert answer["type"] == "success", answer
        return answer["result"]

    def evaluate(self, expression):
        target = {"context": self.tab}
        found = self.call(
            "script.evaluate", expression=expression, target=target, awaitPromise=False
        )
        assert found["type"] == "success", found
        return found["result"]

    def until(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.evaluate(f"Boolean({expression})")["value"]:
            assert time.monotonic() < deadline, expression
            time.sleep(0.1)

    def open(self, address):
        self.call("browsingContext.navigate", context=self.tab, url=address, wait="complete")
        self.until("window.did_handshake")

    def _found(self, selector, words):
        test = f"x => x.textContent.includes({json.dumps(words)})"
        return f"[...document.querySelectorAll({json.dumps(selector)})].find({test})"

    def see(self, selector, words=""):
        """Wait for an element with these words in it, and return it."""
        self.until(found := self._found(selector, words))
        return {"sharedId": self.evaluate(found)["sharedId"]}

    def text(self, selector):
        return self.evaluate(f"{self._found(selector, '')}.innerText")["value"]

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.call("input.performActions", context=self.tab, actions=[source])

    def drag(self, element, *points):
        """Press at the first point and release at the last, in pixels from the centre."""
        origin = {"type": "element", "element": element}
        first, *rest = (
            {"type": "pointerMove", "origin": origin, "x": x, "y": y} for x, y in points
        )
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [first, down, *rest, up])

    def click(self, selector, words=""):
        self.drag(self.see(selector, words), (0, 0))

    def type(self, text):
        keys = text.replace("\n", "\ue007").replace("\t", "\ue004")
        self._perform("key", [{"type": t, "value": k} for k in keys for t in ("keyDown", "keyUp")])

    def upload(self, path):
        field = self.see("input[type=file]")
        self.call("input.setFiles", context=self.tab, element=field, files=[str(path)])


@contextmanager
def launched(program, profile):
    command = [program, "--headless", "--no-remote", "--profile", profile]
    with (
        (log := profile / "log").open("w") as output,
        subprocess.Popen(
            [*command, "--remote-debugging-port", "0"], stdout=output, stderr=output
        ) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE
            while not (address := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.1)
            with connect(f"{address[1]}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()
