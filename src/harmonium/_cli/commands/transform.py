"""``harmonium transform``."""

from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, naming, outline, show
from harmonium._cli.options import chosen, count, file, option


def transform(
    *,
    model: options.Model,
    data: options.Data,
    output: options.TableOutput,
    layer: Annotated[int | None, count("The hidden layer, from 1. By default the top one.")] = None,
    iterations: Annotated[int | None, count("The most passes.")] = None,
    damping: Annotated[
        float | None, option("The share of its old value that a mean keeps.")
    ] = None,
    bounds: Annotated[
        Path | None,
        file("Write each row's bound on log p(v) + log Z, pass by pass."),
    ] = None,
    device: options.Device = "cpu",
    reading: options.Reading,
) -> None:
    """Write each row's features: a hidden layer's means."""
    hm.check_output(output, model, data)
    if bounds:
        hm.check_output(bounds, model, data, output)
    machine = files.load_model(model, device)
    sizes = [units.n for units in machine.layers[1:]]
    if not sum(sizes):
        raise ValueError(f"{model} has no hidden units, and so no features. Train with --hidden.")
    layer = layer or len(sizes)
    if layer > len(sizes):
        raise ValueError(f"--layer must be at most {len(sizes)} for {outline(machine)}.")
    rows = files.read(data, machine, reading)
    settings = chosen(iterations=iterations, damping=damping)
    with naming(X=data):
        if settings or bounds:
            means, trace = hm.mean_field(machine, rows.X, **settings)
        else:
            means = hm.infer(machine, rows.X)
    if bounds:
        hm.write_table(rows.by_row(trace.T, [f"pass{i}" for i in range(len(trace))]), bounds)
    H = means[layer - 1]
    hm.write_table(rows.by_row(H, [f"h{j + 1}" for j in range(H.shape[1])]), output)
    show({"Written to": f"{output}: {counted(len(H), 'row')} of {counted(H.shape[1], 'feature')}"})
