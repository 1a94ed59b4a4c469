"""Finding the blocks in data: groups of which one is on, and columns that nearly fix each other.

A model learns to forbid what lies between such patterns, and then no single flip can cross.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harmonium._models.blocks import Block, Blocks
from harmonium._units.base import Units

Index = NDArray[np.int64]

_WINDOW = 4096  # values of neighbouring columns that are compared with each other
_FEWEST = 3  # rows with a pattern: a rarer one is not worth a move, and could give a row away
_COVERED = 0.9  # the share of the rows that a block's patterns must hold
_ONE_ON = 0.85  # and of those in which an exclusive group must have a column on
_FIRST = 0.05  # and that of its commonest column, unless its columns lie side by side
_TIES = 0.95, 0.7  # the shares of a column's variance that another explains, for two sizes of block
_CROWD, _EXACT = 48, 0.999  # ties of one variable, beyond which only exact ones count
_MOST_PATTERNS = 64  # of a block of three variables or more


class _Variable(NamedTuple):
    units: Index
    codes: Index  # the pattern of each row, or -1 where a cell is missing

    @property
    def counts(self) -> Index:
        return np.bincount(self.codes + 1)[1:]

    @property
    def patterns(self) -> int:
        return int((self.counts >= _FEWEST).sum())

    @property
    def is_usable(self) -> bool:
        counts = self.counts
        return self.patterns > 1 and counts[counts >= _FEWEST].sum() >= _COVERED * counts.sum()


def _numbered(values: NDArray[np.float64], seen: NDArray[np.bool_]) -> Index:
    codes = np.full(len(values), -1)
    codes[seen] = np.unique(values[seen], return_inverse=True)[1]
    return codes


def _joined(a: _Variable, b: _Variable) -> _Variable:
    seen, both = (a.codes >= 0) & (b.codes >= 0), a.codes * (b.codes.max() + 1.0) + b.codes
    return _Variable(np.union1d(a.units, b.units), _numbered(both, seen))


def _together(indicators: NDArray[np.bool_]) -> NDArray[np.float32]:
    x = torch.from_numpy(indicators).float()  # sums of ones are exact, in whatever order
    return (x @ x.T).numpy()


def _exclusive(columns: list[_Variable]) -> Iterator[list[int]]:
    """Yield groups of binary columns, of which most rows have one on, and none has two."""
    codes = np.array([column.codes for column in columns])
    both = _together(codes == 1)
    shares = (codes == 1).sum(1) / (codes >= 0).sum(1).clip(1)
    left = np.array([len(column.counts) == 2 for column in columns])
    # Groups mostly lie side by side. Else the commonest go first, as rare ones can miss by chance.
    for order, adjacent in (np.arange(len(left)), True), (np.argsort(-shares, stable=True), False):
        for place, first in enumerate(order if adjacent else order[shares[order] >= _FIRST]):
            group, rest = [first], order[place + 1 :][left[order[place + 1 :]]]
            while left[first] and len(rest) and shares[group].sum() < 1 - 1e-9:
                apart = both[group[-1], rest] == 0
                rest = rest[np.logical_and.accumulate(apart) if adjacent else apart]
                if shares[group].sum() + shares[rest].sum() < _ONE_ON:
                    break
                group, rest = [*group, *rest[:1]], rest[1:]
            if len(group) > 1 and shares[group].sum() >= _ONE_ON:
                left[group] = False
                yield group


def _grouped(columns: list[_Variable]) -> list[_Variable]:
    """Replace the columns of each exclusive group by one variable."""
    variables = dict(enumerate(columns))
    for first, *others in _exclusive(columns):
        for other in others:
            variables[first] = _joined(variables[first], variables.pop(other))
    return [variable for variable in variables.values() if variable.patterns > 1]


def _explained(variables: list[_Variable]) -> NDArray[np.float32]:
    """Return Goodman and Kruskal's τ for each pair, in its stronger direction, less chance."""
    sizes = np.array([len(variable.counts) for variable in variables])
    firsts = sizes.cumsum() - sizes
    each = zip(variables, sizes, strict=True)
    joint = _together(np.vstack([x.codes == np.arange(size)[:, None] for x, size in each]))
    margins = np.add.reduceat(joint, firsts, 1)  # of each value, where each variable is observed
    rows = np.add.reduceat(margins, firsts).clip(1)
    squares = np.add.reduceat(np.square(joint, out=joint), firsts, 1)
    left = rows - np.add.reduceat(squares / margins.clip(1), firsts)
    whole = rows - np.add.reduceat(margins**2, firsts).T / rows
    chance = rows / (rows - sizes[:, None] + 1).clip(1)
    tau = np.where(whole > _FEWEST - 1, 1 - chance * left / whole.clip(1), 0)
    strongest: NDArray[np.float32] = np.triu(np.maximum(tau, tau.T), 1)
    return strongest


def _tied(variables: list[_Variable]) -> Iterator[_Variable]:
    """Join variables from the strongest tie down, and yield the clusters at each of `_TIES`."""
    tau, clusters = _explained(variables), dict(enumerate(variables))
    owner, tried, paired = np.arange(len(variables)), set(), np.zeros(len(variables), bool)
    # Where so many are tied, they make a mode, of which no part could move alone.
    crowded = ((tau + tau.T) >= _TIES[-1]).sum(1) > _CROWD
    tau[(crowded[:, None] | crowded) & (tau < _EXACT)] = 0
    for least, most in zip(_TIES, (np.inf, *_TIES), strict=False):
        i, j = np.nonzero((tau >= least) & (tau < most))
        for pair in np.c_[i, j][np.argsort(-tau[i, j], stable=True)]:
            a, b = sorted(owner[pair].tolist())
            if a == b or (a, b) in tried:
                continue
            tried.add((a, b))
            both = _joined(clusters[a], clusters[b])
            allowed = max(_MOST_PATTERNS, clusters[a].patterns, clusters[b].patterns)
            if both.is_usable and both.patterns <= allowed:
                clusters[a], owner[owner == b] = both, a
                del clusters[b]
            elif not paired[pair].any():
                paired[pair] = True
                yield _joined(*(variables[k] for k in pair))
        # Single flips soon cross a loose tie between two columns.
        yield from (x for x in clusters.values() if least == _TIES[0] or len(x.units) > 2)


def _block(variable: _Variable, units: Units, v: NDArray[np.float32]) -> Block:
    slots, counts = np.flatnonzero(np.isin(units.slots.unit, variable.units)), variable.counts
    codes, rows = np.unique(variable.codes, return_index=True)
    kept = np.argsort(-counts, stable=True)[: variable.patterns]  # the kernels look in this order
    return slots, v[np.ix_(rows[codes >= 0][kept], slots)], counts[kept] / counts[kept].sum()


def blocks_in(v: Tensor, units: Units) -> Blocks | None:
    """Return the blocks of some rows, which may have gaps; None if there is none."""
    v = v.cpu()
    cells, gaps = units.values(v.nan_to_num()).T.numpy(), v[:, units.slots.firsts].isnan().T.numpy()
    each = (
        _Variable(np.array([unit]), _numbered(cells[unit], ~gaps[unit]))
        for unit in np.flatnonzero(~units.quantities)
    )
    columns = [column for column in each if column.patterns > 1]
    windows = np.cumsum([len(column.counts) for column in columns], dtype=int) // _WINDOW
    found: dict[bytes, _Variable] = {}
    for window in np.unique(windows):
        variables = _grouped([columns[i] for i in np.flatnonzero(windows == window)])
        for variable in [*variables, *_tied(variables)] if variables else []:
            if len(variable.units) > 1 and variable.is_usable:
                found[variable.units.tobytes()] = variable
    return Blocks.of([_block(x, units, v.numpy()) for x in found.values()]) if found else None
