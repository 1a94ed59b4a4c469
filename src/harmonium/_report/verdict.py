"""The answer in a sentence."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from harmonium._diagnosis.diagnosis import Finding
from harmonium._report.likelihood import Score

_LEAST_GAIN = 0.001  # nats per row; less is rounding
_CONFIDENCE = 0.975  # two standard errors, given many rows
FAULTS = {
    "mixing": "Slow mixing",
    "means": "Wrong means",
    "spread": "Wrong spreads",
    "correlations": "Wrong correlations",
    "dead": "Dead units",
    "saturated": "Saturated units",
    "overfitting": "Overfitting",
    "copying": "Copied rows",
}


class Verdict(NamedTuple):
    grade: Literal["good", "open", "mixed", "poor"]
    headline: str
    reason: str


def verdict(score: Score, findings: Sequence[Finding], held_out: bool) -> Verdict:
    names = [FAULTS[finding.kind].lower() for finding in findings]
    faults = " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    diagnosis = f"The diagnosis finds {faults}." if faults else "The diagnosis finds no fault."
    if not score.model.reliable:
        reason = f"The estimate of the likelihood failed its own checks. {diagnosis}"
        return Verdict("mixed", "Cannot tell: the likelihood is not reliable", reason)
    if score.rows == 1:
        reason = "One row cannot show how far the score is owed to chance. Give more rows."
        return Verdict("mixed", "Cannot tell from one row", reason)

    def least(stderr: float) -> float:
        return max(_LEAST_GAIN, float(stdtrit(score.rows - 1, _CONFIDENCE)) * stderr)

    margin = least(score.gain_stderr)
    bound, rows = "bound" in score.model.kind, "held-out rows" if held_out else "these rows"
    rows = "its training rows" if score.trained else rows
    size = f"{abs(score.shown_gain):,.{score.digits}f} nats per row"
    if (
        score.gain > margin
        and score.dependence
        and score.dependence[0] <= least(score.dependence[1])
    ):
        reason = (
            f"On {rows} it beats independent columns by {size}, but it scores them no "
            f"better than it does with each column shuffled. {diagnosis}"
        )
        return Verdict(
            "mixed", "The model has learned each column, but no link between them", reason
        )
    if score.gain > margin:
        reason = f"On {rows} it beats independent columns by {size}"
        reason += f"{', going by a lower bound' * bound}. {diagnosis}"
        if findings:
            return Verdict("mixed", "The model has learned, but needs attention", reason)
        if score.trained:
            return Verdict("open", "The model fits its training rows well", reason)
        headline = "The model is good" if held_out else "The model fits these rows well"
        return Verdict("good", headline, reason)
    if bound:
        reason = (
            f"On {rows}, a lower bound on its likelihood does not clear independent columns. The "
            f"true value may be higher. {diagnosis}"
        )
        return Verdict("mixed", "The model is not shown to beat independent columns", reason)
    if score.gain < -margin:
        reason = f"On {rows} it scores {size} lower. {diagnosis}"
        return Verdict("poor", "The model is worse than independent columns", reason)
    reason = f"On {rows} the difference, {size}, is within its error. {diagnosis}"
    return Verdict("poor", "The model is not clearly better than independent columns", reason)
