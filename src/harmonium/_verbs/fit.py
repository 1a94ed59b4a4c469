"""``hm.fit``."""

import math
import warnings
from collections.abc import Sequence

from harmonium._data.batches import checked_weights
from harmonium._data.rows import Array
from harmonium._data.shares import shared_rows
from harmonium._devices import Device, device_for, visiting, within_memory
from harmonium._distributed.agreement import require_agreement
from harmonium._distributed.ranks import present, together
from harmonium._errors import ReliabilityWarning, mention, refusal, require_memory, say
from harmonium._io.container import FilePath
from harmonium._models.base import Model, checked
from harmonium._training.balance import LEAST_WORK
from harmonium._training.checkpoint import Checkpoint
from harmonium._training.data import TrainingData
from harmonium._training.history import History
from harmonium._training.loop import Callback, TrainingRun
from harmonium._training.methods.base import Method
from harmonium._training.methods.pcd import PCD
from harmonium._training.pretraining import pretrain_dbm, train_dbn
from harmonium._training.settings import Options, Penalty

_LEAST_STEP = 256  # what a step costs without its chains, in sweeps of one


@together("hm.fit")
@within_memory()
def fit(
    model: Model,
    X: Array,
    *,
    valid: Array = None,
    method: Method | None = None,
    sample_weight: Array = None,
    steps: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    checkpoint: FilePath | None = None,
    resume: bool = False,
    progress: bool | None = None,
    optimizer: str = "adam",
    learning_rate: float | None = None,
    schedule: str = "cosine",
    l1: Penalty | None = None,
    l2: Penalty | None = None,
    centering: bool = True,
    pretrain: bool = False,
    callbacks: Sequence[Callback] = (),
    record_every: int | None = None,
    checkpoint_every: int | None = None,
    backend: str = "auto",
    device: Device = None,
) -> History:
    """Train a model in place. One that already has parameters goes on from them.

    A DBN is trained greedily, from its lowest untrained layer upwards or, if it has none, from the
    bottom. The settings that default to None are chosen from the sizes of the model and the data;
    ``History.settings`` shows them.

    In an initialised ``torch.distributed`` group, every rank makes this call with the same
    arguments, and takes a share of the rows and of the chains. All end with the same model.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : array, tensor, sparse matrix or data frame, of shape (rows, visible units)
        It is converted a batch at a time. Values between 0 and 1 are probabilities for Bernoulli
        units, from which each batch is drawn afresh. So are missing cells (NaN), from the model.
    valid : like ``X``, optional
        Held-out rows. They are scored at each record, and the best model is kept, which may be
        the one that was given.
    method : PCD, CD, RatioMatching or PseudoLikelihood, default ``PCD()``
    sample_weight : array of shape (rows,), optional
        Only the ratios of the weights matter.
    steps : int, optional
        Updates; for a DBN, in each layer. Each RBM that pretrains a DBM takes a quarter as many.
        By default the run is lengthened while held-out rows gain, and cut short once they lose.
    batch_size : int, default 256
    seed : int, optional
    checkpoint : path, optional
        Written every minute, on Ctrl-C and at the end. `load` opens it as a model.
    resume : bool
        Go on from ``checkpoint`` if it exists, to the same result as an unbroken run.
        Settings left at None come from it; of the others, only ``steps`` and the device may
        differ. So may the number of ranks.
    progress : bool, optional
        By default there is a bar on terminals and in notebooks.
    optimizer : {"adam", "rmsprop", "sgd"}
        With PCD, Adam has no momentum, unless there are Gaussian units.
    learning_rate : float, optional
    schedule : {"cosine", "linear", "constant"}
        How the learning rate falls to zero.
    l1, l2 : float or pair of floats, optional
        The penalty on the mean log-likelihood is l1 Σ|w| + l2 Σw² / 2, over the couplings. Of a
        pair, the first is for those within a layer, and the second for those between layers.
    centering : bool
        Take each step on units from which their means are subtracted.
    pretrain : bool
        Start a new DBM from a stack of RBMs, in place of random weights.
    callbacks : sequence of functions
        Each is called as ``callback(model, history)`` at every record. A true result ends the
        stage.
    record_every, checkpoint_every : int, optional
        In steps. By default there are up to 20 records.
    backend : {"auto", "numba", "torch", "triton"}
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"} or torch.device, optional
        Where to train. By default that is where the model is, and it ends there in any case.

    Raises
    ------
    DivergenceError
        If training runs away at ten times the default learning rate or more; at a lower one it is
        first rolled back and slowed down. The model is left as it was, or at its best by ``valid``.

    Warns
    -----
    ReliabilityWarning
        If the shares of the model's modes may be wrong, or if a learning rate of ten times the
        default or more ends no better than independent units.

    Examples
    --------
    >>> import harmonium as hm
    >>> model = hm.RBM(4, 4)
    >>> hm.fit(model, [[0, 0, 1, 1], [1, 1, 0, 0]], steps=200, seed=0).steps
    [100, 200]
    """
    checked(model)
    bottom = model.machines[0]
    size = max(sum(values.nbytes for values in each.parameters()) for each in model.machines)
    require_memory(11 * size, "Training " + mention(model), "Use fewer units.")
    options = Options(
        method, steps, batch_size, optimizer, learning_rate, schedule, l1, l2, centering, backend
    )
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}.")
    ranks, target = present(), device_for(device, bottom.like)
    rows = shared_rows(X, bottom.schema, ranks, "X", fractions=True, missing=True, learn=True)
    if not rows.fewest:
        left = f"which leaves one of the {ranks.size} ranks without any."
        raise refusal(say("{X} has {:,} rows to train on, {}", len(rows), left), "Use fewer ranks.")
    if bottom.is_new and bottom.standardises:
        rows.standardise()
    held_out = None
    if valid is not None:
        held_out = shared_rows(valid, rows.schema, ranks, "valid", fractions=True, missing=True)
        held_out = held_out.readable()
    data = TrainingData(rows, checked_weights(sample_weight, rows), held_out)
    require_agreement(
        "hm.fit",
        model,
        valid=valid is not None,
        sample_weight=data.weights,
        checkpoint=checkpoint is not None,
        checkpoint_every=checkpoint_every,
        record_every=record_every,
        pretrain=pretrain,
    )
    file = Checkpoint(model, checkpoint, checkpoint_every, resume, ranks)
    if pretrain and not (model.pretrains and (bottom.is_new or file.notes)):
        raise refusal(say("{pretrain} is for a DBM that has no parameters yet."), "Leave it out.")
    known = model.machines[-1].equilibrium
    run = TrainingRun(model, data, seed, file, callbacks, record_every, progress)
    options = run.with_steps(options)
    work = (options.steps or math.inf) * max(_LEAST_STEP, (method or PCD()).sweeps)
    if not file.notes and work >= LEAST_WORK:
        bottom.blocks = ranks.first(data.blocks(bottom.like, run.seed, work)) or bottom.blocks
    bottom.schema = rows.schema
    with visiting(model, target):
        if model.is_stack:
            history = train_dbn(model, data, options, run)
        else:
            if pretrain and len(model.layers) > 2:
                pretrain_dbm(bottom, data, options, run)
            history = run.train(bottom, data, options)
    ranks.align([*model.state_dict().values()])  # two kinds of processor may round differently
    model.machines[-1].recall(known)
    for doubt in run.doubts:
        warnings.warn(doubt, ReliabilityWarning, stacklevel=4)
    return history
