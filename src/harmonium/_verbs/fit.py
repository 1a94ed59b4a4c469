"""``hm.fit``."""

import warnings
from collections.abc import Sequence

from harmonium._data.batches import checked_weights
from harmonium._data.rows import Array, Rows
from harmonium._deep.greedy import pretrain_dbm, train_dbn
from harmonium._errors import ReliabilityWarning
from harmonium._files.container import FilePath
from harmonium._models.dbm import DBM
from harmonium._models.dbn import DBN, Model, checked, machines
from harmonium._training.checkpoint import Checkpoint
from harmonium._training.feed import Feed
from harmonium._training.history import History
from harmonium._training.loop import Callback, Course
from harmonium._training.objective import Method
from harmonium._training.settings import Wishes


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
    l1: float | None = None,
    l2: float | None = None,
    centering: bool = True,
    pretrain: bool = False,
    callbacks: Sequence[Callback] = (),
    record_every: int | None = None,
    checkpoint_every: int | None = None,
    backend: str = "auto",
) -> History:
    """Train a model in place. One that already has parameters goes on from them.

    A DBN is trained greedily, from its lowest untrained layer upwards or, if it has none, from the
    bottom. The settings that default to None are chosen from the sizes of the model and the data;
    ``History.settings`` shows them.

    Parameters
    ----------
    model : RBM, BM, DBM or DBN
    X : array, tensor, sparse matrix or data frame, of shape (rows, visible units)
        It is converted a batch at a time. Values between 0 and 1 are probabilities for Bernoulli
        units, from which each batch is drawn afresh. So are missing cells (NaN), from the model.
    valid : like ``X``, optional
        Held-out rows. They are scored at each record, and the best model is kept.
    method : PCD, CD, RatioMatching or PseudoLikelihood, default ``PCD()``
    sample_weight : array of shape (rows,), optional
        Only the ratios of the weights matter.
    steps : int, optional
        Updates; for a DBN, in each layer. Each RBM that pretrains a DBM takes a quarter as many.
    batch_size : int, default 256
    seed : int, optional
    checkpoint : path, optional
        Written every minute, on Ctrl-C and at the end. `load` opens it as a model.
    resume : bool
        Go on from ``checkpoint`` if it exists, to the same result as an unbroken run.
        Settings left at None come from it; of the others, only ``steps`` may differ.
    progress : bool, optional
        By default there is a bar on terminals and in notebooks.
    optimizer : {"adam", "rmsprop", "sgd"}
    learning_rate : float, optional
    schedule : {"cosine", "linear", "constant"}
        How the learning rate falls to zero.
    l1, l2 : float, optional
        The penalty on the mean log-likelihood is l1 Σ|w| + l2 Σw² / 2, over the couplings.
    centering : bool
        Take each step on units from which their means are subtracted.
    pretrain : bool
        Start a new DBM from a stack of RBMs, in place of random weights.
    callbacks : sequence of functions
        Each is called as ``callback(model, history)`` at every record. A true result ends the
        stage.
    record_every, checkpoint_every : int, optional
        In steps. By default there are up to 20 records.
    backend : {"auto", "numba", "torch"}

    Raises
    ------
    DivergenceError
        If training runs away. The model and the checkpoint keep their last good state.

    Warns
    -----
    ReliabilityWarning
        If a learning rate of ten times the default or more ends no better than independent units.

    Examples
    --------
    >>> import harmonium as hm
    >>> model = hm.RBM(4, 4)
    >>> hm.fit(model, [[0, 0, 1, 1], [1, 1, 0, 0]], steps=200, seed=0).steps
    [100, 200]
    """
    checked(model)
    bottom = machines(model)[0]
    wishes = Wishes(
        method, steps, batch_size, optimizer, learning_rate, schedule, l1, l2, centering, backend
    )
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}.")
    rows = bottom._rows(X, fractions=True, missing=True, learn=True)
    if bottom._untouched and bottom._standardises:
        rows.standardise()
    held_out = None
    if valid is not None:
        held_out = Rows(valid, rows.schema, name="valid", fractions=True, missing=True)
    feed = Feed(rows, checked_weights(sample_weight, rows), held_out)
    file = Checkpoint(model, checkpoint, checkpoint_every, resume)
    if pretrain and not (isinstance(model, DBM) and (model._untouched or file.notes)):
        raise ValueError("pretrain is for a DBM that has no parameters yet. Leave it out.")
    course = Course(model, feed, seed, file, callbacks, record_every, progress)
    bottom._schema = rows.schema
    if isinstance(model, DBN):
        history = train_dbn(model, feed, wishes, course)
    else:
        if pretrain and isinstance(model, DBM) and len(model.layers) > 2:
            pretrain_dbm(model, feed, wishes, course)
        history = course.train(model, feed, wishes)
    for doubt in course.doubts:
        warnings.warn(doubt, ReliabilityWarning, stacklevel=2)
    return history
