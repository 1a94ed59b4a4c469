"""Other libraries, each through its own public calls and in float32.

A sampler here builds its model at once and returns the call to be timed. Each imports its library
itself, so that one that is missing can be skipped.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[np.float32]
Run = Callable[[], Any]


def sklearn_sampler(W: Array, b: Array, c: Array, start: Array, sweeps: int) -> Run:
    """Call ``BernoulliRBM.gibbs`` once a sweep."""
    from sklearn.neural_network import BernoulliRBM

    model = BernoulliRBM(len(c), random_state=0)
    model.components_, model.intercept_visible_, model.intercept_hidden_ = W.T, b, c

    def run() -> Array:
        v = start
        for _ in range(sweeps):
            v = model.gibbs(v).astype(np.float32)
        return v

    return run


def rbms_sampler(W: Array, b: Array, c: Array, start: Array, sweeps: int) -> Run:
    """Call ``BBRBM.sample_state`` once."""
    from rbms.bernoulli_bernoulli.classes import BBRBM

    model = BBRBM(torch.from_numpy(W), vbias=torch.from_numpy(b), hbias=torch.from_numpy(c))
    chains = model.init_chains(len(start), start_v=torch.from_numpy(start))
    return lambda: model.sample_state(chains, n_steps=sweeps)["visible"]


def learnergy_sampler(W: Array, b: Array, c: Array, start: Array, sweeps: int) -> Run:
    """Alternate the two conditionals of ``RBM``, with autograd off.

    Its ``gibbs_sampling`` does the same, but also divides every field by a temperature.
    """
    from learnergy.models.bernoulli import RBM

    model = RBM(len(b), len(c))
    model.W.data, model.a.data, model.b.data = map(torch.from_numpy, (W, b, c))

    def run() -> torch.Tensor:
        v = torch.from_numpy(start)
        with torch.inference_mode():
            for _ in range(sweeps):
                _, h = model.hidden_sampling(v)
                _, v = model.visible_sampling(h)
        return v

    return run


def jax_sampler(W: Array, b: Array, c: Array, start: Array, sweeps: int) -> Run:
    """Compile all the sweeps into one program, on the CPU."""
    import jax

    def draw(key: Any, field: Any) -> Any:
        return jax.random.bernoulli(key, jax.nn.sigmoid(field)).astype(field.dtype)

    @jax.jit
    def gibbs(W: Any, b: Any, c: Any, v: Any, key: Any) -> Any:
        def sweep(v: Any, keys: Any) -> tuple[Any, None]:
            return draw(keys[1], draw(keys[0], v @ W + c) @ W.T + b), None

        return jax.lax.scan(sweep, v, jax.random.split(key, (sweeps, 2)))[0]

    arguments = jax.device_put((W, b, c, start, jax.random.key(0)), jax.devices("cpu")[0])
    return lambda: gibbs(*arguments).block_until_ready()


def sklearn_pcd(X: Array, hidden: int, *, batch_size: int, epochs: int) -> dict[str, Array]:
    """Train a fresh ``BernoulliRBM``: PCD-1, with as many chains as a batch has rows."""
    from sklearn.neural_network import BernoulliRBM

    model = BernoulliRBM(hidden, batch_size=batch_size, n_iter=epochs, random_state=0).fit(X)
    return {"W": model.components_.T, "b": model.intercept_visible_, "c": model.intercept_hidden_}


SAMPLERS = {
    "scikit-learn": sklearn_sampler,
    "rbms": rbms_sampler,
    "learnergy": learnergy_sampler,
    "jax": jax_sampler,
}
