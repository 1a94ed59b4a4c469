"""The sequence by whose residues the sites of an alignment are numbered."""

import re
from dataclasses import dataclass, fields
from typing import Any

from harmonium._data.alphabets import GAP

# Pfam's NAME/24-286, NCBI's NAME:c286-24, bedtools' NAME:23-286(-) and samtools' NAME:24-286/rc.
RANGE = re.compile(r"([/:])c?(\d{1,15})-(\d{1,15})(\([-+.]?\)|/rc)?$")
_UNLIKE = 0.1  # the share of residues that may differ, in a sequence that needs no aligning


@dataclass(frozen=True)
class TargetSequence:
    name: str
    aligned: str  # as in A3M: a capital or a gap for each column, and the dropped residues small
    start: int | None = 1  # the first residue's number; None if the header's range does not fit
    step: int = 1  # -1 on the reverse strand

    @classmethod
    def of(cls, title: str, aligned: str, stop: bool = False) -> "TargetSequence":
        """Number a record by the range in its title. With ``stop``, its last letter was a *."""
        name = (title.split() or [""])[0]
        if not (found := RANGE.search(name)):
            return cls(name, aligned)
        first, last, residues = int(found[2]), int(found[3]), len(aligned.replace(GAP, ""))
        if found[1] == ":" and last - first == residues:  # BED counts from 0
            first += 1
        if found[4] in ("(-)", "/rc") and first < last:
            first, last = last, first
        fits = abs(last - first) + 1 in (residues, residues - stop)
        return cls(name, aligned, first if fits else None, 1 if first <= last else -1)

    @property
    def residues(self) -> str:
        return self.aligned.replace(GAP, "").upper()

    @property
    def places(self) -> list[int]:
        """Where each column lies in ``aligned``."""
        return [place for place, sign in enumerate(self.aligned) if not sign.islower()]

    @property
    def numbers(self) -> list[int | None]:
        """The residue number of each sign in ``aligned``."""
        numbers: list[int | None] = []
        passed = 0
        for sign in self.aligned:
            known = sign != GAP and self.start is not None
            numbers.append((self.start or 0) + self.step * passed if known else None)
            passed += sign != GAP
        return numbers

    def threaded(self, residues: str) -> str | None:
        """Return the columns of the target, or of a close variant, from its bare residues."""
        own = self.residues
        if own and own in residues:
            residues = own
        if len(residues) != len(own):
            return None
        if sum(a != b for a, b in zip(own, residues, strict=True)) > max(1, _UNLIKE * len(own)):
            return None
        letters = iter(residues)
        signs = [GAP if sign == GAP else next(letters) for sign in self.aligned]
        return "".join(signs[place] for place in self.places)


def target_of(table: Any) -> TargetSequence | None:
    """Return the target that `read_alignment` left on a frame."""
    # It is a plain dict there, as pandas writes attrs to Parquet as JSON.
    target = getattr(table, "attrs", {}).get("target")
    if isinstance(target, dict) and {*target} == {f.name for f in fields(TargetSequence)}:
        return TargetSequence(**target)
    return None
