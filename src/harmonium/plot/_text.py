"""A user's names and labels, as text that Matplotlib draws and does not interpret."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, get_font

from harmonium._data.schema import Schema
from harmonium._data.sites import titled

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST = 24  # characters
_NUMBER = re.compile(r"-?\d{1,17}(\.\d{1,20})?(e[-+]\d+)?")


def legible(labels: Iterable[object], longest: int = _LONGEST) -> list[str]:
    """Return short labels of one line. A character that the fonts lack is given by its number."""
    families = matplotlib.rcParams["font.family"]
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    viewer_draws = matplotlib.rcParams["svg.fonttype"] == "none"

    def drawn(sign: str) -> str:
        known = viewer_draws or any(font.get_char_index(ord(sign)) for font in fonts)
        return sign if known and sign.isprintable() else sign.encode("unicode_escape").decode()

    texts = ["".join(map(drawn, " ".join(str(label).split()))) for label in labels]
    alike = defaultdict(list)
    for text in set(texts):
        alike[_shortened(text, longest)].append(text)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        short |= _told_apart(group, longest) if len(group) > 1 else {group[0]: cut}
    times = Counter(short.values())
    return [short[text] if times[short[text]] == 1 else text for text in texts]


def _shortened(text: str, longest: int) -> str:
    if len(text) <= longest or _NUMBER.fullmatch(text):
        return text
    end = longest // 3  # names often differ only there
    return f"{text[: longest - end - 1]}…{text[-end:]}"


def _shared_start(texts: list[str]) -> str:
    alike = takewhile(lambda signs: len({*signs}) == 1, zip(*texts, strict=False))
    return "".join(signs[0] for signs in alike)


def _told_apart(texts: list[str], longest: int) -> dict[str, str]:
    """Shorten texts that start and end alike to their start and the words in which they differ."""
    if max(map(len, texts)) <= 2 * longest:
        return {text: text for text in texts}
    head, same = longest // 3, _shared_start(texts)
    tail = _shared_start([text[len(same) :][::-1] for text in texts])[::-1]
    start = len(re.sub(r"[^\W_]{1,8}$", "", same))
    spare = len(re.sub(r"^[^\W_]{1,8}", "", tail))
    lead = f"{same[:head]}…" if start > head + 1 else same[:start]
    return {
        text: lead + _shortened(text[start : len(text) - spare], longest) + "…" * bool(spare)
        for text in texts
    }


def figures(values: Sequence[float], least: int) -> list[str]:
    """Write a column's numbers with enough digits to show its spread, and to tell them apart."""
    seen = {float(x) for x in values if math.isfinite(x)}
    size, spread = max(map(abs, seen), default=0), max(seen, default=0) - min(seen, default=0)
    digits = least if len(seen) > 1 else 7
    if 0 < spread < math.inf:
        digits = max(digits, math.ceil(math.log10(size / spread)) + 2)
    while digits < 15 and len({f"{x:.{digits}g}" for x in seen}) < len(seen):
        digits += 1
    digits = min(digits, 15)
    return [
        f"{x:.0f}" if abs(x) < 1e15 and (x % 1 == 0 or abs(x) >= 10**digits) else f"{x:.{digits}g}"
        for x in values
    ]


def column_names(schema: Schema) -> Sequence[str]:
    return titled(schema).names or [str(column + 1) for column in range(schema.units.n)]


def state_name(schema: Schema, slot: int) -> str:
    """Return the label of the state that a slot is highest in; nothing for a plain number."""
    slots = schema.units.slots
    labels, level = schema.columns[slots.unit[slot]].labels, int(slots.level[slot])
    if labels:
        return str(labels[level])
    return str(level) if level >= 0 else ""


def slot_names(schema: Schema, slots: Iterable[int]) -> list[str]:
    """Return the column and the state of each slot, `legible` beside all the others."""
    columns, names = legible(column_names(schema)), []
    for slot in slots:
        column, state = schema.units.slots.unit[slot], state_name(schema, slot)
        if labels := schema.columns[column].labels:
            state = legible(labels, 16)[schema.units.slots.level[slot]]
        names.append(f"{columns[column]} = {state}" if state else columns[column])
    return names
