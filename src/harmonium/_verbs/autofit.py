"""``hm.autofit``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from harmonium._backends.choice import resolved
from harmonium._data.batches import checked_weights, in_proportion
from harmonium._data.rows import Array, Rows
from harmonium._data.split import groups_in, held_out
from harmonium._data.units_for import units_for
from harmonium._devices import Device, device_for, within_memory
from harmonium._distributed.ranks import alone
from harmonium._errors import DivergenceError, doubt, real, refusal, say
from harmonium._inference.estimate import Estimate
from harmonium._models.bm import BM
from harmonium._models.parameters import Layer
from harmonium._models.rbm import RBM
from harmonium._progress import bar
from harmonium._training.autofit.search import Search
from harmonium._training.autofit.trials import Trials
from harmonium._training.data import TrainingData, most_scored
from harmonium._training.history import History

_HELD_OUT, _MOST_HELD_OUT = 0.15, 20_000


@dataclass(frozen=True, eq=False)
class Selection:
    """What `autofit` chose, and what it tried.

    Attributes
    ----------
    model : RBM or BM
    score : Estimate
        Its log-likelihood on the validation rows. They chose it, so this errs high: report
        `log_likelihood` on other rows.
    history : History
        Its training, with the settings.
    trials : data frame
        A row for each model, in the order in which they were tried: its ``family``, ``hidden``
        units, ``penalty`` as a multiple of the default, ``learning_rate``, ``steps``, validation
        ``score`` and ``stderr``, and whether that is ``reliable`` and the model was ``chosen``.
    """

    model: RBM | BM
    score: Estimate
    history: History
    trials: pd.DataFrame

    def _table(self) -> str:
        forms = {"penalty": ".3g", "learning_rate": ".2g", "score": ".3f", "stderr": ".3f"}
        formatters: Any = {name: f"{{:{form}}}".format for name, form in forms.items()}
        table = self.trials.to_string(index=False, formatters=formatters)
        if "BM" not in {*self.trials["family"]}:
            table += "\nNo BM was tried. It needs a discrete column or, on wide rows, more effort."
        return table

    def __repr__(self) -> str:
        return f"{self._table()}\n\nOn the validation rows, the chosen model scores {self.score}."


@alone()
@within_memory()
def autofit(
    X: Array,
    *,
    valid: Array = None,
    groups: Array = None,
    seed: int | None = None,
    effort: float = 1.0,
    visible: Layer | None = None,
    sample_weight: Array = None,
    progress: bool | None = None,
    backend: str = "auto",
    device: Device = None,
) -> Selection:
    """Choose a model's family, size, penalties and training length by validation likelihood.

    It tries RBMs, and BMs with visible couplings: many briefly, and the best for longer.

    Parameters
    ----------
    X : rows
        As for `fit`.
    valid : like ``X``, optional
        By default 15% of ``X`` is held out and not trained on: up to 20,000 rows, or 1,000 if
        cells are missing.
    groups : a column's name, or one value for each row, optional
        The rows of a group are held out together. Such a column is not modelled.
    seed : int, optional
    effort : float
        The time is in proportion to it. At 1 that is about five minutes on two cores, or less.
    visible : units, optional
        By default ``units_for(X)``.
    sample_weight, progress, backend, device
        As for `fit`. The weights count in training and in the rows that are held out of ``X``.
        The model comes back on the CPU.

    Warns
    -----
    ReliabilityWarning
        If no model's likelihood passed its checks.
    """
    effort = real("effort", effort, positive=True)
    like = torch.zeros((), dtype=torch.float32, device=device_for(device))
    if valid is not None and groups is not None:
        raise refusal(
            say("{groups} is for choosing held-out rows, which {valid=:valid} gives."),
            "Leave it out.",
        )
    kinds = {groups: "ignore"} if isinstance(groups, str | int) else None
    column, groups = groups, groups_in(X, groups)
    plain = RBM(units_for(X, kinds=kinds) if visible is None else visible, 0)
    if kinds and visible is not None and str(column) in (plain.columns or [str(column)]):
        raise ValueError(
            f"groups names the column {column!r}, so visible must leave it out. "
            f"Give hm.units_for(X, kinds={kinds})."
        )
    rows = Rows(X, plain.schema, fractions=True, missing=True, learn=True)
    weights = checked_weights(sample_weight, rows)
    if valid is None:
        most = min(_MOST_HELD_OUT, most_scored(rows, plain.as_energy()))
        held = held_out(len(rows), min(_HELD_OUT, most / len(rows)), groups, seed)
        scored = np.flatnonzero(held)
        if weights is not None and weights[held].any():
            scored = scored[in_proportion(weights[held], len(scored))]
        rows, others = rows.only(np.flatnonzero(~held)), rows.only(scored)
        weights = None if weights is None else checked_weights(weights[~held], rows)
        rows.standardise()
        others.rescale(rows.schema)
    else:
        rows.standardise()
        others = Rows(valid, rows.schema, name="valid", fractions=True, missing=True)
    others, varies = others.readable(), others.leaves_a_constant

    with bar(progress, "Searching", 100, "%") as shown:
        trials = Trials(
            TrainingData(rows, weights, others), effort, resolved(seed) >> 1, backend, like, shown
        )
        search = Search(trials.run, trials.cost, effort, trials.independent, len(rows))
        search.trials(rows.width, trials.couplable)
        shown.update(100 - shown.n)
    if (best := trials.best) is None:
        remedy = say("Train one with {hm.fit} and a low {learning_rate}.")
        raise refusal("Every model diverged.", remedy, DivergenceError)
    if not best.score.reliable:
        problem = "No model's likelihood passed its checks, so the choice may be wrong."
        doubt(problem, say("Raise {effort}."), stacklevel=2)
    table = pd.DataFrame([line | {"chosen": x is best.trial} for x, line in trials.table.items()])
    score = replace(best.score, reliable=best.score.reliable and not varies)
    return Selection(best.model.cpu(), score, best.history, table)
