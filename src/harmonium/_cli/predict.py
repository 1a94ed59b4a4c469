"""``harmonium predict``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, error_of, naming, note, show
from harmonium._cli.options import option


def predict(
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
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Predict classes or quantities with a fine-tuned network."""
    import numpy as np
    import pandas as pd

    from harmonium._cli import columns, files
    from harmonium._data.table import some
    from harmonium._io.tables import is_array

    files.check_output(output, model, data, labels)
    network = hm.load(model, device=device)
    if files.is_model(network):
        raise ValueError(f"{model} has not been fine-tuned. Run `harmonium finetune` on it first.")
    classes = network.classes
    if probabilities and classes is None:
        raise ValueError(f"{model} predicts a quantity, not a class. Leave out --probabilities.")
    reader = files.Reader(header, encoding, sheet, decimal)
    table = reader.table(data, network.network)
    right = columns.read(labels, table, reader, "--labels", data) if labels else None
    table = columns.without(table, [*(ignore or ()), *columns.names(labels)], network, data)
    X = files.columns_for(network, table, data)
    with naming(X=data):
        answers = network.predict(X).reshape(X.shape[0], -1)
    error = None
    if right is not None:
        words = classes.tolist() if classes is not None and classes.dtype.kind in "OU" else None
        y, known = columns.labels(right, words, "--labels")
        if not known.any() or answers.shape[1] > 1:
            raise ValueError("--labels needs some labels, and a network that predicts one column.")
        if classes is not None and (foreign := sorted({*y.tolist()} - {*classes.tolist()})):
            note(f"--labels has {some(foreign)}, which the network does not know: counted wrong.")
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
    hm.write_table(answers if is_array(output) else pd.DataFrame(answers, index, names), output)
    show({"Error": error, "Written to": f"{output}: {counted(len(answers), 'row')}"})
