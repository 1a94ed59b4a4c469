"""``hm.describe``."""

from dataclasses import asdict
from typing import Any

from harmonium._io import container
from harmonium._models.base import unpacked


def describe(path: container.FilePath) -> dict[str, Any]:
    """Return what a model file or a checkpoint holds, as plain values.

    Examples
    --------
    >>> import harmonium as hm, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hm.save(hm.RBM(6, hm.Spin(4)), f"{folder}/rbm")
    ...     facts = hm.describe(f"{folder}/rbm")
    >>> facts["model"], facts["layers"], facts["hidden_kinds"], facts["checkpoint"]
    ('RBM', [6, 4], ['spin'], False)
    """
    header, tensors = container.read(path)
    model = unpacked(header["model"], tensors)
    schema, classes = model.schema, getattr(model, "classes", None)
    network = "Regressor" if classes is None else "Classifier"
    found = model.machines[-1].equilibrium if model.machines else None
    blocks = model.machines[0].blocks if model.machines else None
    each = zip(schema.units.sites, model.labels, schema.columns, strict=True)
    return {
        "model": model.family if model.machines else network,
        "layers": [units.n for units in model.layers],
        "columns": model.columns,
        "sites": model.sites and model.sites.labels,
        "target": schema.target and asdict(schema.target),
        "kinds": [
            {"kind": site.name, **({"labels": labels} if labels else {"whole": column.whole})}
            for site, labels, column in each
        ],
        "hidden_kinds": [
            " and ".join(dict.fromkeys(str(block.name) for block in units.blocks))
            for units in model.layers[1:]
        ],
        "classes": None if classes is None else classes.tolist(),
        "modes": found and found.modes.shares.sort(descending=True).values.tolist(),
        "blocks": len(blocks.ends) - 1 if blocks else 0,
        "format": header["format"],
        "checkpoint": "training" in header,
    }
