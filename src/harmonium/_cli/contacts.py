"""``harmonium contacts``."""

from typing import Annotated

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, show
from harmonium._cli.options import count, option


def contacts(
    model: options.Model,
    output: options.TableOutput,
    separation: Annotated[int, count("List the pairs at least this many sites apart.")] = 5,
    gaps: Annotated[bool, option("Count the couplings of gaps too.", "--gaps")] = False,
) -> None:
    """Rank the pairs of sites of a Potts model by their contact score."""
    import numpy as np
    import pandas as pd

    from harmonium._cli import files
    from harmonium._files.tables import write_table

    files.check_output(output, model)
    scores = hm.contacts(files.load_model(model), gaps=gaps)
    if separation >= len(scores):
        raise ValueError(
            f"{model} has {counted(len(scores), 'site')}, so no two are {separation} apart. "
            "Lower --separation."
        )
    i, j = np.triu_indices(len(scores), separation)
    pairs = pd.DataFrame({"site_1": i + 1, "site_2": j + 1, "score": scores[i, j]})
    write_table(
        output, pairs.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    )
    show({"Written to": f"{output}: {counted(len(pairs), 'pair')}, the likeliest contacts first"})
