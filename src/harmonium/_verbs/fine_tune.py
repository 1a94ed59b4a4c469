"""``hm.fine_tune``."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Literal

import torch

from harmonium._backends.choice import generator_for, resolved
from harmonium._data.rows import Array, Rows
from harmonium._data.targets import targets_for
from harmonium._devices import Device, placed, within_memory
from harmonium._distributed.agreement import digest
from harmonium._errors import mention, refusal, require_memory, say, term
from harmonium._io.container import FilePath
from harmonium._models.base import Model, checked
from harmonium._models.filling import Filler
from harmonium._models.machine import Machine
from harmonium._models.mlp import Dropout, FeedForward
from harmonium._models.predictor import Curve, Predictor
from harmonium._progress import bar
from harmonium._training.checkpoint import Checkpoint, deferred_interrupt
from harmonium._training.data import TrainingData
from harmonium._training.finetune.examples import Examples, hold_out
from harmonium._training.finetune.tuner import Tuner, column_means, settle, starting_point


def _machines(model: object) -> Sequence[Machine]:
    found = checked(model)
    within = any(left == right for each in found.machines for left, right in each.pairs)
    if within or not any(units.n for units in found.layers[1:2]):
        needs = say("{fine_tune} needs hidden layers without couplings inside them, not ")
        raise refusal(needs + mention(found) + ".", "Give an RBM, a DBN or a DBM.", TypeError)
    return found.machines


@within_memory()
@torch.inference_mode(False)
@torch.enable_grad()
def fine_tune(
    model: Model,
    X: Array,
    y: Array,
    *,
    valid: tuple[Array, Array] | Literal[False] | None = None,
    task: str = "auto",
    dropout: Dropout | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    batch_size: int = 128,
    learning_rate: float | None = None,
    seed: int | None = None,
    checkpoint: FilePath | None = None,
    resume: bool = False,
    progress: bool | None = None,
    device: Device = None,
) -> Predictor:
    """Train a classifier or regressor that starts from a model's weights. The model is unchanged.

    Layers that were never trained start from random weights. The settings that default to None
    are chosen from the sizes of the model and the data; ``history.settings`` shows them. In a
    ``torch.distributed`` group it is not shared: a rank that calls it does the whole job.

    Parameters
    ----------
    model : RBM, DBN or DBM
    X : array, tensor, sparse matrix or data frame, of shape (rows, visible units)
        It is converted a batch at a time. A missing cell (NaN) enters as its mean under the model,
        given the rest of its row.
    y : array of shape (rows,) or (rows, targets)
        Labels, or quantities on any scale.
    valid : (X, y) or False, optional
        The rows that choose the epoch. By default a tenth of ``X`` is held out, 5,000 rows at
        most. With False, all rows train and the last epoch is kept.
    task : {"auto", "classification", "regression"}
        "auto" takes for classes: strings, booleans, categoricals, two whole numbers, and up to 20
        that count from 0 or 1. Other whole numbers are refused, and fractions are quantities.
    dropout : float or list of float, optional
        The share of hidden units left out of each step, or that of each layer, visible first.
    epochs : int, optional
        The passes over which the learning rate falls to zero.
    patience : int, optional
        Stop after this many epochs in a row that are clearly worse than the best.
    batch_size : int
    learning_rate : float, optional
    seed : int, optional
    checkpoint : path, optional
        Written after an epoch: once a minute, on Ctrl-C and at the end. `load` opens it.
    resume : bool
        Go on from ``checkpoint`` if it exists, to the same result as an unbroken run.
    progress : bool, optional
        By default there is a bar on terminals and in notebooks.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, optional
        Where to train. By default that is where the model is, and the network ends there anyway.

    Returns
    -------
    Predictor
        A ``torch.nn.Module`` with ``predict``, ``predict_proba``, ``classes`` and ``history``.

    Examples
    --------
    >>> import harmonium as hm
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["even", "odd", "odd", "even"]
    >>> hm.fine_tune(hm.DBN(2, [8, 8]), X, y, epochs=300, seed=0).predict(X).tolist()
    ['even', 'odd', 'odd', 'even']
    """
    home = _machines(model)[0].like.device
    machines = _machines(placed(model, device))
    sizes, like = [units.width for units in model.layers], machines[0].as_energy().like
    rows = model.encode(X, fractions=True, missing=True, learn=True)
    if untrained := machines[0].is_new:
        rows.standardise()
    targets = targets_for(y, len(rows), task)
    coded = [(rows, targets.encode(y, len(rows), term("y")))]
    if valid is not None and valid is not False:
        if not isinstance(valid, tuple | list) or len(valid) != 2:
            raise TypeError(f"valid must be a pair (X, y), None or False, not {valid!r:.80}.")
        names = [term(f"valid{i}", words=f"valid[{i}]") for i in (0, 1)]
        others = Rows(valid[0], rows.schema, name=names[0], fractions=True, missing=True)
        coded.append((others, targets.encode(valid[1], len(others), names[1])))
    options = dropout, epochs, patience, batch_size, learning_rate
    settings = settle(sizes, len(rows), targets.labels is not None, *options)
    cells = sum(p.numel() for p in model.parameters()) + sizes[-1] * targets.width
    require_memory(8 * like.element_size() * cells, "Fine-tuning", "Use fewer units or classes.")

    history = Curve(settings=asdict(settings))
    # The file is read before the network exists, since its seed may shape the first weights.
    notes = Checkpoint(model, checkpoint, None, resume).notes
    identity: dict[str, Any] = {}
    key = resolved(seed)
    if checkpoint is not None:
        identity = {
            "job": "fine_tune",
            "model": f"{model!r}, {digest(model.parameters())}",
            **TrainingData(rows, None, coded[1][0] if valid else None).fingerprint(),
            "y": digest((codes for _, codes in coded), repr(targets)),
            "holding out": valid is None,
            "seed": None if seed is None else int(seed),
            **history.settings,
        }
        key = notes.get("seed", key)
    start = starting_point(machines, rows, generator_for(key, like.device))
    network = FeedForward(start, targets.width, settings.dropout)
    network.schema = rows.schema
    if untrained:  # random weights know nothing of how the columns go together
        network.filler = Filler(column_means(rows, like))
    result = Predictor(network, targets, history)
    file = Checkpoint(result, checkpoint, None, resume)
    if notes:
        file.require_same(notes["identity"], identity)
        result.history = history = Curve(**notes["history"])

    train, *held = (Examples.of(network, *pair, progress) for pair in coded)
    if valid is None:
        used, spared = hold_out(train.targets, key)
        train, held = train.only(used), [train.only(spared)] if len(spared) else []
    tuner = Tuner(result, train, held[0] if held else None, settings, key)
    if notes:
        tuner.restore(file.tensors)
    with (
        nullcontext(bool) if checkpoint is None else deferred_interrupt() as interrupted,
        bar(progress, "Fine-tuning", settings.epochs, "epochs", len(history.loss)) as shown,
    ):
        stop = tuner.done
        while not stop:
            tuner.epoch()
            if held:
                shown.set_postfix_str(f"validation error {history.valid_error[-1]:.4g}", False)
            shown.update()
            stop = tuner.done or interrupted()
            if checkpoint is not None and (stop or file.is_stale()):
                notes = {"identity": identity, "seed": key, "history": asdict(history)}
                file.write(notes, tuner.saved())
    return result.to(home)
