"""A number that says how far it can be trusted."""

import html
import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray

Kind = Literal["exact", "estimate", "bound", "estimated bound"]
_DOUBTED = "NOT RELIABLE"


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """A log partition function or a mean log-likelihood, in nats. ``float()`` gives the value.

    Attributes
    ----------
    value : float
    stderr : float
        The Monte Carlo standard error; 0 if nothing was sampled.
    kind : {"exact", "estimate", "bound", "estimated bound"}
        Bounds are lower bounds. An estimated one rests on sampling, and is not guaranteed.
    reliable : bool
        False if a check failed; a `ReliabilityWarning` said which.
    ess : float or None
        The effective sample size of the importance weights, if there were any.
    per_row : array or None
        The log-likelihood of each row; NaN for one that was left out.
    row_stderr : float or None
        The error that comes from the finite number of rows; NaN for a single row.
    left_out : int
        How many rows were not scored, for holding a label or a count that the model lacks.
    """

    value: float
    stderr: float = 0.0
    kind: Kind = "exact"
    reliable: bool = True
    ess: float | None = None
    per_row: Any = None
    row_stderr: float | None = None
    left_out: int = 0

    def _among(self, unread: NDArray[np.bool_]) -> Self:
        """Return this score of the readable rows, with a place for each one that is ``unread``."""
        if not unread.any():
            return self
        known = self.per_row
        full: Any = known.new_full if isinstance(known, torch.Tensor) else np.full
        per_row = full(unread.shape, math.nan)
        per_row[np.flatnonzero(~unread)] = known
        return replace(self, per_row=per_row, left_out=int(unread.sum()))

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def _parts(self) -> tuple[str, str]:
        """Return the figure with its error, and what there is to say of it."""
        digits, notes = 4, [str(self.kind)]
        if 0 < self.stderr < math.inf:
            digits = min(6, max(0, 1 - math.floor(math.log10(self.stderr))))
        error = f" ± {self.stderr:.{digits}f}" if self.stderr else ""
        if self.ess is not None:
            notes.append(f"effective sample size {self.ess:.0f}")
        if self.row_stderr is not None and math.isfinite(self.row_stderr):
            scored = len(self.per_row) - self.left_out
            notes.append(f"± {self.row_stderr:.2g} from the choice of {scored:,} rows")
        if self.left_out:
            rows = f"{self.left_out:,} of {len(self.per_row):,} rows"
            notes.append(f"{rows} left out for an unseen label or count")
        if not self.reliable:
            notes.append(_DOUBTED)
        unit = "nats" if self.per_row is None else "nats per row"
        return f"{self.value:.{digits}f}{error}", f"{unit} ({'; '.join(notes)})"

    def __str__(self) -> str:
        return " ".join(self._parts())

    def _repr_html_(self) -> str:
        figure, notes = map(html.escape, self._parts())
        return f"<b>{figure}</b> {notes.replace(_DOUBTED, f'<mark>{_DOUBTED}</mark>')}"

    def __repr__(self) -> str:
        return f"<Estimate {self}>"
