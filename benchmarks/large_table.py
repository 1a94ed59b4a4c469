"""Peak memory of `harmonium train` on a million rows of 100 mixed columns, from Parquet.

A quarter each of the columns are real, whole, yes/no and categorical text; one cell in a hundred
is missing, and there is an identifier besides.
Options that this script does not know, such as --steps or --holdout, go to the command.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

GROUP = 100_000  # rows that are made at a time
REGIONS = np.array(["north", "south", "east", "west", "overseas"])


def rows(start: int, n: int, all_real: bool) -> pa.Table:
    """Return rows whose columns depend on eight hidden causes."""
    random = np.random.default_rng(start)
    causes = random.choice([-1.0, 1.0], (n, 8))
    columns = {"id": pa.array(np.arange(start, start + n))}
    for j, weights in enumerate(np.random.default_rng(0).normal(0, 0.5, (100, 8))):
        x = causes @ weights + random.normal(size=n)
        name, cells = [
            ("level", x),
            ("count", np.rint(100 + 15 * x).astype(np.int64)),
            ("answer", np.where(x > 0, "yes", "no")),
            ("region", REGIONS[np.digitize(x, [-1.5, -0.5, 0.5, 1.5])]),
        ][0 if all_real else j % 4]
        columns[f"{name}_{j}"] = pa.array(cells, mask=random.random(n) < 0.01)
    return pa.table(columns)


def write(path: Path, n: int, all_real: bool) -> None:
    with pq.ParquetWriter(path, rows(0, 1, all_real).schema) as writer:
        for start in range(0, n, GROUP):
            writer.write_table(rows(start, min(GROUP, n - start), all_real))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--all-real", action="store_true", help="100 columns of float64")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        data, model = Path(folder, "table.parquet"), Path(folder, "model.safetensors")
        # A child's peak starts from its parent's, so the table is made in another process.
        maker = multiprocessing.Process(target=write, args=(data, options.rows, options.all_real))
        maker.start()
        maker.join()
        command = ["train", str(data), "-o", str(model), "--seed", "0", *flags]
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, "-m", "harmonium", *command]) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("Training failed.")
        seconds, size = time.perf_counter() - start, data.stat().st_size
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"\n{options.rows:,} rows, {size / 1e6:.0f} MB: peak {peak / 1e9:.2f} GB, {seconds:.0f} s"
    )


if __name__ == "__main__":
    main()
