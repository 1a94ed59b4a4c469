"""``harmonium finetune``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.checkpoint import Checkpoint
from harmonium._cli.console import counted, error_of, naming, note, show
from harmonium._cli.options import chosen, count, file, option, refuse
from harmonium._cli.summary import listed


def finetune(
    *,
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
    reading: options.Reading,
) -> None:
    """Train a classifier or regressor from a model's weights."""
    saved = Checkpoint(checkpoint, output, model, data, labels, valid, valid_labels)
    if not valid:
        refuse("needs --valid", valid_labels=valid_labels)
    elif not valid_labels and files.is_file(labels):
        raise ValueError("--labels is a file, so --valid needs its own. Give --valid-labels.")
    machine = files.load_model(model, device)

    def labelled(path: Path, source: str, flag: str, like: Any = None) -> tuple[Any, Any]:
        with naming(labels=flag):
            rows = files.read(path, machine, reading, labels=source, ignore=ignore)
            X, y, known = rows.labelled(task, like)
        if len(y) < len(known):
            note(f"{counted(len(known) - len(y), 'row')} without a value in {flag}: left out.")
        return X, y

    X, y = labelled(data, labels, "--labels")
    held_out = labelled(valid, valid_labels or labels, "--valid-labels", y) if valid else None
    settings = chosen(
        epochs=epochs,
        patience=patience,
        dropout=dropout,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        progress=progress,
    )
    with saved.kept(resume) as path, naming(X=data, valid0=valid, valid1=valid):
        network = hm.fine_tune(
            machine, X, y, valid=held_out, task=task, checkpoint=path, resume=resume, **settings
        )
        hm.save(network, output)
    history, classes = network.history, network.classes
    error = history.valid_error[history.best_epoch - 1] if history.valid_error else None
    job = (
        "regression"
        if classes is None
        else f"{len(classes):,} classes ({listed(classes.tolist())})"
    )
    show(
        {
            "Task": f"{job}, on {counted(len(y), 'row')}",
            "Kept": f"epoch {history.best_epoch:,} of {len(history.loss):,}",
            "Validation error": None if error is None else error_of(error, classes is not None),
            "Written to": output,
        }
    )
