"""`hm.autofit` on the twenty density-estimation sets, beside the published results.

A stopped run goes on where it was. The test rows are read only with --test, and only then can the
figures be compared with the published ones. RAISE checks each AIS figure from the other side.
"""

import argparse
import time
from pathlib import Path

import datasets
import harmonium as hm

# Negative test log-likelihoods: ID-SPN (Rooshenas and Lowd 2014), and the lowest found among
# that paper, Peharz et al. (2019) and reports of hidden Chow-Liu trees.
PUBLISHED = {
    "nltcs": (6.02, 5.99), "msnbc": (6.04, 6.04), "kdd": (2.13, 2.07), "plants": (12.54, 12.32),
    "baudio": (39.79, 38.67), "jester": (52.86, 51.54), "bnetflix": (56.36, 54.73),
    "accidents": (26.98, 26.32), "tretail": (10.85, 10.81), "pumsb_star": (22.40, 21.72),
    "dna": (81.21, 79.06), "kosarek": (10.60, 10.59), "msweb": (9.73, 9.59),
    "book": (34.14, 33.19), "tmovie": (51.51, 47.43), "cwebkb": (151.84, 146.9),
    "cr52": (83.35, 81.33), "c20ng": (151.47, 146.9), "bbc": (248.93, 240.94),
    "ad": (19.00, 13.65),
}  # fmt: skip
AGREEMENT = 0.5  # nats
TEMPERATURES = 6000  # of RAISE, which errs low with few


def chosen(folder: Path, work: Path, name: str, effort: float) -> hm.RBM | hm.BM:
    path = work / f"{name}-effort-{effort:g}.safetensors"
    if not path.exists():
        X, valid = (datasets.twenty(folder, name, part) for part in ("train", "valid"))
        began = time.process_time()
        selection = hm.autofit(X, valid=valid, effort=effort, seed=0)
        print(
            f"\n{name}, {time.process_time() - began:.0f} processor seconds\n{selection}",
            flush=True,
        )
        hm.save(selection.model, path)
    return hm.load(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds twenty/")
    parser.add_argument("--work", type=Path, default=Path("runs"), help="for the models")
    parser.add_argument("--only", nargs="+", choices=PUBLISHED, default=PUBLISHED)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--test", action="store_true", help="score the test rows")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    models = {
        n: chosen(arguments.data, arguments.work, n, arguments.effort) for n in arguments.only
    }
    if not arguments.test:
        return
    print(f"\n{'':12}{'Harmonium':>10}{'RAISE':>10}{'ID-SPN':>10}{'best found':>12}")
    wins = [0, 0]
    for name, model in models.items():
        X = datasets.twenty(arguments.data, name, "test")
        first = hm.log_likelihood(model, X, seed=0)
        second = hm.log_likelihood(model, X, method="raise", temperatures=TEMPERATURES, seed=0)
        counts = first.reliable and abs(first.value - second.value) < AGREEMENT
        beaten = [counts and -first.value < theirs for theirs in PUBLISHED[name]]
        wins = [total + won for total, won in zip(wins, beaten, strict=True)]
        figures = "".join(f"{x:10.3f}" for x in (-first.value, -second.value, *PUBLISHED[name]))
        print(f"{name:12}{figures}{'' if counts else '  not confirmed'}", flush=True)
    print(
        f"Better than ID-SPN on {wins[0]}, and than the best found on {wins[1]}, of {len(models)}"
    )


if __name__ == "__main__":
    main()
