"""What a run of training recorded."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class History:
    """What `fit` recorded. The lists have one entry for each record.

    Attributes
    ----------
    steps : list of int
    seconds : list of float
        The time spent so far, over all resumed runs.
    reconstruction : list of float
        The cross-entropy of some training rows given their hidden means, in nats per row. It shows
        a run that diverges, but is no measure of a model's quality.
    valid, valid_stderr : list of float
        The log-likelihood of the validation rows in nats per row, and its Monte Carlo error; empty
        without such rows. Where it cannot be exact it is a short AIS run, which errs high: report
        `log_likelihood` instead. Where hidden units are coupled it is that of 256 of the rows or,
        for a method that uses mean field, the bound.
    best_step : int or None
        The step whose parameters were kept, if there were validation rows. A model that had
        parameters is scored at step 0 too, and is kept if training does not better it.
    rollbacks : list of int
        The steps at which the run stumbled, went back to its last good state, and slowed down.
    settings : dict
        The settings that were used, defaults included, and the backend that ran.
    stages : list of History
        The runs before this one: the lower RBMs of a DBN, or those that pretrained a DBM.
    """

    steps: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    reconstruction: list[float] = field(default_factory=list)
    valid: list[float] = field(default_factory=list)
    valid_stderr: list[float] = field(default_factory=list)
    best_step: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    stages: list["History"] = field(default_factory=list)
    rollbacks: list[int] = field(default_factory=list)

    def __repr__(self) -> str:
        parts = (
            [f"{self.steps[-1]:,} steps in {self.seconds[-1]:.1f} s"] if self.steps else ["empty"]
        )
        if self.best_step is not None:
            score = self.valid[self.steps.index(self.best_step)]
            parts.append(f"kept step {self.best_step:,}, validation {score:.3f} nats per row")
        if self.rollbacks:
            parts.append(f"slowed down {2 ** len(self.rollbacks)}-fold")
        if self.stages:
            parts.append(f"stage {len(self.stages) + 1}")
        return f"<History: {'; '.join(parts)}>"
