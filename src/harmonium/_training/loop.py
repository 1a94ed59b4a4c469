"""The one training loop. A DBN or a pretrained DBM passes through it once for each stage."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from harmonium._backends.choice import resolved
from harmonium._errors import whole
from harmonium._files.container import Tensors, prefixed, under
from harmonium._files.model import fill, machine_tensors
from harmonium._models.dbn import Model
from harmonium._models.machine import Machine
from harmonium._progress import bar
from harmonium._training.checkpoint import Checkpoint, deferred_interrupt
from harmonium._training.feed import Feed
from harmonium._training.history import History
from harmonium._training.settings import Wishes
from harmonium._training.trainer import Tie, Trainer
from harmonium._training.watch import Alarm, Validator, latest_is_best

Callback = Callable[[Any, History], object]

_RECORDS = 20


def _copies(machine: Machine) -> Tensors:
    return {name: values.detach().clone() for name, values in machine_tensors(machine).items()}


class Course:
    """The stages of one call of `fit`, which share a seed, a checkpoint and callbacks.

    A resumed course is asked for the same stages again, and answers for the finished ones from
    its checkpoint.
    """

    def __init__(
        self,
        model: Model,
        feed: Feed,
        seed: int | None,
        checkpoint: Checkpoint,
        callbacks: Sequence[Callback],
        record_every: int | None,
        progress: bool | None,
    ) -> None:
        self._model, self._checkpoint, self._progress = model, checkpoint, progress
        self._callbacks = callbacks
        self._every = None if record_every is None else whole("record_every", record_every)
        self._seed = resolved(seed) >> 1
        self._identity: dict[str, Any] = {}
        if checkpoint.path is not None:
            self._identity = {"model": repr(model), **feed.fingerprint()}
            self._identity["seed"] = None if seed is None else int(seed)
        if checkpoint.notes:
            checkpoint.require_same(checkpoint.notes["identity"], self._identity)
            self._seed = checkpoint.notes["seed"]
        self._histories: list[History] = []
        self._finished: Tensors = {}

    def choice(self, name: str, value: Any) -> Any:
        """Return ``value`` or, on resuming, what it was at first; for what shapes the stages."""
        self._identity[name] = self._checkpoint.notes.get("identity", {}).get(name, value)
        return self._identity[name]

    def train(
        self,
        machine: Machine,
        feed: Feed,
        wishes: Wishes,
        label: str = "Training",
        tie: Tie | None = None,
    ) -> History:
        settings = wishes.settle(machine._energy(), len(feed.rows))
        stage, notes = len(self._histories), self._checkpoint.notes
        described = vars(settings) | {"method": repr(settings.method), "machine": repr(machine)}
        stored = notes.get("histories", [])
        history = History(**stored[stage]) if stage < len(stored) else History()
        if stage < len(stored):
            same = {k: v for k, v in described.items() if k not in {"steps", "backend"}}
            self._checkpoint.require_same(history.settings, same)
        if stage < len(stored) - 1:
            fill(machine, under(f"stage{stage}", self._checkpoint.tensors))
            machine._given = True
        else:
            seed = resolved(self._seed + stage) >> 1
            trainer = Trainer(machine, feed, settings, seed, tie)
            alarm, described["backend"] = Alarm(trainer, settings), trainer.backend
            validator = None if feed.valid is None else Validator(trainer, feed, settings, seed)
            best: Tensors = {}
            if stage < len(stored):
                self._checkpoint.require_same(history.settings, {"backend": trainer.backend})
                trainer.restore(under("trainer", self._checkpoint.tensors))
                best = under("best", self._checkpoint.tensors)
            history.settings, history.stages = described, list(self._histories)
            self._run(machine, trainer, alarm, validator, history, best, label)
        self._histories.append(history)
        self._finished |= prefixed(f"stage{stage}", machine_tensors(machine))
        return history

    def _run(
        self,
        machine: Machine,
        trainer: Trainer,
        alarm: Alarm,
        validator: Validator | None,
        history: History,
        best: Tensors,
        label: str,
    ) -> None:
        steps = history.settings["steps"]
        every = self._every or max(100, steps // _RECORDS)
        began = time.monotonic() - (history.seconds[-1] if history.seconds else 0)
        stop = trainer.step >= steps
        if trainer.step:
            machine._adopt(trainer.energy, trainer.moments)
        with (
            deferred_interrupt() as interrupted,
            bar(self._progress, label, steps, "steps", trainer.step) as shown,
        ):
            while not stop:
                trainer.advance()
                shown.update()
                stop = trainer.step >= steps or interrupted()
                record = trainer.step % every == 0 or trainer.step >= steps
                due = self._checkpoint.due(trainer.step)
                if not (record or due or stop):
                    continue
                loss = alarm.check()  # first, so that neither model nor checkpoint takes on a wreck
                machine._adopt(trainer.energy, trainer.moments)
                if record:
                    history.steps.append(trainer.step)
                    history.reconstruction.append(loss)
                    if validator is not None:
                        score = validator.score()
                        history.valid.append(score.value)
                        history.valid_stderr.append(score.stderr)
                        shown.set_postfix_str(f"validation {score.value:.3f}", refresh=False)
                        if latest_is_best(history):
                            best, history.best_step = _copies(machine), trainer.step
                    history.seconds.append(time.monotonic() - began)
                    answers = [callback(self._model, history) for callback in self._callbacks]
                    stop = stop or any(map(bool, answers))
                stop = stop or interrupted()
                if (due or stop) and self._checkpoint.path is not None:
                    self._save(trainer, history, best)
        if best:
            fill(machine, best)

    def _save(self, trainer: Trainer, history: History, best: Tensors) -> None:
        histories = [asdict(each) | {"stages": []} for each in [*self._histories, history]]
        notes = {"identity": self._identity, "seed": self._seed, "histories": histories}
        tensors = self._finished | prefixed("trainer", trainer.saved()) | prefixed("best", best)
        self._checkpoint.write(notes, tensors)
