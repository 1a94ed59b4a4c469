"""The replacement for scikit-learn's ``BernoulliRBM``."""

import time
import warnings
from copy import deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn import neural_network
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.nn.functional import logsigmoid

from harmonium._backends.cpu.reflections import reflection_gains
from harmonium._backends.reference import TorchChains
from harmonium._data.rows import CHUNK_CELLS, Array, Rows
from harmonium._errors import DivergenceError, ReliabilityWarning, real, whole
from harmonium._inference.flips import Flips
from harmonium._models.energy import Energy
from harmonium._models.rbm import RBM
from harmonium._training.data import TrainingData
from harmonium._training.monitor import Alarm
from harmonium._training.online import OnlineTrainer, Shape
from harmonium._units.bernoulli import Bernoulli
from harmonium.sklearn._base import seed_from
from harmonium.sklearn._lenient import LenientRows, warn_of_range

Floats = NDArray[np.floating[Any]]

_FLOATS = (np.float64, np.float32)
_PARAMETERS = ("components_", "intercept_visible_", "intercept_hidden_")
_SHARED = (*_PARAMETERS, "h_samples_", "n_features_in_", "feature_names_in_", "random_state_")
_FIRST_WEIGHTS = 0.01
_MEMORY = 0.99  # of the visible means of a stream, in each step
_SMALL = 4096  # weights, up to which plain PyTorch in float64 is quick enough
_REPORTED_ROWS = 2000


def _copied(source: Any, target: Any) -> Any:
    for name in _SHARED:
        if hasattr(source, name):
            setattr(target, name, deepcopy(getattr(source, name)))
    return target


def _some(rows: Rows, most: int) -> Rows:
    return rows.only(np.arange(0, len(rows), -(-len(rows) // max(most, 1))))


def _pseudo_likelihoods(energy: Energy, rows: Rows) -> Floats:
    large = energy.weights[0, 1].numel() > _SMALL
    gains = reflection_gains(energy) if large else lambda v: Flips(energy, v, "torch").gains
    chunks = (rows.take(chunk, energy.like) for chunk in rows.slices(sum(energy.sizes)))
    return np.concatenate([logsigmoid(-gains(v)).sum(1).numpy() for v in chunks])


class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A binary RBM that replaces ``sklearn.neural_network.BernoulliRBM`` by a change of import.

    It is trained by PCD-1 and centred SGD, on shuffled batches that are always full. Values
    between 0 and 1 are probabilities. Values outside that range bring a `ReliabilityWarning`.

    Parameters
    ----------
    n_components : int, default 256
        Hidden units.
    learning_rate : float, default 0.1
    batch_size : int, default 10
        Rows in a step, and the number of persistent chains.
    n_iter : int, default 10
        Passes over the rows in `fit`.
    verbose : int, default 0
        If not zero, print the pseudo-likelihood of up to 2,000 rows after each pass.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    intercept_visible_ : array of shape (n_features,)
    intercept_hidden_ : array of shape (n_components,)
        These three are the model: every method sees what is written to them.
    h_samples_ : array of shape (batch_size, n_components)
        The hidden states of the chains, from which `partial_fit` goes on.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if the columns had names.

    Examples
    --------
    >>> from harmonium.sklearn import BernoulliRBM
    >>> X = [[0, 0, 1, 1], [1, 1, 0, 0]]
    >>> BernoulliRBM(n_components=3, random_state=0).fit_transform(X).shape
    (2, 3)
    """

    components_: Floats
    intercept_visible_: Floats
    intercept_hidden_: Floats
    h_samples_: Floats

    _means: NDArray[np.float32] | None = None  # of every unit on the data, for centring
    _trainer: OnlineTrainer | None = None  # only spares `partial_fit` the time to build one

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.n_iter = n_iter
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Array, y: object = None) -> Self:
        """Train from new weights, for ``n_iter`` passes over an array or a sparse matrix."""
        self._check_settings()
        rows = LenientRows(X := self._validated(X, reset=True))
        random = check_random_state(self.random_state)
        for name in *_PARAMETERS, "h_samples_", "_means", "_trainer":
            self.__dict__.pop(name, None)
        trainer = self._started(rows, X.dtype, random)
        alarm = Alarm(
            trainer, TrainingData(_some(rows, CHUNK_CELLS // rows.width)), trainer.settings, 0
        )
        steps = -(-len(rows) // self.batch_size)
        if self.verbose:
            self._run_aloud(trainer, rows, steps)
        else:
            trainer.run(self.n_iter * steps)
        self._adopt(trainer)
        try:
            alarm.check()
        except DivergenceError as error:  # a search over rates should get a score for each
            warnings.warn(str(error), ReliabilityWarning, stacklevel=2)
        return self

    def partial_fit(self, X: Array, y: object = None) -> Self:
        """Go on for one pass over ``X``, with a step for every ``batch_size`` rows."""
        self._check_settings()
        rows = LenientRows(self._validated(X, reset=not hasattr(self, "components_")))
        trainer = self._trainer = self._started(rows, np.float64, self._stream())
        trainer.run(-(-len(rows) // self.batch_size))
        self._adopt(trainer)
        return self

    def transform(self, X: Array) -> Floats:
        """Return P(h = 1 | v) for each row, with shape (n_samples, n_components)."""
        check_is_fitted(self)
        field: Floats = self._validated(X) @ np.asarray(self.components_).T
        field += self.intercept_hidden_
        expit(field, out=field)
        return field

    def gibbs(self, v: Array) -> NDArray[np.bool_]:
        """Return the visible states after one Gibbs sweep from ``v``: one row, or several."""
        check_is_fitted(self)
        energy = self._energy()
        dense = check_array(v.toarray() if scipy.sparse.issparse(v) else v, ensure_2d=False)
        if dense.shape[-1] != energy.sizes[0]:
            raise ValueError(
                f"v has {dense.shape[-1]} features, but the model has {energy.sizes[0]}."
            )
        start = torch.from_numpy(np.array(dense, np.float64, ndmin=2))
        chains = TorchChains(energy, [start, torch.zeros(len(start), energy.sizes[1])], None, None)
        chains.sweep(1, torch.Generator().manual_seed(seed_from(self._stream())))
        return chains.states[0].bool().numpy().reshape(dense.shape)

    def score_samples(self, X: Array) -> Floats:
        """Return the pseudo-log-likelihood of each row, Σᵢ log p(vᵢ | the rest), in nats.

        scikit-learn estimates the same sum from one random term. Here every term counts, so a
        row's score does not depend on its position. It is not a log-likelihood.
        """
        check_is_fitted(self)
        X = self._validated(X)
        scores = _pseudo_likelihoods(self._energy(), LenientRows(X))
        return scores.astype(np.result_type(X.dtype, np.asarray(self.components_).dtype))

    @classmethod
    def from_sklearn(cls, estimator: neural_network.BernoulliRBM) -> Self:
        """Return a copy of scikit-learn's estimator, with its settings and any fitted state."""
        if not isinstance(estimator, neural_network.BernoulliRBM):
            raise TypeError(
                f"estimator must be a sklearn.neural_network.BernoulliRBM, not {type(estimator)}."
            )
        copy: Self = _copied(estimator, cls(**deepcopy(estimator.get_params())))
        return copy

    def to_sklearn(self) -> neural_network.BernoulliRBM:
        """Return a copy as scikit-learn's estimator, with the settings and any fitted state."""
        copy = _copied(self, neural_network.BernoulliRBM(**deepcopy(self.get_params())))
        if hasattr(self, "components_"):
            copy._n_features_out = self._n_features_out
        return copy

    def to_model(self) -> RBM:
        """Return a copy as an `harmonium.RBM`, for likelihoods, samples and the rest."""
        check_is_fitted(self)
        W, b, c = (np.asarray(getattr(self, name)) for name in _PARAMETERS)
        model = RBM.from_parameters(W=W.T, b=b, c=c)
        model.columns = getattr(self, "feature_names_in_", None)
        return model

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_trainer"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_settings(self) -> None:
        whole("n_components", self.n_components)
        real("learning_rate", self.learning_rate, positive=True)
        whole("batch_size", self.batch_size)
        whole("n_iter", self.n_iter, least=0)

    def _validated(self, X: Array, reset: bool = False) -> Array:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=_FLOATS)
        warn_of_range(X)
        return X

    def _stream(self) -> np.random.RandomState:
        if not hasattr(self, "random_state_"):
            self.random_state_: np.random.RandomState = check_random_state(self.random_state)
        return self.random_state_

    def _energy(self) -> Energy:
        """Return a copy of the attributes, in float64."""
        W, b, c = (torch.from_numpy(np.array(getattr(self, n), np.float64)) for n in _PARAMETERS)
        if W.shape != (*c.shape, *b.shape):
            raise ValueError(
                f"components_ has shape {tuple(W.shape)}, but intercept_hidden_ has "
                f"{tuple(c.shape)} and intercept_visible_ has {tuple(b.shape)}. Make them agree."
            )
        return Energy.of((Bernoulli(len(b)), Bernoulli(len(c))), (b, c), {(0, 1): W.T})

    def _initialise(self, mean: Tensor, rows: int, dtype: Any, random: Any) -> None:
        """Set the parameters that are not there yet, so that the model has the data's means."""
        if not hasattr(self, "components_"):
            shape = self.n_components, len(mean)
            self.components_ = random.normal(0, _FIRST_WEIGHTS, shape).astype(dtype, order="F")
        if not hasattr(self, "intercept_hidden_"):
            self.intercept_hidden_ = np.zeros(len(self.components_), dtype)
        if not hasattr(self, "intercept_visible_"):
            field = Bernoulli(len(mean)).field_for(mean, 1 / (rows + 1)).numpy()
            self.intercept_visible_ = (field - np.sum(self.components_, 0) / 2).astype(dtype)

    def _started(self, rows: Rows, dtype: Any, random: np.random.RandomState) -> OnlineTrainer:
        mean, data = rows.mean().clamp(0, 1), TrainingData(rows)
        self._initialise(mean, len(rows), dtype, random)
        energy, chains = self._energy(), int(self.batch_size)
        visible, hidden = energy.sizes
        if visible != rows.width:
            raise ValueError(f"X has {rows.width} features, but components_ has {visible}.")
        if self._means is None or len(self._means) != visible + hidden:
            moments = torch.cat([mean, energy.field(1, [mean]).sigmoid()])
        else:
            moments = torch.from_numpy(self._means.astype(np.float64))
            moments[:visible].lerp_(mean, 1 - _MEMORY ** (len(rows) / chains))
        h = getattr(self, "h_samples_", None)
        if h is None or np.shape(h)[1:] != (hidden,):
            h = random.random_sample((chains, hidden)) < moments[visible:].numpy()
        h = torch.from_numpy(np.resize(np.asarray(h, np.float32), (chains, hidden)))
        shape = Shape(visible, hidden, min(chains, len(rows)), chains, float(self.learning_rate))
        trainer = self._trainer
        if trainer is None or trainer.shape != shape:
            trainer = OnlineTrainer(shape)
        trainer.start(data, energy, moments, h, seed_from(random))
        return trainer

    def _run_aloud(self, trainer: OnlineTrainer, rows: Rows, steps: int) -> None:
        some = _some(rows, _REPORTED_ROWS)
        for number in range(1, self.n_iter + 1):
            began = time.monotonic()
            trainer.run(steps)
            seconds = time.monotonic() - began
            score = _pseudo_likelihoods(trainer.energy.to(torch.float64), some).mean()
            print(
                f"[{type(self).__name__}] Iteration {number}, pseudo-likelihood = {score:.2f}, "
                f"time = {seconds:.2f}s"
            )

    def _adopt(self, trainer: OnlineTrainer) -> None:
        dtype = np.result_type(np.asarray(self.components_).dtype, np.float32)
        kept = partial(np.array, dtype=dtype)
        self.components_ = kept(trainer.energy.weights[0, 1].numpy().T)
        self.intercept_visible_, self.intercept_hidden_ = (
            kept(bias.numpy()) for bias in trainer.energy.biases
        )
        self.h_samples_ = kept(trainer.hidden_draws().numpy())
        self._means = trainer.moments.numpy().copy()
