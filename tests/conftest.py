import gc
import os
from importlib.util import find_spec

import pytest
import torch
from threadpoolctl import threadpool_limits

if find_spec("hypothesis"):  # which `make gpu` does without
    from hypothesis import settings

    settings.register_profile(
        "quick", derandomize=True, deadline=None, max_examples=25, database=None
    )
    settings.load_profile("quick")

# The tests run in several processes, whose threads would only get in each other's way.
torch.set_num_threads(1)
threadpool_limits(1)
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

# Triton reads this when it is first imported, which PyTorch may do in any test.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of PyTorch, pandas and the tests


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("Needs a CUDA device.")


@pytest.fixture(params=["numba", "torch"])
def backend(request):
    return request.param


@pytest.fixture
def triton():
    if find_spec("triton") is None:
        give_up = pytest.fail if os.environ.get("HARMONIUM_REQUIRE_TRITON") else pytest.skip
        give_up("The tests of the GPU kernels need Triton, which the dev extra installs on Linux.")
    import triton

    return triton
