"""Time Harmonium beside plain PyTorch and other libraries, on a Linux CPU.

Every library gets all the cores that this process may use; run it under taskset to give fewer.
A ratio is the rival's median time over Harmonium's, for the same work.
"""

import argparse
import platform
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch

import cases
import floor
import scaling
import shapes
import timing

CASES: dict[str, Callable[[Path, int], None]] = {
    "sample": cases.sample,
    "ais": cases.ais,
    "pcd1": cases.pcd1,
    "pcd25": cases.pcd25,
    "rows": scaling.rows,
    "sites": cases.sites,
    "dbm-sweeps": cases.dbm_sweeps,
    "dbm-step": cases.dbm_step,
    "shapes": shapes.shapes,
    "floor": floor.floor,
}
LIBRARIES = ("harmonium", "torch", "numba", "numpy", "scikit-learn", "rbms", "learnergy", "jax")


def main() -> None:
    """Run the chosen cases and print their tables."""
    arguments = _arguments()
    timing.use_all_cores()
    torch.manual_seed(0)
    installed = [found for name in LIBRARIES for found in metadata.distributions(name=name)]
    versions = {found.name: found.version for found in installed}
    print(timing.hardware())
    print(f"Python {platform.python_version()}", *map(" ".join, versions.items()), sep=", ")
    print(f"Timed rounds after one warm-up: {arguments.repeats}")
    for name in arguments.only:
        print(f"\n{name}: {CASES[name].__doc__}", flush=True)
        CASES[name](arguments.data, arguments.repeats)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, metavar="FOLDER", help="the folder that holds mnist/"
    )
    parser.add_argument(
        "--only", nargs="+", default=CASES, metavar="NAMES", help=f"any of {', '.join(CASES)}"
    )
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="timed rounds (3)")
    arguments = parser.parse_args()
    arguments.only = " ".join(arguments.only).replace(",", " ").split()
    for name in arguments.only:
        if name not in CASES:
            parser.error(f"--only got {name!r}; choose from {', '.join(CASES)}")
    if arguments.repeats < 1:
        parser.error(f"--repeats got {arguments.repeats}; give 1 or more")
    if not (arguments.data / "mnist").is_dir():
        parser.error(f"--data got {arguments.data}; give the folder that holds mnist/")
    return arguments


if __name__ == "__main__":
    main()
