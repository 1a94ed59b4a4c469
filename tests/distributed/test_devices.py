"""``device=`` and ``--device``, on a stand-in for a GPU. test_gpu_devices.py uses real ones."""

from pathlib import Path

import numpy as np
import pytest
import torch

import harmonium as hm
from harmonium._devices import device_for
from harmonium._training.trainer import Trainer
from tests.oracles.binary import random_model
from tests.support import commands
from tests.support import device_checks as checks
from tests.support.device_checks import GAPS, QUICK, RUNS, X, home_of
from tests.support.runs import assert_equal_models, clusters
from tests.support.stand_in import standing_in


@pytest.fixture(params=["cuda", "mps"])
def device(request):
    with standing_in(request.param):
        yield request.param


@pytest.fixture
def gpu():
    with standing_in("cuda") as found:
        yield found


def test_the_stand_in_is_strict(gpu):
    here, there = torch.ones(2), torch.ones(2).to("cuda")
    faults = [
        lambda: here + there,
        lambda: there[1:].numpy(),
        lambda: here[there.long()],
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
        lambda: here.normal_(generator=torch.Generator("cuda")),
        lambda: torch.Generator().set_state(torch.Generator("cuda").get_state()),
    ]
    for fault in faults:
        with pytest.raises((RuntimeError, TypeError)):
            fault()
    gpu.waits.clear()
    _ = float(there.sum()), there.cpu(), there[there > 0], there[[0]], there.new_tensor([1])
    assert gpu.waits.total() == 5


# MPS is the stricter of the two, but for the work in float64 that it leaves to the CPU.
@pytest.mark.parametrize(
    ("run", "device"),
    [*((run, "mps") for run in RUNS), *((run, "cuda") for run in ("potts", "table", "dbm", "dbn"))],
    indirect=["device"],
)
def test_every_verb_runs_on_the_device(run, device):
    checks.check_every_verb(run, device)


@pytest.mark.parametrize(
    ("graph", "device"), [("rbm", "cuda"), ("dbm-2", "mps")], indirect=["device"]
)
def test_samples_and_estimates_agree_with_enumeration(graph, device):
    checks.check_against_enumeration(graph, device)


@pytest.mark.parametrize("run", ["tempered", "table", "dbn"])
def test_checkpoints_and_files_move_between_devices(run, gpu, tmp_path):
    checks.check_checkpoints_move(run, "cuda", tmp_path / "run")


@pytest.mark.parametrize(
    ("family", "y", "device"),
    [(hm.DBN, X[:, 0], "cuda"), (hm.DBM, X.mean(1), "mps")],
    indirect=["device"],
)
def test_fine_tuning(family, y, device, tmp_path):
    checks.check_fine_tuning(family(8, [4, 3]), y, device, tmp_path / "run")


def added_waits(gpu, job, short, long):
    """Return the waits that a longer job has beyond those of a shorter one."""
    counts = []
    for length in short, long:
        gpu.waits.clear()
        job(length)
        counts.append(gpu.waits.copy())
    # The looks at mean field's progress, outside the loop, vary with the parameters.
    return {why: n for why, n in (counts[1] - counts[0]).items() if not why.endswith("in iterate")}


@pytest.mark.parametrize("run", RUNS)
def test_a_training_step_never_waits_for_the_device(run, gpu, monkeypatch):
    new, rows, settings = RUNS[run]
    advance, waits = Trainer.advance, []

    def watched(trainer, *signals):
        gpu.waits.clear()
        raised = advance(trainer, *signals)
        waits.append(dict(gpu.waits))
        return raised

    monkeypatch.setattr(Trainer, "advance", watched)
    hm.fit(new(), rows, device="cuda", **QUICK | settings)
    assert len(waits) >= 3
    assert not any(waits), waits


@pytest.mark.filterwarnings("ignore::harmonium.ReliabilityWarning")
def test_longer_chains_and_more_batches_add_no_waits(gpu):
    model, given = random_model("dbm-2").to("cuda"), [1, np.nan, np.nan, 0]
    sampler = hm.ParallelTempering(2)
    rows, deep = clusters(64), hm.DBN(8, [4, 3], device="cuda")
    jobs = [
        lambda n: hm.sample(model, 4, sweeps=n, given=given, sampler=sampler, seed=0),
        lambda n: hm.log_likelihood(model, given, method="ais", temperatures=n, chains=2, seed=0),
        lambda n: hm.fine_tune(deep, rows, rows[:, 0], epochs=1, batch_size=128 // n),
    ]
    for job in jobs:
        assert added_waits(gpu, job, 4, 16) == {}


def test_rows_reach_the_device_a_batch_at_a_time(gpu):
    hm.fit(hm.RBM(8, 4), clusters(20_000), method=checks.PCD, device="cuda", **QUICK)
    assert 0 < gpu.largest <= 256 * 8


def test_a_call_runs_where_it_is_told_and_the_model_stays_where_it_is(gpu):
    model = random_model("rbm")
    calls = [
        lambda **at: hm.sample(model, 2, sweeps=1, **at),
        lambda **at: next(hm.trajectory(model, 2, sweeps=1, **at))[0],
        lambda **at: hm.infer(model, X[:, :4], **at)[0],
        lambda **at: hm.mean_field(model, X[:, :4], **at).bounds,
        lambda **at: hm.log_likelihood(model, X[:, :4], **at).per_row,
        lambda **at: hm.log_partition(model, **at).value,
        lambda **at: hm.pseudo_likelihood(model, X[:, :4], **at).per_row,
        lambda **at: hm.impute(model, GAPS[:1, :4], sweeps=1, **at),
        lambda **at: hm.statistics(model, X[:, :4], **at).means[0],
        lambda **at: hm.mutations(model, X[0, :4], **at),
        lambda **at: hm.diagnose(model, X[:, :4], n=8, sweeps=1, **at).r_hat,
    ]
    for call in calls:
        for place, used in (None, False), ("auto", True):
            gpu.waits.clear()
            assert not isinstance(call(device=place), torch.Tensor)
            assert (bool(gpu.waits), home_of(model)) == (used, {"cpu"})
    rows = torch.tensor(X[:, :4])
    assert hm.infer(model, rows, device="cuda")[0].is_cpu
    assert hm.infer(model, rows.to("cuda"))[0].is_cuda
    hm.fit(model.to("cuda"), rows.to("cuda"), device="cpu", **QUICK)
    assert home_of(model) == {"cuda"}


def test_models_are_made_on_a_device(device):
    made = [hm.BM(4, 2, mask=np.eye(4), device="auto"), hm.RBM(4, 2, device=torch.device(device))]
    made += [kind(4, [3, 2], device=device) for kind in (hm.DBM, hm.DBN)]
    made += [type(x).from_parameters(**x.to_parameters(), device=device) for x in made]
    made += [
        hm.DBN.from_rbms(made[1:2]).add_layer(2),
        hm.BM.from_ising(0, 1 - np.eye(2, dtype="f"), device=device),
    ]
    assert [home_of(model) for model in made] == [{device}] * 10


@pytest.mark.skipif(torch.cuda.is_available() or torch.mps.is_available(), reason="has a GPU")
def test_an_absent_device_is_refused_with_the_remedy(tmp_path):
    assert device_for("auto") == torch.device("cpu")
    for name in "cuda", "cuda:1", "mps":
        with pytest.raises(ValueError, match=r"is absent.*Use device='cpu'"):
            hm.fit(hm.RBM(8, 2), X, device=name)
        code, out, error = commands.attempt(f"train none.csv -o {tmp_path}/m --device {name}")
        assert (code, out) == (1, "")
        assert error.startswith(f"Error: --device {name[:4]}")
        assert error.endswith("Use --device cpu, or auto for the best that there is.\n")
    for name in "gpu", 0, "cuda:-1":
        with pytest.raises(ValueError, match="device must be 'auto', 'cpu', 'cuda'"):
            hm.RBM(8, 2, device=name)


def test_mps_refuses_float64_and_auto_avoids_it():
    model = random_model("rbm")
    with standing_in("mps"):
        assert hm.fit(model, X[:, :4], device="auto", **QUICK).settings["device"] == "cpu"
        with pytest.raises(ValueError, match=r"no float64.*model\.float\(\)"):
            hm.sample(model, 1, device="mps")


def test_each_rank_takes_the_gpu_of_its_local_rank(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with standing_in("cuda", count=2):
        monkeypatch.setenv("LOCAL_RANK", "1")
        assert [device_for(name).index for name in ("auto", "cuda", "cuda:0")] == [1, 1, 0]
        with pytest.raises(ValueError, match=r"has 2 GPUs\. Use an index from 0 to 1"):
            device_for("cuda:2")
        monkeypatch.setenv("LOCAL_RANK", "2")
        with pytest.raises(ValueError, match="--nproc-per-node=2"):
            device_for("cuda")


def test_running_out_of_memory_is_a_plain_error_that_changes_nothing(gpu, tmp_path):
    model, gpu.memory = hm.RBM(8, 4), 1000
    with pytest.raises(MemoryError, match=r"GPU is out of memory\. Use fewer chains"):
        hm.fit(model, X, device="cuda")
    assert_equal_models(model, hm.RBM(8, 4))
    hm.save(model, path := tmp_path / "model")
    line = f"sample {path} -n 500 --sweeps 1 -o {tmp_path}/rows.csv --device cuda"
    assert commands.attempt(line).err.endswith("or use --device cpu.\n")


def test_every_command_takes_a_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"X": X, "y": X[:, 0], "gaps": GAPS[:2]}.items():
        np.save(name, rows)
    Path("family.fasta").write_text(">a\nACGT\n>b\nACGA\n>c\nTCGA\n")
    lines = [
        "train X.npy -o m --hidden 3 --steps 2 -k 1",
        "train family.fasta -o potts --model bm --steps 2 -k 1",
        "evaluate m X.npy",
        "sample m -o out.csv --sweeps 1",
        "transform m X.npy -o out.csv",
        "impute m gaps.npy -o out.csv --sweeps 1",
        "diagnose m X.npy -n 16",
        "report m X.npy -o out.html -n 16",
        "statistics m X.npy -o out.npz",
        "finetune m X.npy --labels y.npy -o net --epochs 1",
        "predict net X.npy -o out.csv",
        "mutations potts ACGT -o out.csv",
    ]
    with standing_in("mps") as gpu:  # the stricter of the two
        for line in lines:
            gpu.waits.clear()
            commands.run(f"{line} --device mps")
            assert gpu.waits, line
