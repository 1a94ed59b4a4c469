"""Taking back steps: the last good state of a run, and the way back to it."""

from bisect import bisect_right

from harmonium._models.stored import Tensors, prefixed, under
from harmonium._training.history import History
from harmonium._training.monitor import best_step
from harmonium._training.trainer import Trainer

_MOST = 6  # rollbacks in one stage


class Rollback:
    """Holds a run's last good state. What counts as good is for its caller to say.

    So that a resumed run equals an unbroken one, call `mark` and `retreat` only at steps that the
    run itself decides, never the clock; and on all ranks alike.
    """

    def __init__(self, trainer: Trainer, history: History, best: Tensors) -> None:
        self._trainer, self._history, self._best = trainer, history, best
        self._good: Tensors = {}

    @property
    def exhausted(self) -> bool:
        return len(self._history.rollbacks) >= _MOST

    def mark(self) -> None:
        """Accept the steps so far."""
        self._good = {}  # first, or two copies would be held at once
        self._good = {name: x.to("cpu", copy=True) for name, x in self._state().items()}

    def retreat(self) -> None:
        """Reject the steps since the last mark, with their records, and go on more slowly."""
        history = self._history
        history.rollbacks.append(self._trainer.step)
        self._load(self._good)
        kept = bisect_right(history.steps, self._trainer.step)
        for name in "steps", "seconds", "reconstruction", "valid", "valid_stderr":
            del getattr(history, name)[kept:]
        history.best_step = best_step(history)

    def saved(self) -> Tensors:
        moved = int(self._good["trainer/step"]) != self._trainer.step
        return self._state() | (prefixed("good", self._good) if moved else {})

    def restore(self, saved: Tensors) -> None:
        self._load(saved)
        self._good = under("good", saved)
        if not self._good:
            self.mark()

    def _state(self) -> Tensors:
        return prefixed("trainer", self._trainer.saved()) | prefixed("best", self._best)

    def _load(self, state: Tensors) -> None:
        self._trainer.restore(under("trainer", state))
        self._trainer.slow_down(len(self._history.rollbacks))
        self._best.clear()
        self._best.update(under("best", state))
