import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

# The tests run in several processes, whose threads would only get in each other's way.
torch.set_num_threads(1)


@pytest.fixture(params=["numba", "torch"])
def backend(request):
    return request.param
