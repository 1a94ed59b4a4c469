"""Model files: round trips, damage, and the files in tests/files that each format wrote."""

import hashlib
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import harmonium as hm
from harmonium._io import container
from tests.oracles.binary import GRAPHS, Table, all_states, random_model
from tests.support.runs import MODELS, assert_equal_models, clusters

STORED = Path(__file__).parents[1] / "files"
QUICK = {"steps": 5, "method": hm.PCD(1, 8), "seed": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def reloaded(model, path):
    hm.save(model, path)
    return hm.load(path)


def header_of(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["harmonium"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("graph", GRAPHS)
def test_given_parameters_come_back(graph, dtype, path):
    model = random_model(graph, dtype=dtype)
    loaded = reloaded(model, str(path))
    assert_equal_models(loaded, model)
    np.testing.assert_equal(loaded.to_parameters(), model.to_parameters())


@pytest.mark.parametrize("kind", MODELS)
def test_a_fitted_model_comes_back_with_its_names_and_moments(kind, path):
    model, names = MODELS[kind](), ["größe", "a,b", '"', "", "名", "0", "x\ny", "/"]
    hm.fit(model, pd.DataFrame(clusters(), columns=names), **QUICK)
    loaded = reloaded(model, path)
    assert loaded.columns == tuple(names)
    assert_equal_models(loaded, model)
    first = path.read_bytes()
    hm.save(loaded, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    "build", [*MODELS.values(), lambda: hm.RBM(8, 0), lambda: random_model("dbn-1", 8).add_layer(2)]
)
def test_what_was_never_fitted_is_still_new_after_loading(build, path):
    model, loaded = build(), reloaded(build(), path)
    for each in model, loaded:
        hm.fit(each, clusters(), **QUICK)
    assert_equal_models(loaded, model)


def test_a_loaded_model_does_not_depend_on_its_file(path):
    model = random_model("rbm")
    loaded = reloaded(model, path)
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert_equal_models(loaded, model)


def test_the_file_is_as_the_documentation_says(path):
    model = random_model("bm-masked")
    hm.save(model, path)
    header, arrays, given = header_of(path), load_file(path), model.to_parameters()
    names = {"b": "bias/0", "c": "bias/1", "R": "weight/0_0", "W": "weight/0_1", "S": "weight/1_1"}
    for ours, theirs in (names | {"mask": "mask"}).items():
        np.testing.assert_array_equal(arrays[theirs], given[ours])
    stated = header.pop("sha256")
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode() + array.tobytes())
    assert (header["format"], stated) == (2, digest.hexdigest())


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()], ids=repr)
def test_a_save_that_fails_halfway_leaves_the_old_file(failure, path, monkeypatch):
    model = random_model("rbm")
    hm.save(model, path)

    def half(_tensors, target, _metadata):
        Path(target).write_bytes(b"half a file")
        raise failure

    monkeypatch.setattr(container, "save_file", half)
    with pytest.raises(type(failure)):
        hm.save(random_model("dbm-2"), path)
    assert_equal_models(hm.load(path), model)
    assert list(path.parent.iterdir()) == [path]


def test_a_file_cut_off_anywhere_is_refused(path):
    hm.save(random_model("rbm", 2, [1]), path)
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"model\.safetensors .* cut off"):
            hm.load(path)


def test_a_flipped_bit_in_any_byte_is_noticed(path):
    hm.save(random_model("rbm", 2, [1]), path)
    content = path.read_bytes()
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"model\.safetensors (is|has)"):
            hm.load(path)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"0,1,1\n1,0,0\n" * 20),
        lambda file: np.save(file, np.eye(5)),
        lambda file: np.savez(file, W=np.eye(5)),
        lambda file: torch.save(hm.RBM(3, 2).state_dict(), file),
        lambda file: pickle.dump(Trap(Path(file.name).with_name("ran")), file),
    ],
    ids=["csv", "npy", "npz", "torch", "pickle"],
)
def test_a_foreign_file_is_refused_and_not_run(write, path):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"not a Harmonium model.*hm\.save"):
        hm.load(path)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
def test_another_programs_safetensors_are_refused(metadata, path):
    save_file({"W": np.eye(2)}, path, metadata)
    with pytest.raises(ValueError, match=r"not a Harmonium model.*from_parameters"):
        hm.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    save_file({"anything": np.eye(2)}, path, {"harmonium": json.dumps({"format": 3})})
    with pytest.raises(ValueError, match=r"format version 3.*reads up to 2\. Upgrade"):
        hm.load(path)


def test_paths_that_cannot_be_used_are_named(path):
    with pytest.raises(FileNotFoundError, match=r"model\.safetensors"):
        hm.load(path)
    with pytest.raises(OSError, match=path.parent.name):
        hm.load(path.parent)
    with pytest.raises(FileNotFoundError, match="no folder"):
        hm.save(hm.RBM(2, 2), path / "model")
    with pytest.raises(TypeError, match="model must be an RBM"):
        hm.save(path, hm.RBM(2, 2))


# Later releases must go on opening these files. Never write them again; add others beside them.


def counting(*shape):
    return (np.arange(np.prod(shape), dtype=np.float32).reshape(shape) - 2) / 4


LOWER = {"W": counting(3, 2), "b": counting(3), "c": counting(2)}
UPPER = {"W": counting(2, 1), "b": -counting(2), "c": counting(1)}
FORMAT_1 = {
    "rbm": (hm.RBM, LOWER),
    "bm": (
        hm.BM,
        {"R": counting(3, 3).astype(float), "S": np.zeros((2, 2), np.float32)}
        | LOWER
        | {"mask": np.add.outer(range(5), range(5)) != 7},
    ),
    "dbm": (
        hm.DBM,
        {"weights": [LOWER["W"], UPPER["W"]], "biases": [LOWER["b"], LOWER["c"], UPPER["c"]]},
    ),
    "dbn": (hm.DBN, {"rbms": [LOWER, UPPER]}),
}


@pytest.mark.parametrize("name", FORMAT_1)
def test_models_of_format_1_open(name):
    kind, parameters = FORMAT_1[name]
    model = hm.load(STORED / f"format1-{name}.safetensors")
    assert type(model) is kind
    np.testing.assert_equal(model.to_parameters(), parameters)
    assert_equal_models(model, kind.from_parameters(**parameters))


def test_a_model_of_a_mixed_table_of_format_1_opens():
    """It was fitted to 200 people: 30% smoke and have a pulse of 85 ± 5, the others 70 ± 5."""
    model = hm.load(STORED / "format1-table.safetensors")
    assert model.columns == ("smokes", "ward", "pulse", "side")
    kinds = hm.Bernoulli(1), hm.Categorical(1, 3), hm.Gaussian(1), hm.Spin(1)
    assert model.layers[0].blocks == kinds
    X = hm.sample(model, 2000, seed=0)
    assert (set(X["ward"]), set(X["side"])) == ({"east", "north", "south"}, {-1, 1})
    assert X["pulse"].dtype.kind == "i"
    pulses = X.groupby("smokes", observed=True)["pulse"]
    assert pulses.mean().to_dict() == pytest.approx({"no": 70, "yes": 85}, abs=1.5)
    assert pulses.std().to_dict() == pytest.approx({"no": 5, "yes": 5}, abs=1)


def test_a_model_of_an_alignment_of_format_2_opens():
    """Its target is t/31-34, aC-gT, and its biases count up from -0.5 in steps of 0.25."""
    path = STORED / "format2-alignment.safetensors"
    model = hm.load(path)
    assert (container.read(path)[0]["format"], model.columns) == (2, ("1", "2", "3"))
    changes = hm.mutations(model)
    assert (changes.index.tolist(), changes.attrs["wild_type"]) == (["32", "col2", "34"], "C-T")
    np.testing.assert_allclose(changes, (np.array([[2], [0], [4]]) - np.arange(5)) / 4)


def test_a_checkpoint_of_format_2_opens_with_what_it_carries_and_resumes(path):
    """It is at step 900 of 1,000, on two clusters of 150 and 50 rows with a pair of twins."""
    shutil.copyfile(STORED / "format2-checkpoint.safetensors", path)
    facts, model = hm.describe(path), hm.load(path)
    assert facts["modes"] == pytest.approx([0.75, 0.25], abs=0.02)
    assert facts["blocks"] > 0
    assert model.equilibrium.measures.log_z == pytest.approx(
        hm.log_partition(model).value, abs=0.05
    )
    upper = hm.sample(model, 4000, seed=0)[:, :12].mean(1) > 0.5
    assert upper.mean() == pytest.approx(0.75, abs=0.04)
    X = np.repeat([[1] * 12 + [0] * 12, [0] * 12 + [1] * 12], [150, 50], 0)
    X ^= np.random.default_rng(0).random(X.shape) < 0.1
    X[:, 1] = X[:, 0]
    assert hm.fit(hm.RBM(24, 3), X, checkpoint=path, resume=True).steps[-2:] == [900, 1000]


FIXED = {"optimizer": "adam", "schedule": "cosine", "centering": True, "backend": "numba"}


def test_a_checkpoint_of_format_1_opens_and_resumes(path):
    """It is of a DBN, at step 90 of 100 in its second layer, with tempering and validation."""
    shutil.copyfile(stored := STORED / "format1-checkpoint.safetensors", path)
    rows = pd.DataFrame(all_states(3)[[0, 0, 1, 6, 7, 7]], columns=list("xyz"))
    stopped, model = hm.load(path), hm.DBN(3, [2, 2])
    history = hm.fit(model, rows, valid=rows, checkpoint=path, resume=True, **FIXED)
    assert stopped.columns == model.columns == ("x", "y", "z")
    assert history.steps == history.stages[0].steps == [30, 60, 90, 100]
    assert (history.settings["learning_rate"], history.settings["batch_size"]) == (0.2, 4)
    assert "ParallelTempering(temperatures=3)" in history.settings["method"]
    assert_equal_models(model.rbms[0], stopped.rbms[0])
    before, after = (load_file(file)["training/trainer/weight/0_1"] for file in (stored, path))
    assert 0 < np.abs(after - before).max() < 0.1 < np.abs(before).max()
    assert Table(model).log_likelihood(rows).mean() > -1.8 > 3 * np.log(0.5)
