"""``harmonium demo``."""

from pathlib import Path
from typing import Annotated

import harmonium as hm
from harmonium._cli.console import note, outline, show
from harmonium._cli.options import Device, count, option

_HIDDEN = 64
_SHOWN = 64  # pictures in each panel


def demo(
    out: Annotated[Path, option("The folder for the model and the picture.", metavar="DIR")] = Path(
        "harmonium-demo"
    ),
    steps: Annotated[int, count("Updates.")] = 3000,
    seed: Annotated[int, count("Decides the split, the model and the samples.", least=0)] = 0,
    device: Device = "cpu",
) -> None:
    """Train, score and sample an RBM on handwritten digits."""
    import numpy as np
    from matplotlib.figure import Figure

    from harmonium import plot

    model = hm.RBM(64, _HIDDEN, device=device)
    if out.exists() and not out.is_dir():
        raise NotADirectoryError(f"--out {out} is a file. Give a folder.")
    out.mkdir(parents=True, exist_ok=True)
    paths = [out / name for name in ("digits.safetensors", "digits.png", "train.csv", "test.csv")]
    for path in paths:
        hm.check_output(path, holds="anything")
    model_file, picture, train_file, test_file = paths

    test, valid, train = hm.digits(seed)
    note(f"Training on {len(train):,} digits. The first run also compiles the kernels.")
    hm.fit(model, train, valid=valid, steps=steps, seed=seed)
    hm.save(model, model_file)
    hm.write_table(train, train_file)
    hm.write_table(test, test_file)

    note("Scoring and sampling.")
    score = hm.log_likelihood(model, test, seed=seed)
    p = (train.sum(0) + 1) / (len(train) + 2)
    independent = np.where(test, np.log(p), np.log1p(-p)).sum(1).mean()
    figure = Figure(figsize=(12.6, 4.3), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    plot.samples(test[:_SHOWN], ax=left).set_title("Held-out data")
    samples = hm.sample(model, _SHOWN, seed=seed)
    plot.samples(samples, ax=middle).set_title("Samples from fresh chains")
    plot.filters(model, ax=right)
    figure.savefig(picture, dpi=110)
    show(
        {
            "Model": f"{outline(model)}, in {model_file}",
            "Held-out log-likelihood": score,
            "Independent pixels": f"{independent:.2f} nats per row (exact)",
            "Data, samples and filters": picture,
            "Try": f"harmonium evaluate {model_file} {test_file} --method raise",
        }
    )
