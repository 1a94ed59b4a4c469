"""The one training loop. A DBN or a pretrained DBM passes through it once for each stage."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from harmonium._backends.choice import resolved
from harmonium._errors import whole
from harmonium._files.container import Tensors, prefixed, under
from harmonium._files.model import fill, machine_tensors
from harmonium._models.dbn import Model
from harmonium._models.machine import Machine
from harmonium._progress import Bar, bar
from harmonium._ranks import alone
from harmonium._training.checkpoint import Checkpoint, assign, deferred_interrupt, plain, revived
from harmonium._training.feed import Feed
from harmonium._training.history import History
from harmonium._training.settings import Settings, Wishes
from harmonium._training.trainer import Tie, Trainer
from harmonium._training.watch import FIRST_CHECK, Alarm, Validator, doubts, latest_is_best

Callback = Callable[[Any, History], object]

_RECORDS = 20


@dataclass
class _Stage:
    """One machine's turn in the loop."""

    machine: Machine
    settings: Settings
    history: History
    usual_loss: float | None = None  # by which the alarm judges
    best: Tensors = field(default_factory=dict)  # by the validation rows

    def notes(self) -> dict[str, Any]:
        return {
            "layers": [units.n for units in self.machine.layers],
            "settings": {name: plain(value) for name, value in vars(self.settings).items()},
            "history": vars(self.history) | {"stages": []},
            "usual_loss": self.usual_loss,
        }

    def keep_best(self) -> None:
        if self.best:
            fill(self.machine, self.best)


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
        self._callbacks, notes = callbacks, checkpoint.notes
        self._ranks = feed.rows.ranks
        seed = self._ranks.first(seed)
        self._seed = notes.get("seed", self._ranks.first(resolved(seed) >> 1))
        identity: dict[str, Any] = {}
        if checkpoint.path is not None:
            identity |= feed.fingerprint()
        if seed is not None:
            identity["seed"] = int(seed)
        if record_every is not None:
            identity["record_every"] = whole("record_every", record_every)
        self._identity = {"seed": None, "record_every": None} | notes.get("identity", identity)
        checkpoint.require_same(self._identity, identity)
        self._chosen: set[str] = set(notes.get("chosen", ()))  # the settings that the user gave
        self._stored: list[dict[str, Any]] = notes.get("stages", [])
        self._stages: list[_Stage] = []
        self.doubts: list[str] = []
        self._before: Model | None = deepcopy(model)  # until training has something to show
        if notes:
            checkpoint.restore_model()

    def choice(self, name: str, value: Any) -> Any:
        """Return ``value`` or, on resuming, what it was at first; for what shapes the stages."""
        return self._identity.setdefault(name, value)

    def train(
        self,
        machine: Machine,
        feed: Feed,
        wishes: Wishes,
        label: str = "Training",
        tie: Tie | None = None,
    ) -> History:
        """Run the next stage. A course that fails before its first record changes nothing."""
        number = len(self._stages)
        try:
            stage = self._next_stage(machine, feed, wishes)
            stage.history.stages = [earlier.history for earlier in self._stages]
            self._stages.append(stage)
            if number < len(self._stored) - 1:
                fill(machine, under(f"stage{number}", self._checkpoint.tensors))
                machine._given = True
            else:
                self._run(number, feed, label, tie)
        except BaseException:
            if self._before is not None:
                assign(self._model, self._before)
            raise
        return stage.history

    def _next_stage(self, machine: Machine, feed: Feed, wishes: Wishes) -> _Stage:
        """Settings that are left out come from the checkpoint, since defaults change with time."""
        number, given = len(self._stages), {k for k, v in vars(wishes).items() if v is not None}
        stored = self._stored[: number + 1][-1] if self._stored else {"settings": {}}
        before = {name: revived(value) for name, value in stored["settings"].items()}
        wishes = replace(wishes, **{name: before[name] for name in self._chosen - given})
        self._chosen |= given
        settings = wishes.settle(machine._energy(), len(feed.rows))
        if number >= len(self._stored):
            return _Stage(machine, settings, History())
        # The backend is compared later, when "auto" has been resolved.
        fixed = [name for name in before if name in given - {"steps", "backend"}]
        self._checkpoint.require_same(before, {name: getattr(settings, name) for name in fixed})
        self._checkpoint.require_same(stored, {"layers": [units.n for units in machine.layers]})
        settings = replace(settings, **{k: v for k, v in before.items() if k not in given})
        return _Stage(machine, settings, History(**stored["history"]), stored["usual_loss"])

    def _run(self, number: int, feed: Feed, label: str, tie: Tie | None) -> None:
        stage, seed = self._stages[number], resolved(self._seed + number) >> 1
        settings, history, steps = stage.settings, stage.history, stage.settings.steps
        ranks, device = self._ranks, stage.machine._biases[0].device.type
        ranks.require_same("hm.fit", stage.notes()["settings"] | {"the device": device})
        trainer = Trainer(stage.machine, feed, settings, seed, tie)
        alarm = Alarm(trainer, feed, settings, seed)
        validator = None if feed.valid is None else Validator(trainer, feed, settings, seed)
        stage.usual_loss = alarm.usual = stage.usual_loss or ranks.first(alarm.usual)
        ran = {"backend": trainer.backend, "device": device, "ranks": ranks.size}
        earlier = history.settings
        history.settings = vars(settings) | {"method": repr(settings.method)} | ran
        if number < len(self._stored):
            if earlier.get("device", "cpu") == device:  # or else the backend has to change
                self._checkpoint.require_same(earlier, {"backend": trainer.backend})
            trainer.restore(under("trainer", self._checkpoint.tensors))
            stage.best = under("best", self._checkpoint.tensors)
            if trainer.step:
                self._adopt(stage, trainer)
                stage.keep_best()
        elif number:  # or else a stage that a callback has ended would be resumed
            self._save(trainer)

        every = self._identity["record_every"] or max(100, -(-steps // _RECORDS))
        began = time.monotonic() - (history.seconds[-1] if history.seconds else 0)
        stop = trainer.step >= steps
        ranks.meet()
        with (
            deferred_interrupt() as interrupted,
            bar(self._progress, label, steps, "steps", trainer.step) as shown,
        ):
            while not stop:
                step = trainer.step
                pauses = steps, every, self._checkpoint.every, FIRST_CHECK * (step < FIRST_CHECK)
                most = min(pause - step % pause for pause in pauses if pause)
                with ranks.stepping():
                    stop, due = trainer.advance(
                        lambda: (interrupted(), self._checkpoint.is_stale()), most
                    )
                shown.update(trainer.step - step)
                stop = stop or trainer.step >= steps
                record = trainer.step % every == 0 or trainer.step >= steps
                due = due or self._checkpoint.falls_on(trainer.step)
                if not (record or due or stop or trainer.step == FIRST_CHECK):
                    continue
                loss = alarm.check()  # first, so that neither model nor checkpoint takes on a wreck
                self._adopt(stage, trainer)
                if record:
                    if validator is not None:
                        _validate(stage, validator, trainer.step, shown)
                    history.steps.append(trainer.step)
                    history.reconstruction.append(loss)
                    history.seconds.append(time.monotonic() - began)
                    with alone():
                        answers = [callback(self._model, history) for callback in self._callbacks]
                    stop = stop or any(map(bool, answers))
                stage.keep_best()
                wishes, presses = zip(*ranks.gathered((stop, interrupted())), strict=True)
                stop = any(wishes + presses)
                if due or stop:
                    self._save(trainer)
                if any(presses):
                    raise KeyboardInterrupt
        if trainer.step >= FIRST_CHECK:  # a shorter run need not have learnt anything
            self.doubts += doubts(stage.machine, feed, settings, seed)

    def _adopt(self, stage: _Stage, trainer: Trainer) -> None:
        stage.machine._adopt(trainer.energy, trainer.moments)
        trainer.report()
        self._before = None

    def _save(self, trainer: Trainer) -> None:
        if self._checkpoint.path is None:
            return
        notes = {"identity": self._identity, "seed": self._seed, "chosen": sorted(self._chosen)}
        tensors = prefixed("trainer", trainer.saved()) | prefixed("best", self._stages[-1].best)
        for number, stage in enumerate(self._stages[:-1]):
            tensors |= prefixed(f"stage{number}", machine_tensors(stage.machine))
        self._checkpoint.write(notes | {"stages": [s.notes() for s in self._stages]}, tensors)
        self._ranks.meet()


def _validate(stage: _Stage, validator: Validator, step: int, shown: Bar) -> None:
    score, history = validator.score(), stage.history
    history.valid.append(score.value)
    history.valid_stderr.append(score.stderr)
    shown.set_postfix_str(f"validation {score.value:.3f}", refresh=False)
    if latest_is_best(history):
        history.best_step = step
        stage.best = {k: x.detach().clone() for k, x in machine_tensors(stage.machine).items()}
