"""Plain PCD-1 on small batches, for a Bernoulli RBM whose state its caller keeps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harmonium._models.energy import Energy
from harmonium._models.rbm import RBM
from harmonium._training.data import TrainingData
from harmonium._training.methods.pcd import PCD
from harmonium._training.settings import Settings
from harmonium._training.trainer import Trainer


class Shape(NamedTuple):
    """All that an `OnlineTrainer` keeps from one run to the next."""

    visible: int
    hidden: int
    batch_size: int  # no more than the rows of a run
    chains: int
    learning_rate: float


class OnlineTrainer(Trainer):
    """A trainer that is quick to start again on other rows.

    It takes steps of centred SGD at a constant rate, with no penalty.
    """

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.settings = Settings(
            method=PCD(k=1, chains=shape.chains),
            steps=1,
            batch_size=shape.batch_size,
            optimizer="sgd",
            learning_rate=shape.learning_rate,
            schedule="constant",
            l1=0.0,
            l2=0.0,
            centering=True,
            backend="auto",
            momentum=0.0,
        )
        model = RBM(shape.visible, shape.hidden)
        blank = np.zeros((shape.batch_size, shape.visible))  # `start` replaces all that comes of it
        super().__init__(model, TrainingData(model.encode(blank)), self.settings, 0, None)

    def start(
        self, data: TrainingData, energy: Energy, moments: Tensor, h: Tensor, seed: int
    ) -> None:
        """Begin a run from these parameters, means and hidden states, whatever came before."""
        self.step, self._data, self._seed = 0, data, seed
        self._generator.manual_seed(seed)
        own = self.energy
        self._batches = data.batches(self.shape.batch_size, seed, own.like)
        targets = *own.biases, own.weights[0, 1], self.moments
        values = *energy.biases, energy.weights[0, 1], moments
        for target, value in zip(targets, values, strict=True):
            target.numpy()[:] = value.numpy()  # PyTorch would wake its threads
        for memory in self._optimiser.tensors().values():
            memory.numpy()[:] = 0
        self._engine.reload()
        v = own.layers[0].sample(own.field(0, [h, h.to(own.like)]), self._generator)
        self._objective.restore({"layer0": v, "layer1": h, "steps": torch.tensor(0)})

    def hidden_draws(self) -> Tensor:
        """Draw the chains' hidden states, which are means after a step."""
        return torch.bernoulli(
            self._objective.saved().by_chain["layer1"], generator=self._generator
        )

    def run(self, steps: int) -> None:
        end = self.step + steps
        while self.step < end:
            self.advance(most=end - self.step)
