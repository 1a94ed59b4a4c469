"""Artificial haplotypes, against those of people it never saw.

The data are 805 SNPs of the 1000 Genomes Project, as selected by Yelmen et al. (2021). People are
split 60/20/20; the test people are scored only with --test, and otherwise the validation people.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans

import harmonium as hm
from clusters import drawn_by_commands

Haplotypes = NDArray[np.float32]


def parts(folder: Path) -> list[Haplotypes]:
    """Return the training, validation and test rows. A person's two rows stay together."""
    table = pd.read_csv(folder / "genomes" / "805_SNP_1000G_real.hapt.zip", sep=" ", header=None)
    table[1] = table[1].str.partition("_")[0]
    rest, test = hm.split(table, 0.2, groups=1, seed=0)
    train, valid = hm.split(rest, 0.25, groups=1, seed=0)
    return [np.array(part.iloc[:, 2:], np.float32, order="C") for part in (train, valid, test)]


def correlations(rows: Haplotypes) -> NDArray[np.float32]:
    """Return the correlation of each pair of SNPs, taken as zero where one never varies."""
    z = (rows - rows.mean(0)) / np.maximum(rows.std(0), 1e-6)
    return (z.T @ z / len(z))[np.triu_indices(rows.shape[1], 1)]


def agreement(rows: Haplotypes, held_out: Haplotypes) -> str:
    """Give Pearson's r between two sets' allele frequencies, and their pair correlations."""
    frequencies = np.corrcoef(rows.mean(0), held_out.mean(0))[0, 1]
    pairs = np.corrcoef(correlations(rows), correlations(held_out))[0, 1]
    return f"allele frequencies r = {frequencies:.4f}, pair correlations r = {pairs:.4f}"


def nearest(rows: Haplotypes, others: Haplotypes) -> NDArray[np.float32]:
    """Return the Hamming distance from each row to the nearest of the others."""
    return (rows @ (1 - others.T) + (1 - rows) @ others.T).min(1)


def cluster_shares(train: Haplotypes, *others: Haplotypes) -> list[NDArray[np.float64]]:
    """Return each set's shares of five clusters, which k-means finds in the training rows."""
    clusters = KMeans(5, n_init=10, random_state=0).fit(train)
    return [np.bincount(clusters.predict(x), minlength=5) / len(x) for x in (train, *others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds genomes/")
    parser.add_argument("--test", action="store_true", help="score the test people")
    parser.add_argument("--chains", type=int, default=10_000)
    arguments = parser.parse_args()
    train, valid, test = parts(arguments.data)
    held_out = test if arguments.test else valid

    fresh = drawn_by_commands(train, arguments.chains, seed=0)
    for label, shares in zip(("training", "fresh"), cluster_shares(train, fresh), strict=True):
        print(f"Cluster shares, {label:9}", shares.round(3))
    print(f"Against {len(held_out):,} {'test' if arguments.test else 'validation'} rows")
    print(f"  {len(fresh):,} fresh chains:  {agreement(fresh, held_out)}")
    print(f"  {len(train):,} training rows: {agreement(train, held_out)}")
    print("SNPs that differ from the nearest training row: least, 1st percentile, median")
    for label, rows in ("fresh chains", fresh), ("held-out rows", held_out):
        print(f"  {label:14}", *np.percentile(nearest(rows, train), [0, 1, 50]).round().astype(int))
    # A model that remembered its rows would lie nearer to them than to as many strangers.
    seen = hm.split(train, len(held_out) / len(train), seed=0)[1]
    nearer = np.mean(np.sign(nearest(fresh, held_out) - nearest(fresh, seen)) + 1) / 2
    print(f"Fresh chains nearer to training than to equally many held-out rows: {nearer:.1%}")


if __name__ == "__main__":
    main()
