"""``harmonium predict``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.console import counted, error_of, naming, note, show
from harmonium._cli.options import option
from harmonium._cli.summary import listed


def predict(
    *,
    model: Annotated[Path, Argument(metavar="NETWORK", help="A file that finetune wrote.")],
    data: options.Data,
    output: options.TableOutput,
    probabilities: Annotated[
        bool, option("Write each class's probability, not the likeliest.", "--probabilities")
    ] = False,
    labels: Annotated[
        str | None, option("The right answers, to print the error.", metavar="COLUMN|FILE")
    ] = None,
    device: options.Device = "cpu",
    ignore: options.Ignore = None,
    reading: options.Reading,
) -> None:
    """Predict classes or quantities with a fine-tuned network."""
    import numpy as np
    import pandas as pd

    keeps_names = hm.check_output(output, model, data, labels).keeps_names
    network = hm.load(model, device=device)
    if not isinstance(network, hm.Predictor):
        raise ValueError(f"{model} has not been fine-tuned. Run `harmonium finetune` on it first.")
    classes: Any = network.classes
    if probabilities and classes is None:
        raise ValueError(f"{model} predicts a quantity, not a class. Leave out --probabilities.")
    rows = files.read(data, network, reading, labels=labels, ignore=ignore)
    X = rows.X
    with naming(X=data):
        answers = network.predict(X).reshape(X.shape[0], -1)
    error = None
    if labels:
        if answers.shape[1] > 1:
            raise ValueError("--labels needs a network that predicts one column.")
        _, y, known = rows.labelled("regression", like=classes)
        if classes is not None and (foreign := sorted({*y.tolist()} - {*classes.tolist()})):
            note(f"--labels has {listed(foreign)}, which the network does not know: counted wrong.")
        guess = answers[known, 0]
        score = np.sqrt(np.mean((guess - y) ** 2)) if classes is None else np.mean(guess != y)
        error = f"{error_of(score, classes is not None)}, on {counted(len(y), 'row')}"

    several = [f"prediction{j + 1}" for j in range(answers.shape[1])]
    names = network.target_columns or (several if len(several) > 1 else ["prediction"])
    if probabilities:
        answers, names = network.predict_proba(X), [f"p({label})" for label in classes]
    elif answers.dtype == object:
        answers = answers.astype(str)
    index = X.index if isinstance(X, pd.DataFrame) else None
    hm.write_table(pd.DataFrame(answers, index, names) if keeps_names else answers, output)
    show({"Error": error, "Written to": f"{output}: {counted(len(answers), 'row')}"})
