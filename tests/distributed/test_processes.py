"""The package among threads and processes: its kernel cache, forks, and what it leaves alone."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import harmonium as hm
from tests.oracles.binary import random_model
from tests.support.runs import MODELS, assert_equal_models, clusters

# Large enough for the kernels to use their pool, and for PyTorch to use its own.
WORK = """
import harmonium as hm, numpy as np, torch

def work():
    model, X = hm.RBM(300, 270), np.random.default_rng(0).random((300, 300)) < 0.3
    hm.fit(model, X, steps=3, method=hm.PCD(2, 200), seed=0, progress=True)
    product = torch.ones(600, 600) @ torch.ones(600, 600)
    return hm.sample(model, 200, sweeps=5, seed=0).tobytes(), float(product.sum())
"""


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_second_process_compiles_nothing_keeps_its_settings_and_can_fork():
    exec(WORK + "work()", {})
    script = """
import multiprocessing, threading
from numba.core import event

torch.set_num_threads(3)
with event.install_recorder("numba:compile") as compiled:
    result = work()
print(len(compiled.buffer), torch.get_num_threads(), multiprocessing.get_start_method(True))
print(any(thread.name.startswith("harmonium") for thread in threading.enumerate()))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(timeout=300) == result)
print(work() == result)
"""
    assert run(WORK + script, OMP_NUM_THREADS="2") == ["0", "3", "None", "True", "True", "True"]


def test_an_install_with_nowhere_to_cache_compiles_in_two_threads_at_once(tmp_path):
    # A file stands where each cache folder would be. That stops root too, as permissions do not.
    package, blocked = tmp_path / "harmonium", tmp_path / "blocked"
    shutil.copytree(Path(hm.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in blocked, package / "_backends/cpu/kernels/__pycache__":
        file.touch()
    script = """
from concurrent.futures import ThreadPoolExecutor
import harmonium as hm

def mean(bias):
    model = hm.RBM.from_parameters(W=[[0.0]], b=[bias], c=[0.0])
    return hm.sample(model, 50, sweeps=1, sampler=hm.Gibbs(), backend="numba").mean()

with ThreadPoolExecutor(2) as pool:
    print(hm.__file__, *pool.map(mean, [-50.0, 50.0]))
"""
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    found = run(script, PYTHONPATH=str(tmp_path), **places)
    assert found == [str(package / "__init__.py"), "0.0", "1.0"]
    assert not list(tmp_path.rglob("*.nb[ic]"))


def test_threads_get_what_they_would_get_alone(backend):
    shared = random_model("rbm", 300, [270], scale=0.05, dtype=np.float32)

    def job(number):
        model, settings = [*MODELS.values()][number % 4](), {"seed": number, "backend": backend}
        hm.fit(model, clusters(), steps=20, method=hm.PCD(2, 32), **settings)
        return model, hm.sample(shared, 100, sweeps=5, **settings)

    alone, before = [job(number) for number in range(8)], torch.get_num_threads()
    torch.set_num_threads(2 if backend == "numba" else 1)  # so that all share the kernels' pool
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(job, range(8)))
    finally:
        torch.set_num_threads(before)
    for (model, rows), (expected, expected_rows) in zip(together, alone, strict=True):
        assert_equal_models(model, expected)
        np.testing.assert_array_equal(rows, expected_rows)


# One product, on a host that claims the features in HOST. It imports neither PyTorch nor the rest
# of the package, and prints the strip's width, the kernels loaded from the cache, and the error.
PRODUCT = """
import os, sys, types
import numpy as np
from llvmlite import binding

host = binding.get_host_cpu_features()
host["avx512f"] = os.environ["HOST"] == "avx512f"
binding.get_host_cpu_features = lambda: host
sys.modules["harmonium"] = package = types.ModuleType("harmonium")
package.__path__ = [os.environ["PACKAGE"]]
from harmonium._backends.cpu.kernels.products import STRIP, Sparse, add_product

W, out = np.arange(3 * 256, dtype="f4").reshape(3, 256), np.zeros(256, "f4")
strips = np.stack(np.split(W, 256 // STRIP, axis=1)).ravel()
ones = Sparse(np.arange(3, dtype="i4"), np.ones(3, "f4"), np.array([0, 3]))
add_product(out, 0, 256, ones, 1, strips, 0, 256, 3, 0)
print(STRIP, len(add_product.stats.cache_hits), abs(out - W.sum(0)).max())
"""


def test_machines_that_share_a_cache_get_the_same_product(tmp_path):
    shared = {"PACKAGE": hm.__path__[0], "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run(PRODUCT, HOST="avx512f", NUMBA_CPU_NAME="generic", **shared) == ["64", "0", "0.0"]
    assert run(PRODUCT, HOST="avx2", NUMBA_CPU_NAME="generic", **shared) == ["64", "1", "0.0"]
    # Another target has files of its own, and its strips follow it and not the host.
    assert run(PRODUCT, HOST="avx512f", NUMBA_ENABLE_AVX="0", **shared) == ["64", "0", "0.0"]
    assert len([*tmp_path.rglob("*add_product*.nbi")]) == 2
