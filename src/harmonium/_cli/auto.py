"""``harmonium train --model auto``."""

from pathlib import Path
from typing import Any

import harmonium as hm
from harmonium._cli.console import outline, show
from harmonium._cli.options import refuse
from harmonium._distributed.ranks import present


def check(resume: bool, pretrain: bool, centering: bool, **settings: object) -> None:
    """Refuse what a search would not heed."""
    refuse("is chosen by --model auto", **settings)
    switches = {"resume": resume, "pretrain": pretrain, "no_centering": not centering}
    refuse("is not for --model auto", **{name: on or None for name, on in switches.items()})
    if present().size > 1:
        raise ValueError("--model auto runs in one process. Start it without torchrun.")


def search(X: Any, output: Path, **settings: Any) -> None:
    selection = hm.autofit(X, **settings)
    hm.save(selection.model, output)
    print(selection._table(), end="\n\n")
    show(
        {
            "Model": outline(selection.model),
            "Validation": f"{selection.score}; it errs high, as these rows chose the model",
            "Written to": output,
        }
    )
