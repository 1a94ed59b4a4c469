"""What only a real process can show: its imports, its exit status, and signals."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import harmonium as hm
from harmonium._cli import main

HARMONIUM = [sys.executable, "-m", "harmonium"]
EVERY_HELP = """
import contextlib, sys
from harmonium._cli import app, main
for command in [[], *([each.callback.__name__] for each in app.registered_commands)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print(sorted({"numba", "numpy", "pandas", "torch"} & set(sys.modules)))
"""


def test_help_imports_nothing_heavy():
    out = subprocess.check_output([sys.executable, "-c", EVERY_HELP], text=True, encoding="utf-8")
    assert "Usage: harmonium train" in out
    assert out.endswith("\n[]\n")


def test_an_error_is_one_line(tmp_path):
    command = [*HARMONIUM, "train", "X.csv", "-o", "absent/model"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: Cannot write absent")
    assert result.stderr.count("\n") == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_resumes_to_the_same_model(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    X = hm.bars_and_stripes(3)
    np.save("X.npy", X)
    unbroken = hm.RBM(9, 18)
    hm.fit(unbroken, X, steps=600, seed=1)

    train = ["train", "X.npy", "-o", "model", "--steps", "600", "--seed", "1"]
    with subprocess.Popen(
        # Writing at every step keeps the run going for long enough to be stopped.
        [*HARMONIUM, *train, "--checkpoint-every", "1"],
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "model.checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.Signals[name])
        err = process.communicate()[1]
    if name == "SIGINT":
        assert process.returncode == 130
        assert err.startswith("Interrupted. The checkpoint is model.checkpoint.")
    assert (tmp_path / "model.checkpoint").exists()
    assert not (tmp_path / "model").exists()

    with pytest.raises(SystemExit, match="0"):
        main([*train, "--resume"])
    np.testing.assert_equal(hm.load("model").to_parameters(), unbroken.to_parameters())
    assert not (tmp_path / "model.checkpoint").exists()
