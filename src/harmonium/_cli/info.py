"""``harmonium info``."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import show, show_json
from harmonium._cli.options import file


def info(
    model: options.Model,
    parameters: Annotated[Path | None, file("Write the parameters to this .npz file.")] = None,
    json: options.Json = False,
) -> None:
    """Describe a model file or a checkpoint."""
    from harmonium._cli import files, kinds
    from harmonium._data.sites import sites_of, titled
    from harmonium._data.table import some
    from harmonium._io import container

    if parameters:
        files.check_archive(parameters, model)
    loaded, envelope = hm.load(model), container.read(model)[0]
    if files.is_model(loaded):
        kind, layers = type(loaded).__name__, loaded.layers
        arrays, classes = dict(_flattened(loaded.to_parameters())), None
    else:
        kind, layers = (
            "Regressor" if loaded.classes is None else "Classifier",
            loaded.network.layers,
        )
        arrays = {name: x.detach().numpy() for name, x in loaded.network.named_parameters()}
        classes = None if loaded.classes is None else loaded.classes.tolist()
    schema = (loaded if files.is_model(loaded) else loaded.network).schema
    if parameters:
        files.write_arrays(parameters, arrays)
    sites = sites_of(schema)
    facts = {
        "model": kind,
        "layers": [units.n for units in layers],
        "columns": loaded.columns,
        "sites": sites and sites.labels,
        "target": schema.target and asdict(schema.target),
        "kinds": kinds.of_columns(schema),
        "hidden_kinds": [kinds.of_layer(units) for units in layers[1:]],
        "classes": classes,
        "parameters": {name: array.shape for name, array in arrays.items()},
        "dtype": next(iter(arrays.values())).dtype.name,
        "format": envelope["format"],
        "checkpoint": "training" in envelope,
    }
    if json:
        show_json(facts)
        return
    shapes = (f"{name} {'x'.join(map(str, array.shape))}" for name, array in arrays.items())
    show(
        {
            "Model": f"{kind} {'-'.join(str(units.n) for units in layers)}",
            "Hidden units": ", ".join(facts["hidden_kinds"]) or None,
            "Target": sites and sites.summary(),
            "Classes": classes and some(classes),
            "Parameters": f"{', '.join(shapes)} ({facts['dtype']})",
            "File": f"{'checkpoint' if facts['checkpoint'] else 'model'}, format version "
            f"{facts['format']}, checksum correct",
        }
    )
    print(f"\n{kinds.listing(titled(schema))}")


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | list):
        if hasattr(value, "shape"):  # and not the kinds of the units
            yield name, value
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _flattened(item, f"{name}_{key}" if name else str(key))
