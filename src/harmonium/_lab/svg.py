"""The drawings that several pages share. Their colours are in lab.css."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup, escape
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.image import imsave

from harmonium._lab.experiments.tiny import Floats

WIDTH = 420  # narrow, so that the text stays legible on a phone
INK = LinearSegmentedColormap.from_list("ink", ["white", "#1d2733"]).with_extremes(bad="#ffd9a0")
TEAL = LinearSegmentedColormap.from_list("teal", ["#f1f7f8", "#0b7285"])
SIGNED = colormaps["RdBu_r"]
_RADIUS = 22


def tag(name: str, kind: str = "", *content: str, **attributes: object) -> Markup:
    """Return an element of the class ``kind``. All that is not Markup already is escaped."""
    pairs = "".join(
        f' {key.replace("_", "-")}="{escape(f"{x:.5g}" if isinstance(x, float) else x)}"'
        for key, x in {"class": kind or None, **attributes}.items()
        if x is not None
    )
    return Markup(f"<{name}{pairs}>{Markup().join(content)}</{name}>")


def label(x: float, y: float, words: str, kind: str = "") -> Markup:
    return tag("text", kind, words, x=x, y=y)


def canvas(height: float, description: str, parts: Iterable[Markup], role: str = "img") -> Markup:
    return tag(
        "svg", "", *parts, viewBox=f"0 0 {WIDTH} {height}", role=role, aria_label=description
    )


def signed(x: float, digits: int = 2) -> str:
    return f"{x:+z.{digits}f}".replace("-", "−")


def plain(x: float, digits: int = 2) -> str:
    return signed(x, digits).removeprefix("+")


def difference(a: float, b: float, digits: int) -> float:
    """Return a - b as a reader finds it, from the digits that are shown."""
    return round(float(a), digits) - round(float(b), digits)


def png(values: Floats, colours: Colormap = INK, low: float = 0, high: float = 1) -> str:
    """Return a picture with one pixel for each value, as an address."""
    file = io.BytesIO()
    imsave(file, values, vmin=low, vmax=high, cmap=colours, format="png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def picture(shades: Floats, description: str) -> Markup:
    return tag("img", "pixels", src=png(shades), alt=description, draggable="false")


def gallery(pictures: Floats, description: str) -> Markup:
    return tag("div", "gallery", *(picture(shades, description) for shades in pictures))


def legend(names: Mapping[str, str]) -> Markup:
    return tag("div", "legend", *(tag("span", kind, name) for kind, name in names.items()))


class Unit(NamedTuple):
    x: float
    y: float
    name: str
    kind: str = ""
    pick: int | None = None


def network(units: Sequence[Unit], edges: Iterable[tuple[int, int, float, str]]) -> list[Markup]:
    """Return a graph. An edge is two units, their weight, and a class."""
    parts = []
    for i, j, weight, kind in edges:
        sign = "zero" if weight == 0 else "positive" if weight > 0 else "negative"
        ends = {"x1": units[i].x, "y1": units[i].y, "x2": units[j].x, "y2": units[j].y}
        hint = tag("title", "", f"{units[i].name}–{units[j].name}: {signed(weight)}")
        width = 1 + 2.2 * abs(weight) ** 0.75
        parts.append(tag("line", f"edge {sign} {kind}", hint, stroke_width=width, **ends))
    for x, y, name, kind, pick in units:
        circle = tag("circle", cx=x, cy=y, r=_RADIUS)
        pressed = str("on" in kind.split()).lower()
        switch = {"data_pick": pick, "tabindex": 0, "role": "button", "aria_pressed": pressed}
        extra = {} if pick is None else switch
        parts.append(tag("g", f"unit {kind}", circle, label(x, y + 5, name), **extra))
    return parts


def histogram(
    names: Sequence[str], found: Floats, truth: Floats, series: tuple[str, str], height: int = 220
) -> Markup:
    """Return bars of an approximation, each beside the probability that it aims at."""
    crowded = len(names) > 8
    left, top, base = 36, 16, height - (44 if crowded else 24)
    most = np.ceil(max(found.max(), truth.max()) * 10 - 1e-9) / 10
    step, parts = (WIDTH - left) / len(names), []
    for level in np.linspace(0, most, 3):
        y = base - (base - top) * level / most
        parts.append(tag("line", "rule", x1=left, x2=WIDTH, y1=y, y2=y))
        parts.append(label(left - 4, y + 4, f"{level:.0%}", "tick end"))
    for index, (name, *values) in enumerate(zip(names, found, truth, strict=True)):
        middle, wide, bars = left + step * (index + 0.5), min(0.4 * step, 40), []
        for x, kind, value in zip([middle - wide, middle], ["found", "truth"], values, strict=True):
            tall = (base - top) * value / most
            bars.append(tag("rect", kind, x=x, y=base - tall, width=wide, height=tall))
            if not crowded:
                bars.append(label(x + wide / 2, base - tall - 4, f"{value:.1%}", "tick"))
        hint = f"{name}: {series[0]} {values[0]:.1%}, {series[1]} {values[1]:.1%}"
        parts.append(tag("g", "bar", tag("title", "", hint), *bars))
        turn = f"translate({middle + 4:.1f} {base + 6}) rotate(-90)"
        upright = tag("text", "tick end code", name, transform=turn)
        parts.append(upright if crowded else label(middle, base + 17, name))
    names_of = dict(zip(["found", "truth"], series, strict=True))
    return legend(names_of) + canvas(height, " against ".join(series), parts)


def ascent(values: Sequence[float], ceiling: float, series: tuple[str, str]) -> Markup:
    """Return a curve over the updates, under the value that it cannot pass."""
    left, right, top, base = 46, WIDTH - 12, 12, 108
    low, count = min(*values, ceiling - 0.1), max(8, len(values) - 1)
    xs = left + (right - left) * np.arange(len(values)) / count
    ys = base - (base - top) * (np.array(values) - low) / (ceiling - low)
    parts = [
        tag("line", "rule", x1=left, x2=right, y1=base, y2=base),
        tag("line", "ceiling", x1=left, x2=right, y1=top, y2=top),
        label(left - 8, top + 4, plain(ceiling), "tick end"),
        label(left - 8, base + 4, plain(low), "tick end"),
        label(left, base + 18, "0", "tick"),
        label((left + right) / 2, base + 18, "updates", "tick"),
        label(right, base + 18, str(count), "tick"),
        *trail(xs, ys),
    ]
    return legend(dict(zip(["found", "truth"], series, strict=True))) + canvas(
        130, series[0], parts
    )


def trail(xs: Floats, ys: Floats) -> list[Markup]:
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return [
        tag("polyline", "trail", points=points),
        tag("circle", "head", cx=xs[-1], cy=ys[-1], r=5),
    ]
