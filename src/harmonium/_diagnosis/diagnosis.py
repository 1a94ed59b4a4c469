"""What `diagnose` reports."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from harmonium._errors import advice

Fault = Literal[
    "mixing", "means", "spread", "correlations", "dead", "saturated", "overfitting", "copying"
]


@dataclass(frozen=True)
class Finding:
    """A fault, in plain words, and what to do about it."""

    kind: Fault
    problem: str
    remedy: str
    # The visible slots that the problem names, so that a plot can mark the same ones.
    _slots: tuple[int, ...] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        return advice(self.problem, self.remedy)


@dataclass(frozen=True, kw_only=True, repr=False)
class Diagnosis:
    """How well a model fits and mixes. Print it for a report.

    Attributes
    ----------
    findings : list
        Each has a ``kind``, a ``problem`` and a ``remedy``. The kinds are "mixing", "means",
        "spread", "correlations", "dead", "saturated", "overfitting" and "copying".
    healthy : bool
        Whether there are no findings.
    verdict : str
    chains, sweeps : int
        How many fresh chains were compared with the data, and how long they ran.
    r_hat : float
        Split R-hat in the slowest direction; below 1.1 if the chains have mixed.
    autocorrelation_time : float
        In sweeps. It is too low if the chains have not mixed.
    mean_error, correlation_error : float
        The root mean square difference between the fresh chains and the data, over the visible
        units and over their pairs. Each category counts as a 0/1 column, and a real column's
        mean is in standard deviations.
    mean_noise, correlation_noise : float
        Roughly what a perfect model would show there, from so many chains and rows.
    dead, saturated : list of lists of int
        For each hidden layer, the units that are off for every row, and those that are on. A
        Gaussian unit is dead if no row moves it; a categorical one is saturated if it keeps to
        one state.
    gap, gap_stderr : float or None
        The mean log-likelihood of the training rows less that of ``valid``, and its standard error.
    copies, natural_copies : float or None
        The share of fresh chains that repeat a training row, nearly or exactly, and the share of
        held-out rows that do.
    """

    findings: list[Finding]
    chains: int
    sweeps: int
    r_hat: float
    autocorrelation_time: float
    mean_error: float
    mean_noise: float
    correlation_error: float
    correlation_noise: float
    dead: list[list[int]]
    saturated: list[list[int]]
    gap: float | None
    gap_stderr: float | None
    copies: float | None
    natural_copies: float | None

    @property
    def healthy(self) -> bool:
        return not self.findings

    @property
    def verdict(self) -> str:
        if self.healthy:
            return "No fault found."
        return f"Needs attention: {', '.join(finding.kind for finding in self.findings)}."

    def __repr__(self) -> str:
        noisy = "{:.3f} (noise {:.3f})".format
        gap = copies = "not judged without validation rows"
        if self.gap is not None:
            gap = (
                f"training rows score {self.gap:+.2f} ± {self.gap_stderr:.2f} nats over validation"
            )
        if self.copies is not None:
            copies = f"{self.copies:.1%} of fresh chains, {self.natural_copies:.1%} of real rows"
        dead, saturated = (sum(map(len, layers)) for layers in (self.dead, self.saturated))
        figures = {
            "Fresh chains": f"{self.chains:,}, after {self.sweeps:,} sweeps",
            "Split R-hat": f"{self.r_hat:.2f}",
            "Autocorrelation time": f"{self.autocorrelation_time:,.1f} sweeps",
            "Error in means": noisy(self.mean_error, self.mean_noise),
            "Error in correlations": noisy(self.correlation_error, self.correlation_noise),
            "Hidden units": f"{dead:,} dead, {saturated:,} saturated",
            "Overfitting": gap,
            "Near one training row": copies,
        }
        table = "\n".join(f"{label:<25}{value}" for label, value in figures.items())
        findings = (
            textwrap.fill(f"- {finding}", 80, subsequent_indent="  ", break_on_hyphens=False)
            for finding in self.findings
        )
        return "\n\n".join([self.verdict, table, *findings])
