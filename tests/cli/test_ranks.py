"""The command line under a launcher, with real processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import harmonium as hm
from harmonium._io import container
from tests.oracles.binary import Table, all_states, random_model
from tests.support import commands
from tests.support.group import LOOPBACK, Group, free_port
from tests.support.runs import clusters

linux = pytest.mark.skipif(
    sys.platform != "linux", reason="reads Linux's counts of pages and bytes"
)


@pytest.fixture(scope="module")
def group():
    with Group(2, joined=False, MASTER_ADDR="127.0.0.1") as ranks:
        yield ranks


def command(line, folder, port):
    os.chdir(folder)
    os.environ["MASTER_PORT"] = port
    return commands.attempt(line)


@pytest.fixture
def launch(group, tmp_path, monkeypatch):
    """Return what rank 0 gave, once it is clear that the other ended alike and in silence."""
    monkeypatch.chdir(tmp_path)

    def launching(line, code=0):
        first, second = group.run(command, line, tmp_path, free_port())
        assert first.code == code, first.err
        assert second == (code, "", "")
        return first

    return launching


def visits(rows=200):
    """Return a table whose halves, each on its own, would be read as other kinds and labels."""
    rng, late = np.random.default_rng(0), np.arange(rows) >= rows // 2
    return pd.DataFrame(
        {
            "line": np.arange(rows),
            "town": np.where(late, rng.choice(["b", "c"], rows), "a"),
            "ward": np.where(late, rng.choice(["10", "x"], rows), "20"),
            "days": np.where(late, rng.integers(50, size=rows), rng.integers(2, size=rows)),
            "sex": pd.Categorical(np.where(late, "f", "m"), ["m", "f"]),
            "kg": np.where(np.arange(rows) > 190, np.nan, rng.normal(70, 9, rows)),
            "weight": rng.random(rows) * late,
            "family": np.arange(rows) // 7,
        }
    )


def identity(path):
    return container.read(path)[0]["training"]["identity"]


@pytest.mark.parametrize("name", ["visits.parquet", "parts.parquet", "visits.csv", "visits.npy"])
def test_ranks_read_a_table_as_one_process_does(launch, name):
    table, options = visits(), "--weights weight --group family"
    if name == "parts.parquet":
        Path(name).mkdir()
        for number, rows in enumerate([slice(30), slice(30, 170), slice(170, None)]):
            table[rows].to_parquet(f"{name}/{number}.parquet", row_group_size=60, index=False)
    elif name == "visits.npy":
        np.save(name, np.c_[table.days, 3 + 2 * (table.town == "c"), table.kg])
        np.save("weights.npy", table.weight)
        options = "--weights weights.npy --holdout 0.2"
    else:
        (table.to_csv if name.endswith("csv") else table.to_parquet)(name, index=False)
    line = f"train {name} {options} --hidden 3 --steps 2 --backend torch"
    shared = launch(f"{line} -o two.safetensors --checkpoint two")
    lone = commands.run(f"{line} -o one.safetensors --checkpoint one")
    assert shared.out.split("Training")[0] == lone.out.split("Training")[0]
    assert "by 2 ranks" in shared.out
    assert identity("two") == identity("one")  # the same rows, held-out rows and weights
    ours, theirs = (hm.load(f"{n}.safetensors").schema for n in ("two", "one"))
    assert [x.labels for x in ours.columns] == [x.labels for x in theirs.columns]
    np.testing.assert_allclose([ours.shift, ours.scale], [theirs.shift, theirs.scale])


def test_evaluate_and_sample_give_one_answer(launch):
    hm.save(model := random_model("rbm"), "model.safetensors")
    pd.DataFrame(all_states(4)[:7], index=[*"abcdefg"]).to_parquet("rows.parquet")
    line = "evaluate model.safetensors rows.parquet --method ais --json --per-row scores.csv"
    facts = json.loads(launch(f"{line} --seed 0").out)
    scores = pd.read_csv("scores.csv", index_col=0).log_likelihood
    assert (facts["rows"], [*scores.index]) == (7, [*"abcdefg"])
    exact = Table(model).log_likelihood(all_states(4)[:7])
    np.testing.assert_allclose(scores, exact, atol=5 * facts["stderr"])
    assert "pseudo" in launch("evaluate model.safetensors rows.parquet --method pseudo").out
    for options, rows in ("", 5), ("--every 2", 10):
        launch(f"sample model.safetensors -n 5 --sweeps 4 -o drawn.npy {options}")
        assert np.load("drawn.npy").shape == (rows, 4)
    assert "RBM" in launch("info model.safetensors").out


def test_an_error_in_any_share_is_printed_once(launch):
    hm.save(hm.RBM(8, 2), "model.safetensors")
    rows = clusters()
    rows[289, 2] = 5
    np.save("rows.npy", rows)
    error = launch("train rows.npy --from model.safetensors -o out.safetensors", 1).err
    assert error.startswith("Error: rows.npy has")
    assert "row 290, column 3" in error
    assert error.count("\n") == 1
    assert "no folder" in launch("train rows.npy -o no/out.safetensors", 1).err


def bytes_read(line, folder, port, name):
    """Return how much of a file was read or mapped in by the time that the model is trained."""
    process, fit, found = psutil.Process(), hm.fit, []
    before = process.io_counters().read_chars

    def measuring(*arguments, **settings):
        history = fit(*arguments, **settings)
        read = process.io_counters().read_chars - before
        mapped = sum(x.rss for x in process.memory_maps() if x.path.endswith(name))
        found.append(mapped if name.endswith("npy") else read)
        return history

    hm.fit = measuring
    try:
        assert command(line, folder, port).code == 0
    finally:
        del hm.fit
    return found[0]


@linux
@pytest.mark.parametrize("name", ["large.npy", "large.parquet"])
def test_each_rank_reads_only_its_share(group, name, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / name
    if name == "large.npy":
        np.save(path, rng.integers(2, size=(80_000, 64)))
    else:
        pd.DataFrame(rng.normal(size=(200_000, 3))).to_parquet(path, row_group_size=20_000)
    line = f"train {name} -o model.safetensors --hidden 2 --steps 2 --backend torch"
    for _ in range(1 + (name == "large.parquet")):  # the first run also reads modules
        read = group.run(bytes_read, line, tmp_path, free_port(), name)
    assert all(0.45 < size / path.stat().st_size < 0.7 for size in read), read


def test_torchrun_restarts_after_a_rank_is_killed_and_training_resumes(tmp_path):
    np.save(tmp_path / "rows.npy", clusters())
    line = (
        f"-m torch.distributed.run --master-addr 127.0.0.1 --master-port {free_port()} "
        "--nproc-per-node=2 --max-restarts=1 -m harmonium train rows.npy -o rbm.safetensors "
        "--steps 300 -k 1 --backend torch --checkpoint-every 10 --resume"
    )
    with psutil.Popen(
        [sys.executable, *line.split()],
        cwd=tmp_path,
        env=os.environ | LOOPBACK,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as launcher:
        try:
            while launcher.poll() is None and not [*tmp_path.glob("*.checkpoint")]:
                time.sleep(0.005)
            launcher.children()[-1].kill()
            out, err = launcher.communicate(timeout=240)
        finally:
            if launcher.poll() is None:
                launcher.terminate()
    assert launcher.returncode == 0, err
    assert out.count("binary: 0, 1") == 2  # rank 0 of each attempt
    assert err.count("training starts afresh") == 1
    assert out.count("300 steps") == out.count("by 2 ranks") == 1
    assert {path.name for path in tmp_path.glob("r*")} == {"rows.npy", "rbm.safetensors"}
