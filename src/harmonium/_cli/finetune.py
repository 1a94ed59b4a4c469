"""``harmonium finetune``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, error_of, naming, note, show
from harmonium._cli.options import chosen, count, file, option, refuse


def finetune(
    model: options.Model,
    data: options.Data,
    labels: Annotated[
        str, option("What to predict. Rows with no label are left out.", metavar="COLUMN|FILE")
    ],
    output: Annotated[Path, file("The network's file, for `harmonium predict`.", "--output", "-o")],
    task: Annotated[
        Literal["auto", "classification", "regression"], option("auto judges from the labels.")
    ] = "auto",
    valid: Annotated[
        Path | None, file("The rows that choose the epoch. By default a tenth of DATA.")
    ] = None,
    valid_labels: Annotated[
        str | None, option("Their labels. By default the same column.", metavar="COLUMN|FILE")
    ] = None,
    epochs: Annotated[int | None, count("Passes. By default they suit the data.")] = None,
    patience: Annotated[int | None, count("Stop after this many epochs that are worse.")] = None,
    dropout: Annotated[float | None, option("The share of hidden units left out.")] = None,
    batch_size: Annotated[int | None, count("Rows in a step: 128.")] = None,
    learning_rate: Annotated[float | None, option("By default it suits the model.")] = None,
    seed: options.Seed = None,
    device: options.Device = "cpu",
    progress: options.Progress = None,
    resume: options.Resume = False,
    checkpoint: options.Checkpoint = None,
    ignore: options.Ignore = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Train a classifier or regressor from a model's weights."""
    from harmonium._cli import columns, files, parts
    from harmonium._cli.run import Run
    from harmonium._data.table import some

    run = Run(output, checkpoint, resume, [model, data, labels, valid, valid_labels])
    if not valid:
        refuse("needs --valid", valid_labels=valid_labels)
    elif not (valid_labels or columns.names(labels)):
        raise ValueError("--labels is a file, so --valid needs its own. Give --valid-labels.")
    machine, reader = (
        files.load_model(model, device),
        files.Reader(header, encoding, sheet, decimal),
    )
    if any(columns.matches(name, list(machine.columns or ())) for name in columns.names(labels)):
        raise ValueError(
            f"--labels {labels} is one of the model's own columns, so the network would be given "
            f"the answer. Train the model with --ignore {labels}."
        )

    def read(path: Path, source: str, flag: str) -> tuple[Any, Any]:
        table = reader.table(path, machine)
        cells = columns.read(source, table, reader, flag, path)
        table = columns.without(table, [*(ignore or ()), *columns.names(source)], machine, path)
        return files.columns_for(machine, table, path), cells

    X, cells = read(data, labels, "--labels")
    words = columns.classes_in(cells) if columns.are_words(cells, task) else None

    def labelled(X: Any, cells: Any, flag: str) -> tuple[Any, Any]:
        y, known = columns.labels(cells, words, flag)
        if not known.any():
            raise ValueError(f"{flag} holds no labels. Give some rows one.")
        if known.all():
            return X, y
        note(f"{counted(len(known) - len(y), 'row')} without a value in {flag}: left out.")
        return parts.taken(X, known.nonzero()[0]), y

    X, y = labelled(X, cells, "--labels")
    held_out = None
    if valid:
        held_out = labelled(
            *read(valid, valid_labels or labels, "--valid-labels"), "--valid-labels"
        )
    settings = chosen(
        epochs=epochs,
        patience=patience,
        dropout=dropout,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        progress=progress,
    )
    with run.checkpointed() as saved, naming(X=data, y="--labels", valid0=valid, valid1=valid):
        network = hm.fine_tune(
            machine, X, y, valid=held_out, task=task, checkpoint=saved, resume=resume, **settings
        )
        hm.save(network, output)
    history, classes = network.history, network.classes
    error = history.valid_error[history.best_epoch - 1] if history.valid_error else None
    job = (
        "regression" if classes is None else f"{len(classes):,} classes ({some(classes.tolist())})"
    )
    show(
        {
            "Task": f"{job}, on {counted(len(y), 'row')}",
            "Kept": f"epoch {history.best_epoch:,} of {len(history.loss):,}",
            "Validation error": None if error is None else error_of(error, classes is not None),
            "Written to": output,
        }
    )
