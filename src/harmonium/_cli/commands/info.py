"""``harmonium info``."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import show, show_json
from harmonium._cli.options import file
from harmonium._cli.summary import listed


def info(
    model: options.Model,
    parameters: Annotated[Path | None, file("Write the parameters to this .npz file.")] = None,
    json: options.Json = False,
) -> None:
    """Describe a model file or a checkpoint."""
    if parameters:
        hm.check_output(parameters, model, holds="arrays")
    facts, loaded = hm.describe(model), hm.load(model)
    if isinstance(loaded, hm.Predictor):
        arrays = {name: x.detach().numpy() for name, x in loaded.network.named_parameters()}
    else:
        arrays = dict(_flattened(loaded.to_parameters()))
    if parameters:
        hm.write_table(arrays, parameters)
    facts["parameters"] = {name: array.shape for name, array in arrays.items()}
    facts["dtype"] = next(iter(arrays.values())).dtype.name
    if json:
        show_json(facts)
        return
    modes = facts["modes"] or []
    shapes = (f"{name} {'x'.join(map(str, array.shape))}" for name, array in arrays.items())
    show(
        {
            "Model": f"{facts['model']} {'-'.join(map(str, facts['layers']))}",
            "Hidden units": ", ".join(facts["hidden_kinds"]) or None,
            "Target": loaded.sites and loaded.sites.summary(),
            "Classes": facts["classes"] and listed(facts["classes"]),
            "Modes": listed([round(share, 3) for share in modes]) if len(modes) > 1 else None,
            "Blocks": facts["blocks"] or None,
            "Parameters": f"{', '.join(shapes)} ({facts['dtype']})",
            "File": f"{'checkpoint' if facts['checkpoint'] else 'model'}, format version "
            f"{facts['format']}, checksum correct",
        }
    )
    print(f"\n{loaded.visible_units}")


def _flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | list):
        if hasattr(value, "shape"):  # and not the kinds of the units
            yield name, value
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _flattened(item, f"{name}_{key}" if name else str(key))
