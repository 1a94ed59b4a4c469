"""How the commands sum up a run of training, and a list of classes."""

import harmonium as hm
from harmonium._cli.console import counted


def listed(labels: list[object], most: int = 6) -> str:
    rest = f" and {len(labels) - most:,} more" * (len(labels) > most)
    return ", ".join(f"{label!r:.40}" for label in labels[:most]) + rest


def training_facts(history: "hm.History", stacked: bool) -> dict[str, str]:
    stages = [*history.stages, history]
    steps = counted(sum(stage.steps[-1] for stage in stages), "step")
    seconds = sum(stage.seconds[-1] for stage in stages)
    where = f" over {len(stages)} stages" if history.stages else ""
    ranks = f", by {size} ranks" if (size := history.settings.get("ranks", 1)) > 1 else ""
    facts = {"Training": f"{steps}{where} in {seconds:.1f} s{ranks}"}
    if stumbles := [f"{step:,}" for stage in stages for step in stage.rollbacks]:
        when = f"step{'s' * (len(stumbles) > 1)} {' and '.join(stumbles)}"
        facts["Rolled back"] = f"at {when}, to go on at half the learning rate"
    if history.best_step is not None:
        score = history.valid[history.steps.index(history.best_step)]
        facts["Kept"] = f"step {history.best_step:,}{' of the last stage' * bool(where)}"
        # A DBN's score is that of its top RBM on hidden states, which says nothing of the rows.
        if not stacked:
            facts["Validation"] = f"{score:.3f} nats per row (rough: see harmonium evaluate)"
    return facts
