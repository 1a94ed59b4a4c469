"""``device=`` on real CUDA GPUs: the checks that test_devices.py makes on a stand-in, and NCCL."""

import os

import numpy as np
import pytest
import torch
import torch.distributed as dist

import harmonium as hm
from harmonium._training.trainer import Trainer
from tests.support import device_checks as checks
from tests.support.device_checks import QUICK, RUNS, X
from tests.support.group import Group
from tests.support.runs import clusters, independent_score

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("run", RUNS)
def test_every_verb_runs_on_the_device(run):
    checks.check_every_verb(run, "cuda")


@pytest.mark.parametrize("graph", ["rbm", "bm-RWS", "dbm-2"])
def test_samples_and_estimates_agree_with_enumeration(graph):
    checks.check_against_enumeration(graph, "cuda")


@pytest.mark.parametrize("run", ["tempered", "table", "dbn"])
def test_checkpoints_and_files_move_between_devices(run, tmp_path):
    checks.check_checkpoints_move(run, "cuda", tmp_path / "run")


@pytest.mark.parametrize(("family", "y"), [(hm.DBN, X[:, 0]), (hm.DBM, X.mean(1))])
def test_fine_tuning(family, y, tmp_path):
    checks.check_fine_tuning(family(8, [4, 3]), y, "cuda", tmp_path / "run")


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@pytest.mark.parametrize("run", RUNS)
def test_a_training_step_never_waits_for_the_device(run, monkeypatch):
    new, rows, settings = RUNS[run]
    advance = Trainer.advance

    def strict(trainer, *signals):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return advance(trainer, *signals)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "advance", strict)
    assert hm.fit(new(), rows, device="cuda", **QUICK | settings).steps == [3]


def test_running_out_of_memory_is_a_plain_error():
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction((1 << 27) / total)
    try:
        with pytest.raises(MemoryError, match="GPU is out of memory"):
            hm.RBM(8192, 8192, device="cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def fitted_on_own_gpu():
    os.environ.update(LOCAL_RANK=str(dist.get_rank()), LOCAL_WORLD_SIZE="2")
    model = hm.RBM(8, 5, device="cuda")
    hm.fit(model, clusters(), steps=400, seed=0)
    score = hm.log_likelihood(model, clusters(), method="ais", seed=0).value
    return next(model.parameters()).device.index, model.to_parameters()["W"], score


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_ranks_train_over_nccl():
    with Group(2, NCCL_SOCKET_IFNAME="lo") as group:
        places, weights, scores = zip(*group.run(fitted_on_own_gpu), strict=True)
    assert places == (0, 1)
    assert np.array_equal(*weights)
    assert scores[0] == scores[1] > independent_score(clusters()) + 1
