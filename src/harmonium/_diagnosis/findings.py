"""When each check of `diagnose` counts as a fault, and the words for it."""

import math
from collections.abc import Iterator

from torch import Tensor

from harmonium._data.schema import Schema
from harmonium._data.sites import sites_of
from harmonium._diagnosis.comparison import Differences, Features
from harmonium._diagnosis.copies import Copies
from harmonium._diagnosis.diagnosis import Finding
from harmonium._errors import say
from harmonium._sampling.base import Sampler
from harmonium._sampling.mixing import R_HAT_LIMIT, Mixing

_MANY_STUCK = 0.05  # of a layer
_LARGE_GAP = 0.1  # of the entropy of independent columns


def of_mixing(mixing: Mixing, sampler: Sampler | None) -> Iterator[Finding]:
    if mixing.mixed:
        return
    name = "Gibbs sampling"
    remedy = say("Sample and diagnose with {sampler=hm.ParallelTempering()}")
    if sampler is not None and sampler.replicas() > 1:
        name, remedy = sampler.title, say("Use more {temperatures} and more {sweeps}")
    evidence = f"chains from different starts still disagree (split R-hat {mixing.r_hat:.3g})"
    if mixing.r_hat < R_HAT_LIMIT:
        evidence = "too few replicas have crossed the ladder"
        if sampler is None:
            evidence = "the states that the model carries do not make up for that"
    yield Finding(
        "mixing",
        f"{name} does not mix: after {mixing.sweeps:,} sweeps, {evidence}. Samples may show the "
        "modes in the wrong shares.",
        remedy + say(", or train with a larger {l2:l2 penalty}."),
    )


class Moments:
    """Puts differences in the user's names, labels and units."""

    def __init__(
        self, schema: Schema, features: Features, *, mixed: bool, filled: bool, hidden: bool
    ) -> None:
        self.schema, self._features, self._hidden = schema, features, hidden
        self._sites = sites_of(schema)
        self._train = "Train" if mixed else "Poor mixing may be the cause; if it is not, train"
        self._data = (
            "the data, with its missing cells drawn from the model" if filled else "the data"
        )
        self._counting = "" if schema.names else " (counting from 1)"

    def _name(self, feature: int) -> str:
        index, names = int(self._features.column[feature]), self.schema.names
        if self._sites:
            return self._sites.labels[index]
        return repr(names[index]) if names else str(index + 1)

    def _slots(self, found: Differences) -> tuple[int, ...]:
        return tuple(int(self._features.slots[feature]) for feature in found.worst)

    def _label(self, feature: int) -> str | None:
        """Return the label that a feature stands for, unless it is the cell's own value."""
        index, level = int(self._features.column[feature]), int(self._features.level[feature])
        labels = self.schema.columns[index].labels
        if labels is None and level < 0 and not self._features.shifted[feature]:
            return None
        return repr((labels or self.schema.units.sites[index].levels)[level])

    def _values(self, found: Differences, shift: float = 0.0, scale: float = 1.0) -> str:
        data, drawn = (value * scale + shift for value in found.values)
        size = max(abs(data), abs(drawn))
        # Enough digits to show the difference, and to write thousands in full.
        digits = max(3, min(15, 1 + int(math.log10(size / min(1, abs(data - drawn) / 10)))))
        return f"{drawn:,.{digits}g} against {data:,.{digits}g} in {self._data}"

    def _clearest(self, found: Differences, shifted: bool) -> str:
        (feature,) = found.worst
        column, label = self.schema.columns[self._features.column[feature]], self._label(feature)
        share = "" if label is None else f"the share of {label} in "
        values = self._values(found, column.shift * shifted, column.scale)
        where = f"{'site' if self._sites else 'column'} {self._name(feature)}{self._counting}"
        return f"The clearest is {share}{where}: {values}."

    def of_means(self, means: Differences, totals: Differences) -> Iterator[Finding]:
        if means.wrong:
            problem = f"mean in {means.wrong:,} of {means.tested:,} columns. "
            problem += self._clearest(means, shifted=True)
        elif totals.wrong:
            problem = f"number of ones in a row: {self._values(totals)}."
        else:
            return
        how = say("with {hm.PCD} and a larger {k} or with tempering.")
        remedy = f"{self._train} for more steps, " + how
        slots = self._slots(means) if means.wrong else ()
        yield Finding("means", f"Fresh samples have the wrong {problem}", remedy, slots)

    def of_spreads(self, spreads: Differences) -> Iterator[Finding]:
        if spreads.wrong:
            yield Finding(
                "spread",
                f"Fresh samples have the wrong standard deviation in {spreads.wrong:,} of "
                f"{spreads.tested:,} real columns. {self._clearest(spreads, shifted=False)}",
                f"{self._train} for more steps{' or with more hidden units' * self._hidden}, and "
                "take the logarithm of a column that has a long tail.",
            )

    def of_pairs(self, pairs: Differences, *, coupled: bool) -> Iterator[Finding]:
        if not pairs.wrong:
            return
        worst = " and ".join(
            self._name(feature) + (f" = {label}" if (label := self._label(feature)) else "")
            for feature in pairs.worst
        )
        yield Finding(
            "correlations",
            f"Fresh samples have the wrong correlation in {pairs.wrong:,} of {pairs.tested:,} "
            f"pairs of columns. The clearest is {worst}{self._counting}: {self._values(pairs)}.",
            f"{self._train} for more steps"
            + (", with more hidden units or" if self._hidden else " or with")
            + " a smaller penalty"
            + ("." if coupled else say(", or with visible couplings ({hm.BM}).")),
            self._slots(pairs),
        )


def of_stuck(dead: list[Tensor], saturated: list[Tensor]) -> Iterator[Finding]:
    def many(layers: list[Tensor]) -> str:
        return " and ".join(
            f"{int(stuck.sum()):,} of the {len(stuck):,} units in hidden layer {layer}"
            for layer, stuck in enumerate(layers, 1)
            if stuck.any() and stuck.sum() >= _MANY_STUCK * len(stuck)
        )

    remedy = "Train a new model with centring and a lower learning rate, or use fewer units."
    if units := many(dead):
        yield Finding("dead", f"Dead units learn nothing: no row activates {units}.", remedy)
    if units := many(saturated):
        problem = f"Saturated units only act as biases: no row changes the state of {units}."
        yield Finding("saturated", problem, remedy)


def _restraints(hidden: bool) -> str:
    return say("a larger {l2:l2 penalty}{} or more rows", ", fewer hidden units" * hidden)


def of_overfitting(gap: float, stderr: float, entropy: float, hidden: bool) -> Iterator[Finding]:
    if gap > max(4 * stderr, _LARGE_GAP * entropy):
        remedy = say("Give {valid=} to {fit}, so that it keeps the best model, and try ")
        yield Finding(
            "overfitting",
            f"The model overfits: it scores its training rows {gap:.3g} nats higher than the "
            "validation rows.",
            remedy + _restraints(hidden) + ".",
        )


def of_copying(copies: Copies, hidden: bool) -> Iterator[Finding]:
    if copies.excessive:
        yield Finding(
            "copying",
            f"The model copies its training rows: {copies.drawn:.0%} of fresh samples repeat one, "
            f"nearly or exactly, where {copies.natural:.0%} of held-out rows do.",
            "Unless the training rows are all that can occur, use "
            + _restraints(hidden)
            + ", and do not release these samples as synthetic data.",
        )
