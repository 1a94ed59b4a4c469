"""``plot.learning_curve``."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harmonium._errors import one_of
from harmonium._models.predictor import Curve
from harmonium._training.history import History
from harmonium.plot._canvas import DATA, GUIDE, MODEL, axes, chart

_QUANTITIES = {
    "valid": "Validation log-likelihood (nats per row)",
    "reconstruction": "Reconstruction loss (nats per row)",
}


def _kept(ax: Axes, x: float, y: float, label: str) -> None:
    ax.scatter([x], [y], 90, facecolors="none", edgecolors="black", zorder=3, label=label)


def _fine_tuning(ax: Axes, curve: Curve) -> Axes:
    epochs = np.arange(1, len(curve.loss) + 1)
    ax.plot(epochs, curve.loss, ".-", color=DATA, label="Training")
    if curve.valid_loss:
        ax.plot(epochs, curve.valid_loss, ".-", color=MODEL, label="Validation")
        best = curve.best_epoch
        _kept(ax, best, curve.valid_loss[best - 1], f"Kept: epoch {best:,}")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.legend(frameon=False)
    return chart(ax, "Fine-tuning", "Epoch", "Loss")


def learning_curve(
    history: History | Curve, *, quantity: str = "auto", ax: Axes | None = None
) -> Axes:
    """Draw the course of training, and ring the step that was kept.

    The stages of a deep model follow one another. Each is scored on its own input, so their
    heights cannot be compared; ``history.stages[0]`` gives the first alone.

    Parameters
    ----------
    history : History
        What `harmonium.fit` returns, or the ``history`` of a fine-tuned `Predictor`.
    quantity : {"auto", "valid", "reconstruction"}
        For a history of `fit`. "valid" is the validation log-likelihood, in a band of two Monte
        Carlo errors. "auto" is that if there were validation rows. The reconstruction loss shows
        a run that diverges, but is no measure of a model's quality.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(history, History | Curve):
        raise TypeError(f"history must be what hm.fit returns, not {history!r:.60}.")
    one_of(
        "quantity", quantity, ("auto",) if isinstance(history, Curve) else ("auto", *_QUANTITIES)
    )
    if isinstance(history, Curve):
        return _fine_tuning(axes(ax, 6, 4), history)
    if quantity == "auto":
        quantity = "valid" if history.valid else "reconstruction"
    if not getattr(history, quantity):
        remedy = "Give valid= to fit." if history.steps else "Train for at least one step."
        raise ValueError(f"The history has no record of {quantity!r}. {remedy}")

    ax, stages, before = axes(ax, 6, 4), [*history.stages, history], 0
    for number, stage in enumerate(stages, 1):
        if values := getattr(stage, quantity):
            steps, y = before + np.array(stage.steps), np.array(values)
            label = f"Stage {number}" if history.stages else None
            colour = ax.plot(steps, y, ".-", label=label)[0].get_color()
            if quantity == "valid":
                error = 2 * np.array(stage.valid_stderr)
                ax.fill_between(steps, y - error, y + error, color=colour, alpha=0.2, linewidth=0)
            if stage.best_step is not None:
                label = "Kept" if history.stages else f"Kept: step {stage.best_step:,}"
                best = stage.steps.index(stage.best_step)
                _kept(ax, steps[best], y[best], label * (stage is history))
            if before:
                ax.axvline(before, color=GUIDE, linewidth=0.6, linestyle=":")
        before += max(stage.steps, default=0)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    return chart(ax, "Learning curve", "Step", _QUANTITIES[quantity])
