"""The demo's picture."""

from pathlib import Path

from matplotlib.figure import Figure

from harmonium import plot
from harmonium._data.rows import Array
from harmonium._io.atomic import replacing
from harmonium._models.base import Model


def write_sheet(path: Path, model: Model, data: Array, samples: Array) -> None:
    figure = Figure(figsize=(12.6, 4.3), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    plot.samples(data, ax=left).set_title("Held-out data")
    plot.samples(samples, ax=middle).set_title("Samples from fresh chains")
    plot.filters(model, ax=right)
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)
