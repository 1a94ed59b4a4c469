"""``harmonium train``."""

from pathlib import Path
from typing import Annotated, Any, Literal

import harmonium as hm
from harmonium._cli import options
from harmonium._cli.console import counted, in_flags, naming, outline, show, swap_rates
from harmonium._cli.options import chosen, count, file, option, refuse, sampler_for


def train(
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
    weights: options.Weights = None,
    steps: Annotated[int | None, count("Updates, in each stage of a deep model.")] = None,
    seed: options.Seed = None,
    backend: options.Backend = "auto",
    device: options.Device = "cpu",
    progress: options.Progress = None,
    model: Annotated[
        Literal["rbm", "bm", "dbm", "dbn", "auto"] | None,
        option("By default rbm. auto searches among RBMs and BMs, for some minutes."),
    ] = None,
    effort: Annotated[float | None, option("Multiplies the time of --model auto: 1.")] = None,
    hidden: Annotated[
        str | None,
        option(
            "Units in each hidden layer, as in 500,1000. By default twice the columns, from 16 to "
            "500; a deep model has two such layers, and a BM none.",
            metavar="SIZES",
        ),
    ] = None,
    hidden_kind: Annotated[
        str | None,
        option(
            "binary (the default), spin, real or categorical:STATES; or one for each layer.",
            metavar="KINDS",
        ),
    ] = None,
    visible_couplings: Annotated[
        bool | None, option("Whether a BM has R. By default it does.")
    ] = None,
    hidden_couplings: Annotated[
        bool | None, option("Whether a BM has S. By default it does.")
    ] = None,
    mask: Annotated[
        Path | None, file("A BM's graph: a square table, 1 where units are coupled.")
    ] = None,
    pretrain: Annotated[bool, option("Start a DBM from a stack of RBMs.", "--pretrain")] = False,
    stored: Annotated[Path | None, file("Go on training a stored model.", "--from")] = None,
    add_layers: Annotated[
        str | None,
        option(
            "Put layers on the RBM or DBN in --from, and train only those.",
            "--add-layer",
            metavar="SIZES",
        ),
    ] = None,
    method: Annotated[
        Literal["pcd", "cd", "ratio-matching", "pseudo-likelihood"],
        option("How the model learns."),
    ] = "pcd",
    k: Annotated[int | None, count("Sweeps in a step: 10 for pcd, 1 for cd.", "--k", "-k")] = None,
    chains: Annotated[int | None, count("The chains of pcd: 256.")] = None,
    sampler: Annotated[
        Literal["gibbs", "tempering"] | None, option("That of pcd. By default it suits the model.")
    ] = None,
    temperatures: Annotated[
        int | None, count("Temper with this many temperatures: 8.", least=2)
    ] = None,
    posterior: Annotated[
        Literal["mean-field", "gibbs"] | None,
        option("How coupled hidden units are inferred: mean-field."),
    ] = None,
    iterations: Annotated[int | None, count("Passes or sweeps of that inference: 10.")] = None,
    batch_size: Annotated[int | None, count("Rows in a step: 256.")] = None,
    optimizer: Annotated[
        Literal["adam", "rmsprop", "sgd"] | None, option("By default adam.")
    ] = None,
    learning_rate: Annotated[float | None, option("By default it suits the model's size.")] = None,
    schedule: Annotated[
        Literal["cosine", "linear", "constant"] | None,
        option("How the learning rate falls: cosine."),
    ] = None,
    l1: Annotated[float | None, option("The penalty on the sum of |w|.")] = None,
    l2: Annotated[float | None, option("The penalty on the sum of w^2 / 2.")] = None,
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
    identity: options.Identity = None,
    sequence_weights: options.SequenceWeights = None,
    ignore: options.Ignore = None,
    header: options.Header = None,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Train a model on a table or an alignment."""
    from harmonium._cli import auto, columns, files, kinds, models, parts, shares, sites
    from harmonium._cli.run import Run
    from harmonium._data.sites import titled
    from harmonium._data.units_for import shared_units
    from harmonium._devices import device_for
    from harmonium._distributed.ranks import present

    # The output may be the model in --from, as it is replaced whole and only at the end.
    run = Run(output, checkpoint, resume, [data, valid, group, weights, mask])
    files.check_output(checkpoint or Path(f"{output}.checkpoint"), stored, table=False)
    device_for(device)  # an absent one is refused before the table is read
    graph = chosen(
        visible_couplings=visible_couplings, hidden_couplings=hidden_couplings, mask=mask
    )
    if stored:
        settled = chosen(model=model, hidden=hidden, kind=kind, alphabet=alphabet)
        refuse("is settled by the model in --from", **settled, **graph)
    else:
        refuse("needs a model in --from", add_layer=add_layers)
    if model != "bm":
        refuse("is for --model bm", **graph)
    if valid:
        refuse("is for choosing held-out rows, which --valid gives", holdout=holdout, group=group)
    identity = parts.identity_for(data, weights, sequence_weights, identity, alphabet, target)
    sizes = (
        models.sizes_in("--add-layer", add_layers)
        if stored
        else models.sizes_in("--hidden", hidden)
    )
    if not sizes and (stored or model == "bm"):
        refuse("needs new hidden units", hidden_kind=hidden_kind)
    objective = _method(method, k, chains, sampler, temperatures, posterior, iterations)
    tuning = chosen(steps=steps, batch_size=batch_size, learning_rate=learning_rate, l1=l1, l2=l2)
    tuning |= chosen(optimizer=optimizer, schedule=schedule, checkpoint_every=checkpoint_every)
    if model == "auto":
        shape = chosen(hidden=hidden, hidden_kind=hidden_kind, k=k, chains=chains, sampler=sampler)
        shape |= chosen(temperatures=temperatures, posterior=posterior, iterations=iterations)
        shape |= chosen(method=None if method == "pcd" else method)
        auto.check(resume, pretrain, centering, checkpoint=checkpoint, **shape, **tuning)
    else:
        refuse("is for --model auto", effort=effort)

    reader = files.Reader(header, encoding, sheet, decimal)
    machine = stored and models.grown(
        files.load_model(stored), kinds.hidden_layers(sizes, hidden_kind)
    )
    table, part = shares.read(reader, data, machine, alphabet)
    numbering = sites.of_training(table, data, target, machine)
    if numbering:
        ignore = [sites.column(name, numbering, "--ignore") for name in ignore or ()]
        kind = [sites.kind(flag, numbering) for flag in kind or ()]
    groups = columns.read(group, table, reader, "--group", data, part) if group else None
    sample_weight = parts.weights_in(weights, table, reader, data, part) if weights else None
    aside = {
        "--ignore": ignore or [],
        "--weights": columns.names(weights),
        "--group": columns.names(group),
    }
    if machine:
        table = columns.without(
            table, [x for names in aside.values() for x in names], machine, data
        )
        readings = kinds.listing(titled(machine.schema))
    else:
        asked = kinds.asked(kind or [], aside, table, data)
        if "ignore" in asked.values():
            table = columns.framed(table, "--ignore", data)
        with naming(X=data):
            units = shared_units(table, asked, part.ranks)
        if mask:
            graph["mask"] = models.graph_in(reader.table(mask), list(units.schema.names or ()))
        with naming(mask=mask):
            machine, readings = (
                models.new(model or "rbm", units, sizes, hidden_kind, graph),
                sites.listing(units, numbering),
            )
    facts = sites.facts(table, numbering)
    X, table = files.columns_for(machine, table, data), None
    held_out = shares.rows(reader, valid, machine)
    searches_groups = model == "auto" and holdout is None  # it then holds out its own rows
    if holdout is not None or (group and not searches_groups):
        with naming(X=data, groups="--group"):
            kept, held = parts.split(machine, X, part, holdout, groups, seed)
        X, held_out = parts.divided(X, part.own(kept), part.own(held))
        held_out = part.offered(held_out)
        sample_weight = None if sample_weight is None else sample_weight[kept]
    effective = None
    X = part.offered(X)
    if identity is not None:
        sample_weight = hm.sequence_weights(X, identity)
        effective = f"{sample_weight.sum():,.0f} effective, at identity {identity}"
    show(facts)
    print(in_flags(readings), end="\n\n", flush=True)

    shared = {"valid": held_out, "sample_weight": sample_weight, "seed": seed}
    shared |= {"progress": progress, "backend": backend, "device": device}
    names = naming(X=data, valid=valid, sample_weight="--weights", groups="--group")
    if model == "auto":
        shared |= chosen(effort=effort, groups=groups if searches_groups else None)
        with names:
            auto.search(X, output, visible=units, **shared)
        return
    with run.checkpointed() as saved, names:
        history = hm.fit(
            machine,
            X,
            method=objective,
            checkpoint=saved,
            resume=resume,
            centering=centering,
            pretrain=pretrain,
            **shared,
            **tuning,
        )
        if present().rank:
            return
        if numbering:  # a checkpoint brings back the target that it had, or none
            sites.renumber(machine, numbering.target)
        hm.save(machine, output)
    show(
        {
            "Model": f"{outline(machine)}, on {counted(X.shape[0], 'row')}",
            "Sequences": effective,
            "Held out": None if held_out is None else counted(held_out.shape[0], "row"),
            **_summary(history, isinstance(machine, hm.DBN) and len(machine.rbms) > 1),
            "Swap rates": swap_rates(getattr(objective, "sampler", None)),
            "Written to": output,
        }
    )


def _method(
    name: str,
    k: int | None,
    chains: int | None,
    sampler: str | None,
    temperatures: int | None,
    posterior: str | None,
    iterations: int | None,
) -> Any:
    local = chosen(k=k, posterior=posterior, iterations=iterations)
    if name == "pcd":
        given = local | chosen(chains=chains, sampler=sampler_for(sampler, temperatures))
        return hm.PCD(**given)
    refuse("is for --method pcd", chains=chains, sampler=sampler, temperatures=temperatures)
    if name == "cd":
        return hm.CD(**local)
    refuse("is for --method pcd or cd", **local)
    return hm.RatioMatching() if name == "ratio-matching" else hm.PseudoLikelihood()


def _summary(history: "hm.History", stacked: bool) -> dict[str, str]:
    stages = [*history.stages, history]
    steps = counted(sum(stage.steps[-1] for stage in stages), "step")
    seconds = sum(stage.seconds[-1] for stage in stages)
    where = f" over {len(stages)} stages" if history.stages else ""
    ranks = f", by {size} ranks" if (size := history.settings.get("ranks", 1)) > 1 else ""
    facts = {"Training": f"{steps}{where} in {seconds:.1f} s{ranks}"}
    if history.best_step is not None:
        score = history.valid[history.steps.index(history.best_step)]
        facts["Kept"] = f"step {history.best_step:,}{' of the last stage' * bool(where)}"
        # A DBN's score is that of its top RBM on hidden states, which says nothing of the rows.
        if not stacked:
            facts["Validation"] = f"{score:.3f} nats per row (rough: see harmonium evaluate)"
    return facts
