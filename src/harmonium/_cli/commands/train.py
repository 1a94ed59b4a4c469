"""``harmonium train``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import harmonium as hm
from harmonium._cli import files, options
from harmonium._cli.architecture import Architecture
from harmonium._cli.checkpoint import Checkpoint
from harmonium._cli.console import counted, in_flags, naming, outline, show, swap_rates
from harmonium._cli.method import Method, Optimiser
from harmonium._cli.options import chosen, count, file, option, refuse
from harmonium._cli.summary import training_facts


def train(
    *,
    data: options.Data,
    output: Annotated[Path, file("The model file to write.", "--output", "-o")],
    valid: Annotated[Path | None, file("Held-out rows. The best model on them is kept.")] = None,
    holdout: Annotated[
        float | None, option("Or hold out this share of DATA, such as 0.1.", metavar="SHARE")
    ] = None,
    group: Annotated[
        str | None,
        option("Hold out whole groups, such as one person's rows.", metavar="COLUMN|FILE"),
    ] = None,
    kind: Annotated[
        list[str] | None,
        option(
            "binary, spin, categorical, real or ignore: for one column, or for all. May be "
            "repeated. By default each is judged from the cells.",
            metavar="[COLUMN=]KIND",
        ),
    ] = None,
    weighting: options.Weighting,
    steps: Annotated[int | None, count("Updates, in each stage of a deep model.")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    progress: options.Progress = None,
    architecture: Architecture,
    learning: Method,
    optimiser: Optimiser,
    centering: Annotated[bool, option("Step on units minus their means.")] = True,
    resume: options.Resume = False,
    checkpoint: options.Checkpoint = None,
    checkpoint_every: Annotated[int | None, count("In steps. By default every minute.")] = None,
    alphabet: Annotated[
        Literal["protein", "dna", "rna"] | None,
        option("That of an alignment. By default it is judged from the letters."),
    ] = None,
    target: Annotated[
        str | None,
        option(
            "The sequence whose residues number the sites. By default the first.", metavar="NAME"
        ),
    ] = None,
    ignore: options.Ignore = None,
    reading: options.Reading,
) -> None:
    """Train a model on a table or an alignment."""
    stored, searches = architecture.stored, architecture.model == "auto"
    # The output may be the model in --from, as it is replaced whole and only at the end.
    saved = Checkpoint(checkpoint, output, data, valid, group, weighting.weights, architecture.mask)
    hm.check_output(saved.path, stored, holds="model")
    hm.RBM(1, 1, device=device)  # an absent device is refused before the table is read
    if stored:
        refuse("is settled by the model in --from", kind=kind, alphabet=alphabet)
    if valid:
        refuse("is for choosing held-out rows, which --valid gives", holdout=holdout, group=group)
    elif group and holdout is None and not searches:  # a search holds out its own rows
        holdout = 0.1
    method = learning.chosen()
    tuning = chosen(steps=steps, **vars(optimiser), checkpoint_every=checkpoint_every)
    switches = {"resume": resume, "pretrain": architecture.pretrain}
    if searches:
        shape = chosen(hidden=architecture.hidden, hidden_kind=architecture.hidden_kind)
        shape |= vars(learning) | ({"method": None} if learning.method == "pcd" else {})
        refuse("is chosen by --model auto", checkpoint=checkpoint, **shape, **tuning)
        switches["no_centering"] = not centering
        refuse("is not for --model auto", **{name: on or None for name, on in switches.items()})

    model: Any = stored and architecture.grown(stored)
    pairs = (flag.rpartition("=") for flag in kind or ())
    kinds = {column if sign else None: text.strip().lower() for column, sign, text in pairs}
    roles = chosen(kinds=kinds, ignore=ignore, groups=group, holdout=holdout, seed=seed)
    roles |= chosen(alphabet=alphabet, target=target, **vars(weighting))
    rows = files.read(data, model, reading, **roles, shared=True)
    model = model or architecture.new(rows.units, reading)
    if rows.sites:
        model.sites = rows.sites
    held_out = files.rows(valid, model, reading, shared=True) if valid else rows.valid
    settings = {"valid": held_out, "sample_weight": rows.weights, "seed": seed}
    settings |= {"progress": progress, "backend": backend, "device": device}
    show(rows.notes)
    print(in_flags(str(rows.units)), end="\n\n", flush=True)

    names = naming(X=data, valid=valid)
    if searches:
        settings |= chosen(effort=architecture.effort, groups=None if holdout else rows.groups)
        with names:
            _search(rows, output, settings)
        return
    with saved.kept(resume) as path, names:
        settings |= tuning | switches
        history = hm.fit(
            model, rows.X, method=method, checkpoint=path, centering=centering, **settings
        )
        if rows.sites:  # a checkpoint brings back the target that it had, or none
            model.sites = rows.sites
        hm.save(model, output)
    show(
        {
            "Model": f"{outline(model)}, on {counted(rows.X.shape[0], 'row')}",
            "Sequences": rows.identity
            and f"{rows.weights.sum():,.0f} effective, at identity {rows.identity}",
            "Held out": None if held_out is None else counted(held_out.shape[0], "row"),
            **training_facts(history, isinstance(model, hm.DBN) and len(model.rbms) > 1),
            "Swap rates": swap_rates(getattr(method, "sampler", None)),
            "Written to": output,
        }
    )


def _search(rows: "hm.Dataset", output: Path, settings: dict[str, Any]) -> None:
    selection = hm.autofit(rows.X, visible=rows.units, **settings)
    hm.save(selection.model, output)
    print(str(selection).rpartition("\n\n")[0], end="\n\n")  # the trials, without the score
    score = f"{selection.score}; it errs high, as these rows chose the model"
    show({"Model": outline(selection.model), "Validation": score, "Written to": output})
