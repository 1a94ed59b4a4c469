"""A user's names and labels, as text that Matplotlib draws and does not interpret."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, get_font

from harmonium._data.schema import Schema

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST = 24  # characters


def legible(labels: Iterable[object], longest: int = _LONGEST) -> list[str]:
    """Return short labels of one line. A character that the fonts lack is given by its number."""
    families = matplotlib.rcParams["font.family"]
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    viewer_draws = matplotlib.rcParams["svg.fonttype"] == "none"

    def drawn(sign: str) -> str:
        known = viewer_draws or any(font.get_char_index(ord(sign)) for font in fonts)
        return sign if known and sign.isprintable() else sign.encode("unicode_escape").decode()

    def shortened(text: str) -> str:
        # Names often differ only at the end.
        end = longest // 3
        return text if len(text) <= longest else f"{text[: longest - end - 1]}…{text[-end:]}"

    texts = ["".join(map(drawn, " ".join(str(label).split()))) for label in labels]
    originals = Counter(map(shortened, set(texts)))
    return [
        shortened(text) if originals[shortened(text)] == 1 else text[: 3 * longest]
        for text in texts
    ]


def column_name(schema: Schema, column: int) -> str:
    return schema.names[column] if schema.names else str(column + 1)


def state_name(schema: Schema, slot: int) -> str:
    """Return the label of the state that a slot is highest in; nothing for a plain number."""
    slots = schema.units.slots
    labels, level = schema.columns[slots.unit[slot]].labels, int(slots.level[slot])
    if labels:
        return str(labels[level])
    return str(level) if level >= 0 else ""


def slot_name(schema: Schema, slot: int) -> str:
    """Return the column of a slot and its state, each `legible`."""
    name = legible([column_name(schema, schema.units.slots.unit[slot])])[0]
    state = legible([state_name(schema, slot)], 16)[0]
    return f"{name} = {state}" if state else name
