"""The one training loop. A DBN or a pretrained DBM passes through it once for each stage."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from harmonium._backends.choice import resolved
from harmonium._distributed.ranks import alone
from harmonium._errors import DivergenceError, whole
from harmonium._inference.estimate import Estimate
from harmonium._models.base import Model
from harmonium._models.machine import Machine
from harmonium._models.stored import Tensors, prefixed, under
from harmonium._progress import bar
from harmonium._registry import from_json, to_json
from harmonium._training import balance
from harmonium._training.checkpoint import Checkpoint, assign, deferred_interrupt
from harmonium._training.data import TrainingData
from harmonium._training.history import History
from harmonium._training.length import Length
from harmonium._training.monitor import FIRST_CHECK, Alarm, Validator, best_step, doubts
from harmonium._training.rollback import Rollback
from harmonium._training.settings import OPTIMISERS, Options, Settings
from harmonium._training.trainer import Tie, Trainer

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
    length: Length | None = None  # unless the user chose it

    def notes(self) -> dict[str, Any]:
        return {
            "layers": [units.n for units in self.machine.layers],
            "settings": {name: to_json(value) for name, value in vars(self.settings).items()},
            "history": vars(self.history) | {"stages": []},
            "usual_loss": self.usual_loss,
        }

    def record(self, step: int, loss: float, seconds: float, score: Estimate | None) -> None:
        history = self.history
        history.steps.append(step)
        history.reconstruction.append(loss)
        history.seconds.append(seconds)
        if score is not None:
            history.valid.append(score.value)
            history.valid_stderr.append(score.stderr)
            history.best_step = best_step(history)
            if history.best_step == step:
                self.note_best()

    def note_best(self) -> None:
        if self.history.best_step is not None:
            tensors = self.machine.tensors()
            self.best.update({name: x.detach().clone() for name, x in tensors.items()})

    def keep_best(self) -> None:
        if self.best:
            self.machine.fill(self.best)


class TrainingRun:
    """The stages of one call of `fit`, which share a seed, a checkpoint and callbacks.

    A resumed run is asked for the same stages again, and answers for the finished ones from
    its checkpoint.
    """

    def __init__(
        self,
        model: Model,
        data: TrainingData,
        seed: int | None,
        checkpoint: Checkpoint,
        callbacks: Sequence[Callback],
        record_every: int | None,
        progress: bool | None,
    ) -> None:
        self._model, self._checkpoint, self._progress = model, checkpoint, progress
        self._callbacks, notes = callbacks, checkpoint.notes
        self._ranks = data.rows.ranks
        seed = self._ranks.first(seed)
        self.seed = notes.get("seed", self._ranks.first(resolved(seed) >> 1))
        identity: dict[str, Any] = {}
        if checkpoint.path is not None:
            identity |= data.fingerprint()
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
        self._before, self._adopted = deepcopy(model), False
        # A stack that is trained again can only be judged as a whole, so its start is kept.
        self._restacks = len(model.machines) > 1 and not any(m.is_new for m in model.machines)
        self.start = under("start", checkpoint.tensors)
        if self._restacks and data.valid is not None and not notes:
            for number, machine in enumerate(self._before.machines):
                self.start |= prefixed(str(number), machine.tensors())
        if notes:
            checkpoint.restore_model()

    def choice(self, name: str, value: Any) -> Any:
        """Return ``value`` or, on resuming, what it was at first; for what shapes the stages."""
        return self._identity.setdefault(name, value)

    def with_steps(self, options: Options) -> Options:
        """Return the options with the number of steps that the run was last given, if any."""
        if options.steps is not None:
            self._identity["steps"] = whole("steps", options.steps)
        return replace(options, steps=self._identity.get("steps"))

    def train(
        self,
        machine: Machine,
        data: TrainingData,
        options: Options,
        label: str = "Training",
        tie: Tie | None = None,
        steps: int | None = None,
    ) -> History:
        """Run the next stage, for so many ``steps`` if they are not those of the options.

        A run that is stopped keeps what it has learnt, unless that is nothing yet or half of a
        stack. One that diverges keeps only what validation rows vouch for.
        """
        number = len(self._stages)
        try:
            stage = self._next_stage(machine, data, options, steps)
            stage.history.stages = [earlier.history for earlier in self._stages]
            self._stages.append(stage)
            if number < len(self._stored) - 1:
                machine.fill(under(f"stage{number}", self._checkpoint.tensors))
                machine.initialised = True
            else:
                self._run(
                    number,
                    data,
                    label,
                    tie,
                    adapts="steps" not in self._chosen and steps is None,
                )
        except BaseException as error:
            for begun in self._stages:
                begun.keep_best()
            vouched = machine is self._model and data.valid is not None
            wrecked = isinstance(error, DivergenceError) and not vouched
            if wrecked or self._restacks or not self._adopted:
                assign(self._model, self._before)
            raise
        return stage.history

    def _next_stage(
        self, machine: Machine, data: TrainingData, options: Options, steps: int | None
    ) -> _Stage:
        """Settings that are left out come from the checkpoint, since defaults change with time."""
        number, given = len(self._stages), {k for k, v in vars(options).items() if v is not None}
        stored = self._stored[: number + 1][-1] if self._stored else {"settings": {}}
        before = {name: from_json(value) for name, value in stored["settings"].items()}
        if before:  # format 1 did not store it
            before.setdefault("momentum", OPTIMISERS[before["optimizer"]][0])
        options = replace(options, **{name: before[name] for name in self._chosen - given})
        self._chosen |= given
        settings = options.settle(machine.as_energy(), len(data.rows))
        settings = replace(settings, steps=steps or settings.steps)
        if number >= len(self._stored):
            return _Stage(machine, settings, History())
        if options.method == before["method"]:  # format 1 stored it as it was given
            settings = replace(settings, method=before["method"])
        # The backend is compared later, when "auto" has been resolved.
        fixed = [name for name in before if name in given - {"steps", "backend"}]
        self._checkpoint.require_same(before, {name: getattr(settings, name) for name in fixed})
        self._checkpoint.require_same(stored, {"layers": [units.n for units in machine.layers]})
        settings = replace(settings, **{k: v for k, v in before.items() if k not in given})
        return _Stage(machine, settings, History(**stored["history"]), stored["usual_loss"])

    def _run(
        self, number: int, data: TrainingData, label: str, tie: Tie | None, adapts: bool
    ) -> None:
        stage, seed = self._stages[number], resolved(self.seed + number) >> 1
        settings, history, steps = stage.settings, stage.history, stage.settings.steps
        ranks, device = self._ranks, stage.machine.like.device.type
        ranks.require_same("hm.fit", stage.notes()["settings"] | {"the device": device})
        trainer = Trainer(stage.machine, data, settings, seed, tie)
        rollback = Rollback(trainer, history, stage.best)
        alarm = Alarm(trainer, data, settings, seed)
        validator = None if data.valid is None else Validator(trainer, data, seed)
        if adapts and Length.suits(data, settings.batch_size):
            stage.length = Length(trainer, data, seed, self._chosen)
        length, top = stage.length, stage.machine is self._model.machines[-1]
        stage.usual_loss = alarm.usual = stage.usual_loss or ranks.first(alarm.usual)
        ran = {"backend": trainer.backend, "device": device, "ranks": ranks.size}
        earlier = history.settings
        history.settings = vars(settings) | {"method": repr(settings.method)} | ran
        if number < len(self._stored):
            if earlier.get("device", "cpu") == device:  # or else the backend has to change
                self._checkpoint.require_same(earlier, {"backend": trainer.backend})
            rollback.restore(self._checkpoint.tensors)
            if length:
                length.restore(under("length", self._checkpoint.tensors))
            if trainer.step:
                self._adopt(stage, trainer)
                stage.keep_best()
            if top and trainer.step >= steps and history.best_step is None:
                trainer.settle(stage.machine)
        else:
            if validator is not None and not stage.machine.is_new:
                stage.record(
                    0, ranks.first(alarm.reconstruction()), 0.0, validator.score(stage.machine)
                )
            rollback.mark()
            if number:  # or else a stage that a callback has ended would be resumed
                self._save(rollback)

        began = time.monotonic() - (history.seconds[-1] if history.seconds else 0)
        stop = trainer.step >= steps
        ranks.meet()
        with (
            deferred_interrupt() as interrupted,
            bar(self._progress, label, steps, "steps", trainer.step) as shown,
        ):
            while not stop:
                step, steps = trainer.step, trainer.settings.steps
                stretch = max(FIRST_CHECK, -(-steps // _RECORDS))  # between two verdicts on the run
                every = self._identity["record_every"] or stretch
                first, look = FIRST_CHECK * (step < FIRST_CHECK), length and length.next_look
                pauses = steps, stretch, every, self._checkpoint.every, first, look
                most = min(pause - step % pause for pause in pauses if pause)
                with ranks.stepping():
                    stop, due = trainer.advance(
                        lambda: (interrupted(), self._checkpoint.is_stale()), most
                    )
                shown.update(trainer.step - step)
                step, ended = trainer.step, trainer.step >= steps
                verdict = ended or step % stretch == 0 or step in {FIRST_CHECK, look}
                record = ended or step % every == 0
                due = due or self._checkpoint.falls_on(step)
                if not (verdict or record or due or stop):
                    continue
                # First, so that neither model nor checkpoint takes on a wreck.
                loss = ranks.first(alarm.reconstruction())
                if not (alarm.bold or rollback.exhausted):
                    if verdict and (trainer.rejects() or alarm.stumbled(loss)):
                        rollback.retreat()
                        shown.update(trainer.step - step)
                        stop = False  # Ctrl-C stays raised
                        continue
                    if alarm.diverged(loss):  # left to the next verdict, which no clock moves
                        if stop:
                            raise KeyboardInterrupt
                        continue
                alarm.check(loss, len(history.rollbacks))
                if length and step == look:
                    length.look()
                    stage.settings, shown.total = trainer.settings, trainer.settings.steps
                    history.settings |= {
                        x: getattr(stage.settings, x) for x in ("steps", "l1", "l2")
                    }
                if top and step % stretch == 0 and not ended:
                    trainer.rebalance(
                        step // stretch, -((step - trainer.settings.steps) // stretch)
                    )
                self._adopt(stage, trainer)
                if top and ended:
                    trainer.settle(stage.machine)
                if record:
                    settled = stage.machine if ended else None
                    score = None if validator is None else validator.score(settled)
                    stage.record(step, loss, time.monotonic() - began, score)
                    if history.valid:
                        shown.set_postfix_str(f"validation {history.valid[-1]:.3f}", refresh=False)
                    with alone():
                        answers = [callback(self._model, history) for callback in self._callbacks]
                    stop = stop or ended or any(map(bool, answers))
                stage.keep_best()
                if verdict:
                    rollback.mark()
                stops, presses = zip(*ranks.gathered((stop, interrupted())), strict=True)
                stop = any(stops + presses)
                kept = step if history.best_step is None else history.best_step
                if top and any(stops) and not any(presses) and 0 < kept < steps:
                    trainer.settle(stage.machine)
                    stage.note_best()
                if due or stop:
                    self._save(rollback)
                if any(presses):
                    raise KeyboardInterrupt
        self.doubts += doubts(stage.machine, data, stage.settings, seed, trainer.step)
        self.doubts += balance.doubts(stage.machine.equilibrium)

    def _adopt(self, stage: _Stage, trainer: Trainer) -> None:
        stage.machine.adopt(trainer.energy, trainer.moments)
        trainer.publish()
        self._adopted = True

    def _save(self, rollback: Rollback) -> None:
        if self._checkpoint.path is None:
            return
        notes = {"identity": self._identity, "seed": self.seed, "chosen": sorted(self._chosen)}
        tensors = rollback.saved() | prefixed("start", self.start)
        if length := self._stages[-1].length:
            tensors |= prefixed("length", length.saved())
        for number, stage in enumerate(self._stages[:-1]):
            tensors |= prefixed(f"stage{number}", stage.machine.tensors())
        self._checkpoint.write(notes | {"stages": [s.notes() for s in self._stages]}, tensors)
        self._ranks.meet()
